"""Measures of how far each sample keeps its nearest neighbours."""

import zlib

import numpy as np
from scipy.sparse import csr_array

from repdiff.errors import InputError, warn
from repdiff.measures.cka import unbiased_hsic
from repdiff.measures.pair import Pair
from repdiff.measures.points import NEAR, centred, points, squared_distances
from repdiff.measures.representation import Representation, memoised
from repdiff.rows import check_fits, spans

# Distances between unit vectors that differ by less are a tie: their last bits would decide.
_TIE = 1e-6


def mutual_knn(pair: Pair, k: int, neighbours: str, seed: int) -> float:
    """Return the mean share of a row's k neighbours that both representations agree on."""
    rows, _, _ = _shared(*neighbour_lists(pair, k, neighbours, seed))
    return len(rows) / (pair.n * k)


def jaccard(pair: Pair, k: int, neighbours: str, seed: int) -> float:
    """Return the mean intersection over union of a row's two sets of neighbours."""
    shared = np.bincount(_shared(*neighbour_lists(pair, k, neighbours, seed))[0], minlength=pair.n)
    return float(np.mean(shared / (2 * k - shared)))


def rank_similarity(pair: Pair, k: int, neighbours: str, seed: int) -> float:
    """Score shared neighbours, which count for more when they are near and ranked alike."""
    rows, r, s = _shared(*neighbour_lists(pair, k, neighbours, seed, ranked=True))
    best = np.cumsum(1 / np.arange(1, k + 1))[np.bincount(rows)[rows] - 1]
    return float(np.sum(2 / ((1 + np.abs(r - s)) * (r + s)) / best)) / pair.n


def second_order_cosine(pair: Pair, k: int, neighbours: str, seed: int, lists: str) -> float:
    """Return the mean cosine between a row's two lists of cosine distances to its neighbours."""
    first, second = neighbour_lists(pair, k, neighbours, seed)
    union, once = np.hstack([first, second]), np.ones((pair.n, 2 * k))
    rows, _, ranks = _shared(first, second)
    once[rows, k + ranks - 1] = 0
    listed = []
    for x in (pair.a, pair.b):
        distances = _cosine_distances(points(x.rows, "cosine"), union)
        values = once * (distances if lists == "distances" else 1 - distances)
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        if lengths.min() < (1e-28 if lists == "distances" else 1e-14):
            raise InputError(
                f"Row {x.rows.origin(int(lengths.argmin()))} of {x.name} has cosine {lists} of 0 "
                "to all its neighbours, so second_order_cosine does not exist. Remove repeated "
                "rows, or raise k."
            )
        listed.append(values / lengths)
    return float(np.vdot(*listed)) / pair.n


def cknna(pair: Pair, k: int, seed: int, unbiased: bool, center_first: bool) -> float:
    """Return CKA of the cosine kernels, over mutual nearest neighbours only."""
    # The biased form keeps the diagonal, so that a row is the first of its own k neighbours.
    itself = not unbiased and not center_first
    if pair.n < 4 or k <= itself:
        raise InputError("cknna needs at least 4 rows, and with unbiased=False a k of at least 2.")
    masks, kernels = [], []
    for x, index in zip(
        (pair.a, pair.b), neighbour_lists(pair, k - itself, "cosine", seed), strict=True
    ):
        index = np.column_stack([np.arange(pair.n), index]) if itself else index
        cosines, means = _cosines(x, k - itself, seed)
        cosines = np.column_stack([np.ones(pair.n), cosines]) if itself else cosines
        cosines = cosines - means[:, None] if center_first else cosines
        masks.append(_sparse(np.ones(index.shape), index))
        kernels.append(_sparse(cosines, index))

    def dependence(g: csr_array, j: csr_array) -> float:
        if center_first:
            return (g * j).sum()
        trace, sum_gj, n = (g * j.T).sum(), g.sum(axis=0) @ j.sum(axis=1), pair.n
        if unbiased:
            return unbiased_hsic(trace, g.sum(), j.sum(), sum_gj, n)
        return trace - (sum_gj + j.sum(axis=0) @ g.sum(axis=1)) / n + g.sum() * j.sum() / n**2

    own = [dependence(kernel, kernel) for kernel in kernels]
    if min(own) <= 1e-12 / pair.n**2:
        name = (pair.a, pair.b)[int(np.argmin(own))].name
        raise InputError(f"cknna does not exist for {name} at k = {k}. Use a lower k or more rows.")
    return dependence(kernels[0] * masks[1], kernels[1] * masks[0]) / np.sqrt(own[0] * own[1])


