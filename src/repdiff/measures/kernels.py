"""How far the distances between all pairs of rows agree: kernel alignment, and RSA."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.spatial.distance import pdist

from repdiff.errors import InputError
from repdiff.measures.pair import Pair
from repdiff.measures.points import centred, distinct_pairs, points, squared_distances
from repdiff.measures.representation import Representation, memoised
from repdiff.rows import Rows

_SAMPLED_PAIRS = 200_000


def cka_rbf(pair: Pair, bandwidth_factor: float, sigma: float | None) -> float:
    """Return CKA with Gaussian kernels, as wide as `sigma` or as each input's median distance."""

    def gaussian(x: Representation) -> Iterator[np.ndarray]:
        width = bandwidth_factor * (sigma or _median_distance(x))
        # Centring removes the 1 that expm1 leaves out, and a wide kernel keeps its digits.
        return (np.expm1(block / (-2 * width**2)) for block in _squares(x))

    return _alignment(gaussian(pair.a), gaussian(pair.b), pair.n)


def distance_correlation(pair: Pair) -> float:
    """Return the root of the alignment of the two matrices of Euclidean distances."""
    first, second = (map(np.sqrt, _squares(x)) for x in (pair.a, pair.b))
    return np.sqrt(max(0, _alignment(first, second, pair.n)))


def _squares(x: Representation) -> Iterator[np.ndarray]:
    return (block for _, block in squared_distances(centred(points(x.rows, "euclidean"))))


def _alignment(first: Iterator[np.ndarray], second: Iterator[np.ndarray], n: int) -> float:
    """Return ⟨HKH, HLH⟩ / (‖HKH‖ ‖HLH‖) from blocks of rows of the symmetric K and L."""
    inner, means = np.zeros((2, 2)), []
    for blocks in zip(first, second, strict=True):
        means.append([block.mean(axis=1) for block in blocks])
        for block, mean in zip(blocks, means[-1], strict=True):
            block -= mean[:, None]
        inner += [[np.vdot(k, m) for m in blocks] for k in blocks]
    # The rows are centred now. By symmetry, what is left in each column is its row's mean.
    left = np.hstack(means)
    left -= left.mean(axis=1, keepdims=True)
    inner -= n * left @ left.T
    return float(inner[0, 1] / np.sqrt(inner[0, 0]) / np.sqrt(inner[1, 1]))


@memoised
def _median_distance(x: Representation) -> float:
    """Return the exact median over pairs i < j. A sample brackets it, so few distances are kept."""
    cloud = centred(points(x.rows, "euclidean"))
    n = len(cloud)
    pairs = n * (n - 1) // 2
    middle = np.array([(pairs - 1) // 2, pairs // 2])
    brackets = [(0.0, np.inf)] if pairs < 10 * _SAMPLED_PAIRS else _brackets(cloud)
    for low, high in brackets:
        below, tallies = 0, []
        for squares in distinct_pairs(cloud):
            below += int(np.sum(squares < low))
            inside = squares[(squares >= low) & (squares <= high)]
            tallies.append(np.unique(inside, return_counts=True))
        values, counts = (np.concatenate(column) for column in zip(*tallies, strict=True))
        if below <= middle[0] and middle[1] < below + counts.sum():
            break
    order = np.argsort(values)
    found = np.searchsorted(below + np.cumsum(counts[order]), middle, side="right")
    median = float(np.sqrt(values[order[found]]).mean())
    if median == 0:
        raise InputError(
            f"Most pairs of rows of {x.name} are equal, so their median distance is 0. Give "
            "cka_rbf a bandwidth with its option sigma."
        )
    return median


def _brackets(cloud: np.ndarray) -> list[tuple[float, float]]:
    """Return ever wider ranges for the median square. The first misses it less than once in 10⁶."""
    rng, n = np.random.default_rng(0), len(cloud)
    first = rng.integers(n, size=_SAMPLED_PAIRS)
    second = (first + rng.integers(1, n, size=_SAMPLED_PAIRS)) % n
    parts = zip(np.array_split(first, 200), np.array_split(second, 200), strict=True)
    sample = np.concatenate([np.sum((cloud[i] - cloud[j]) ** 2, axis=1) for i, j in parts])
    reaches = np.minimum(np.array([2.5, 10]) / np.sqrt(_SAMPLED_PAIRS), 0.5)
    lows, highs = np.quantile(sample, [0.5 - reaches, 0.5 + reaches])
    return [*zip(lows * (1 - 1e-9), highs * (1 + 1e-9), strict=True), (0.0, np.inf)]


def rsa(pair: Pair, inner: str, outer: str) -> float:
    """Return the `outer` correlation between the `inner` dissimilarities of all pairs of rows."""
    listed = _ranks if outer == "spearman" else _dissimilarities
    lists = zip(listed(pair.a.rows, inner), listed(pair.b.rows, inner), strict=True)
    covariance, means = _covariance(np.array(pieces) for pieces in lists)
    for x, variance, mean in zip((pair.a, pair.b), np.diag(covariance), means, strict=True):
        if variance <= (1e-12 * mean) ** 2:
            raise InputError(
                f"All pairs of rows of {x.name} are equally far apart by {inner}, so rsa does "
                "not exist. Use more rows or features, or another value of its option inner."
            )
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0]) / np.sqrt(covariance[1, 1]))


