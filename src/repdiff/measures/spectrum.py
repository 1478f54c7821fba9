"""Transferred discrepancy over all linearly realisable tasks, from the canonical correlations."""

from dataclasses import dataclass, field

import numpy as np

from repdiff.errors import warn
from repdiff.measures.pair import Pair, canonical_correlations, whitened_cross
from repdiff.measures.whitening import whitening

PEAK = 64 / 27
_SATURATED = 0.99 * PEAK


@dataclass(frozen=True, eq=False)
class Spectrum:
    """How two representations differ over all tasks that are linear in them.

    Attributes:
        sigma: the min(rank_a, rank_b) canonical correlations, descending.
        rank_a, rank_b: the numerical ranks of the centred features.
        td_restricted: entry r − 1 is the largest TD over tasks in the r best shared directions.
        td_worst: the largest TD over all tasks, at most 64/27.
        td_mean: the mean TD over all tasks, from 0 to 2.
        saturated: whether `td_worst` is within 1 % of 64/27, where it tells pairs apart no more.
        worst_task: a target for each sample, on which least-squares heads differ by `td_worst`.
        ids: the ids of those samples, if the inputs have any.
    """

    sigma: np.ndarray = field(repr=False)
    rank_a: int
    rank_b: int
    td_restricted: np.ndarray = field(repr=False)
    td_worst: float
    td_mean: float
    saturated: bool
    worst_task: np.ndarray = field(repr=False)
    ids: np.ndarray | None = field(default=None, repr=False)


def td_mean(pair: Pair, rank_tol: float | None) -> float:
    """Return transferred discrepancy averaged over all linearly realisable tasks."""
    d = whitened_cross(pair, rank_tol)
    shared = float(np.sum(d**2))
    return max(0.0, 2 - shared / d.shape[0] - shared / d.shape[1])


def td_worst(pair: Pair, rank_tol: float | None) -> float:
    """Return the largest transferred discrepancy over all linearly realisable tasks."""
    value = _worst(canonical_correlations(pair, rank_tol), *whitened_cross(pair, rank_tol).shape)
    if value > _SATURATED:
        warn(
            "td_worst is saturated: it is within 1 % of its ceiling of 64/27, which any canonical "
            "correlation near 1/3 reaches. Read td_mean, or spectrum(a, b).td_restricted."
        )
    return value


def spectrum_of(pair: Pair, rank_tol: float | None) -> Spectrum:
    """Return all that the canonical correlations say about transferred discrepancy."""
    sigma, (p, q) = canonical_correlations(pair, rank_tol), whitened_cross(pair, rank_tol).shape
    worst = _worst(sigma, p, q)
    return Spectrum(
        sigma=sigma,
        rank_a=p,
        rank_b=q,
        td_restricted=np.maximum.accumulate(_along(sigma)),
        td_worst=worst,
        td_mean=td_mean(pair, rank_tol),
        saturated=worst > _SATURATED,
        worst_task=_worst_task(pair if p <= q else pair.swapped, rank_tol),
    )


def _along(sigma: np.ndarray) -> np.ndarray:
    """Return TD on the task that is the sum of a pair of canonical variates."""
    return 2 * (1 - sigma) * (1 + sigma) ** 2


def _worst(sigma: np.ndarray, p: int, q: int) -> float:
    matched = float(_along(sigma).max())
    if p == q or matched >= 2:
        return matched
    w = 1 - float(sigma[-1]) ** 2
    return 1 + w + w**2


def _worst_task(pair: Pair, rank_tol: float | None) -> np.ndarray:
    """Return the target that reaches `td_worst`, where A has the lower rank."""
    u, sigma, vt = np.linalg.svd(whitened_cross(pair, rank_tol))
    j = int(np.argmax(_along(sigma)))
    alpha, beta = u[:, j], vt[j]
    if len(u) < len(vt) and _along(sigma)[j] < 2:
        # It pays to lean towards a direction of B that A lacks altogether.
        cosine = float(np.clip((1 - sigma[j] ** 2) / sigma[j], 0, 1))
        beta = cosine * beta + np.sqrt(1 - cosine**2) * vt[-1]
    task = pair.a.times(whitening(pair.a, rank_tol).matrix @ alpha)
    task += pair.b.times(whitening(pair.b, rank_tol).matrix @ beta)
    # An SVD leaves the sign open, and LAPACK builds differ in their choice.
    return np.sqrt(pair.n) * np.sign(task[np.argmax(np.abs(task))]) * task
