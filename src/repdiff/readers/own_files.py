"""The files of a user's data set, as a job finds them and as its messages name them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repdiff.errors import InputError


def resolve_paths(
    given: Mapping[str, Mapping[str, Any]], paths: Mapping[str, Path]
) -> dict[str, str]:
    """What `DataFolder.part` has planned, as `path` or `path:member`. `paths` is by identity."""
    return {
        key: ":".join(filter(None, [str(paths[part["file"]]), part["member"]]))
        for key, part in given.items()
    }


@contextmanager
def blamed_on(key: str) -> Iterator[None]:
    """Name the setting in the message about a file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
