"""`repdiff figures`, and the style file."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from made_up_results import PUBLISHED, compare_rows, read_results, robustness_rows, write_results
from PIL import Image

from repdiff.cli.main import main
from repdiff.pipeline.jobs.collection import collect
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.studies import catalogue
from repdiff.report.captions import describe_run, small_print
from repdiff.report.figures import drawings, theme_for
from repdiff.report.measurements import read_logs, read_studies
from repdiff.report.settings import Style

TWO = {"x": (["l"], 1), "y": (["l"], 1)}


@pytest.fixture
def results(tmp_path):
    return write_results(tmp_path / "my résults", compare=compare_rows(TWO).query("task == ''"))


def figures(capsys, folder, *options, style=None):
    """The exit status, and what went to standard error."""
    if style is not None:
        (file := folder.parent / "style.yaml").write_text(style)
        options = (*options, "--style", file)
    with pytest.raises(SystemExit) as ended:
        main(["figures", str(folder), *map(str, options)])
    return ended.value.code, capsys.readouterr().err


def content(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_a_new_style_withdraws_the_old_files_and_leaves_the_users(results, capsys):
    assert figures(capsys, results, style="formats: [svg]")[0] == 0
    (results / "figures/mine.svg").write_text("mine")
    style = {"name": "demo", "style": {"columns": 1, "formats": ["png"], "names": {"x": "Ours"}}}
    assert figures(capsys, results, style=yaml.safe_dump(style))[0] == 0
    assert sorted(file.name for file in results.glob("figures/*")) == ["compare.png", "mine.svg"]
    with Image.open(results / "figures/compare.png") as image:
        assert image.width == 3.25 * 200
    assert "| Ours " in (results / "tables/compare.md").read_text()
    assert list(pd.read_csv(results / "tables/compare.csv")["a"]) == ["x"]


def test_another_folder_is_not_overwritten(results, tmp_path, capsys):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/report.html").write_text("mine")
    code, message = figures(capsys, results, "--out", tmp_path / "paper", style="formats: [png]")
    assert (code, [file.name for file in content(tmp_path / "paper")]) == (2, ["report.html"])
    assert "report.html exists" in message


def test_the_results_folder_keeps_a_users_file_and_an_edited_table(results, capsys):
    (results / "figures").mkdir()
    (mine := results / "figures/compare.svg").write_text("mine")
    assert figures(capsys, results, style="formats: [png]")[0] == 0
    code, message = figures(capsys, results, style="formats: [svg]")
    assert (code, mine.read_text(), "compare.svg exists" in message) == (2, "mine", True)
    (edited := results / "tables/compare.tex").write_text("edited")
    assert (figures(capsys, results)[0], edited.read_text()) == (2, "edited")


def test_a_copy_without_its_stamps_is_redrawn(results, capsys):
    assert figures(capsys, results, style="formats: [png]")[0] == 0
    shutil.rmtree(results / ".stamps")
    assert figures(capsys, results, style="{formats: [png], names: {x: Ours}}")[0] == 0
    assert "| Ours " in (results / "tables/compare.md").read_text()


@pytest.mark.parametrize(
    ("style", "said"),
    [
        ("colums: 1", "Did you mean 'columns'?"),
        ("font: No Such Font", "no font 'No Such Font'"),
        ("palette: [red]", "'red' is no colour"),
        ("formats: [", "is not YAML"),
        ("show: {compare: {models: [x, yy]}}", "show.compare.models: there is no 'yy'"),
        ("show: {compare: {models: [x]}}", "leaves nothing to show"),
        ("show: {compare: {recipes: [crop]}}", "Remove the list"),
    ],
)
def test_a_mistake_in_the_style_is_named_and_writes_nothing(results, capsys, style, said):
    before = content(results)
    code, message = figures(capsys, results, style=style)
    assert (code, content(results)) == (2, before)
    assert said in message


@pytest.mark.parametrize(
    ("file", "damage", "said"),
    [
        ("compare.csv", lambda text: text[:-2], "ends in the middle of a line"),
        ("compare.csv", lambda text: text.replace("layer_a", "x"), "no column 'layer_a'"),
        ("run.json", lambda text: text[:50], "cannot be read"),
        ("run.json", lambda text: text[:-1] + ', "digests": 1}', "damaged digests"),
        ("run.json", lambda text: text.replace('n": 1', 'n": 3', 1), "Upgrade repdiff"),
    ],
)
def test_damaged_measurements_are_refused(results, capsys, file, damage, said):
    file = results / "measurements" / file
    file.write_text(damage(file.read_text()))
    code, message = figures(capsys, results)
    assert code == 2
    assert said in message


@pytest.fixture
def collected(tmp_path):
    """Published rows and two logs, as `collect` publishes them from a cache."""
    files = {"rows/measurements.csv": "spectrum.csv"}
    files |= {f"{seed}/log.csv": f"training/cifar10-seed{seed}.csv" for seed in "01"}
    for file, source in files.items():
        (tmp_path / file).parent.mkdir()
        shutil.copy(PUBLISHED / "measurements" / source, tmp_path / file)
    config = resolve({"studies": ["spectrum"]}).portable()
    models = {f"cifar10-seed{seed}": seed for seed in "01"}
    folder = tmp_path / "results" / "measurements"
    given = {
        key: {}
        for key in ("used", "thumbnails", "datasets", "statuses", "kept", "entries", "files")
    }
    collect(tmp_path, folder, config, {"spectrum": "rows"}, models=models, **given)
    return folder


def without_its_last_line(file):
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))


def with_another_digit(file):
    file.write_text(file.read_text().replace("0.5", "0.6", 1))


@pytest.mark.parametrize("name", ["spectrum.csv", "training/cifar10-seed1.csv"])
@pytest.mark.parametrize("damage", [without_its_last_line, with_another_digit, Path.unlink])
def test_a_published_file_that_was_changed_is_refused(collected, capsys, name, damage):
    damage(collected / name)
    code, message = figures(capsys, collected.parent)
    assert code == 2
    assert f"{collected / name} is not what the experiment wrote" in message
    assert "run the experiment again" in message


def test_a_checkout_on_windows_is_read_and_another_runs_log_is_not(collected):
    (before,) = read_results(collected.parent)
    for file in collected.rglob("*.csv"):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    shutil.copy(PUBLISHED / "measurements/training/cifar10-seed2.csv", collected / "training")
    pd.testing.assert_frame_equal(read_results(collected.parent)[0].rows, before.rows)
    assert set(read_logs(collected)["cifar10"]["seed"]) == {0, 1}
    shutil.rmtree(collected / "training")
    assert (len(read_results(collected.parent)), read_logs(collected)) == (1, {})


def test_a_title_is_the_registrys_unless_the_data_are_the_users(tmp_path):
    reworded = catalogue() | {"titles": {"cifar10": "Tiny images"}}
    for own, said in ((False, "Tiny images"), (True, "CIFAR-10 (own data)")):
        found = {"title": "CIFAR-10", "status": "verified", "files": {"a": "b"}, "own": own}
        run = {"datasets": {"cifar10": found}}
        folder = write_results(tmp_path / said, run=run, robustness=robustness_rows())
        assert f"Data: {said}" in describe_run(
            *read_studies(folder / "measurements", Style(), reworded)
        )


def test_a_caption_counts_only_its_studys_warnings_and_kept_models(tmp_path):
    model, other = "models/cifar5-seed0-1234", "probes/raw-1234"
    scope = {"datasets": ["svhn"], "jobs": [model], "precisions": ["bfloat16"], "epochs": [5, 10]}
    run = {
        "warnings": [{"job": job, "message": "Doubt."} for job in (model, other, other)],
        "kept": {model: "abcd", "encoders/vae-seed0-1234": "abcd"},
        "studies": {"robustness": scope},
    }
    write_results(tmp_path, run=run, robustness=robustness_rows())
    said = small_print(*read_results(tmp_path))
    assert "5 or 10 epochs, networks trained in bfloat16" in said
    assert "Data: SVHN (not the official files)." in said
    assert "Kept from other training code: cifar5-seed0. This study has 1 warning:" in said


def test_a_run_that_lists_no_studys_jobs_still_opens(tmp_path):
    file = write_results(tmp_path, ["spectrum", "capacity"]) / "measurements/run.json"
    run = json.loads(file.read_text())
    run.pop("studies", None)
    run["warnings"] = [
        {"job": job, "message": "Doubt."}
        for job in run["provenance"]
        if "/vae" in job or "-vae" in job
    ]
    file.write_text(json.dumps(run))
    spectrum, capacity = read_results(tmp_path)
    assert "Data: CIFAR-10 (unverified copy)." in describe_run(spectrum)
    assert ("warning" in small_print(spectrum), "warning" in small_print(capacity)) == (False, True)


def test_choosing_and_ordering_curves_changes_no_colour(tmp_path):
    def colours(**style):
        (study,) = read_results(tmp_path, **style)
        (ax,) = next(drawings(study, {}, theme_for([study], Style(**style)))).figure.axes
        return {bars.get_label(): bars[0].get_color() for bars in ax.containers}

    write_results(tmp_path, robustness=robustness_rows())
    before = colours()
    after = colours(
        show={"robustness": {"recipes": ["noise", "flip"]}}, colours={"flip": "#123456"}
    )
    assert len(set(before.values())) == 8
    assert list(after.items()) == [("Noise", before["Noise"]), ("Flip", "#123456")]


def test_drawing_in_several_processes_never_forks_the_caller(tmp_path, capsys, monkeypatch):
    results = write_results(tmp_path / "in", ["spectrum"], compare=compare_rows(TWO))
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("A fork keeps other threads' locks."))
    assert figures(capsys, results)[0] == 0
    assert {"compare.pdf", "spectrum.pdf"} <= {file.name for file in results.glob("figures/*")}


@pytest.mark.long
def test_the_same_input_gives_the_same_bytes(tmp_path):
    results = write_results(tmp_path / "in", ["spectrum"], compare=compare_rows(TWO))
    (tmp_path / "style.yaml").write_text("formats: [pdf, svg, png]")
    for seed in ("1", "2"):
        options = ["--style", tmp_path / "style.yaml", "--out", tmp_path / seed]
        # With one core, all studies are drawn in one process.
        start = (
            f"import os; os.cpu_count = lambda: {seed}; from repdiff.cli.main import main; main()"
        )
        command = [sys.executable, "-c", start, "figures", results, *options]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
        # They say when the files were made.
        shutil.rmtree(tmp_path / seed / ".stamps")
    assert content(tmp_path / "1") == content(tmp_path / "2") != {}
