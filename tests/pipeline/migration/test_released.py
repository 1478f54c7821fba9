"""What ef657bc left in users' folders stays theirs. `make.py` recorded it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import zarr
from experiments import caller
from made_up_results import read_results

import repdiff
from repdiff.pipeline.cache import code
from repdiff.pipeline.cache.rules import DATA_RULES, TRAINING_RULES
from repdiff.pipeline.plan.claim import warn_of_losses
from repdiff.pipeline.plan.config_files import plan_of, read_settings
from repdiff.report.settings import Style
from repdiff.report.tables import write_tables

HERE = Path(__file__).parent
PINNED = json.loads((HERE / "ef657bc.json").read_bytes())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.unpack_archive(HERE / "ef657bc.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    # Other tests have a nets.py of their own.
    code.code_of.cache_clear()


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    shutil.unpack_archive(HERE / "ef657bc-shipped.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def planned(*overrides, config="config.yaml"):
    code.code_of.cache_clear()
    code._read.cache_clear()
    return plan_of(read_settings([config], overrides))


def due(plan):
    return {job.rule for job in plan.progress.due}


def run(*arguments):
    command = [sys.executable, "-m", "repdiff", "run", "--cores", "2", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("preset", PINNED)
def test_the_presets_data_and_trainings_keep_their_keys(preset, shipped):
    jobs = planned(config=shipped / preset).book.jobs.values()
    found = {f"{job.rule} {job.name}": f"{job.key} {job.lineage}" for job in jobs}
    assert {name: found[name] for name in PINNED[preset]} == PINNED[preset]


def test_its_published_measurements_give_the_tables_that_it_published(shipped):
    published = shipped / "results/published"
    write_tables(read_results(published), Style(), shipped)
    before = {file.name: file.read_text() for file in published.glob("tables/*.md")}
    assert len(before) == 13
    assert {name: (shipped / "tables" / name).read_text() for name in before} == before


def test_own_data_and_models_are_not_made_again_even_once_the_data_set_is_deleted(folder):
    assert due(planned()).isdisjoint({"prepare_own", *TRAINING_RULES})
    (checkpoint,) = folder.glob("results/cache/checkpoints/*")
    assert checkpoint.stem in {job.key for job in planned(config="half.yaml").book.of("train")}
    shutil.rmtree("results/cache/own_datasets")
    assert due(planned()).intersection({*DATA_RULES, *TRAINING_RULES}) == {
        *("prepare_own", "label_samples")
    }


@pytest.mark.parametrize("part", ["pixel", "split", "attribute"])
def test_own_data_that_the_present_code_reads_otherwise_train_again_and_say_so(folder, part):
    (entry,) = folder.glob("results/cache/own_datasets/pets-*")
    store = zarr.open_group(entry / "images.zarr", mode="r+")
    if part == "pixel":
        store["test/images"][-1, 0, 0, 0] += 1
    elif part == "attribute":
        store.attrs["kind"] = "other"
    else:
        samples = entry / "samples.csv"
        samples.write_text(samples.read_text().replace("train", "test", 1))
    with pytest.warns(repdiff.ReliabilityWarning, match="datasets.pets: .* train again"):
        assert due(planned()) >= {"prepare_own", "train"}
    assert "train" not in due(planned("keep_models=true"))


def test_old_weights_that_are_kept_for_an_edited_network_get_a_warning(folder):
    Path("nets.py").write_text(Path("nets.py").read_text().replace("ReLU", "Tanh"))
    assert "train" in due(planned())
    with pytest.warns(repdiff.ReliabilityWarning, match="nets has changed"):
        warn_of_losses(planned("keep_models=true"))


def test_its_stores_open_and_give_its_measurements(folder):
    rows = pd.read_csv("results/tiny/measurements/initialisation.csv")
    expected = rows.query("measure == 'cka'")["value"].iloc[0]
    a, b = sorted(folder.glob("results/cache/features/*/test.zarr"))
    assert repdiff.compare(a, b, ["cka"])["cka"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.long
def test_its_results_are_drawn_again_with_the_same_tables(folder, capsys):
    before = {file: file.read_text() for file in folder.glob("results/tiny/tables/*.md")}
    assert caller(capsys)("figures", "results/tiny").code == 0
    assert {file: file.read_text() for file in before} == before
    assert (folder / "results/tiny/figures/capacity.png").exists()


@pytest.mark.long
def test_a_run_trains_nothing_and_measures_the_same_and_a_stopped_training_resumes(folder):
    def trained():
        return {file: file.stat().st_ino for file in folder.glob("results/cache/*/*/weights.*")}

    before = {file: pd.read_csv(file) for file in folder.glob("results/tiny/measurements/**/*.csv")}
    models = trained()
    run()
    assert trained() == models
    for file, rows in before.items():
        found = pd.read_csv(file)
        if file.name == "compare.csv":
            # The study has gained measures, and must keep all that it had.
            found = found[found["measure"].isin(rows["measure"])].reset_index(drop=True)
        # A file may gain columns at its end, for analyses that this config does not ask for.
        gained = found.columns[len(rows.columns) :]
        assert found[gained].isna().all(axis=None)
        found = found.drop(columns=gained)
        # Features are taken again, and another processor may round them otherwise.
        pd.testing.assert_frame_equal(found, rows, rtol=1e-3, atol=1e-4)

    (checkpoint,) = folder.glob("results/cache/checkpoints/*")
    run("--configfile", "half.yaml", "--until", "train")
    (record,) = folder.glob(f"results/cache/models/*-{checkpoint.stem}/record.json")
    assert json.loads(record.read_bytes())["facts"]["resumed_after_epochs"] == [3]
