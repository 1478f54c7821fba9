"""Rows as points in memory, and the distances between them, a block at a time."""

from collections.abc import Iterator

import numpy as np

from repdiff.errors import InputError
from repdiff.rows import Rows, load

_BLOCK_PAIRS = 1 << 21
# A squared distance below this share of a point's squared length is computed by subtraction.
NEAR = 1e-5


def unit_rows(x: np.ndarray, rows: Rows, start: int = 0) -> np.ndarray:
    """Scale the rows of `x` to unit length, in place. They begin at row `start` of `rows`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    if not np.all((lengths > 0) & np.isfinite(lengths)):
        row = rows.origin(start + int(np.argmin((lengths > 0) & np.isfinite(lengths))))
        raise InputError(
            f"Row {row} of {rows.name} is zero, or too far from 1 in size, and has no cosine with "
            "any other. Remove that sample, or use a measure on Euclidean distances."
        )
    x /= lengths[:, None]
    return x


def points(rows: Rows, metric: str) -> np.ndarray:
    """Load rows as points whose squared distances are Euclidean, 2 − 2 cosine, or 2 − 2 r."""
    x = load(rows)
    if metric == "correlation":
        if (flat := np.ptp(x, axis=1) == 0).any():
            raise InputError(
                f"Row {rows.origin(int(np.argmax(flat)))} of {rows.name} has one value in all its "
                f"{rows.width} feature(s), and no correlation with any other row. Remove that "
                'sample, or use the option inner="euclidean".'
            )
        x -= x.mean(axis=1, keepdims=True)
    return x if metric == "euclidean" else unit_rows(x, rows)


def centred(x: np.ndarray) -> np.ndarray:
    """Move points to the origin, in place, where inner products give their distances best."""
    x -= x.mean(axis=0)
    return x


def squared_distances(x: np.ndarray, onward: bool = False) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each block's first row number, and its squared distances to all centred points.

    With `onward`, only to the points from that row on.
    """
    squares = np.einsum("ij,ij->i", x, x)
    if not 1e-140 < squares.max() < 1e140 and x.any():
        raise InputError("The distances between rows are too far from 1. Rescale the features.")
    step = max(16, _BLOCK_PAIRS // len(x))
    for start in range(0, len(x), step):
        own = squares[start : start + step, None]
        others = x[start * onward :]
        block = (-2 * x[start : start + step]) @ others.T
        block += own
        block += squares[start * onward :]
        # Between near twins the sum has cancelled most digits, so subtract the points instead.
        near = np.flatnonzero(block < NEAR * own)
        for part in np.array_split(near, 1 + len(near) * x.shape[1] // _BLOCK_PAIRS):
            gaps = x[start + part // len(others)] - others[part % len(others)]
            block.flat[part] = np.einsum("ij,ij->i", gaps, gaps)
        yield start, block


def distinct_pairs(x: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the squared distances of the pairs i < j of centred points, in pieces."""
    for _, block in squared_distances(x, onward=True):
        yield block[np.arange(block.shape[1]) > np.arange(len(block))[:, None]]
