"""A table, its cells as they are printed, and its CSV and Markdown files."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from repdiff.report.names import Heading, heading
from repdiff.report.settings import Style
from repdiff.spreadsheets import csv_text

# Where one of these is the same in every row, the caption says it once.
_CAPTIONED = ("dataset", "task", "probe", "leader", "axis")


@dataclass(frozen=True)
class ResultTable:
    """A table of results. `frame` has the `keys`, the `measures`, and any `<measure>_se`.

    The CSV file has every row. The other formats have the `printed` ones, where those are given.
    They also leave out the `unprinted` measures.
    A table of `intervals` prints `<measure>_low` and `_high` in place of the error. The columns
    among `factors` are named by the user, and so are not looked up as measures. The numbers
    of a `headline`, which each main table is, become macros, and the report shows it unfolded.
    """

    frame: pd.DataFrame
    keys: Sequence[str]
    measures: Sequence[str]
    caption: str
    printed: pd.Series | None = None
    intervals: bool = False
    factors: Sequence[str] = ()
    headline: bool = False
    unprinted: Sequence[str] = ()


@dataclass(frozen=True)
class Printed:
    """A table as plain text. The first `keys` columns name a row, and the others hold numbers."""

    header: Sequence[Heading]
    rows: Sequence[Sequence[str]]
    keys: int
    caption: str


def widen(summary: pd.DataFrame, keys: Sequence[str], intervals: bool = False) -> pd.DataFrame:
    """Turn a row for each key and measure into a row for each key, keeping their order."""
    rows: dict[tuple, dict] = {}
    for row in summary.to_dict("records"):
        wide = rows.setdefault(tuple(row[key] for key in keys), {key: row[key] for key in keys})
        wide[row["measure"]] = row["mean"]
        wide |= {f"{row['measure']}_{name}": row[name] for name in _spreads(intervals)}
    return pd.DataFrame(list(rows.values()), columns=None if rows else list(keys))


def format_table(table: ResultTable, style: Style) -> Printed:
    """Format a table as text. A key that is the same in all rows moves into the caption."""
    frame = table.frame if table.printed is None else table.frame[table.printed]
    captioned = (*_CAPTIONED, "model") if "recipe" in table.keys else _CAPTIONED
    same = [key for key in table.keys if key in captioned and frame[key].nunique() == 1]
    keys = [key for key in table.keys if key not in same]
    shared = {key: style.name(key, frame[key].iloc[0]) for key in same}
    said = [f"{heading(key).text}: {text}." for key, text in shared.items() if text]
    measures = [name for name in table.measures if name not in table.unprinted]
    header = [heading(key) for key in keys] + [
        Heading(style.name("factor", name)) if name in table.factors else style.measure(name)
        for name in measures
    ]
    rows = [
        [style.name(key, row[key]) for key in keys]
        + [format_cell(row, measure, table.intervals) for measure in measures]
        for row in frame.to_dict("records")
    ]
    return Printed(header, rows, len(keys), " ".join([table.caption, *said]))


def as_csv(table: ResultTable, about_run: str) -> str:
    """Return a table at full precision.

    Each row describes the run, as CSV files have no caption.
    """
    endings = ["", *(f"_{name}" for name in _spreads(table.intervals))]
    columns = [*table.keys, *(name + ending for name in table.measures for ending in endings)]
    # dSprites has a factor called scale.
    said = {"run_scale" if "scale" in columns else "scale": about_run}
    return csv_text(table.frame.filter(columns).assign(**said))


def as_markdown(table: Printed, about_run: str) -> str:
    """Return a table as Markdown, followed by its caption and the description of the run."""
    rows = [[markdown_text(column.text) for column in table.header]]
    rows += [[*map(markdown_text, row[: table.keys]), *row[table.keys :]] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([*lines, "", markdown_text(table.caption), "", markdown_text(about_run), ""])


def format_cell(row: Mapping[str, Any], measure: str, intervals: bool = False) -> str:
    """Format one measure of a row, with its interval or else its standard error."""
    if intervals:
        return with_interval(row[measure], row[f"{measure}_low"], row[f"{measure}_high"])
    return with_error(row[measure], row.get(f"{measure}_se", math.nan))


def with_error(mean: float, error: float = math.nan) -> str:
    """Format a mean with its standard error, to a number of decimals that suits its size."""
    if not math.isfinite(mean):
        return "" if math.isnan(mean) else "∞" if mean > 0 else "−∞"
    if error <= 1e-12 * abs(mean):
        error = math.nan  # Every seed gave this value.
    if math.isnan(error) and mean == int(mean):
        return _number(mean, 0)
    digits = 0 if abs(mean) >= 100 else 1 if abs(mean) >= 10 else 3
    if 0 < abs(mean) < 0.01 and not error > 5e-4:
        digits = 4
    text = _number(mean, digits)
    return text if math.isnan(error) else f"{text} ± {_number(error, digits)}"


def with_interval(mean: float, low: float, high: float) -> str:
    """Format a difference with its interval, and with a star if that excludes zero."""
    if math.isnan(mean):
        return ""
    text = _number(mean, 3, "+")
    if math.isnan(low):
        return text
    return f"{text}{'*' * bool(low > 0 or high < 0)} [{_number(low, 3)}, {_number(high, 3)}]"


def _number(value: float, digits: int, sign: str = "") -> str:
    # The same mean, summed in another order, must not print differently in another table.
    return f"{round(value, 12):{sign}z,.{digits}f}".replace("-", "−")


def _spreads(intervals: bool) -> tuple[str, ...]:
    return ("se", "low", "high") if intervals else ("se",)


def markdown_text(text: str) -> str:
    """Escape text for Markdown. An underscore inside a word needs none, so names stay readable."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
