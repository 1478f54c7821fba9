import os
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from experiments import configure, enrol, entries, finish, make, snapshot

from repdiff.pipeline.cache.experiments import run_lock
from repdiff.pipeline.cache.jobs import File
from repdiff.pipeline.cache.locks import entry_lock, holding
from repdiff.pipeline.plan import clean


def present(plan):
    return [(plan.cache / place).exists() for place in entries(plan)]


def write(path, size=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    return path


def scraps(plan, job):
    """What a killed training leaves: a partial folder, a checkpoint, half another, and a log."""
    checkpoint = plan.cache / "checkpoints" / f"{job.key}.safetensors"
    return [
        write(Path(f"{plan.path(job)}.0123abcd.partial", "half")).parent,
        write(checkpoint),
        write(Path(f"{checkpoint}.0123abcd.partial")),
        write(plan.cache / "logs" / job.rule / f"{job.entry}.log"),
    ]


def test_unused_entries_are_listed_with_sizes_and_removed_only_when_told(command):
    old, new = finish(configure(1)), finish(configure(2))
    model = old.book.of("train")[0]
    write(Path(old.path(model), "weights"), 3_000_000)
    before = snapshot(".")
    text = command("clean").out
    assert snapshot(".") == before
    assert f"3.0 MB  {model.place}\n" in text
    assert {place for place in entries(old) + entries(new) if place in text} == (
        set(entries(old)) - set(entries(new))
    )
    assert "Removed 3.0 MB" in command("clean", "--remove").out
    assert (sum(present(old)), all(present(new))) == (1, True)  # they share the data set
    assert "nothing to remove" in command("clean").out


def test_the_present_config_the_latest_run_and_the_results_each_keep_their_entries(command):
    configured, published = finish(configure(1)), finish(configure(2))
    failed = configure(3)
    enrol(failed)
    make(failed, failed.book.of("train")[0])
    configure(1)
    assert "nothing to remove" in command("clean", "--remove").out
    assert all(present(configured) + present(published))


def test_an_experiment_in_another_folder_keeps_its_entries_until_its_file_is_deleted(
    command, folder
):
    (elsewhere := folder.with_name("elsewhere")).mkdir()
    with chdir(elsewhere):
        other = finish(configure(2, cache_dir=str(folder / "results/cache")))
    (file,) = other.cache.glob("experiments/*.json")
    finish(configure(1))
    shutil.rmtree(elsewhere)
    assert f"delete {file.relative_to(folder)}" in command("clean", "--remove").out
    assert all(present(other))
    file.unlink()
    command("clean", "--remove")
    assert sum(present(other)) == 1


def test_results_from_before_the_cache_had_a_register_keep_their_entries(command):
    other = finish(configure(2, name="other"))
    shutil.rmtree(other.cache / "experiments")
    configure(1)
    command("clean", "--remove")
    assert all(present(other))


def test_a_killed_training_keeps_its_checkpoint_and_log_only_while_it_is_wanted(command):
    plan = configure()
    left = scraps(plan, plan.book.of("train")[0])
    command("clean", "--remove")
    assert [path.exists() for path in left] == [False, True, False, True]
    configure(2)
    command("clean", "--remove")
    assert not any(path.exists() for path in left)


@pytest.mark.parametrize("holder", ["run", "job"])
def test_nothing_is_taken_from_a_running_experiment_or_a_job_that_outlived_its_run(command, holder):
    plan = configure(2, name="other")
    job = plan.book.of("train")[0]
    left = scraps(plan, job)
    lock = run_lock(enrol(plan)) if holder == "run" else entry_lock(plan.cache, job.place)
    configure(1)
    with holding(lock):
        assert "nothing to remove" in command("clean", "--remove").out
    assert "half written" in command("clean").out
    assert all(path.exists() for path in left)


def test_a_model_of_older_code_stays_until_the_present_code_has_trained_its_own(command):
    plan = configure()
    job = plan.book.of("train")[0]
    make(plan, older := replace(job, key="0" * 16), key="0" * 16)
    command("clean", "--remove")
    assert Path(plan.path(older)).exists()
    finish(plan)
    command("clean", "--remove", "--config", "keep_models=True")
    assert not Path(plan.path(older)).exists()


def test_an_entry_that_holds_a_users_input_file_stays(folder):
    old, plan = finish(configure(1)), finish(configure(2))
    model = Path(old.path(old.book.of("train")[0]))
    assert model in [item.path for item in clean.leftovers(plan)]
    plan.book.add("extract", "mine", weights=File(model / "content", "md5"))
    assert model not in [item.path for item in clean.leftovers(plan)]


def test_what_repdiff_did_not_write_stays_and_links_are_not_followed(command, folder):
    old = finish(configure(1))
    finish(configure(2))
    names = ["models/notes.txt", f"models/mine-{'a' * 16}/w", "checkpoints/best.safetensors"]
    mine = [write(old.cache / name) for name in names]
    model = Path(old.path(old.book.of("train")[0]))
    model.rename(folder / "archive")
    model.symlink_to(folder / "archive")
    command("clean", "--remove")
    assert all(path.exists() for path in [*mine, folder / "archive/content"])
    assert not os.path.lexists(model)


def test_an_interrupted_removal_leaves_nothing_that_passes_for_finished(command, monkeypatch):
    old = finish(configure(1))
    finish(configure(2))

    def fail(path):
        raise OSError("The disk has gone")

    monkeypatch.setattr(clean.shutil, "rmtree", fail)
    assert command("clean", "--remove").code == 2
    assert present(old).count(False) == 1
    assert "half written" in command("clean").out


def test_a_config_with_a_mistake_removes_nothing(command):
    plan = finish(configure())
    shutil.rmtree(plan.results)
    shutil.rmtree(plan.cache / "experiments")
    assert command("clean", "--remove", "--config", "sedes=2").code == 2
    assert all(present(plan))