@memoised
def _cosines(x: Representation, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cosine with each of its neighbours, and its mean cosine with all rows."""
    if x.shuffle is not None:
        unshuffled, order = x.shuffle
        cosines, means = _cosines(unshuffled, k, seed)
        return cosines[order], means[order]
    unit = points(x.rows, "cosine")
    return 1 - _cosine_distances(unit, _nearest(x, k, "cosine", seed)[0]), unit @ unit.mean(axis=0)


def _sparse(values: np.ndarray, index: np.ndarray) -> csr_array:
    n, k = index.shape
    return csr_array((values.ravel(), (np.repeat(np.arange(n), k), index.ravel())), shape=(n, n))


def _cosine_distances(
    unit: np.ndarray, index: np.ndarray, origins: np.ndarray | None = None
) -> np.ndarray:
    """Return the distance from each row, or each of `origins`, to those that `index` lists."""
    origins = np.arange(len(unit)) if origins is None else origins
    found, step = np.empty(index.shape), max(1, 2**15 // (index.shape[1] * unit.shape[1]))
    for rows in (slice(start, start + step) for start in range(0, len(index), step)):
        gaps = unit[index[rows]]
        gaps -= unit[origins[rows], None]
        found[rows] = np.square(gaps, out=gaps).sum(axis=2)
    return found / 2


def _shared(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row and the two ranks, from 1, of each neighbour that is in both lists."""
    k = first.shape[1]
    # Sorted by neighbour and then by place, a shared one stands twice in a row.
    both = np.sort(np.hstack([first, second]) * 2 * k + np.arange(2 * k), axis=1)
    neighbours = both // (2 * k)
    rows, at = np.nonzero(neighbours[:, 1:] == neighbours[:, :-1])
    return rows, both[rows, at] % (2 * k) + 1, both[rows, at + 1] % (2 * k) - k + 1


def neighbour_lists(
    pair: Pair, k: int, metric: str, seed: int, ranked: bool = False
) -> list[np.ndarray]:
    """Return, for each input, the k nearest others of each row, nearest first."""
    if k >= pair.n:
        raise InputError(f"k = {k} neighbours need more than {pair.n} rows. Lower the option k.")
    check_fits(8 * pair.n * k, f"k = {k} neighbours of {pair.n} rows")
    lists = []
    for x in (pair.a, pair.b):
        index, tied_at_k, tied_within_k = _nearest(x, k, metric, seed)
        if tied := tied_within_k if ranked else tied_at_k:
            warn(
                f"{tied} of the {pair.n} rows of {x.name} have neighbours that tie at k = {k}. "
                "Ties were ordered at random; the option seed shows how much that matters."
            )
        lists.append(index)
    return lists


def nearest_by_cosine(x: Representation, k: int) -> np.ndarray:
    """Return the k nearest others of each row, for `share_kept`, which allows for their ties."""
    return _nearest(x, k, "cosine", 0)[0]


def search(unit: np.ndarray, queries: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    """Return the k unit vectors that are nearest to each query, without its own row."""
    # About their mean, inner products keep their digits despite a large common offset.
    mean, found = unit.mean(axis=0), []
    stored = unit - mean
    halves = np.einsum("ij,ij->i", stored, stored) / 2
    for part in (slice(*span) for span in spans(len(queries), len(unit))):
        distances = halves - (queries[part] - mean) @ stored.T
        distances[np.arange(len(distances)), rows[part]] = np.inf
        found.append(np.argpartition(distances, k - 1, axis=1)[:, :k].copy())
    return np.concatenate(found)


def share_kept(
    unit: np.ndarray, rows: np.ndarray, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """Return the share of each row's nearest unit vectors, `before`, that are also in `after`.

    Those that tie for the last places can stand in for each other. Only ties among `unit` count,
    or else a model that gives one vector for all samples would lose no neighbour.
    """
    # With a large common offset, all distances are small, and still they are no ties.
    tie = min(_TIE, 1e-3 * np.sqrt(unit.var(axis=0).sum()))
    old, new = (np.sqrt(2 * _cosine_distances(unit, index, rows)) for index in (before, after))
    last = old.max(axis=1, keepdims=True)
    tied_old, tied_new = (np.sum(np.abs(each - last) <= tie, axis=1) for each in (old, new))
    return (np.sum(new < last - tie, axis=1) + np.minimum(tied_old, tied_new)) / before.shape[1]


@memoised
def _nearest(x: Representation, k: int, metric: str, seed: int) -> tuple[np.ndarray, int, int]:
    """Return each row's nearest others in order, and how many rows have ties at k and within k."""
    if x.shuffle is not None:
        unshuffled, order = x.shuffle
        found, *ties = _nearest(unshuffled, k, metric, seed)
        return np.argsort(order)[found[order]], ties[0], ties[1]
    cloud = points(x.rows, metric)
    # Ordering ties by row number would make unrelated inputs agree. Seeding by content gives each
    # input draws of its own, and the same ones whichever side of a pair it is on.
    rng = np.random.default_rng([seed, zlib.crc32(cloud.data)])
    rounding = 1e-28 if metric == "cosine" else 0
    squares = np.einsum("ij,ij->i", centred(cloud), cloud)
    index, at_k, within_k = [], 0, 0
    for start, block in squared_distances(cloud):
        here = np.arange(len(block))
        block[here, start + here] = np.inf
        kth = np.partition(block, k - 1, axis=1)[:, k - 1]
        own = squares[start + here]
        # Distances tie if they differ by no more than the rounding of the way they were computed.
        slack = np.where(kth < NEAR * own, 2e-15 * np.sqrt(own * kth), 1e-13 * own)
        slack += 1e-13 * kth + rounding
        flat = np.flatnonzero(block <= (kth + slack)[:, None])
        flat = flat[np.lexsort((block.flat[flat], flat // len(cloud)))]
        rows, columns = np.divmod(flat, len(cloud))
        apart = (np.diff(block.flat[flat]) > slack[rows[1:]]) | (np.diff(rows) > 0)
        order = np.argsort(np.append(0, np.cumsum(apart)) + rng.random(len(flat)) / 2)
        index.append(columns[order][np.searchsorted(rows, here)[:, None] + np.arange(k)])
        at_k += int(np.sum(np.bincount(rows) > k))
        within_k += len(np.unique(rows[1:][~apart]))
    return np.concatenate(index), at_k, within_k
