"""Escaping text in CSV files, since a spreadsheet would run a cell that starts like a formula."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Apostrophes before it count too, so that every name can be read back.
_FORMULA = re.compile(r"'*(\s*[=+\-@]| *[\t\r])")
_NUMBER = re.compile(r"-(\d+\.?\d*(e[+-]?\d+)?|inf)")


def to_cell(value: Any) -> Any:
    """Put an apostrophe before text that starts like a formula, and return other values as is."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def from_cell(value: Any) -> Any:
    """Remove the apostrophe that `to_cell` has added."""
    marked = isinstance(value, str) and value.startswith("'") and _FORMULA.match(value)
    return value[1:] if marked else value


def csv_text(frame: "pd.DataFrame") -> str:
    """Return a frame as CSV text with its formulas escaped, at full precision and with no index."""
    return _map_text(frame, to_cell).to_csv(index=False, lineterminator="\n")


def from_cells(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Undo the escaping in a frame that was read from `csv_text`."""
    return _map_text(frame, from_cell)


def _map_text(frame: "pd.DataFrame", change: Callable[[Any], Any]) -> "pd.DataFrame":
    cells = frame.apply(lambda column: column.map(change) if column.dtype.kind == "O" else column)
    return cells.rename(columns=change)
