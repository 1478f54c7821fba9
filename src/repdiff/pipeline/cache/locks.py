"""Locks that end with their holder, so that none is ever left behind.

`flock` gives that, but some file systems, such as GPFS and BeeGFS, keep it within one node. So a
holder also makes a file beside the lock that names its node, and touches that while it lives.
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
# In seconds: how often a holder touches its mark, and when another node takes it for dead.
BEAT, SILENCE = 10.0, 90.0


class Lock:
    """It is held until it is closed, or the process ends."""

    def __init__(self, file: IO[bytes], mark: Path, text: str) -> None:
        self._file, self._mark, self._text = file, mark.absolute(), text
        self._closed = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()
        atexit.register(self.close)

    def require_held(self) -> None:
        """For a holder that may have stood still for so long that another node has taken over."""
        if not self._is_marked():
            raise InputError(
                f"Another node has taken the lock {self._file.name}, so two jobs were making one "
                "entry. This one has given way. Run again."
            )

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            atexit.unregister(self.close)
            with self._file, suppress(OSError):
                if self._is_marked():
                    self._mark.unlink()

    def _is_marked(self) -> bool:
        with suppress(FileNotFoundError):
            return self._mark.read_text() == self._text
        return False

    def _beat(self) -> None:
        while not self._closed.wait(BEAT):
            with suppress(OSError):
                if self._is_marked():
                    os.utime(self._mark)


def acquire(path: Path, wait: bool) -> Lock | None:
    """None if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = _lock(path.open("ab"), fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    if file is None:
        return None
    mark, text = _mark_of(path), f"{NODE} {uuid.uuid4().hex}"
    with ExitStack() as unless_held:
        unless_held.enter_context(file)
        while not _leave_mark(mark, text):
            if not wait:
                return None
            time.sleep(BEAT / 20)
        unless_held.pop_all()
    return Lock(file, mark, text)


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
        file = _lock(path.open("rb"), fcntl.LOCK_SH | fcntl.LOCK_NB)
        if file is None:
            return True
        with file:
            return _lives_elsewhere(_mark_of(path))
    except FileNotFoundError:
        return False


def entry_lock(cache: Path, place: str) -> Path:
    """The lock that a job holds while it makes the entry at `place`."""
    return cache / "locks" / f"{place.rpartition('-')[2]}.lock"


def checkpoint_of(cache: Path, key: str) -> Path:
    """Where a job keeps its progress. Snakemake deletes only what a rule declares."""
    return cache / "checkpoints" / f"{key}.safetensors"


def _mark_of(lock: Path) -> Path:
    return lock.with_suffix(".node")


def _lives_elsewhere(mark: Path) -> bool:
    """For one who has the `flock`, which rules out a holder on this node."""
    elsewhere = mark.read_text().rpartition(" ")[0] != NODE
    return elsewhere and time.time() - mark.stat().st_mtime < SILENCE


def _leave_mark(mark: Path, text: str) -> bool:
    """Of all nodes, only one can make a file that is not there."""
    with suppress(FileNotFoundError):
        if _lives_elsewhere(mark):
            return False
        mark.unlink()
    try:
        with mark.open("x") as file:
            file.write(text)
    except FileExistsError:
        return False
    except BaseException:
        mark.unlink(missing_ok=True)
        raise
    return True


def _lock(file: IO[bytes], mode: int) -> IO[bytes] | None:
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
