"""An orthonormal basis of a representation's columns, on their numerical rank.

Columns are scaled to unit length first, so that their units do not matter. In those terms rounding
adds singular values of about one eps of the input's type, whatever the number of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.sparse.linalg import svds

from repdiff.errors import InputError, warn
from repdiff.measures.representation import (
    LARGE,
    Representation,
    column_lengths,
    memoised,
    principal_axes,
)
from repdiff.measures.streaming import View, product
from repdiff.rows import EPS32, EPS64

# Moments square the condition number, and lose 1e-16 times the square. Past this, take a pass.
MOST_SQUARED_CONDITION = 1e7
# What our own float64 arithmetic can leave of an exact duplicate, with a wide margin.
_ARITHMETIC_NOISE = 1e-12
# A direction this many eps strong is never rounding.
_CLEAR = 64
# Numbers as short as 0.25 may be exact. Their weak directions are kept, with a warning.
_MOST_PRINTED_NOISE = 1e-3


@dataclass(frozen=True)
class Whitening:
    """A map to an orthonormal basis Z = X @ matrix, from which X = Z @ loadings up to rounding."""

    matrix: np.ndarray
    loadings: np.ndarray
    condition: float
    warning: str | None
    # If the matrix is upper triangular in some rows, and zero in all others: which those are.
    triangle: np.ndarray | slice | None = None

    def after(self, left: np.ndarray, scale: float) -> np.ndarray:
        """Return left @ (scale × matrix), as a triangular product where that is possible."""
        if self.triangle is None:
            return left @ (self.matrix * scale)
        return dtrmm(scale, self.matrix[self.triangle], left[:, self.triangle].T, trans_a=1).T

    @property
    def rank(self) -> int:
        return self.matrix.shape[1]


def whitening(x: Representation, rank_tol: float | None) -> Whitening:
    """Return the whitening of x, and warn if rounding leaves its rank uncertain."""
    result = silent_whitening(x, rank_tol)
    if result.warning:
        warn(result.warning)
    return result


@memoised
def silent_whitening(x: Representation, rank_tol: float | None) -> Whitening:
    """Return the whitening of x, which holds its warning. With a `rank_tol` there is none."""
    lengths = column_lengths(x)
    sizes = np.hypot(lengths, x.moments.mean * np.sqrt(x.rows.count))
    relative = lengths / np.maximum(sizes, lengths.max())
    faint = (lengths > 0) & (relative < 4 * min(x.rows.eps, EPS32))
    live = (lengths > 0) & ~(faint & (relative <= (rank_tol or 0)))

    if not live.any():
        raise InputError(f"rank_tol = {rank_tol} leaves no column of {x.name}. Lower it.")
    if not faint.any() and (plain := _by_cholesky(x, live, sizes, rank_tol)):
        return plain
    values, axes = _equilibrated_svd(x, live, lengths[live])
    printed = np.zeros(x.rows.width) if x.rows.noise is None else x.rows.noise
    printed = printed * np.sqrt(x.rows.count)
    floor = min(float(np.median(printed[live] / lengths[live])), _MOST_PRINTED_NOISE)
    rank = _rank(values, x.rows.eps, floor, rank_tol)
    if not rank:
        raise InputError(f"rank_tol = {rank_tol} leaves no direction of {x.name}. Lower it.")
    values, axes = values[:rank], axes[:, :rank]

    matrix, loadings = np.zeros((x.rows.width, rank)), np.zeros((rank, x.rows.width))
    matrix[live] = axes / values / lengths[live, None]
    loadings[:, live] = (axes * values).T * lengths[live]
    warning = None
    if rank_tol is None:
        warning = _rounding_warning(x, faint, values, matrix * sizes[:, None])
        warning = warning or _printing_warning(x, values, matrix * printed[:, None])
    return Whitening(matrix, loadings, float(values[0] / values[-1]), warning)


def _by_cholesky(
    x: Representation, live: np.ndarray, sizes: np.ndarray, rank_tol: float | None
) -> Whitening | None:
    """Whiten in a tenth of the time if all directions are clearly above noise. Else return None."""
    if x.frame is not None or x.rows.noise is not None or live.sum() < LARGE:
        return None
    lengths = column_lengths(x)[live]
    shares = lengths / x.moments.norm
    scaled = (x.moments.gram if live.all() else x.moments.gram[np.ix_(live, live)]) / shares
    scaled /= shares[:, None]
    root, failed = dpotrf(scaled.T, overwrite_a=True)
    if failed or np.diag(root).min() ** 2 * MOST_SQUARED_CONDITION < 1:
        return None
    inverse = dtrtri(root)[0]
    start = np.random.default_rng(0).normal(size=len(root))
    strongest, gain = (
        svds(each, 1, tol=0.1, v0=start, return_singular_vectors=False)[0]
        for each in (root, inverse)
    )
    least = max(_CLEAR * x.rows.eps, x.rows.eps * np.max(sizes[live] / lengths), rank_tol or 0)
    # Twice what `silent_whitening` asks for, since both norms are estimates.
    if 2 * least * gain > 1 or 2 * (strongest * gain) ** 2 > MOST_SQUARED_CONDITION:
        return None
    inverse /= lengths[:, None]
    root *= lengths
    if live.all():
        return Whitening(inverse, root, float(strongest * gain), None, slice(None))
    matrix, loadings = np.zeros((x.rows.width, len(root))), np.zeros((len(root), x.rows.width))
    matrix[live], loadings[:, live] = inverse, root
    return Whitening(matrix, loadings, float(strongest * gain), None, live)


def _equilibrated_svd(
    x: Representation, live: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values and right vectors of the live columns at unit length."""
    if x.frame is not None:
        _, values, transposed = np.linalg.svd(x.whole()[:, live] / lengths, full_matrices=False)
        return values, transposed.T
    shares = lengths / x.moments.norm
    squares, axes = np.linalg.eigh(x.moments.gram[np.ix_(live, live)] / np.outer(shares, shares))
    if squares[0] * MOST_SQUARED_CONDITION > squares[-1]:
        return np.sqrt(squares[::-1]), axes[:, ::-1]
    # The moments cannot tell a weak direction from a duplicate. They do nearly whiten the rows,
    # and the moments of those rows can.
    scales = np.sqrt(np.maximum(squares, 1e-13 * squares[-1]))
    projection = np.zeros((x.rows.width, len(lengths)))
    projection[live] = axes / scales / lengths[:, None]
    view = View(x.rows, x.shift, projection)
    squares, turn = np.linalg.eigh(product(view, view))
    root = (turn * np.sqrt(np.maximum(squares, 0))).T * scales
    _, values, transposed = np.linalg.svd(root)
    return values, axes @ transposed.T


