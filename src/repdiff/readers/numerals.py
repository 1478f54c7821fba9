"""Numbers as text: which cells are numbers, their values, and how much they were rounded."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from repdiff.rows import EPS32, EPS64

FRACTION = re.compile(r"[-+−]?\d*([.,])\d+([eE][-+]?\d+)?")
_MISSING = frozenset({"", "na", "n/a", "nan", "null", "<na>", "#n/a"})
_TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Wider than what is read, so that "(1,234.5)" or "0.5 mm" is refused and not taken for an id.
_NUMBER_LIKE = re.compile(
    r"[-+−–($€£]*(\d[\d,.'\s]*|[.,]\d+)([eE][-+−]?\d+)?[-)%€\s]*"
    r"|[-+−]?\d*[.,]\d+\s?[^\W\d]{1,3}|[-+]?inf(inity)?|true|false",
    re.IGNORECASE,
)
_BROKEN_NUMBER = re.compile(
    r"#?(DIV/0|VALUE|REF|NUM|NULL|NAME)[!?]"
    r"|(about|approx\.?|ca?\.|[~≈<>≤≥])? ?[-+−]?[\d.,]*\d[?*]*"
)


def normalise_cell(cell: str) -> str:
    """Return a cell without its padding, and with accents in one form."""
    return unicodedata.normalize("NFC", cell.strip())


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, or holds a word for a missing value such as "NA"."""
    return cell.lower() in _MISSING


def is_truth(cell: str) -> bool:
    """Return whether a cell says True or False."""
    return cell.lower() in _TRUTHS


def is_number_like(cell: str) -> bool:
    """Return whether a cell is meant as a number, even an unreadable one such as "0.5 mm"."""
    return _NUMBER_LIKE.fullmatch(cell) is not None


def is_broken_number(cell: str) -> bool:
    """Return whether a cell stands in for a number, as "#DIV/0!" or "about 0.5" do."""
    return _BROKEN_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)) is not None


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Return whether more than half of the cells that hold anything are meant as numbers."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number_like, filled)) > len(filled)


def python_spelling(cell: str, comma: bool) -> str:
    """Respell a number as Python writes it.

    With decimal commas, a point makes it unreadable on purpose, since it may mark thousands.
    """
    cell = cell.strip().replace("−", "-")
    return cell.replace(".", "?").replace(",", ".") if comma else cell


def value_of(cell: str, comma: bool) -> float:
    """Return the number in a cell, or NaN."""
    cell = python_spelling(cell, comma)
    return float(cell) if _NUMBER.fullmatch(cell) else _TRUTHS.get(cell.lower(), math.nan)


def printed_rounding(cells: Sequence[str], values: np.ndarray) -> tuple[float, np.ndarray | None]:
    """Estimate how much a matrix was rounded before and while it was printed.

    Return the eps of the type that it was printed from, and each column's error from printing, or
    None if the eps covers that. `cells` are some of its values in `python_spelling`. Programs print
    a fixed number of decimals or of significant digits, and may drop final zeros, so the longest
    cells show the format.
    """
    numbers = [Decimal(cell) for cell in cells if _NUMBER.fullmatch(cell)]
    numbers = [number for number in numbers if 1e-300 < abs(number) < 1e300]
    rows = values[:: max(1, len(values) // 1000)]
    whole = np.all((rows == rows.round()) & (np.abs(rows) < 2**24), axis=0)
    if whole.all() or not numbers:
        return EPS64, None
    exponents = np.array([number.as_tuple().exponent for number in numbers], dtype=np.float64)
    digits = max(len(number.as_tuple().digits) for number in numbers)
    read = np.array(numbers, dtype=np.float64)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        single = np.all(np.abs(read - read.astype(np.float32)) <= 0.501 * 10**exponents)
        last_digit = np.maximum(np.floor(np.log10(np.abs(rows))) - digits + 1, exponents.min())
        steps = np.where((rows == 0) | whole, 0, 10**last_digit)
        noise = np.sqrt(np.mean(steps**2, axis=0) / 12)
        eps = EPS32 if single else EPS64
        accounted = noise <= eps * np.abs(rows).max(axis=0) / 4
    return eps, None if accounted.all() or not np.isfinite(noise).all() else noise
