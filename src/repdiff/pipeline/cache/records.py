"""The files in which each entry of the cache says how it was made, and what it holds."""

import json
import platform
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from repdiff.checksums import md5_of
from repdiff.errors import InputError
from repdiff.migration.upgrades import RECORD_VERSION, upgrade_record
from repdiff.pipeline.cache.digests import file_md5s
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.store.listing import walk

RECORD = "record.json"
_COPYING_SECONDS = 60
CHECKSUMS = "checksums.json"
_AGAIN = "Delete that folder, and the next run makes it again."
_LIBRARIES = ("repdiff", "numpy", "scipy", "scikit-learn", "torch", "zarr")


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


def hardware() -> str:
    """Return the processor's name. A job that used a GPU names that among its facts."""
    with suppress(OSError, IndexError):
        return Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    return platform.processor() or platform.machine()


def finished_at(folder: Path) -> float:
    """Return the time in the entry's record. Copying a cache gives its files new times."""
    return datetime.fromisoformat(read_record(folder)["finished"]).timestamp()


def last_written(folder: Path) -> float:
    """Return a time after which a file was surely written later than this entry.

    That is when it was finished, unless the project was since copied without its files' times.
    Files from the same copy may then be a little newer than the entry.
    """
    finished, copied = finished_at(folder), (folder / RECORD).stat().st_mtime
    return finished + 1 if copied < finished + _COPYING_SECONDS else copied + _COPYING_SECONDS


def write_record(folder: Path, **fields: Any) -> None:
    """Write an entry's record and checksums, which must be its last files."""
    record = {"format_version": RECORD_VERSION, **fields, "checksums": CHECKSUMS}
    (folder / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    md5s = {name: md5_of(Path(file)) for name, file in walk(folder) if name != CHECKSUMS}
    (folder / CHECKSUMS).write_text(json.dumps(md5s, indent=0) + "\n")


def read_record(folder: Path) -> dict[str, Any]:
    return upgrade_record(_read_json(folder, RECORD), folder / RECORD)


def _read_json(folder: Path, name: str) -> dict[str, Any]:
    try:
        return json.loads((folder / name).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} has lost its {name}, or that is damaged. {_AGAIN}") from error


def check_contents(folder: Path, cache: Path) -> None:
    """Refuse an entry whose files are not those that its job wrote, if it has checksums."""
    if read_record(folder)["checksums"] is None:
        return
    found = file_md5s(folder, cache)
    for name, md5 in _read_json(folder, CHECKSUMS).items():
        # A store has more to say of a chunk that it lacks, when it is opened.
        if found.get(name) != md5 and (name in found or "/c/" not in name):
            raise InputError(
                f"In {folder}, {name} was edited, cut short or removed after it was made. {_AGAIN}"
            )


@dataclass(frozen=True)
class Finished:
    """The records of a cache's finished entries, each read once."""

    cache: Path
    _records: dict[str, dict[str, list[Any]]] = field(default_factory=dict)

    def of_lineage(self, rule: str, lineages: Iterable[str]) -> list[dict[str, Any]]:
        """Return the rule's records that have any of these lineages, the latest first."""
        if rule not in self._records:
            self._records[rule] = defaultdict(list)
            for file in (self.cache / FOLDERS[rule]).glob(f"*/{RECORD}"):
                if file.parent.suffix != ".partial":
                    record = read_record(file.parent)
                    self._records[rule][record["lineage"]].append(record)
        found = [record for lineage in lineages for record in self._records[rule][lineage]]
        return sorted(found, key=lambda record: record["finished"], reverse=True)
