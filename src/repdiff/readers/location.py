"""A user's `path` or `path:key`, resolved to a file that exists."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repdiff.errors import InputError


@dataclass(frozen=True)
class Location:
    """A file or folder, and the key that picks an array or columns from it."""

    path: Path
    key: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.path}:{self.key}"

    def adding(self, item: str) -> str:
        """Return, for a message, this location in quotes with one more choice after its colon."""
        return f"'{self}{':' if self.key is None else ','}{item}'"


def locate(given: str | os.PathLike[str]) -> Location:
    """Split `path:key` into its parts.

    A path may hold colons too, so it is the longest part before a colon that exists.
    """
    text = os.fspath(given)
    cuts = [len(text), *(at for at in range(len(text) - 1, 0, -1) if text[at] == ":")]
    for cut in cuts:
        path = os.path.expanduser(text[:cut])  # noqa: PTH111  Path's own can raise.
        if os.path.exists(path):  # noqa: PTH110  Likewise, on a long key.
            return Location(Path(path), text[cut + 1 :] or None)
    raise InputError(f"{text or 'An empty path'} does not exist. Check the path.")


def named_files(arguments: Iterable[Any]) -> list[Path]:
    """Return the real path of each argument that is a `path` or `path:key` which exists."""
    found = []
    for given in arguments:
        if isinstance(given, str | os.PathLike):
            with suppress(InputError):
                found.append(locate(given).path.resolve())
    return found


def resolve_paths(
    given: Mapping[str, Mapping[str, Any]], paths: Mapping[str, Path]
) -> dict[str, str]:
    """Turn the files in a job's settings into `path` or `path:member`.

    The settings name each file by its identity, and `paths` says where each identity is.
    """
    return {
        key: ":".join(filter(None, [str(paths[part["file"]]), part["member"]]))
        for key, part in given.items()
    }
