"""On a file system that keeps `flock` within a node, two nodes still never hold one lock."""

import os
import threading
import time

import pytest

from repdiff import InputError
from repdiff.pipeline.cache import locks
from repdiff.pipeline.cache.locks import acquire, holding, is_held
from repdiff.pipeline.cache.running import _alone_at


@pytest.fixture
def on(monkeypatch):
    """Go to a node. No node sees another's `flock`."""
    monkeypatch.setattr(locks.fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(locks, "BEAT", 0.02)
    return lambda node: monkeypatch.setattr(locks, "NODE", node)


def test_another_node_sees_the_holder_and_waits_for_it(on, tmp_path):
    on("first")
    held = acquire(path := tmp_path / "a.lock", wait=False)
    on("second")
    assert is_held(path)
    assert acquire(path, wait=False) is None
    threading.Timer(0.1, held.close).start()
    with holding(path) as lock:
        lock.require_held()
        with pytest.raises(InputError, match="Another node"):
            held.require_held()
    on("first")
    assert not is_held(path)


def test_a_holder_keeps_its_heartbeat_fresh(on, tmp_path):
    on("first")
    with holding(path := tmp_path / "a.lock"):
        os.utime(tmp_path / "a.node", (0, 0))
        on("second")
        while not is_held(path):
            time.sleep(0.01)
        assert acquire(path, wait=False) is None


@pytest.mark.parametrize(
    ("node", "age", "free"), [("here", 0, True), ("far", 0, False), ("far", 91, True)]
)
def test_a_killed_holders_heartbeat_counts_only_from_another_node_and_for_a_while(
    on, tmp_path, node, age, free
):
    on("here")
    (path := tmp_path / "a.lock").touch()
    (heartbeat := tmp_path / "a.node").write_text(f"{node} 0123")
    os.utime(heartbeat, (time.time() - age,) * 2)
    assert is_held(path) != free
    lock = acquire(path, wait=False)
    assert bool(lock) == free
    if lock:
        lock.close()
    assert heartbeat.exists() != free


def test_a_job_whose_lock_was_taken_over_leaves_no_entry(tmp_path):
    def work():
        with _alone_at(entry) as folder:
            folder.mkdir()
            (tmp_path / "locks" / "0123.node").write_text("far 4567")

    entry = tmp_path / "models" / "a-0123"
    with pytest.raises(InputError, match="Another node has taken the lock"):
        work()
    assert not list(entry.parent.iterdir())
    assert (tmp_path / "locks" / "0123.node").read_text() == "far 4567"
