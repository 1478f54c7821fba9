"""Whether the present code reads a user's files as an earlier release did.

The readers were corrected after each release, and no test of ours has seen these files. So they are
read once more, and the old entry is adopted only if it holds what the present code would write.
"""

import csv
import json
import os
import tempfile
import warnings
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from repdiff.errors import error_context, warn
from repdiff.pipeline.cache.digests import compute_once
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.records import CHECKSUMS, RECORD
from repdiff.spreadsheets import from_cell
from repdiff.store.listing import walk


def reads_the_same(job: Job, later_key: str, cache: Path) -> bool:
    """Compare the job's entry with its files. The answer outlasts the entry.

    `later_key` is the key that the second release gave the job. A deleted entry cannot be
    compared. It is trusted if the second release made it, or compared it and found it equal.
    """

    def compare() -> bool:
        if (cache / job.place).exists():
            return _compare(job, cache)
        return job.key in (later_key, compute_once(f"{later_key}-equal", cache, lambda: None))

    return compute_once(f"{job.key}-same", cache, compare)


def _compare(job: Job, cache: Path) -> bool:
    # Imported here, since other plans need no NumPy or pandas.
    from repdiff.readers.location import resolve_paths

    spec, entry = json.loads(job.spec), cache / job.place
    settings, paths = spec["settings"], {file.identity: file.path for file in job.files}
    prepare = resolve_name(spec["registry"][settings["entry"]])
    # The cache has room for a data set, which the system's temporary folder may not.
    with tempfile.TemporaryDirectory(dir=cache if os.access(cache, os.W_OK) else None) as scratch:
        with error_context(settings["key"]), warnings.catch_warnings(action="ignore"):
            given = resolve_paths(settings["given"], paths)
            prepare(given, Path(scratch), {}, **settings["arguments"])
        if _same_contents(Path(scratch), entry):
            return True
    warn(
        f"{settings['key']}: this version of repdiff reads these files otherwise than {entry} has "
        "them, so the models that were trained on them train again. keep_models would keep them."
    )
    return False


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
    """The first release wrote names into `samples.csv` as they were, even those like formulas."""
    if file.suffix != ".csv":
        return file.read_bytes()
    with file.open(newline="", encoding="utf-8") as stream:
        return [list(map(from_cell, row)) for row in csv.reader(stream)]


def _same_values(a: Any, b: Any) -> bool:
    rows = (slice(at, at + a.chunks[0]) for at in range(0, a.shape[0], a.chunks[0]))
    return (a.shape, a.dtype) == (b.shape, b.dtype) and all((a[at] == b[at]).all() for at in rows)
