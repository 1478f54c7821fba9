"""What ef657bc and 5835c51 left in users' folders stays theirs. `make.py` recorded it."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from experiments import caller, enrol, make, pin_in_memory
from made_up_results import read_results
from projects import Project
from safetensors.numpy import load_file

import repdiff
from repdiff.checksums import digest
from repdiff.pipeline.cache import code
from repdiff.pipeline.cache.pins import PINS
from repdiff.pipeline.cache.rules import FOLDERS, TRAINING_RULES
from repdiff.pipeline.plan.claim import warn_of_losses
from repdiff.pipeline.plan.clean import remove_leftovers
from repdiff.pipeline.plan.config_files import plan_of, read_settings
from repdiff.pipeline.plan.states import job_states, why_not_current
from repdiff.report.settings import Style
from repdiff.report.tables import write_tables

HERE = Path(__file__).parent
FIRST, SECOND = RELEASES = "ef657bc", "5835c51"
RECORDED = {commit: json.loads((HERE / f"{commit}.json").read_bytes()) for commit in RELEASES}
FINISHED = {FIRST: ["config.yaml"], SECOND: ["config.yaml", "built_in.yaml", "samples.yaml"]}
PLANS = [(commit, name) for commit in RELEASES for name in RECORDED[commit]["plans"]]
CACHE = Path("results/cache")


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Puts an archive into the current folder, for code that is pinned at the releases' version."""
    pin_in_memory(monkeypatch, version=1)
    monkeypatch.chdir(tmp_path)
    yield lambda name: shutil.unpack_archive(HERE / f"{name}.zip", tmp_path)
    # Other tests have a nets.py of their own.
    code.code_of.cache_clear()


def planned(*overrides, config="config.yaml"):
    return plan_of(read_settings([Path(config)], overrides))


def due(plan):
    """The costly rules that have work to do."""
    return {job.rule for job in plan.progress.due}.intersection(PINS)


def resumed(plan):
    return {state.job.rule: state.reached for state in job_states(plan) if state.reached}


def costly_files():
    folders = [CACHE / "checkpoints", *(CACHE / FOLDERS[rule] for rule in PINS)]
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


def mark_as_edited(pattern):
    """As if edited code had made these entries, under a release's keys, which 5835c51 allowed."""
    files = list(CACHE.glob(f"{pattern}/record.json"))
    assert files
    for file in files:
        record = json.loads(file.read_bytes())
        record["modules"]["repdiff.store.zarrs"] = "0" * 16
        file.write_text(json.dumps(record))


def leave_records(commit, name):
    """Write what decides an adoption for each job of a recorded plan, and return their lineages."""
    lineages = {}
    for line in RECORDED[commit]["plans"][name]["jobs"]:
        place, lineages[place], number = line.split()
        known = RECORDED[commit]["codes"][int(number)]
        settings = {"entry": "", "network": {"entry": ""}, "official_rows": None, "status": ""}
        record = {"format_version": 1, "rule": known["rule"], "name": "", "settings": settings}
        record |= {"code": digest(known["keyed_as"]), "modules": known["modules"]}
        record["facts"] = {"found_rows": 0}
        (CACHE / place).mkdir(parents=True)
        (CACHE / place / "record.json").write_text(json.dumps(record))
    return lineages


@pytest.mark.parametrize(("commit", "name"), PLANS)
def test_every_data_set_and_training_that_a_release_planned_is_adopted(unpack, commit, name):
    lineages = leave_records(commit, name)
    jobs = plan_of(RECORDED[commit]["plans"][name]["config"]).book.of(*PINS)
    assert {job.place: job.former_lineage for job in jobs} == lineages


@pytest.mark.parametrize("commit", RELEASES)
def test_a_released_folder_has_nothing_to_train_and_planning_leaves_it_as_it_is(unpack, commit):
    unpack(commit)
    before = costly_files()
    for config in FINISHED[commit]:
        assert not due(planned(config=config))
    encoder = {"train_encoder": "step 8 of 18"} if commit == SECOND else {}
    assert resumed(planned(config="half.yaml")) == {"train": "epoch 3 of 6"} | encoder
    assert costly_files() == before


@pytest.mark.parametrize("commit", RELEASES)
def test_models_stay_adopted_once_their_data_sets_are_deleted(unpack, commit):
    unpack(commit)
    more = planned("seeds=3")
    for job in more.progress.missing.intersection(more.book.of(*TRAINING_RULES)):
        make(more, job)
    shutil.rmtree(CACHE / "own_datasets")
    assert due(planned("seeds=3")) == {"prepare_own"}