def _dissimilarities(rows: Rows, inner: str) -> Iterator[np.ndarray]:
    for squares in distinct_pairs(centred(points(rows, inner))):
        yield np.sqrt(squares) if inner == "euclidean" else _without_rounding(squares)


def _without_rounding(squares: np.ndarray) -> np.ndarray:
    """Set tiny squared distances to 0: unit rows that close are the same row, rounded twice."""
    squares[squares < 1e-28] = 0
    return squares


def _ranks(rows: Rows, inner: str) -> Iterator[np.ndarray]:
    """Return the average ranks of all pairs' distances, in pieces.

    SciPy's rankdata would split ties that differ by rounding alone.
    """
    cloud = points(rows, inner)
    if (found := _sorted_by_products(cloud)) is None:
        squares = pdist(cloud, "sqeuclidean")
        if not np.isfinite(squares.sum()):
            raise InputError(f"The distances between rows of {rows.name} overflow. Rescale it.")
        order = np.argsort(squares)
        found = order, squares[order]
        del squares
    order, ascending = found
    if inner != "euclidean":
        _without_rounding(ascending)
    steps = ascending[:-1] < ascending[1:] * (1 - 1e-13)
    edges = np.flatnonzero(np.concatenate([[True], steps, [True]]))
    ascending[order] = np.repeat((edges[:-1] + edges[1:]) / 2, np.diff(edges))
    return iter(np.array_split(ascending, 1 + len(ascending) // 2**20))


def _sorted_by_products(cloud: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Sort all pairs by distance, and return the order and the squares, or None if many may tie.

    Inner products are fast, but too coarse to tell a tie. So rows are subtracted after all wherever
    two distances are within that error.
    """
    moved = centred(cloud.copy())
    if not 1e-140 < (largest := np.einsum("ij,ij->i", moved, moved).max()) < 1e140:
        return None
    squares = np.concatenate(list(distinct_pairs(moved)))
    squares = squares[order := np.argsort(squares)]
    close = np.flatnonzero(np.diff(squares) < 2e-12 * largest + 1e-28)
    if len(close) > len(squares) / 20:
        return None
    places = np.union1d(close, close + 1)
    firsts = np.append(0, np.cumsum(np.arange(len(cloud) - 1, 0, -1)))
    for part in np.array_split(places, 1 + len(places) * cloud.shape[1] // 2**20):
        row = np.searchsorted(firsts, order[part], side="right") - 1
        gaps = cloud[row] - cloud[order[part] - firsts[row] + row + 1]
        squares[part] = np.einsum("ij,ij->i", gaps, gaps)
    again = places[np.argsort(squares[places])]
    order[places], squares[places] = order[again], squares[again]
    return order, squares


def _covariance(pieces: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariance and means of two lists that arrive in pieces of shape (2, m)."""
    count, means, scatter = 0, np.zeros(2), np.zeros((2, 2))
    for piece in pieces:
        if m := piece.shape[1]:
            own = piece.mean(axis=1)
            piece -= own[:, None]
            step = own - means
            scatter += piece @ piece.T + np.outer(step, step) * count * m / (count + m)
            count += m
            means += step * m / count
    return scatter / count, means