def _rank(values: np.ndarray, eps: float, floor: float, rank_tol: float | None) -> int:
    """Count the singular values above `rank_tol`, or else above the rounding of the input."""
    if rank_tol is not None:
        return int(np.sum(values > max(rank_tol, _ARITHMETIC_NOISE)))
    # Long float32 sums, as in a wide LayerNorm, leave more than 4 eps. Such noise stands far
    # below all else, which the tail of a real spectrum does not.
    clear = int(np.sum(values > _CLEAR * eps))
    if eps == EPS32 and clear < len(values) and values[clear - 1] > 100 * values[clear]:
        values = values[:clear]
    return int(np.sum(values > max(4 * eps, 3 * floor, _ARITHMETIC_NOISE)))


def _rounding_warning(
    x: Representation, faint: np.ndarray, values: np.ndarray, gains: np.ndarray
) -> str | None:
    """Return a warning if a kept direction may be the rounding noise of its type.

    `gains` is how much the whitening amplifies that noise.
    """
    if faint.any():
        return (
            f"Column {np.argmax(faint)} of {x.name} varies so little that it may be rounding "
            f"noise. It was kept. Set rank_tol={10 * min(x.rows.eps, EPS32):.0e} to drop such "
            "columns, or rank_tol=0 to keep them without this warning."
        )
    eps = x.rows.eps
    first = x.rows.read(0, min(x.rows.count, 64))
    if eps < EPS32 and values[-1] < 8 * EPS32 and np.abs(first).max() < 1e38:
        # Casting float32 features to float64 does not undo their rounding.
        eps = EPS32 if np.array_equal(first, first.astype(np.float32)) else eps
    weak = values < max(8 * eps, 8 * _ARITHMETIC_NOISE)
    weak |= 0.5 * eps * np.linalg.norm(gains, axis=0) > 1
    if not weak.any():
        return None
    return (
        f"{weak.sum()} of the {len(values)} directions kept for {x.name} are near the rounding "
        f"noise of its values. Set rank_tol={2 * values[weak].max():.1e} to drop them, or give "
        "features that were computed in a higher precision."
    )


