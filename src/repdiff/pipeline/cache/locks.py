"""Locks that end with their holder, so that none is ever left behind.

`flock` gives that, but some file systems, such as GPFS and BeeGFS, keep it within one node. So a
holder also makes a heartbeat file beside the lock. It names the node, and the holder touches it for
as long as it lives.
"""

import atexit
import errno
import fcntl
import os
import platform
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from repdiff.errors import InputError

NODE = platform.node()
# In seconds: how often a heartbeat is touched, and when another node takes its holder for dead.
BEAT, SILENCE = 10.0, 90.0


class Lock:
    """A lock that is held until it is closed, or until the process ends."""

    def __init__(self, file: IO[bytes], heartbeat: Path, text: str) -> None:
        self._file, self._heartbeat, self._text = file, heartbeat.absolute(), text
        self._closed = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()
        atexit.register(self.close)

    def require_held(self) -> None:
        """Refuse to go on if this process stood still for so long that another node took over."""
        if not self._owns_heartbeat():
            raise InputError(
                f"Another node has taken the lock {self._file.name}, so two jobs were making one "
                "entry. This one has given way. Run again."
            )

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            atexit.unregister(self.close)
            with self._file, suppress(OSError):
                if self._owns_heartbeat():
                    self._heartbeat.unlink()

    def _owns_heartbeat(self) -> bool:
        with suppress(FileNotFoundError):
            return self._heartbeat.read_text() == self._text
        return False

    def _beat(self) -> None:
        while not self._closed.wait(BEAT):
            with suppress(OSError):
                if self._owns_heartbeat():
                    os.utime(self._heartbeat)


def acquire(path: Path, wait: bool) -> Lock | None:
    """Take the lock. Without `wait`, return None if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = _flock(path.open("ab"), fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    if file is None:
        return None
    heartbeat, text = _heartbeat_of(path), f"{NODE} {uuid.uuid4().hex}"
    with ExitStack() as unless_held:
        unless_held.enter_context(file)
        while not _create_heartbeat(heartbeat, text):
            if not wait:
                return None
            time.sleep(BEAT / 20)
        unless_held.pop_all()
    return Lock(file, heartbeat, text)


@contextmanager
def holding(path: Path) -> Iterator[Lock]:
    """Wait for the lock, and hold it for the block."""
    lock = acquire(path, wait=True)
    assert lock is not None
    try:
        yield lock
    finally:
        lock.close()


def is_held(path: Path) -> bool:
    try:
        # Shared, so that two who only ask do not take each other for the holder.
        file = _flock(path.open("rb"), fcntl.LOCK_SH | fcntl.LOCK_NB)
        if file is None:
            return True
        with file:
            return _is_held_elsewhere(_heartbeat_of(path))
    except FileNotFoundError:
        return False


def entry_lock(cache: Path, place: str) -> Path:
    """Name the lock that a job holds while it makes the entry at `place`."""
    return cache / "locks" / f"{place.rpartition('-')[2]}.lock"


def checkpoint_of(cache: Path, key: str) -> Path:
    """Name a job's checkpoint. No rule declares it, so Snakemake never deletes it."""
    return cache / "checkpoints" / f"{key}.safetensors"


def _heartbeat_of(lock: Path) -> Path:
    return lock.with_suffix(".node")


def _is_held_elsewhere(heartbeat: Path) -> bool:
    """Say whether another node has the lock. The caller's `flock` rules out this node."""
    elsewhere = heartbeat.read_text().rpartition(" ")[0] != NODE
    return elsewhere and time.time() - heartbeat.stat().st_mtime < SILENCE


def _create_heartbeat(heartbeat: Path, text: str) -> bool:
    """Try to make the heartbeat file. Of all nodes, only one can make a file that is not there."""
    with suppress(FileNotFoundError):
        if _is_held_elsewhere(heartbeat):
            return False
        heartbeat.unlink()
    try:
        with heartbeat.open("x") as file:
            file.write(text)
    except FileExistsError:
        return False
    except BaseException:
        heartbeat.unlink(missing_ok=True)
        raise
    return True


def _flock(file: IO[bytes], mode: int) -> IO[bytes] | None:
    try:
        fcntl.flock(file, mode)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            return None
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"{file.name} cannot be locked, and without locks two jobs could write one model. Put "
            "cache_dir on another file system, or have this one mounted with `flock`."
        ) from error
    return file
