import os
import re
import subprocess
import sys
from itertools import pairwise, product
from pathlib import Path

import pytest
import yaml
from projects import ROOT

from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_configuration_examples_are_valid():
    found = [resolve(yaml.safe_load(text)) for page in PAGES for text in examples(page, "yaml")]
    assert any("habitat" in config.sanity.models for config in found)


def test_the_readmes_example_runs(capsys):
    (example,) = examples(ROOT / "README.md", "python")
    exec(example, {})
    printed = map(float, re.findall(r"0\.\d+", capsys.readouterr().out))
    assert list(printed) == pytest.approx([0.80, 0.93, 0.25], abs=0.006)


def test_the_example_of_a_diff_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*examples(ROOT / "docs/diff.md", "python"), {})
    assert (tmp_path / "out/diff.html").is_file()


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert linked == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.long
def test_the_example_style_redraws_the_published_results(tmp_path):
    (tmp_path / "icml.yaml").write_text(*examples(ROOT / "docs/figures.md", "yaml"))
    options = ["--style", tmp_path / "icml.yaml", "--out", tmp_path / "paper"]
    command = [sys.executable, "-m", "repdiff", "figures", ROOT / "results/published", *options]
    subprocess.run(command, check=True)
    assert "ImageNet features" in (tmp_path / "paper/tables/capacity.md").read_text()
    assert (tmp_path / "paper/figures/capacity.svg").exists()


@pytest.mark.long
def test_the_tutorial_can_be_followed(tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    steps = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    printed = ""
    for language, text in steps:
        if language == "yaml":
            (tmp_path / text.split()[1]).write_text(text)
            continue
        if language == "text":
            assert re.sub(r"\d\.\d+", "", text) in re.sub(r"\d\.\d+", "", printed)
            continue
        program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run(
            [*program, text], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    assert all(word in printed for word in ("TD_cls", "D_CKA", "report.html", "procrustes"))
    assert len(list(tmp_path.glob("results/cache/models/*"))) == 6
    assert "Low or high" in (tmp_path / "paper/tables/initialisation.tex").read_text()


def test_the_graph_of_rules_has_every_rule_and_every_edge_of_the_demo(monkeypatch, tmp_path):
    (graph,) = examples(ROOT / "docs/architecture.md", "mermaid")
    drawn = set()
    for line in graph.splitlines():
        columns = [re.findall(r"\w+", column) for column in line.split("-->")]
        drawn |= {edge for two in pairwise(columns) for edge in product(*two)}
    sources = "".join(file.read_text() for file in (ROOT / "rules").glob("*.smk"))
    rules = set(re.findall(r"^rule (\w+):", sources, re.MULTILINE))
    assert {rule for edge in drawn for rule in edge} == rules - {"wait", "former"}

    monkeypatch.chdir(tmp_path)
    plan = Plan(resolve(yaml.safe_load((ROOT / "config.yaml").read_text())), ROOT / "scripts")
    jobs = [job for job in plan.book.jobs.values() if job.rule != "collect"]
    assert {(need.rule, job.rule) for job in jobs for need in job.needs} <= drawn
