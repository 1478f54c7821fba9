"""How alike two representations are once one is rotated onto the other, or units are matched."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from repdiff.errors import InputError, warn
from repdiff.measures.pair import Pair, cross_of_columns, whitened_cross
from repdiff.measures.representation import Representation, column_lengths
from repdiff.measures.streaming import View
from repdiff.measures.whitening import singular_axes
from repdiff.rows import check_finite, check_fits, spans


def procrustes(pair: Pair, squared: bool) -> float:
    """Return the distance between A and the nearest rotation of B, both of unit norm."""
    square = 2 - 2 * pair.best_cosine
    return square if squared else np.sqrt(square)


def angular_shape(pair: Pair) -> float:
    """Return the angle between A and the nearest rotation of B."""
    return np.arccos(pair.best_cosine)


def procrustes_size_and_shape(pair: Pair) -> float:
    """Return the distance between A and the nearest rotation of B, at their own sizes."""
    return _angle_or_distance(pair, pair.best_cosine, "euclidean")


def linear_shape(
    pair: Pair,
    alpha: float,
    center_columns: bool,
    zero_pad: bool,
    score_method: str,
    rank_tol: float | None,
) -> float:
    """Return the shape distance after partial whitening, X (αI + (1 − α)(XᵀX)^-½)."""
    pair = _prepare(pair, center_columns, zero_pad)
    if alpha == 1:
        return _angle_or_distance(pair, pair.best_cosine, score_method)
    d = whitened_cross(pair, rank_tol)
    first, second = (_partly_white(x, alpha, rank_tol) for x in (pair.a, pair.b))
    return _angle_or_distance(
        pair, min(1, np.linalg.svdvals(first.T @ d @ second).sum()), score_method
    )


def _partly_white(x: Representation, alpha: float, rank_tol: float | None) -> np.ndarray:
    turn, values = singular_axes(x, rank_tol)
    sizes = alpha * values + (1 - alpha)
    return turn * sizes / np.linalg.norm(sizes)


def permutation_shape(pair: Pair, center_columns: bool, zero_pad: bool, score_method: str) -> float:
    """Return the angle between A and the nearest permutation of B's columns."""
    cross = cross_of_columns(pair := _prepare(pair, center_columns, zero_pad))
    cosine = np.clip(cross[linear_sum_assignment(cross, maximize=True)].sum(), -1, 1)
    return _angle_or_distance(pair, cosine, score_method)


def _angle_or_distance(pair: Pair, cosine: float, method: str) -> float:
    """Return the angle of a cosine, or the distance at that angle between the unscaled inputs."""
    if method == "angular":
        return np.arccos(cosine)
    a, b = pair.a.moments.norm, pair.b.moments.norm
    return np.sqrt((a - b) ** 2 + 2 * a * b * (1 - cosine))


def _prepare(pair: Pair, center_columns: bool, zero_pad: bool) -> Pair:
    p, q = pair.a.rows.width, pair.b.rows.width
    if p != q and not zero_pad:
        raise InputError(
            f"{pair.a.name} has {p} features and {pair.b.name} has {q}. Leave zero_pad on."
        )
    return pair if center_columns else pair.uncentred


def permutation_procrustes(pair: Pair) -> float:
    """Return the distance between the uncentred A and the nearest permutation of B's columns."""
    pair = pair if pair.a.rows.width <= pair.b.rows.width else pair.swapped
    a, b = pair.a.moments, pair.b.moments
    # AᵀB, less a constant for each row and, if all are matched, for each column. That changes no
    # matching, and keeps an offset that the two share from drowning the rest.
    square = len(a.mean) == len(b.mean)
    means = np.outer(a.mean - square * a.mean.mean(), b.mean - b.mean.mean())
    gains = cross_of_columns(pair) * a.norm * b.norm + pair.n * means
    matched = linear_sum_assignment(gains, maximize=True)[1]
    total = 0.0
    for span in spans(pair.n, len(b.mean)):
        rest = View(pair.b.rows, None).block(*span)
        rest[:, matched] -= pair.a.rows.read(*span)
        total += np.sum(rest**2)
    return np.sqrt(total)


