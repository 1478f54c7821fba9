"""Publishing to `results/<name>/`, where paths have no key in them.

Each publishing rule leaves a stamp, named after its key, that lists the files it wrote. Old files
are withdrawn before new ones arrive, so the folder never mixes the results of two settings.
"""

import json
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from repdiff.atomic import atomic, write_text
from repdiff.checksums import md5_of
from repdiff.migration.upgrades import STAMP_VERSION, upgrade_stamp
from repdiff.overwriting import check_replaceable, content_of

STAMPS = ".stamps"
# Tables and figures are drawn from what this rule publishes, and go with it.
FOUNDATION = "collect"
_PUBLISHED_BY = {"measurements": FOUNDATION, "tables": "tables", "report.html": "report"}
_RUN = ("measurements/run.json", b'"provenance"')
_REPORT = ("report.html", b": repdiff report</title>")


def publish(staged: Path, stamp: Path) -> None:
    """Put the files under `staged` into the results folder that `stamp` belongs to."""
    results = stamp.parents[1]
    md5s = {name: md5_of(staged / name) for name in staged_files(staged)}
    withdraw(results, _rule_of(stamp))
    # The list comes first, so that the next run can withdraw what an interrupted one left.
    unfinished = stamp.with_suffix(".unfinished")
    content = {"format_version": STAMP_VERSION, "finished": time.time(), "files": md5s}
    write_text(unfinished, json.dumps(content, indent=1) + "\n")
    for name in md5s:
        with atomic(results / name) as partial:
            shutil.copyfile(staged / name, partial)
    unfinished.replace(stamp)


def staged_files(staged: Path) -> list[str]:
    """List the files under a folder, by the names under which they are published."""
    files = sorted(filter(Path.is_file, staged.rglob("*")))
    return [file.relative_to(staged).as_posix() for file in files]


def check_publishable(
    results: Path, names: Iterable[str], inputs: Collection[Path] = (), *, keep_edits: bool = False
) -> None:
    """Refuse to replace a file that no stamp lists or, with `keep_edits`, that was changed since.

    A copy of the results may have lost its stamps, which are hidden. Its `run.json` then shows
    that the measurements are repdiff's, and its report that all else is.
    """
    stamps = list((results / STAMPS).glob("*"))
    md5s = {name: md5 for stamp in stamps for name, md5 in _read(stamp)["files"].items()}

    def has_lost_stamp(name: str) -> bool:
        rule = _PUBLISHED_BY.get(name.partition("/")[0], "figures")
        witness, mark = _RUN if rule == FOUNDATION else _REPORT
        return rule not in map(_rule_of, stamps) and mark in content_of(results / witness)

    def is_ours(file: Path) -> bool:
        if (name := file.relative_to(results).as_posix()) not in md5s:
            return file.is_file() and has_lost_stamp(name)
        return file.is_file() and (not keep_edits or md5s[name] in (None, md5_of(file)))

    check_replaceable([results / name for name in names], is_ours, inputs)


def withdraw(results: Path, rule: str = FOUNDATION) -> None:
    """Remove what `rule` has published there, and all that was drawn from it."""
    for stamp in sorted((results / STAMPS).glob("*"), key=lambda s: _rule_of(s) == FOUNDATION):
        if rule in (FOUNDATION, _rule_of(stamp)) and stamp.is_file():
            unfinished = stamp.replace(stamp.with_suffix(".unfinished"))
            for file in (results / name for name in listed_files(unfinished)):
                if file.is_file() and file.parent.resolve().is_relative_to(results.resolve()):
                    file.unlink()
            unfinished.unlink()


def listed_files(stamp: Path) -> list[str]:
    """Return the files that a stamp stands for, or none if it is not there."""
    return list(_read(stamp)["files"])


def published_at(stamp: Path) -> float:
    """Return the time in a stamp, or 0 if it is damaged."""
    return _read(stamp)["finished"]


def altered_files(stamp: Path) -> list[Path]:
    """Return a stamp's files that are gone, or are not as they were published."""
    files = {stamp.parents[1] / name: md5 for name, md5 in _read(stamp)["files"].items()}
    return [file for file, md5 in files.items() if not file.is_file() or md5_of(file) != md5]


def _read(stamp: Path) -> dict[str, Any]:
    return upgrade_stamp(stamp.read_text(errors="replace") if stamp.is_file() else "", stamp)


def _rule_of(stamp: Path) -> str:
    return stamp.name.partition("-")[0]
