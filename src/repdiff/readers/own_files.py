"""The files of a user's data set, as a job finds them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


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
