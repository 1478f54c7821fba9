"""What belongs to two representations of the same samples, shared by all their measures."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from repdiff.measures.representation import LARGE, Representation, memoised
from repdiff.measures.streaming import View, product
from repdiff.measures.whitening import MOST_SQUARED_CONDITION, silent_whitening, whitening
from repdiff.rows import EPS64, check_fits


@dataclass(eq=False)
class Pair:
    """The matrices A and B, whose rows match."""

    a: Representation
    b: Representation
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return self.a.rows.count

    @property
    def is_wide(self) -> bool:
        return max(self.a.rows.width, self.b.rows.width) > self.n

    @cached_property
    def cross(self) -> np.ndarray:
        """Return AᵀB / (‖A‖_F ‖B‖_F), in the frames of the two.

        A sweep assigns it from its pass.
        """
        return product(self.a.view, self.b.view) / self.a.moments.norm / self.b.moments.norm

    @cached_property
    def best_cosine(self) -> float:
        """Return the cosine between A and the nearest rotation of B: ‖AᵀB‖_* / (‖A‖_F ‖B‖_F)."""
        return min(1.0, float(singular_values(self.cross).sum()))

    @cached_property
    def uncentred(self) -> "Pair":
        return Pair(self.a.uncentred, self.b.uncentred)

    @cached_property
    def swapped(self) -> "Pair":
        pair = Pair(self.b, self.a)
        if "cross" in vars(self):
            pair.cross = self.cross.T
        return pair


def singular_values(cross: np.ndarray) -> np.ndarray:
    """Return the singular values of a cross product, from eigenvalues where that is accurate.

    Their sum is right to 1e-9 of its distance from 0 or 1, or as right as an SVD makes it.
    """
    if min(cross.shape) >= LARGE and abs(np.trace(cross)) < 0.99:
        short = cross if len(cross) <= cross.shape[1] else cross.T
        # Eigenvalues take a third of the time, and each is off by about eps times the largest.
        squares = np.maximum(np.linalg.eigvalsh(short @ short.T)[::-1], 0)
        values, error = np.sqrt(squares), EPS64 * squares[0]
        total = values.sum()
        if np.sum(np.sqrt(squares + error) - values) < 1e-9 * min(total, 1 - total):
            return values
    return np.linalg.svdvals(cross)


def cross_of_columns(pair: Pair) -> np.ndarray:
    """Return `pair.cross` with a row for each column of A and a column for each of B."""
    p, q = pair.a.rows.width, pair.b.rows.width
    check_fits(p * q, f"Matching the {p} columns of {pair.a.name} to the {q} of {pair.b.name}")
    cross = pair.cross if pair.a.frame is None else pair.a.frame @ pair.cross
    return cross if pair.b.frame is None else cross @ pair.b.frame.T


def whitened_cross(pair: Pair, rank_tol: float | None) -> np.ndarray:
    """Return D = ZₐᵀZᵦ for orthonormal bases Z.

    Its singular values are the canonical correlations.
    """
    whitening(pair.a, rank_tol)
    whitening(pair.b, rank_tol)
    return basis_products(pair, rank_tol)


def correlations_of(whitened: np.ndarray) -> np.ndarray:
    """Return the singular values of a product of orthonormal bases, each within about 1e-10."""
    short = whitened if len(whitened) <= whitened.shape[1] else whitened.T
    # Eigenvalues take a third of the time of an SVD, but their roots are poor near 0.
    squares = np.linalg.eigvalsh(short @ short.T)[::-1]
    values = np.sqrt(squares) if squares[-1] > 1e-12 else np.linalg.svdvals(short)
    return np.minimum(values, 1)


@memoised
def half_whitened(pair: Pair, rank_tol: float | None) -> np.ndarray:
    """Return AᵀZᵦ / ‖A‖_F, in the frame of A."""
    b, white = pair.b, silent_whitening(pair.b, rank_tol)
    if b.frame is None:
        return white.after(pair.cross, b.moments.norm)
    return pair.cross @ white.after(b.frame.T, b.moments.norm)


@memoised
def basis_products(pair: Pair, rank_tol: float | None) -> np.ndarray:
    """Return the same matrix as `whitened_cross`, without its warnings about rank."""
    a, b = pair.a, pair.b
    first, second = silent_whitening(a, rank_tol), silent_whitening(b, rank_tol)
    narrow = a.frame is None and b.frame is None
    if narrow and first.condition * second.condition < MOST_SQUARED_CONDITION:
        if second.triangle is None:
            return (first.matrix * a.moments.norm).T @ pair.cross @ (second.matrix * b.moments.norm)
        return first.after(half_whitened(pair, rank_tol).T, a.moments.norm).T
    return product(View(a.rows, a.shift, first.matrix), View(b.rows, b.shift, second.matrix))


@memoised
def canonical_correlations(pair: Pair, rank_tol: float | None) -> np.ndarray:
    """Return the canonical correlations, descending."""
    return correlations_of(whitened_cross(pair, rank_tol))
