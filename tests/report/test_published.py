"""The committed results."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from made_up_results import PUBLISHED, read_results
from projects import ROOT

from repdiff.report.captions import job_name
from repdiff.report.settings import Style
from repdiff.report.tables import write_tables

RECIPES = PUBLISHED / "recipes"
each_run = pytest.mark.parametrize("folder", [PUBLISHED, RECIPES], ids=["cpu", "recipes"])
WITHOUT_TORCH = """
import atexit, os, sys
atexit.register(lambda: 'torch' in sys.modules and os._exit(9))
from repdiff.cli.main import main
main()
"""


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@each_run
def test_the_published_tables_follow_from_the_published_measurements(folder, tmp_path):
    write_tables(read_results(folder), Style(), tmp_path)
    assert names(tmp_path / "tables") == names(folder / "tables")
    for file in (tmp_path / "tables").iterdir():
        committed = folder / "tables" / file.name
        if file.suffix == ".csv":
            pd.testing.assert_frame_equal(pd.read_csv(file), pd.read_csv(committed), atol=1e-9)
        else:
            assert file.read_text() == committed.read_text()


def holds(used, asked):
    if isinstance(asked, dict):
        return all(holds(used[key], value) for key, value in asked.items())
    return used == asked


def kind_of(job):
    """Jobs of one kind run the same code, whatever their seed, model or representation."""
    stage, name = job.partition("/")[0], job_name(job)
    if stage in ("encoders", "representations", "measurements"):
        return stage, name.partition("-seed")[0]
    # A data set's altered copies begin with its name, and a probe's name ends with its family.
    words = name.split("-")
    return stage, {"datasets": words[0], "probes": words[-1]}.get(stage)


@each_run
def test_a_published_run_is_that_of_its_preset_and_of_one_version_of_the_code(folder):
    run = json.loads((folder / "measurements/run.json").read_text())
    preset = ROOT / "presets" / ("recipes.yaml" if folder == RECIPES else "cpu.yaml")
    assert holds(run["config"], yaml.safe_load(preset.read_text()))
    assert not run["kept"]
    codes = {(kind_of(job), made["code"]) for job, made in run["provenance"].items()}
    assert len(codes) == len(dict(codes))


def test_every_published_supervised_network_has_stopped_improving():
    rows = pd.read_csv(PUBLISHED / "measurements/capacity.csv")
    gains = rows.query("measure == 'last_round_gain'")["value"]
    assert len(gains) == 6
    assert gains.max() <= 0.005


def test_every_published_plain_network_has_fitted_its_training_images():
    rows = pd.read_csv(RECIPES / "measurements/robustness.csv").query("recipe == 'plain'")
    fitted = rows[rows["measure"].isin(["train_accuracy_a", "train_accuracy_b"])]
    assert {*fitted["seed_a"], *fitted["seed_b"]} == set(range(5))
    assert fitted["value"].min() >= 0.99


def test_the_factor_called_scale_keeps_its_numbers():
    table = pd.read_csv(PUBLISHED / "tables/capacity-factors.csv")
    assert table["scale"].between(0, 1).all()
    assert table["run_scale"].str.contains("dSprites").all()


@each_run
def test_no_image_of_a_data_set_is_published(folder):
    assert not (folder / "measurements/thumbnails").exists()
    assert 'alt="Test image' not in (folder / "report.html").read_text()


@pytest.mark.long
@each_run
def test_everything_is_drawn_again_without_torch_and_without_type_3_fonts(folder, tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "figures", folder, "--out", tmp_path]
    strict = os.environ | {"PYTHONWARNINGS": "error::UserWarning"}
    subprocess.run(command, check=True, env=strict)
    assert names(tmp_path / "figures") == names(folder / "figures")
    for file in tmp_path.glob("figures/*.pdf"):
        assert b"/FontFile2" in file.read_bytes()
        assert b"/Type3" not in file.read_bytes()
