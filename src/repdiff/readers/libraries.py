"""What to say when a format's library is missing, or fails on a file."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from repdiff.errors import InputError


def require_extra(name: object, library: str, extra: str) -> None:
    if find_spec(library) is None:
        raise InputError(
            f"Reading {name} needs {library}. Install repdiff with its extra `{extra}`, or run "
            f"`pip install {library}`."
        )


@contextmanager
def decoding(name: object, kind: str) -> Iterator[None]:
    """Pass on a library's error with the file's name. None has one error for a damaged file."""
    try:
        yield
    except (InputError, ImportError, MemoryError, Warning):
        raise
    except Exception as error:
        # The system's own errors are not the file's fault, but for a seek to a damaged offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        detail = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{name} cannot be read as {kind} ({type(error).__name__}: {detail}). If it is "
            "truncated, damaged or of another format, download or save it again."
        ) from error