@pytest.mark.parametrize(
    ("edited", "again"),
    [
        ("models/digits5*", {"train"}),
        ("encoders/sprites-beta*", {"train_encoder"}),
        ("datasets/*", {"prepare", "train"}),
        ("factors/*", {"prepare_factors", "train_encoder"}),
    ],
)
def test_what_edited_code_made_is_not_adopted_nor_what_came_from_it(unpack, edited, again):
    unpack(SECOND)
    mark_as_edited(edited)
    assert due(planned(config="built_in.yaml")) == again
    assert due(planned("keep_models=true", config="built_in.yaml")) == again - {*TRAINING_RULES}


def test_cleaning_keeps_the_record_that_speaks_against_a_model(unpack):
    unpack(SECOND)
    mark_as_edited("datasets/*")
    for folder in (CACHE / "experiments", "results/built_in"):
        shutil.rmtree(folder)
    remove_leftovers(planned(config="built_in.yaml"))
    assert due(planned(config="built_in.yaml")) == {"prepare", "train"}


def test_a_checkpoint_is_not_adopted_where_edited_code_has_had_the_releases_keys(unpack):
    unpack(SECOND)
    mark_as_edited("models/digits5*")
    assert resumed(planned(config="half.yaml")).keys() == {"train_encoder"}


@pytest.mark.parametrize("change", [{"reviewed": "other"}, {"version": 2}])
@pytest.mark.parametrize(
    ("rule", "again"), [("train", {"train"}), ("prepare_own", {"prepare_own", *TRAINING_RULES})]
)
def test_unpinned_code_and_a_raised_version_adopt_nothing(unpack, monkeypatch, change, rule, again):
    unpack(SECOND)
    monkeypatch.setitem(PINS, rule, replace(PINS[rule], **change))
    assert due(planned()) == again
    assert "train" not in resumed(planned(config="half.yaml"))
    assert due(planned("keep_models=true")) == again - {*TRAINING_RULES}


def test_an_edit_of_what_the_users_code_loaded_trains_again(unpack):
    unpack(SECOND)
    Path("scale.txt").write_text("edited")
    note = {"format_version": 1, "files": {"scale.txt": "0" * 32}}
    (CACHE / "loaded" / f"{planned().book.of('train')[0].key}.json").write_text(json.dumps(note))
    plan = planned()
    assert [job in plan.progress.due for job in plan.book.of("train")] == [True, False]


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.parametrize("has_run", [False, True])
def test_cleaning_removes_nothing_that_an_experiment_can_adopt(unpack, commit, has_run):
    unpack(commit)
    before = costly_files()
    for file in CACHE.glob("experiments/*.json"):
        file.write_text(file.read_text().replace('"/lab"', json.dumps(str(Path.cwd()))))
    if has_run:
        shutil.rmtree(CACHE / "experiments")
        for config in (*FINISHED[commit], "half.yaml"):
            enrol(planned(config=config))
    for folder in Path("results").glob("*/measurements"):
        shutil.rmtree(folder)
    remove_leftovers(planned(config="half.yaml"))
    assert costly_files() == before


def test_status_names_only_what_the_user_has_changed(unpack):
    unpack(SECOND)
    Path("nets.py").write_text(Path("nets.py").read_text().replace("ReLU", "Tanh"))
    plan = planned("capacity={rows: 90}", "train_rows=80", config="built_in.yaml")
    assert {(s.job.rule, s.why) for s in job_states(plan) if s.job.rule in PINS and s.why} == {
        ("train", "setting: train_rows 100 → 80; code: nets"),
        ("prepare_factors", "setting: rows 80 → 90"),
        ("train_encoder", "upstream: prepare_factors sprites"),
    }


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.parametrize("part", ["pixel", "split", "attribute"])
def test_own_data_that_are_now_read_otherwise_train_again_and_say_so(unpack, part, commit):
    unpack(commit)
    (entry,) = CACHE.glob("own_datasets/pets-*")
    store = zarr.open_group(entry / "images.zarr", mode="r+")
    if part == "pixel":
        store["test/images"][-1, 0, 0, 0] += 1
    elif part == "attribute":
        store.attrs["kind"] = "other"
    else:
        samples = entry / "samples.csv"
        samples.write_text(samples.read_text().replace("train", "test", 1))
    with pytest.warns(repdiff.ReliabilityWarning, match="datasets.pets: .* train again"):
        assert due(planned()) == {"prepare_own", "train"}
    assert "train" not in due(planned("keep_models=true"))


