"""Samples that are given several times.

A duplicate is no neighbour, says nothing new on a test set, and counts once in an interval.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from repdiff.rows import ROUNDING, Rows, spans, subset

_DIRECTIONS = 4
# Fewer distinct rows than this are categories, and so are fewer distinct round values in a row.
_DISCRETE = 10
# Rows with fewer distinct values, such as confident probabilities, come within rounding by chance.
_CROWDED = 4
# Duplicates differ in a typical column by less than this share of its range.
_OF_RANGE = 1e-4
# Up to this factor in the variance, a 95 % interval still covers 94.4 %, and the tests stay exact.
_NEGLIGIBLE = 1.05


def find_duplicates(
    outputs: Sequence[Rows], fingerprints: np.ndarray | None = None, fewest: int = _DISCRETE
) -> np.ndarray | None:
    """Return, for each sample, the place of its first duplicate, or None if all are distinct.

    The `fingerprints` of the inputs decide. Without them, duplicates have equal rows in every
    model's `outputs`, where that can be no coincidence. Data with less than the `fewest` distinct
    samples are discrete, and have no duplicates.
    """
    if (keys := _match_outputs(outputs) if fingerprints is None else fingerprints) is None:
        return None
    _, firsts, own = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[own] if fewest <= len(firsts) < len(keys) else None


def repeats_rows(rows: Rows) -> bool:
    """Tell whether any two rows are equal, without which no pair with them has duplicates."""
    return _match_rows(rows) is not None


def groups_at(
    groups: np.ndarray | None,
    duplicates: np.ndarray | None,
    places: np.ndarray | slice = slice(None),
) -> np.ndarray | None:
    """Return the user's groups at some places. Without any, duplicates there are groups, from 0."""
    if groups is not None or duplicates is None:
        return None if groups is None else groups[places]
    # Numbered as they come, they are the same groups whatever the order of the files was.
    numbers, distinct = pd.factorize(duplicates[places])
    return numbers if len(distinct) < len(numbers) else None


def groups_of_labelled(duplicates: np.ndarray | None, labelled: np.ndarray) -> np.ndarray | None:
    """Group duplicates as if only the `labelled` samples were there. The others get −1."""
    if (found := groups_at(None, duplicates, labelled)) is None:
        return None
    groups = np.full(len(labelled), -1)
    groups[labelled] = found
    return groups


def groups_for_cka(duplicates: np.ndarray | None) -> np.ndarray | None:
    """Make groups of duplicates, unless they are too rare to matter to debiased CKA."""
    groups = groups_at(None, duplicates)
    return groups if groups is not None and _design_effect(groups) > _NEGLIGIBLE else None


def groups_for_tests(
    duplicates: np.ndarray | None, labels: np.ndarray | None, changed: np.ndarray
) -> np.ndarray | None:
    """Make groups of duplicates for a test of decisions, unless they are too rare to matter.

    Those whose labels differ are several observations.
    """
    if (groups := groups_at(None, duplicates)) is None:
        return None
    if labels is not None:
        groups = _set_apart(groups, _vary_within(groups, list(map(repr, labels.tolist()))))
    # A test of better or worse rests on the changed samples alone.
    matters = any(_design_effect(each) > _NEGLIGIBLE for each in (groups, groups[changed]))
    return groups if matters else None


def _match_outputs(outputs: Sequence[Rows]) -> np.ndarray | None:
    """Give equal keys to samples whose rows are equal in all outputs, and not by coincidence.

    One-hot, dead and coarsely rounded rows are equal by chance. So are those that a model gives to
    samples which another tells apart, as it does where it saturates or has collapsed.
    """
    sides = []
    for rows in outputs:
        if (side := _match_rows(rows)) is None:
            return None
        sides.append(side)
    if not sides:
        return None
    keys = pd.factorize(_hash_rows(np.column_stack([own for own, _, _ in sides])))[0]
    proven, likely, refuted = np.zeros((3, len(keys)), bool)
    for own, fine, varied in sides:
        split = _vary_within(own, keys)
        proven, likely, refuted = proven | varied & ~split, likely | fine, refuted | fine & split
    return _set_apart(keys, ~(proven | likely & ~refuted))


