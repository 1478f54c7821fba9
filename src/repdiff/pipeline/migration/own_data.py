"""The key of a user's data set, which must outlast every change of the code that reads it.

No test of ours has seen their files. So the files are read once more, and the earlier entry stays
if it holds what the present code would write.
"""

import csv
import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

from repdiff.errors import error_context, warn
from repdiff.names import resolve
from repdiff.pipeline.cache.digests import remembered
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.records import CHECKSUMS, RECORD, Finished
from repdiff.spreadsheets import from_cell
from repdiff.store.listing import walk


def own_data_key(finished: Finished, job: Job) -> str:
    return remembered(f"{job.key}-equal", finished.cache, lambda: _equal(finished, job)) or job.key


def _equal(finished: Finished, job: Job) -> str | None:
    earlier = finished.of_lineage(job.rule, job.lineage)
    if not earlier or any(record["key"] == job.key for record in earlier):
        return None
    # Imported here, since other plans need no NumPy or pandas.
    from repdiff.readers.own_files import resolve_paths

    settings, folder = json.loads(job.spec)["settings"], (finished.cache / job.place).parent
    with tempfile.TemporaryDirectory(dir=finished.cache) as scratch:
        with error_context(settings["key"]), warnings.catch_warnings(action="ignore"):
            given = resolve_paths(
                settings["given"], {file.identity: file.path for file in job.files}
            )
            resolve(settings["entry"])(given, Path(scratch), {}, **settings["arguments"])
        for record in earlier:
            if _same_contents(Path(scratch), folder / f"{job.name}-{record['key']}"):
                return record["key"]
    warn(
        f"{settings['key']}: this version of repdiff reads these files otherwise than {folder} has "
        "them, so the models that were trained on them train again. keep_models would keep them."
    )
    return job.key


def _same_contents(new: Path, old: Path) -> bool:
    """Stores are compared by their values, since another compressor writes other bytes."""
    import zarr

    names = [name for name, _ in walk(new)]
    if names != [name for name, _ in walk(old) if name not in (RECORD, CHECKSUMS)]:
        return False
    for name in names:
        if ".zarr/" not in name and _content(new / name) != _content(old / name):
            return False
        if name.endswith("/zarr.json"):
            a, b = (zarr.open((folder / name).parent, mode="r") for folder in (new, old))
            if {**a.attrs, "provenance": None} != {**b.attrs, "provenance": None}:
                return False
            if isinstance(a, zarr.Array) and not _same_values(a, b):
                return False
    return True


def _content(file: Path) -> object:
    """Early releases wrote names into `samples.csv` as they were, even those like formulas."""
    if file.suffix != ".csv":
        return file.read_bytes()
    with file.open(newline="", encoding="utf-8") as stream:
        return [list(map(from_cell, row)) for row in csv.reader(stream)]


def _same_values(a: Any, b: Any) -> bool:
    rows = (slice(at, at + a.chunks[0]) for at in range(0, a.shape[0], a.chunks[0]))
    return (a.shape, a.dtype) == (b.shape, b.dtype) and all((a[at] == b[at]).all() for at in rows)
