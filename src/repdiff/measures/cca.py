"""Measures of how far two representations span the same space."""

import numpy as np

from repdiff.errors import warn
from repdiff.measures.pair import (
    Pair,
    canonical_correlations,
    correlations_of,
    half_whitened,
    whitened_cross,
)
from repdiff.measures.representation import Representation, leading_axes, memoised
from repdiff.measures.whitening import singular_axes, whitening


def cca_mean(pair: Pair, rank_tol: float | None) -> float:
    """Return the mean canonical correlation."""
    return float(np.mean(canonical_correlations(pair, rank_tol)))


def cca_r2(pair: Pair, rank_tol: float | None) -> float:
    """Return the mean squared canonical correlation."""
    d = whitened_cross(pair, rank_tol)
    return float(np.sum(d**2)) / min(d.shape)


def svcca(pair: Pair, variance_kept: float, epsilon: float, cut: str) -> float:
    """Return the mean canonical correlation of the leading principal components."""
    first, second = (_leading(x, variance_kept, epsilon, cut) for x in (pair.a, pair.b))
    return float(np.mean(correlations_of(first.T @ pair.cross @ second)))


@memoised
def _leading(x: Representation, kept: float, epsilon: float, cut: str) -> np.ndarray:
    """Return the leading principal axes that hold the share `kept`, scaled to whiten the rows."""

    def count_of(shares: np.ndarray) -> int:
        sizes = shares if cut == "variance" else np.sqrt(shares)
        count = np.searchsorted(np.cumsum(sizes), kept * sizes.sum(), side="right") + 1
        # Axes that the moments cannot resolve are never among the leading ones.
        return int(min(count, np.sum(shares > 1e-12 * shares[0])))

    shares, axes = leading_axes(x, count_of)
    return axes / np.sqrt(shares + epsilon * shares[0])


def pwcca_distance(pair: Pair, weights_from: str, rank_tol: float | None) -> float:
    """Return one minus the mean canonical correlation, weighted by each variate's share of A."""
    pair = pair if weights_from == "first input" else pair.swapped
    variates, rho, _ = np.linalg.svd(whitened_cross(pair, rank_tol), full_matrices=False)
    weights = np.abs(variates.T @ whitening(pair.a, rank_tol).loadings).sum(axis=1)
    return 1 - weights @ rho / weights.sum()


def linear_regression(pair: Pair, target: str, rank_tol: float | None) -> float:
    """Return the share of A's variance that least squares on B explains."""
    pair = pair if target == "first input" else pair.swapped
    whitening(pair.b, rank_tol)
    return float(np.sum(half_whitened(pair, rank_tol) ** 2))


def gulp(pair: Pair, lambda_: float, squared: bool, rank_tol: float | None) -> float:
    """Return how far ridge regressions on A and on B can differ, over all targets of unit norm."""
    d = whitened_cross(pair, rank_tol)
    if lambda_ == 0:
        value = sum(d.shape) - 2 * np.sum(d**2)
    else:
        (u, f), (v, g) = (_ridge_filter(x, lambda_, rank_tol) for x in (pair.a, pair.b))
        value = f @ f + g @ g - 2 * f @ (u.T @ d @ v) ** 2 @ g
    return value if squared else np.sqrt(max(value, 0))


def _ridge_filter(
    x: Representation, penalty: float, rank_tol: float | None
) -> tuple[np.ndarray, np.ndarray]:
    turn, values = singular_axes(x, rank_tol)
    shares = (values / x.moments.norm) ** 2
    return turn, shares / (shares + penalty)


def eigenspace_overlap(pair: Pair, divisor: str, rank_tol: float | None) -> float:
    """Return the overlap of the spans of the uncentred columns."""
    d = whitened_cross(pair.uncentred, rank_tol)
    rank, width = max(d.shape), max(pair.a.rows.width, pair.b.rows.width)
    if divisor == "columns" and rank < width:
        warn(
            f"eigenspace_overlap divides by {width} columns, but {pair.a.name} and {pair.b.name} "
            f'span at most {rank} directions, so it cannot reach 1. Its option divisor="rank" '
            "leaves out dead and duplicated columns."
        )
    return float(np.sum(d**2)) / (rank if divisor == "rank" else width)
