"""Messages about a file that cannot be read: a failed download, damage, or a missing library."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from repdiff.errors import InputError


def describe_failed_download(path: Path) -> str | None:
    """Return a phrase such as "a web page" if the file is a usual result of a failed download."""
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        return "empty"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return "a web page"
    return None


def unreadable(path: Path, expected: str, error: Exception) -> str:
    """Return the message for a downloaded file that its reader failed on."""
    cause = describe_failed_download(path) or f"truncated, damaged or of another format ({error})"
    return (
        f"{path} should be {expected}, but it is {cause}. "
        "Replace it, or remove it to have it downloaded."
    )


def require_extra(name: object, library: str, extra: str) -> None:
    """Refuse to read `name` without its optional library, and say how to install that."""
    if find_spec(library) is None:
        raise InputError(
            f"Reading {name} needs {library}. Install repdiff with its extra `{extra}`, or run "
            f"`pip install {library}`."
        )


@contextmanager
def decoding(name: object, kind: str) -> Iterator[None]:
    """Turn any error of a library that decodes a file into an `InputError` that names the file.

    No library has a single type of error for a damaged file.
    """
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
