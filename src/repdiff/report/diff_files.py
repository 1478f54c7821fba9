"""The files of a comparison: its page, its measures as JSON, and its samples as CSV."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from repdiff.atomic import atomic
from repdiff.comparison.privacy import shows_inputs
from repdiff.comparison.result import Comparison
from repdiff.overwriting import check_folder, check_replaceable, content_of
from repdiff.spreadsheets import csv_text

PAGE, MEASURES, SAMPLES = "diff.html", "diff.json", "samples.csv"
_PAGE_MARK = re.compile(rb"<!doctype html>.*Made by repdiff .*</html>\s*", re.DOTALL)
_SAMPLES_CHECKSUM = re.compile(rb'<meta name="samples-sha256" content="(\w+)">')
_SAMPLES_HEADER = re.compile(rb"id,change,old,new(,label)?(,first_divergence)?\r?\n")


def save_comparison(found: Comparison, folder: str | os.PathLike) -> None:
    """Write samples.csv, diff.json and diff.html into a folder, which is made if need be."""
    from repdiff.report.diff_page import draw_page  # Only the page needs Matplotlib.

    out = check_out_folder(folder, found.files_read)
    samples = csv_text(found.samples).encode(errors="replace")
    files = {
        SAMPLES: samples,
        MEASURES: summary_as_json(found).encode(),
        PAGE: draw_page(found, _checksum(samples)).encode(errors="replace"),
    }
    # All are written before any is replaced, so a full disk leaves the earlier three together.
    with ExitStack() as writing:
        for name, content in files.items():
            writing.enter_context(atomic(out / name)).write_bytes(content)


def summary_as_json(found: Comparison) -> str:
    """Write each measure with its interval and limits. What is missing or infinite becomes null."""
    entries = found.summary.astype(object).where(np.isfinite(found.summary), None).to_dict("index")
    for limit, _, outcome in found.limit_outcomes():
        entry = {"side": limit.side, "limit": limit.value, "outcome": outcome}
        entries[limit.measure].setdefault("limits", []).append(entry)
    return json.dumps(entries, indent=2) + "\n"


def describe_inputs_shown(found: Comparison, way_out: str) -> str | None:
    """Say that the page holds inputs, if it does, and which argument leaves them out."""
    if not shows_inputs(found):
        return None
    count = len(found.examples)
    neighbours = ", with their neighbours" if found.examples[0].old.neighbours else ""
    return (
        f"The page holds {count:,} of your inputs{neighbours}. To share it without them, "
        f"use {way_out}."
    )


def check_out_folder(given: str | os.PathLike, inputs: Collection[Path]) -> Path:
    """Return the path of a folder in which a comparison would replace only an earlier one."""
    folder = Path(given).expanduser()
    check_folder(folder)
    check_replaceable([folder / name for name in _RECOGNISERS], _is_ours, inputs)
    return folder


def _is_ours(file: Path) -> bool:
    return _RECOGNISERS[file.name](file)


def _is_page(file: Path) -> bool:
    return _PAGE_MARK.fullmatch(content_of(file)) is not None


def _is_summary(file: Path) -> bool:
    try:
        entries = json.loads(content_of(file))
    except ValueError:
        return False
    return isinstance(entries, dict) and {
        frozenset(entry) - {"limits"} if isinstance(entry, dict) else None
        for entry in entries.values()
    } == {frozenset({"value", "low", "high"})}


def _is_samples(file: Path) -> bool:
    """People annotate this file, so its page has its checksum. That of release 0.1 has none."""
    page, content = file.with_name(PAGE), content_of(file)
    if noted := _SAMPLES_CHECKSUM.search(content_of(page)):
        return noted[1].decode() == _checksum(content)
    beside_ours = _is_page(page) or _is_summary(file.with_name(MEASURES))
    return beside_ours and _SAMPLES_HEADER.match(content) is not None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


_RECOGNISERS = {SAMPLES: _is_samples, MEASURES: _is_summary, PAGE: _is_page}
