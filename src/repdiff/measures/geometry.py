"""Differences between statistics that each representation has by itself."""

import math

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.measures.pair import Pair
from repdiff.measures.points import centred, distinct_pairs, points, unit_rows
from repdiff.measures.representation import Representation, memoised
from repdiff.rows import EPS32, checked_blocks


def magnitude_difference(pair: Pair) -> float:
    """Return the difference in the length of the mean row."""
    return abs(math.hypot(*_mean_row(pair.a)) - math.hypot(*_mean_row(pair.b)))


def concentricity_difference(pair: Pair) -> float:
    """Return the difference in the mean cosine between a row and the mean row."""
    return abs(_concentricity(pair.a) - _concentricity(pair.b))


def uniformity_difference(pair: Pair, t: float, unit_rows: bool) -> float:
    """Return the difference in the log of the mean of exp(−t ‖xᵢ − xⱼ‖²), over all i and j."""
    first, second = (_closeness(x, t, unit_rows) for x in (pair.a, pair.b))
    if max(first, second) < 1e-3:
        warn(
            f"The rows of {pair.a.name} and {pair.b.name} are so far apart that "
            "uniformity_difference is near 0 whatever they hold. Use its option unit_rows=True."
        )
    return abs(np.log1p(first) - np.log1p(second))


@memoised
def _mean_row(x: Representation) -> np.ndarray:
    sums = [block.sum(axis=0, dtype=np.float64) for block in checked_blocks(x.rows)]
    return np.sum(sums, axis=0) / x.rows.count


@memoised
def _concentricity(x: Representation) -> float:
    mean = _mean_row(x)
    directions, start, lengths = np.zeros(x.rows.width), 0, 0.0
    for block in checked_blocks(x.rows):
        block = block.astype(np.float64)
        lengths += np.linalg.norm(block, axis=1).sum()
        directions += unit_rows(block, x.rows, start).sum(axis=0)
        start += len(block)
    length = np.linalg.norm(mean)
    if length <= 16 * min(x.rows.eps, EPS32) * lengths / x.rows.count:
        raise InputError(
            f"The mean row of {x.name} is zero up to rounding, so no row has a cosine with it. "
            "Give concentricity_difference features that have not been centred."
        )
    return float(directions @ mean / length / x.rows.count)


@memoised
def _closeness(x: Representation, t: float, unit: bool) -> float:
    """Return the mean over rows of the sum of exp(−t d²) over all other rows."""
    cloud = centred(points(x.rows, "cosine" if unit else "euclidean"))
    return 2 * sum(np.exp(-t * squares).sum() for squares in distinct_pairs(cloud)) / len(cloud)
