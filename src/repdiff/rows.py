"""A matrix that is read a block of rows at a time, wherever it is kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from repdiff.errors import InputError

EPS32 = float(np.finfo(np.float32).eps)
EPS64 = float(np.finfo(np.float64).eps)
# Two orders of summation in float32 differ by less, as a share of a typical row's length.
ROUNDING = 100 * EPS32
BLOCK_VALUES = 1 << 21
MOST_VALUES = 1 << 29


@dataclass(frozen=True, eq=False)
class Rows:
    """A matrix of `count` samples by `width` features, of which `read(start, stop)` gives a block.

    `eps` is the relative precision that its values were rounded to.
    """

    name: str
    count: int
    width: int
    eps: float
    read: Callable[[int, int], np.ndarray]
    # The user's own number for a row, which differs once rows are aligned or subsampled.
    origin: Callable[[int], int] = int
    # The root mean square error that printing as text added to each column.
    noise: np.ndarray | None = None


def precision(dtype: np.dtype) -> float:
    """Return the relative rounding of a type, which is never finer than that of float64."""
    return max(float(np.finfo(dtype).eps), EPS64) if dtype.kind == "f" else EPS64


def as_rows(x: np.ndarray, name: str = "x") -> Rows:
    """Wrap an array that is in memory as `Rows`, without copying it."""
    matrix = x[:, None] if x.ndim == 1 else x
    count, width = matrix.shape
    return Rows(name, count, width, precision(x.dtype), lambda start, stop: matrix[start:stop])


def spans(count: int, width: int, least: int = 16) -> Iterator[tuple[int, int]]:
    """Yield consecutive ranges of rows, each small enough to hold and large enough for BLAS."""
    step = int(np.clip(BLOCK_VALUES // width, least, 4096))
    for start in range(0, count, step):
        yield start, min(start + step, count)


def check_finite(rows: Rows, block: np.ndarray, start: int) -> None:
    """Refuse NaN and infinity in the block that begins at row `start`."""
    if block.dtype.kind == "f" and not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise InputError(
            f"{rows.name} holds {'NaN' if np.isnan(block[row, column]) else 'infinity'} at row "
            f"{rows.origin(start + row)}, column {column} (counting from 0). Remove that sample "
            "from every input, or fix the features."
        )


def checked_blocks(rows: Rows) -> Iterator[np.ndarray]:
    """Yield all rows in blocks of their own type, refusing NaN and infinity."""
    for start, stop in spans(rows.count, rows.width):
        block = rows.read(start, stop)
        check_finite(rows, block, start)
        yield block


def varies(rows: Rows) -> bool:
    """Return whether any row differs from the first."""
    first = rows.read(0, 1)
    return any((block != first).any() for block in checked_blocks(rows))


def check_fits(values: int, what: str) -> None:
    """Refuse to allocate more than 4 GiB for one float64 matrix."""
    if values > MOST_VALUES:
        raise InputError(
            f"{what} would take {values * 8 / 2**30:.0f} GiB. Use fewer rows (subsample=) or "
            'fewer features (pool="mean", or leading principal components).'
        )


def load(rows: Rows) -> np.ndarray:
    """Return the whole matrix, as a float64 copy."""
    check_fits(rows.count * rows.width, f"{rows.name}, {rows.count} × {rows.width} in memory,")
    matrix = np.empty((rows.count, rows.width))
    for span, block in zip(spans(rows.count, rows.width), checked_blocks(rows), strict=True):
        matrix[slice(*span)] = block
    return matrix


def select(rows: Rows, matrix: np.ndarray, chosen: np.ndarray) -> Rows:
    """Pick rows from `matrix`, a loaded copy of `rows`. They keep its name and precision."""
    return replace(
        rows,
        count=len(chosen),
        read=lambda start, stop: matrix[chosen[start:stop]],
        origin=lambda row: rows.origin(int(chosen[row])),
    )


def concatenate(first: Rows, second: Rows) -> Rows:
    """Return the rows of `first` followed by those of `second`, which is as wide."""

    def read(start: int, stop: int) -> np.ndarray:
        middle = first.count
        head = [first.read(start, min(stop, middle))] if start < middle else []
        tail = [second.read(max(start, middle) - middle, stop - middle)] if stop > middle else []
        return np.concatenate(head + tail)

    return Rows(
        first.name, first.count + second.count, first.width, max(first.eps, second.eps), read
    )


def subset(rows: Rows, ascending: np.ndarray) -> Rows:
    """Return some of the rows in ascending order. They are read only when they are asked for."""

    def read(start: int, stop: int) -> np.ndarray:
        wanted, step = ascending[start:stop], max(1, BLOCK_VALUES // rows.width)
        parts = np.split(wanted, np.flatnonzero(np.diff(wanted // step)) + 1)
        return np.concatenate([rows.read(p[0], p[-1] + 1)[p - p[0]] for p in parts])

    return replace(
        rows, count=len(ascending), read=read, origin=lambda row: rows.origin(int(ascending[row]))
    )