def _printing_warning(x: Representation, values: np.ndarray, errors: np.ndarray) -> str | None:
    """Return a warning if a kept direction may be the rounding of a text file's digits.

    `errors` is that rounding after the whitening.
    """
    weak = (np.linalg.norm(errors, axis=0) > 0.5) & (values < 0.25)
    if not weak.any():
        return None
    return (
        f"{weak.sum()} of the {len(values)} directions kept for {x.name} may be only the rounding "
        f"of its printed digits. Set rank_tol={2 * values[weak].max():.1e} to drop them, or save "
        "the features with more digits or in a binary format."
    )


@memoised
def singular_axes(x: Representation, rank_tol: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return X's left singular vectors, in the whitened basis, and its singular values."""
    turn, values, _ = np.linalg.svd(silent_whitening(x, rank_tol).loadings, full_matrices=False)
    return turn, values


def ranked_axes(x: Representation) -> tuple[np.ndarray, np.ndarray]:
    """Return X's singular values and right vectors, as many as its numerical rank.

    It never warns.
    """
    if (plain := _plainly_ranked(x)) is not None:
        return plain
    whitened = silent_whitening(x, None)
    turn, values, transposed = np.linalg.svd(whitened.loadings, full_matrices=False)
    values = np.maximum(values, EPS64 * values[0])
    # The axis of a tiny column would let in the rounding of large ones. The whitening does not.
    faint = values < np.sqrt(x.rows.eps) * values[0]
    transposed[faint] = (whitened.matrix @ turn[:, faint] * values[faint]).T
    return values, transposed.T


def _plainly_ranked(x: Representation) -> tuple[np.ndarray, np.ndarray] | None:
    """Return what `ranked_axes` does from one decomposition in place of four, or else None.

    That works where bounds alone decide the rank.

    Scaling the columns to unit length divides each singular value by something between the
    shortest length and the longest.
    """
    shares, axes = principal_axes(x)
    rank = int(np.sum(shares > 1e-10 * shares[0]))
    values, lengths = np.sqrt(shares[:rank]) * x.moments.norm, column_lengths(x)
    if x.rows.noise is not None or values[-1] <= _CLEAR * x.rows.eps * lengths.max():
        return None
    axes = axes if x.frame is None else x.frame @ axes
    strong, weak = axes[:, :rank], axes[:, rank:]
    if not weak.size:
        return values, strong
    if x.rows.eps < EPS32:
        # The moments' rounding leaves a trace of the strong axes in the weak ones.
        trace = strong.T @ product(View(x.rows, x.shift), View(x.rows, x.shift, weak))
        weak = weak - strong @ (trace / values[:, None] ** 2)
    rest = View(x.rows, x.shift, weak)
    noise = max(4 * x.rows.eps, _ARITHMETIC_NOISE) * lengths[lengths > 0].min()
    if np.linalg.eigvalsh(product(rest, rest))[-1] > noise**2:
        return None
    return values, strong
