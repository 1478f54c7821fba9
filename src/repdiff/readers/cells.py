"""Columns with a list of numbers in each cell, as an object or as it was printed."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from repdiff.readers.numerals import is_missing

# A row or a line, and what is wrong with its cell.
Fault = tuple[int, str]

_MOST_PRINTED = 5000
_RECORDS = (
    "holds a list of records, as a transformers pipeline gives with top_k. Save a column for each "
    "class, with {x['label']: x['score'] for x in records} as a sample's row."
)
_NUMBER = r"[-+−]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BRACKETED = re.compile(rf"(?:tensor\(|array\()?\[+\s*(?:np\.\w+\()?{_NUMBER}[\s,;)\]]")
# Without square brackets, it takes two decimal points to tell a list from a number.
_BARE = re.compile(rf"[({{]?\s*{_NUMBER}(?:[\s,;]+{_NUMBER})+[\s,;]*[)}}]?")
_WRAPPED = re.compile(r"(?:tensor|array)\((\[.*\])(?:,\s*\w+=[^\[]*)?\)", re.DOTALL)
_SCALAR = re.compile(r"np\.\w+\(([^)]*)\)")


def is_list(cell: Any) -> bool:
    """Return whether a cell holds several values."""
    return isinstance(cell, list | tuple | set) or getattr(cell, "ndim", 0) > 0


def stack_cells(cells: np.ndarray, ragged: bool) -> tuple[np.ndarray, Fault | None]:
    """Stack cells of lists, arrays or tensors into one array, and return it with the first fault.

    Cells that differ in shape come back as tuples. That is a fault unless `ragged` allows it.
    """
    if (first := _as_numbers(cells[0])) is None:
        first = np.empty(0)
    matrix = np.empty((len(cells), *first.shape), first.dtype)
    for row, cell in enumerate(cells):
        if (values := _as_numbers(cell)) is None or values.shape != matrix.shape[1:]:
            held = "no list of numbers" if values is None else _describe_lengths(values, first)
            fault = row, f"holds {held}. Fix it, or remove that sample from every input."
            if isinstance(cell, list | np.ndarray) and any(isinstance(x, dict) for x in cell):
                fault = row, _RECORDS
            return np.fromiter(map(_as_tuples, cells), object), None if ragged else fault
        matrix = matrix.astype(np.promote_types(matrix.dtype, values.dtype), copy=False)
        matrix[row] = values
    return matrix, None


def _as_numbers(cell: Any) -> np.ndarray | None:
    if hasattr(cell, "detach"):
        cell = cell.detach().cpu()
        cell = cell.float() if "bfloat16" in str(cell.dtype) else cell
    elif hasattr(cell, "toarray"):
        cell = cell.toarray()
    try:
        values = np.asarray(cell)
        if values.dtype == object and values.ndim:  # Arrow gives an array of arrays.
            values = np.array(values.tolist())
    except ValueError:
        return None
    return values if values.ndim and values.size and values.dtype.kind in "biuf" else None


def _as_tuples(cell: Any) -> Any:
    if not is_list(cell) or hasattr(cell, "toarray"):
        return cell if isinstance(cell, str | int | float) else None
    return tuple(map(_as_tuples, cell.tolist() if hasattr(cell, "tolist") else cell))


def _describe_lengths(values: np.ndarray, first: np.ndarray) -> str:
    sizes = (" × ".join(map(str, each.shape)) for each in (values, first))
    return "{} number(s), where the first row has {}".format(*sizes)


def are_printed(cells: Iterable[Any]) -> bool:
    """Return whether most cells are printed lists, as "[0.5, 1.5]" and "0.5 1.5" are."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str) and not is_missing(cell)]
    lists = (_BRACKETED.match(x) or (x.count(".") > 1 and _BARE.fullmatch(x)) for x in texts)
    return 2 * sum(map(bool, lists)) > len(texts)


class PrintedLists:
    """A matrix that is built up from printed lists, so that their text need not be kept.

    Attributes:
        fault: the first cell that is no list like the others. Nothing is read after it.
        printed: the first numbers, as they were printed.
    """

    def __init__(self) -> None:
        self.fault: Fault | None = None
        self.printed: list[str] = []
        self.width = self._count = 0
        self._held = bytearray()  # It grows in place.

    def extend(self, cells: Iterable[Any], places: Iterable[int]) -> None:
        """Parse more cells. `places` are their rows or lines, for the message about a fault."""
        for cell, place in zip(cells, places, strict=True):
            self._count += 1
            if self.fault is None and (cause := self._add(str(cell or ""))):
                self.fault = place, cause

    def matrix(self) -> np.ndarray:
        """Return a row for each cell, or after a fault a column of zeros in their place."""
        if self.fault is not None:
            return np.zeros((self._count, 1))
        return np.frombuffer(self._held).reshape(self._count, self.width)

    def _add(self, cell: str) -> str | None:
        if "..." in cell or "…" in cell:
            return "was shortened with '...' when it was printed. Save lists, or use Parquet."
        if (text := _spaced(cell)) is None:
            return f"holds {cell[:40]!r}, which is no list such as [0.5, -1.5]. Fix it."
        try:
            values = np.loadtxt([text], comments=None, ndmin=1)
        except ValueError as error:
            return f"holds no list of numbers ({str(error).partition(' to ')[0][:80]}). Fix it."
        self.width = self.width or len(values)
        if len(values) != self.width:
            return f"holds {_describe_lengths(values, np.empty(self.width))}. Fix it."
        if len(self.printed) < _MOST_PRINTED:
            self.printed += text.split()
        self._held += values.tobytes()
        return None


def _spaced(cell: str) -> str | None:
    """Return a list's numbers with spaces between them, or None unless one separator parts all."""
    text = cell.strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1]
    text = _SCALAR.sub(r"\1", text) if "np." in text else text
    while text[:1] + text[-1:] in ("[]", "()", "{}"):
        text = text[1:-1].strip()
    text = text.replace("−", "-").replace("\n", " ").rstrip(",;")
    mark = ";" if ";" in text else "," if "," in text else " "
    spaced = text.replace(mark, " ")
    # Decimal commas, as in "0,5, 1,5", would pass for twice as many numbers.
    alike = mark == " " or (
        text.count(f"{mark} ") in (0, text.count(mark))
        and len(spaced.split()) == text.count(mark) + 1
    )
    return spaced if alike and spaced.strip() else None
