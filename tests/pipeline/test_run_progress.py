"""The counts and the time left of a run, with a clock that the tests set."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from experiments import configure

from repdiff.pipeline.cache.locks import checkpoint_of
from repdiff.pipeline.run_progress import RunProgress
from repdiff.training.checkpoints import Checkpoint


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_time_left_follows_the_epochs_and_leaves_out_what_is_not_timed():
    plan, clock = configure(epochs=10, seeds=3), SimpleNamespace(now=0)
    first, second, third = trainings = plan.book.of("train")
    Checkpoint(checkpoint_of(plan.cache, third.key)).save({}, 6, [])
    progress = RunProgress(plan, {"train": 3, "extract": 3, "all": 1}, trainings, lambda: clock.now)
    progress.start(1, "train", first.entry)
    clock.now = 5
    assert progress.estimate_time_left() == (0, 6)
    Checkpoint(checkpoint_of(plan.cache, first.key)).save({}, 2, [])
    assert progress.list_running() == [("Classifiers", "digits10-seed0 (epoch 2 of 10)")]
    clock.now = 20
    assert progress.estimate_time_left() == (pytest.approx(10 * (8 + 10 + 4)), 3)
    clock.now = 100
    progress.finish(1)
    progress.start(2, "train", second.entry)
    progress.start(3, "train", third.entry)
    assert progress.estimate_time_left() == (pytest.approx(100), 3)
    progress.fail(2)
    assert progress.estimate_time_left() == (pytest.approx(140), 3)
    assert progress.count_stages() == {"Classifiers": (1, 3), "Features": (0, 3)}


def test_a_download_shows_its_size_so_far():
    progress = RunProgress(configure(), {"download": 1}, [])
    Path("data").mkdir()
    Path("data", "a-b.npz.edition.0123.part").write_bytes(bytes(3_000_000))
    progress.start(1, "download", "a-b.npz")
    assert progress.list_running() == [("Downloads", "a-b.npz (3 MB)")]
