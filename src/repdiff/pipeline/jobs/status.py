"""Whether a stored data set is its publisher's.

This module is pinned with every rule that makes a data set, so it imports no other that would be.
"""

from collections.abc import Mapping
from typing import Any

from repdiff.errors import InputError
from repdiff.pipeline.cache.running import Run


def final_status(settings: Mapping[str, Any], rows: int, verify: bool) -> str:
    """Return the status of a data set whose rows have been counted, given its job's settings."""
    if settings["official_rows"] in (None, rows):
        return settings["status"]
    if verify:
        raise InputError(
            f"This copy of {settings['title']} has {rows:,} rows, and the publisher's has "
            f"{settings['official_rows']:,}. Remove its files from data_dir to have them "
            "downloaded, or set verify_checksums=false to accept this copy (results are then "
            "marked as unofficial)."
        )
    return "differs"


def describe_data(run: Run, rows: int, machine: Mapping[str, Any]) -> dict[str, Any]:
    """Return what results record of the data set that `run` has read, which has `rows` rows."""
    return {
        "title": run.settings["title"],
        "status": final_status(run.settings, rows, machine["verify_checksums"]),
        "files": {path.name: identity for identity, path in run.files.items()},
        "found_rows": rows,
    }
