import json
import shutil
from pathlib import Path

import numpy as np
from experiments import configure, enrol, finish, make, snapshot
from image_files import write_svhn
from safetensors.numpy import save_file

from repdiff.pipeline.cache.experiments import run_lock
from repdiff.pipeline.cache.locks import entry_lock, holding
from repdiff.pipeline.cache.records import read_record


def row(text, rule):
    """The numbers of jobs that are done, running, stale and to do."""
    cells = next(line for line in text.splitlines() if line.startswith(f"{rule} ")).split()[1:]
    return [int(cell.replace("-", "0")) for cell in cells]


def test_before_a_run_all_is_to_do_and_after_it_all_is_done(command):
    plan = configure()
    before = command("status").out
    assert row(before, "train") == [0, 0, 0, 2]
    assert "NOT current: no run has finished" in before
    assert not Path("results").exists()
    finish(plan)
    after = command("status").out
    assert row(after, "train") == [2, 0, 0, 0]
    assert after.endswith("results/tiny is current.\n")


def test_a_changed_setting_is_named_against_the_entry_behind_the_results(command):
    for epochs in (1, 2, 1):
        finish(configure(epochs))
    configure(3)
    text = command("status").out
    assert row(text, "prepare") == [1, 0, 0, 0]
    assert "train digits10-seed0, digits10-seed1\n      setting: recipe.epochs 1 → 3\n" in text
    assert "upstream: train digits10-seed1\n" in text
    assert "NOT current: the settings have changed (training.epochs 1 → 3)" in text


def test_one_more_seed_is_to_do_and_makes_only_the_measurement_stale(command):
    finish(configure())
    text = command("status", "--config", "seeds=3").out
    assert (row(text, "train"), row(text, "measure")) == ([2, 0, 0, 1], [0, 0, 1, 0])


def test_another_experiments_settings_make_nothing_stale(command):
    finish(configure())
    configure(2, name="other")
    assert row(command("status").out, "train") == [0, 0, 0, 2]


def test_changed_code_is_named_by_its_module_and_a_kept_model_is_listed(command):
    plan = configure()
    job = plan.book.of("train")[0]
    make(plan, job)
    modules = read_record(Path(plan.path(job)))["modules"] | {"repdiff.training.augment": "old"}
    make(plan, job, modules=modules, code="old", pin=[1, "old"], key="0" * 16)
    Path(plan.path(job)).rename(plan.cache / "models" / f"{job.name}-{'0' * 16}")
    assert "train digits10-seed0\n      code: repdiff.training.augment\n" in command("status").out
    text = command("status", "--config", "keep_models=True").out
    assert row(text, "train") == [1, 0, 0, 1]
    assert "other code trained them:\n  digits10-seed0\n" in text


def test_a_replaced_file_is_named(command):
    write_svhn(Path("data"))
    finish(configure(spectrum={"models": ["svhn"]}, verify_checksums=False))
    with Path("data/test_32x32.mat").open("ab") as file:
        file.write(bytes(8))
    assert "prepare svhn\n      file: data/test_32x32.mat\n" in command("status").out


def test_what_came_from_a_retrained_model_is_stale_and_asking_changes_nothing(command):
    plan = finish(configure())
    make(plan, plan.book.of("train")[1])
    before = snapshot(".")
    text = command("status").out
    assert snapshot(".") == before
    assert row(text, "extract") == [1, 0, 1, 0]
    assert "upstream, made again since: train digits10-seed1\n" in text
    assert "results/tiny is NOT current" in text


def test_a_lost_table_outdates_the_results_and_a_deleted_data_set_does_not(command):
    plan = finish(configure())
    shutil.rmtree(plan.cache / "datasets")
    assert "results/tiny is current" in command("status").out
    (plan.results / "tables/spectrum.md").unlink()
    assert "NOT current: it has lost results/tiny/tables/spectrum.md" in command("status").out


def test_unfinished_trainings_show_their_epoch_and_whether_they_run(command):
    plan = configure(20)
    (plan.cache / "checkpoints").mkdir(parents=True)
    killed, running = plan.book.of("train")
    for job, done in ((killed, 7), (running, 12)):
        file = plan.cache / "checkpoints" / f"{job.key}.safetensors"
        save_file({"w": np.zeros(1)}, file, {"repdiff": json.dumps({"done": done})})
    with holding(run_lock(enrol(plan))), holding(entry_lock(plan.cache, running.place)):
        text = command("status").out
    assert text.startswith("Experiment tiny is running.")
    assert row(text, "train") == [0, 1, 0, 1]
    assert "digits10-seed0: epoch 7 of 20, from where a run goes on\n" in text
    assert "digits10-seed1: epoch 12 of 20, running\n" in text


def test_a_long_list_is_cut_unless_all_is_asked_for(command):
    finish(configure(seeds=5))
    configure(2, seeds=5)
    assert "extract: 2 more" in command("status").out
    assert command("status", "--all").out.count("upstream: train") == 5