def _match_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Give equal rows one key, and tell which have over three decimals, and which many values.

    Rows are equal if they differ by no more than rounding, both as a share of a typical row's
    length and as a share of each column's range. By the first alone, a large offset would make all
    rows equal, and by the second alone, a single outlier would.
    """
    by_length = _project_by_length(rows)
    if not len(places := _find_candidates(by_length)):
        return None
    shared, (values, exact, fine) = subset(rows, places), np.zeros((3, rows.count), np.int64)
    for span in spans(shared.count, shared.width):
        block, at = _read(shared, span), places[slice(*span)]
        # In a row of small values, decimals count from the first digit of the largest.
        largest = np.abs(block).max(axis=1, keepdims=True).clip(1e-300, 1)
        thousandths = 1000 * block / 10 ** np.ceil(np.log10(largest))
        fine[at] = (np.abs(thousandths - (rounded := thousandths.round())) > 1e-3).any(axis=1)
        values[at] = 1 + np.count_nonzero(np.diff(np.sort(rounded)), axis=1)
        exact[at] = _hash_rows(block) if values[at].min() < _CROWDED else 0
    keys, crowded = np.arange(rows.count), values[places] < _CROWDED
    keys[places[crowded]] = -1 - pd.factorize(exact[places[crowded]])[0]
    if len(rest := places[~crowded]):
        keys[rest] = rest[_group_near(np.hstack([by_length, _project_by_range(rows)])[rest])]
    return None if pd.Index(keys).is_unique else (keys, fine > 0, values >= _DISCRETE)


def _hash_rows(block: np.ndarray) -> np.ndarray:
    weights = np.random.default_rng(0).integers(2**63, size=block.shape[1], dtype=np.uint64)
    return (pd.util.hash_array(block.ravel()).reshape(block.shape) @ weights).view(np.int64)


def _vary_within(keys: np.ndarray, values: Sequence | np.ndarray) -> np.ndarray:
    """Tell of each sample whether those with its key have several values."""
    return pd.Series(values).groupby(keys).transform("nunique").to_numpy() > 1


def _set_apart(keys: np.ndarray, alone: np.ndarray) -> np.ndarray:
    return pd.factorize(np.where(alone, -1 - np.arange(len(keys)), keys))[0]


def _design_effect(groups: np.ndarray) -> float:
    """Return the factor by which duplicates raise the variance of a mean."""
    return float(np.sum(np.bincount(groups) ** 2) / max(1, len(groups)))


def _project_by_length(rows: Rows) -> np.ndarray:
    directions, projected, lengths = _directions(rows.width), [], []
    for span in spans(rows.count, rows.width):
        block = rows.read(*span)
        # Nearly all data have no duplicates, which ordinary float32 shows without a copy.
        if block.dtype != np.float32 or not 1e-12 < max(-block.min(), block.max()) < 1e12:
            block = _usable(block)
        projected.append((block @ directions.astype(block.dtype, copy=False)).astype(np.float64))
        lengths.append(np.sqrt(np.einsum("ij,ij->i", block, block)))
    return np.concatenate(projected) / (
        ROUNDING * float(np.median(np.concatenate(lengths))) or 1e-100
    )


def _project_by_range(rows: Rows) -> np.ndarray:
    ranges, low, high = list(spans(rows.count, rows.width)), np.inf, -np.inf
    for block in (_read(rows, span) for span in ranges):
        low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
    # A column that is constant but for its last bits has no range to speak of.
    allowed = np.maximum(_OF_RANGE * (high - low), 4 * rows.eps * np.maximum(high, np.abs(low)))
    directions = _directions(rows.width) / np.where(allowed, allowed, 1)[:, None]
    projected = [(_read(rows, span) - low) @ directions for span in ranges]
    return np.concatenate(projected) / np.sqrt(rows.width)


def _read(rows: Rows, span: tuple[int, int]) -> np.ndarray:
    return _usable(rows.read(*span))


def _usable(block: np.ndarray) -> np.ndarray:
    """Whoever measures the rows refuses NaN, and then spoils only that input's results."""
    block = block.astype(np.float64, copy=False)
    # The least number of a type masks a class as −inf does, and its square would overflow.
    usable = (block > -1e30) & (block < np.inf)
    return block if usable.all() else np.where(usable, block, 0)


def _directions(width: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(width, _DIRECTIONS))


def _find_candidates(points: np.ndarray) -> np.ndarray:
    """Keep the points that have another within 1 on each axis. Of distinct rows, few remain."""
    places = np.arange(len(points))
    for axis in points.T:
        order = places[np.argsort(axis[places])]
        close = np.flatnonzero(np.diff(axis[order]) <= 1)
        places = np.union1d(order[close], order[close + 1])
    return places


def _group_near(points: np.ndarray) -> np.ndarray:
    """Give each point the first one within 1 of it on every axis. Groups do not form chains."""
    points, firsts, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    tree, leaders = KDTree(points), np.full(len(points), -1)
    crowded = np.isfinite(tree.query(points, [2], p=np.inf, distance_upper_bound=1)[0][:, 0])
    for point in np.flatnonzero(crowded)[np.argsort(firsts[crowded])]:
        if leaders[point] < 0:
            near = np.array(tree.query_ball_point(points[point], 1, p=np.inf))
            leaders[near[leaders[near] < 0]] = firsts[point]
    return np.where(leaders < 0, firsts, leaders)[inverse.ravel()]
