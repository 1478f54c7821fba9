"""Reading a `measurements/` folder, and choosing the rows and columns that a style asks for."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError, suggest
from repdiff.migration.upgrades import RUN_VERSION, refuse_newer, upgrade_run
from repdiff.report.manifest import text_digest
from repdiff.report.presentation import Presentation
from repdiff.report.settings import Selection, Style
from repdiff.report.summaries import DISTANCES, LAYERS, WITHOUT_SIDE, is_between
from repdiff.spreadsheets import from_cells

NUMBERS = ("seed", "seed_a", "seed_b", "index", "capacity", "width", "step", "rows", "value")
_RUN_KEYS = ("format_version", "config", "datasets", "warnings", "provenance")
_REMEDY = "Copy the measurements folder again, or run the experiment again."
# The columns that each list applies to. Rows are sorted by the lists in this order.
_COLUMNS = {
    "datasets": ["dataset"],
    "recipes": ["recipe"],
    "representations": ["representation"],
    "models": ["model", "a", "b"],
    "tasks": ["task"],
    "factors": ["factor"],
}
_OTHERS = {"layers": LAYERS, "measures": ["measure"]}
# A measure is chosen by its name in the configuration, or in a table.
_FAMILY = WITHOUT_SIDE | {printed: name for name, printed in DISTANCES.items()}


@dataclass(frozen=True)
class StudyResults:
    """One study's rows, the `run.json` of its experiment, and what of it is to be shown."""

    declared: Presentation
    rows: pd.DataFrame
    run: dict[str, Any]
    show: Selection

    @property
    def name(self) -> str:
        return self.declared.name

    def shown(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that `show` lists, in its order. Means and rows without a task stay."""
        if not any(getattr(self.show, key) for key in _COLUMNS):
            return frame
        places = []
        for key, names in _COLUMNS.items():
            columns = [frame[column] for column in names if column in frame]
            order = getattr(self.show, key) or list(pd.unique(np.transpose(columns).ravel()))
            place = {"": len(order), **({"mean": len(order)} if key == "factors" else {})}
            place |= {name: position for position, name in enumerate(order)}
            # Sorted, so that a pair has its place whichever of its models comes first.
            places += list(np.sort([column.map(place).to_numpy(float) for column in columns], 0))
        ranked = np.lexsort(places[::-1])
        return frame.iloc[ranked[np.isfinite(np.sum(places, axis=0))[ranked]]]

    def measures(self, summary: pd.DataFrame) -> list[str]:
        """List the measures to show. By default, those between two models come first."""
        found = sorted(summary["measure"].unique(), key=lambda name: not is_between(name))
        if not self.show.measures:
            return found
        wanted = dict.fromkeys(_FAMILY.get(name, name) for name in self.show.measures)
        return [name for family in wanted for name in found if _FAMILY.get(name, name) == family]

    def call(self, entry: str, *more: Any) -> Iterable[Any]:
        """Call one of the study's declared functions. An empty `entry` gives nothing."""
        return resolve_name(entry)(self, *more) if entry else ()


def read_studies(folder: Path, style: Style, catalogue: Mapping[str, Any]) -> list[StudyResults]:
    """Read every study in a `measurements/` folder.

    `catalogue` has the fields of a `Presentation` for each of `studies`. Its `titles` say what
    readers are shown for a built-in data set, whose `title` there is its registry name.
    """
    run, studies = _read_run(folder / "run.json"), []
    if run["digests"] is not None:
        _check_digests(folder, run["digests"])
    for found in run["datasets"].values():
        if not found.get("own"):
            found["title"] = catalogue["titles"].get(found["title"], found["title"])
    for name in run["config"]["studies"]:
        if name not in catalogue["studies"]:
            raise InputError(f"{folder} has the unknown study {name!r}. Upgrade repdiff.")
        declared = Presentation(**catalogue["studies"][name])
        rows = read_rows(folder / f"{name}.csv", declared.columns)
        studies.append(
            study := StudyResults(declared, rows, run, style.show.get(name, Selection()))
        )
        _check_selection(study)
    return studies


def read_rows(file: Path, needed: Iterable[str] = ()) -> pd.DataFrame:
    """Read a CSV file of measurements. Only `NUMBERS` are parsed, so a model may be named "1e3"."""
    rows = from_cells(_read_csv(file, dtype=str, keep_default_na=False))
    if absent := [column for column in needed if column not in rows]:
        raise InputError(f"{file} has no column {absent[0]!r}. {_REMEDY}")
    if rows.empty or not file.read_bytes().endswith(b"\n"):
        raise InputError(f"{file} has no rows, or ends in the middle of a line. {_REMEDY}")
    for column in rows.columns.intersection(NUMBERS):
        try:
            rows[column] = rows[column].replace("", "nan").astype(float)
        except ValueError as error:
            raise InputError(f"{file}, column {column}: {error}. {_REMEDY}") from None
    return rows


def read_logs(folder: Path) -> dict[str, pd.DataFrame]:
    """Read the training logs of each network, and join them with a column for the `seed`."""
    logs: dict[str, list[pd.DataFrame]] = {}
    listed = _read_run(folder / "run.json")["digests"]
    for file in sorted((folder / "training").glob("*.csv")):
        # One that an earlier run left would be drawn as one more seed of this.
        own = listed is None or f"training/{file.name}" in listed
        if own and (named := re.fullmatch(r"(.+)-seed(\d+)", file.stem)):
            logs.setdefault(named[1], []).append(_read_csv(file).assign(seed=int(named[2])))
    return {name: pd.concat(seeds, ignore_index=True) for name, seeds in logs.items()}


def read_json(file: Path) -> Any:
    """Parse a JSON file of the folder, and say how to get it back if it is damaged."""
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read ({error}). {_REMEDY}") from None


def _read_csv(file: Path, **options: Any) -> pd.DataFrame:
    try:
        return pd.read_csv(file, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read ({str(error).strip()}). {_REMEDY}") from None


def _read_run(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(
            f"There is no {file}. Name the folder of an experiment, such as results/demo."
        )
    run = read_json(file)
    if isinstance(run, dict) and "format_version" in run:
        refuse_newer(run, RUN_VERSION, file)
    if absent := [key for key in _RUN_KEYS if not isinstance(run, dict) or key not in run]:
        raise InputError(f"{file} has no {absent[0]!r}. {_REMEDY}")
    return upgrade_run(run, file)


def _check_digests(folder: Path, digests: Any) -> None:
    """Refuse files that differ from what the run wrote. The training logs may all be absent."""
    if not isinstance(digests, dict):
        raise InputError(f"{folder / 'run.json'} has damaged digests. {_REMEDY}")
    for name, digest in digests.items():
        if not (file := folder / name).parent.is_dir():
            continue
        if not file.is_file() or text_digest(file.read_bytes()) != digest:
            raise InputError(
                f"{file} is not what the experiment wrote: it was cut short, edited or removed. "
                f"{_REMEDY}"
            )


def _check_selection(study: StudyResults) -> None:
    """Refuse an unknown name under `show`, which would otherwise drop a row silently."""
    rows, where = study.rows, f"style: show.{study.name}"
    for key, columns in (_COLUMNS | _OTHERS).items():
        known = [name for c in columns if c in rows for name in rows[c].unique() if name]
        if key in study.declared.always_shown:
            known = []
        if key == "measures":
            families = {_FAMILY.get(name, name) for name in known}
            known += [n for n in (*_FAMILY, *_FAMILY.values()) if _FAMILY.get(n, n) in families]
        for name in getattr(study.show, key):
            if name not in known:
                remedy = suggest(name, dict.fromkeys(known)) if known else "Remove the list."
                raise InputError(f"{where}.{key}: there is no {name!r}. {remedy}")
    left = study.shown(rows)
    if left.empty or not study.measures(left):
        raise InputError(f"{where} leaves nothing to show. List both models of a pair.")
