"""The one check before anything is written where a user has files.

Each writer knows its own files by what is in them. It checks before the long work, so that a
mistake costs no time, and again as it writes.
"""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from repdiff.errors import InputError

_OTHER_FOLDER = "Move it, or choose another folder."


def check_folder(folder: Path) -> None:
    """Refuse a folder that can neither be written to nor be made."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise InputError(
            f"{nearest} is not a folder, so there is no folder to write into. Choose another."
        )
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} may not be written to. Choose another folder.")


def check_replaceable(
    paths: Iterable[Path],
    is_ours: Callable[[Path], bool],
    inputs: Collection[Path] = (),
    remedy: str = _OTHER_FOLDER,
) -> None:
    """Refuse to replace or delete an input, a link, or anything else that repdiff did not write.

    Args:
        paths: all that is about to be written or deleted.
        is_ours: says of one of them that exists whether it is as repdiff wrote it.
        inputs: what the work reads, under any of its names.
    """
    for path in filter(os.path.lexists, paths):
        if path.exists() and any(read.exists() and path.samefile(read) for read in inputs):
            raise InputError(f"{path} is one of the inputs, and would be overwritten. {remedy}")
        if path.is_symlink():
            raise InputError(f"{path} is a link, which repdiff did not make. {remedy}")
        if not is_ours(path):
            raise InputError(
                f"{path} exists, and repdiff did not write it, or it was changed since. {remedy}"
            )


def content_of(path: Path) -> bytes:
    """Read a file in order to recognise it. Anything but a file has no content."""
    return path.read_bytes() if path.is_file() else b""