def aligned_cosine(pair: Pair) -> float:
    """Return the mean cosine between matching rows, once the uncentred A is rotated onto B."""
    pair = pair.uncentred
    u, _, vt = np.linalg.svd(pair.cross, full_matrices=False)
    total, counted = 0.0, 0
    for span in spans(pair.n, max(pair.a.rows.width, pair.b.rows.width)):
        a, b = pair.a.view.block(*span), pair.b.view.block(*span)
        lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        kept = lengths > 0
        total += np.sum(np.einsum("ij,ij->i", a @ u, b @ vt.T)[kept] / lengths[kept])
        counted += int(kept.sum())
    if not counted:
        raise InputError(f"Every row is zero in {pair.a.name} or {pair.b.name}: it has no cosine.")
    if counted < pair.n:
        warn(
            f"aligned_cosine left out {pair.n - counted} rows that are zero in {pair.a.name} or "
            f"{pair.b.name}, as its definition asks."
        )
    return total / counted


def unit_correlations(pair: Pair) -> np.ndarray:
    """Return Pearson's correlation of each varying column of A with each of B."""
    first, second = (column_lengths(x) / x.moments.norm for x in (pair.a, pair.b))
    cross = cross_of_columns(pair)[np.ix_(first > 0, second > 0)]
    return cross / np.outer(first[first > 0], second[second > 0])


def hard_correlation_match(pair: Pair) -> float:
    """Return the mean correlation under the best one-to-one matching of units."""
    r = unit_correlations(pair)
    return float(r[linear_sum_assignment(r, maximize=True)].mean())


def soft_correlation_match(pair: Pair, symmetric: bool) -> float:
    """Return the mean correlation of each unit with its best match, from A to B or both ways."""
    if not pair.is_wide:
        r = unit_correlations(pair)
        forth, back = r.max(axis=1).mean(), r.max(axis=0).mean()
        return (forth + back) / 2 if symmetric else forth
    first, second = _unit_columns(pair.a), _unit_columns(pair.b)
    each, best = [], np.full(second.shape[1], -1.0)
    for start, stop in spans(first.shape[1], len(best)):
        r = first[:, start:stop].T @ second
        each.append(r.max(axis=1))
        np.maximum(best, r.max(axis=0), out=best)
    forth = np.concatenate(each).mean()
    return (forth + best.mean()) / 2 if symmetric else forth


def _unit_columns(x: Representation) -> np.ndarray:
    shares = column_lengths(x) / x.moments.norm
    return x.whole()[:, shares > 0] / (x.moments.norm * shares[shares > 0])


def max_match(pair: Pair, epsilon: float) -> float:
    """Return the share of units in the largest sets that lie within ε of each other's span."""
    columns = _compressed(pair)
    lengths = np.hypot.reduce(columns, axis=0)
    a, b = np.hsplit(columns / np.where(lengths > 0, lengths, 1), [pair.a.rows.width])
    noise = max(4 * pair.a.rows.eps, 4 * pair.b.rows.eps, 1e-12)
    while True:
        near_a, near_b = (
            _distances(x, y, noise) <= max(epsilon, noise) for x, y in [(a, b), (b, a)]
        )
        if near_a.all() and near_b.all():
            return (a.shape[1] + b.shape[1]) / len(lengths)
        a, b = a[:, near_a], b[:, near_b]


def _compressed(pair: Pair) -> np.ndarray:
    """Return the R of [A B] = QR, whose columns have the lengths and angles of the long ones."""
    sides = pair.a.rows, pair.b.rows
    width = sum(rows.width for rows in sides)
    check_fits(min(pair.n, width) * width, "max_match")
    r = np.empty((0, width))
    for start, stop in spans(pair.n, width):
        blocks = [rows.read(start, stop) for rows in sides]
        for rows, block in zip(sides, blocks, strict=True):
            check_finite(rows, block, start)
        r = np.vstack([r, np.hstack(blocks, dtype=np.float64)])
        if len(r) > width:
            r = np.asarray(np.linalg.qr(r, mode="r"))
    return r


def _distances(vectors: np.ndarray, spanning: np.ndarray, noise: float) -> np.ndarray:
    u, values, _ = np.linalg.svd(spanning, full_matrices=False)
    basis = u[:, values > noise]
    return np.linalg.norm(vectors - basis @ (basis.T @ vectors), axis=0)