def test_old_weights_that_are_kept_for_an_edited_network_get_a_warning(unpack):
    unpack(FIRST)
    Path("nets.py").write_text(Path("nets.py").read_text().replace("ReLU", "Tanh"))
    assert "train" in due(planned())
    with pytest.warns(repdiff.ReliabilityWarning, match="nets has changed"):
        warn_of_losses(planned("keep_models=true"))


def test_the_first_published_measurements_give_the_tables_that_were_published(unpack, tmp_path):
    unpack(f"{FIRST}-shipped")
    published = tmp_path / "results/published"
    write_tables(read_results(published), Style(), tmp_path)
    before = {file.name: file.read_text() for file in published.glob("tables/*.md")}
    assert len(before) == 13
    assert {name: (tmp_path / "tables" / name).read_text() for name in before} == before


def test_the_first_stores_open_and_give_their_measurements(unpack):
    unpack(FIRST)
    rows = pd.read_csv("results/tiny/measurements/initialisation.csv")
    expected = rows.query("measure == 'cka'")["value"].iloc[0]
    a, b = sorted(CACHE.glob("features/*/test.zarr"))
    assert repdiff.compare(a, b, ["cka"])["cka"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.long
@pytest.mark.parametrize(("commit", "name"), [(FIRST, "tiny"), (SECOND, "built_in")])
def test_released_results_are_drawn_again_with_the_same_tables(unpack, capsys, commit, name):
    unpack(commit)
    before = {file: file.read_text() for file in Path("results", name).glob("tables/*.md")}
    assert before
    assert caller(capsys)("figures", f"results/{name}").code == 0
    assert {file: file.read_text() for file in before} == before
    assert Path("results", name, "figures/capacity.png").exists()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs an experiment in the current folder, with a pinned copy of the checkout."""
    (project := Project.create(tmp_path_factory.mktemp("pinned"))).pin()
    variables = os.environ | {"PYTHONPATH": str(project.folder / "src")}

    def call(config, *more):
        command = [sys.executable, "-m", "repdiff", "run", "--cores", "2", "--configfile", config]
        done = subprocess.run([*command, *more], capture_output=True, text=True, env=variables)
        assert done.returncode == 0, done.stderr

    return call


@pytest.mark.long
@pytest.mark.parametrize("commit", RELEASES)
def test_a_run_trains_nothing_and_measures_the_same(unpack, run, commit):
    unpack(commit)
    files = Path("results").glob("*/measurements/**/*.csv")
    before, made = {file: pd.read_csv(file) for file in files}, costly_files()
    for config in FINISHED[commit]:
        run(config)
    assert costly_files() == made
    # The study now holds out other rows of users' own samples.
    before.pop(Path("results/samples/measurements/compare.csv"), None)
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


@pytest.mark.long
@pytest.mark.parametrize("commit", RELEASES)
def test_stopped_trainings_resume_to_the_weights_of_unbroken_ones(unpack, run, commit):
    unpack(commit)
    stopped = [file.stem for file in CACHE.glob("checkpoints/*")]
    until = ("--until", *TRAINING_RULES)
    run("half.yaml", *until)
    assert not due(planned(config="half.yaml"))
    run("half.yaml", "--config", "cache_dir=unbroken", *until)
    points = []
    for key in stopped:
        (entry,) = CACHE.glob(f"*/*-{key}")
        (unbroken,) = Path("unbroken", entry.parent.name).glob(entry.name.replace(key, "*"))
        facts = json.loads((entry / "record.json").read_bytes())["facts"]
        points += facts.get("resumed_after_epochs") or facts["resumed_after_steps"]
        found, expected = (load_file(each / "weights.safetensors") for each in (entry, unbroken))
        assert found.keys() == expected.keys()
        for name in expected:
            # The first steps were taken on another processor, which may round otherwise.
            np.testing.assert_allclose(found[name], expected[name], atol=1e-5)
    assert sorted(points) == ([3] if commit == FIRST else [3, 8])


def test_status_gives_the_upgrade_as_the_reason_and_not_the_settings_that_it_added(unpack):
    unpack(FIRST)
    plan = planned()
    reasons = {state.why for state in job_states(plan) if state.job.rule == "measure"}
    assert reasons == {f"upgrade: repdiff 0.1.0 → {version('repdiff')}"}
    assert why_not_current(plan).startswith("it was made by repdiff 0.1.0")
