"""Representation topology divergence: how far two clouds of rows differ in their connections."""

from importlib.util import find_spec

import numpy as np
from scipy.spatial.distance import pdist, squareform

from repdiff.errors import InputError
from repdiff.measures.pair import Pair
from repdiff.rows import Rows, load, subset


def rtd(pair: Pair, quantile: float, rows: int | str, trials: int, seed: int) -> float:
    """Return the mean divergence over `trials` draws of `rows` rows, or one value for all rows."""
    if find_spec("ripser") is None:
        raise InputError(
            "rtd needs ripser. Install repdiff with its extra `rtd`, or ripser itself."
        )
    count, rng = pair.n if rows == "all" else min(int(rows), pair.n), np.random.default_rng(seed)
    if count > 1000:
        raise InputError(
            f"rtd on {count} rows can take hours. Set its option rows to 1000 or less."
        )
    total, draws = 0.0, trials if count < pair.n else 1
    for _ in range(draws):
        chosen = np.sort(rng.choice(pair.n, count, replace=False))
        u, v = (_distances(subset(x.rows, chosen), quantile) for x in (pair.a, pair.b))
        total += (_bars(u, v) + _bars(v, u)) / 2
    return total / draws


def _distances(rows: Rows, quantile: float) -> np.ndarray:
    x = load(rows)
    distances = squareform(pdist(x / (np.abs(x).max() or 1)))
    if not (unit := np.quantile(distances, quantile)):
        raise InputError(
            f"Nearly all rows of {rows.name} are equal, so rtd has no unit of distance. Remove "
            "repeated rows."
        )
    return distances / unit


def _bars(u: np.ndarray, v: np.ndarray) -> float:
    """Return the summed lengths of the loops in a graph of two copies of the points."""
    from ripser import ripser

    joined = np.block([[np.zeros_like(u), u], [u, np.minimum(u, v)]])
    joined[joined < 1e-6 * u.mean()] = 0
    return float(np.diff(ripser(joined, maxdim=1, distance_matrix=True)["dgms"][1]).sum())
