"""The files of a folder that are its content, in the same order on every system."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from repdiff.errors import InputError

MAX_FILES = 2_000_000
_CLUTTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
_ZARR_METADATA = {".zarray", ".zattrs", ".zgroup", ".zmetadata"}


def walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file below `root` with its path from there, but for hidden ones. Links are followed."""
    waiting = [("", str(root), frozenset[str]())]
    found = 0
    while waiting:
        prefix, folder, above = waiting.pop()
        if (real := os.path.realpath(folder)) in above:
            raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
        try:
            with os.scandir(folder) as listing:
                entries = sorted(filter(_is_content, listing), key=lambda e: composed(e.name))
        except OSError as error:
            raise InputError(f"{folder} cannot be read ({error.strerror}). Fix that.") from error
        if (found := found + len(entries)) > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files. Give a smaller folder.")
        yield from ((prefix + entry.name, entry) for entry in entries if not entry.is_dir())
        below = [entry for entry in reversed(entries) if entry.is_dir()]
        waiting += [(f"{prefix}{entry.name}/", entry.path, above | {real}) for entry in below]


def _is_content(entry: os.DirEntry[str]) -> bool:
    hidden = entry.name.startswith(".") and entry.name not in _ZARR_METADATA
    return not hidden and entry.name not in _CLUTTER


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
