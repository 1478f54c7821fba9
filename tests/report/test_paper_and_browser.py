"""What pdflatex and a browser make of the results, with names that both would misread."""

import json
import os
import re
import shutil
import subprocess

import pytest
import torch
from latex_pages import compile_paper
from made_up_results import AMPERSAND, TAG, compare_rows, robustness_rows, write_results

import repdiff
from repdiff.pipeline.plan.redraw import redraw
from repdiff.report.settings import Style

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("drawn")]
NAMES = {"crop": r"\bad{#1} $5 ~^ “é” β", "noise": "*[x]", "stem": "st€m"}
SCRIPT = "<script>console.error('ran')</script><img src='http://127.0.0.1:9/x'> 模型"


def needs(*programs):
    absent = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(absent), reason=f"needs {', '.join(absent)}")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    run = {"warnings": [{"job": "heads/x-1", "message": SCRIPT}]}
    write_results(folder, ["sanity"], run, robustness=robustness_rows(), compare=compare_rows())
    redraw(folder, Style(columns=1, names=NAMES), folder)
    return folder


@needs("pdflatex", "pdffonts", "pdftotext")
def test_tables_figures_and_macros_fit_a_two_column_paper(results):
    key = "compare/a_b-50/b-x-b/pets-1/td_cls"
    log = compile_paper(
        results, rf"It is \repdiffpercent{{{key}}}, \repdiffmean{{{key}}}.", "figure"
    )
    assert not re.findall("^!.*|Overfull.*|.*too large.*|Missing character.*", log, re.MULTILINE)
    fonts, text = (
        subprocess.run(command, cwd=results, capture_output=True, text=True, check=True).stdout
        for command in (["pdffonts", "paper.pdf"], ["pdftotext", "paper.pdf", "-"])
    )
    assert "TrueType" in fonts
    assert "Type 3" not in fonts
    assert re.search(r"It is 21\.0 ?%, 0\.210\.", text)
    assert AMPERSAND in text


@needs("pdflatex")
def test_a_macro_for_a_lost_number_is_an_error(results, tmp_path):
    (tmp_path / "tables").mkdir()
    shutil.copy(results / "tables/macros.tex", tmp_path / "tables")
    assert "There is no result sanity/gone" in compile_paper(tmp_path, r"\repdiff{sanity/gone}")


def opened(file, tmp_path):
    """The page as Chromium holds it, once it is known to have asked for nothing."""
    flags = """
        --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --enable-logging=stderr --dump-dom
    """
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = ["chromium", *flags.split(), *["--no-sandbox"] * root, f"--user-data-dir={tmp_path}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--log-net-log={tmp_path / 'net.json'}"]
    shown = subprocess.run([*command, file.as_uri()], capture_output=True, text=True, check=True)
    # The page's policy would refuse a request, and the console would say so.
    assert "CONSOLE" not in shown.stderr
    events = json.loads((tmp_path / "net.json").read_text())["events"]
    assert not [
        e for e in events if e.get("params", {}).get("initiator", "").startswith(("null", "file"))
    ]
    links = re.findall('(?:src|href)="(.*?)"', shown.stdout)
    assert all(link.startswith(("data:", "#")) for link in links)
    return shown.stdout


@needs("chromium")
def test_the_report_opens_without_a_request_or_an_error_and_shows_names_as_typed(results, tmp_path):
    page = opened(results / "report.html", tmp_path)
    assert "<td>&lt;b&gt;x&lt;/b&gt;</td>" in page
    assert TAG not in re.sub(r'"[^"]*"', "", page)
    assert "&lt;script&gt;console.error" in page


@needs("chromium")
@pytest.mark.parametrize(("kind", "pictures"), [("classifier", 24), ("embedding", 24 * 9)])
def test_so_does_the_page_of_a_diff_with_its_thumbnails(kind, pictures, tmp_path):
    torch.manual_seed(0)
    old, new = (torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 4)) for _ in "ab")
    loader = torch.utils.data.DataLoader(torch.randn(120, 3, 8, 8), 50)
    slices = {TAG: [SCRIPT, "other"] * 60}
    repdiff.diff(old, new, loader, kind=kind, slices=slices).save(tmp_path)
    page = opened(tmp_path / "diff.html", tmp_path)
    assert page.count('<img src="data:image/png') == pictures
    assert "&lt;script&gt;console.error" in page
