"""Samples that repeat others. A copy is no neighbour, and says nothing new on a test set."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from repdiff.rows import ROUNDING, Rows, spans

_DIRECTIONS, _DISCRETE = 4, 10
# Copies differ in a typical column by less than this share of its range.
_OF_RANGE = 1e-4


def find_copies(inputs: Sequence[Rows], fewest: int = _DISCRETE) -> np.ndarray | None:
    """Return, for each row, the first row that equals it in every input, or None if none repeats.

    Rows are equal if they differ by no more than rounding, both as a share of a typical row's
    length and as a share of each column's range. By the first alone, a large offset would make all
    rows equal, and by the second alone, a single outlier would.

    Inputs with less than the `fewest` distinct rows are discrete, as one-hot classes are. Their
    rows are equal by coincidence, and are no copies.
    """
    by_length = [_project_by_length(rows) for rows in inputs]
    if not inputs or _group_near(np.hstack(by_length)) is None:
        return None
    copies = _group_near(np.hstack([*by_length, *map(_project_by_range, inputs)]))
    return None if copies is None or len(np.unique(copies)) < fewest else copies


def groups_at(
    groups: np.ndarray | None, copies: np.ndarray | None, places: np.ndarray | slice = slice(None)
) -> np.ndarray | None:
    """Return the user's groups at some places. Without any, copies there are groups, from 0."""
    if groups is not None or copies is None:
        return None if groups is None else groups[places]
    # Numbered as they come, they are the same groups whatever the order of the files was.
    numbers, distinct = pd.factorize(copies[places])
    return numbers if len(distinct) < len(numbers) else None


def _project_by_length(rows: Rows) -> np.ndarray:
    directions, projected, lengths = _directions(rows.width), [], []
    for span in spans(rows.count, rows.width):
        block = _read(rows, span)
        projected.append(block @ directions)
        lengths.append(np.sqrt(np.einsum("ij,ij->i", block, block)))
    return np.concatenate(projected) / (ROUNDING * np.median(np.concatenate(lengths)) or 1e-100)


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
    """Whoever measures the rows refuses NaN, and then spoils only that input's results."""
    block = rows.read(*span).astype(np.float64)
    return block if np.isfinite(block).all() else np.nan_to_num(block, posinf=0, neginf=0)


def _directions(width: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(width, _DIRECTIONS))


def _group_near(points: np.ndarray) -> np.ndarray | None:
    """Give each point the first one within 1 of it on every axis. Groups do not form chains."""
    points, firsts, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    tree, leaders = KDTree(points), np.full(len(points), -1)
    crowded = np.isfinite(tree.query(points, [2], p=np.inf, distance_upper_bound=1)[0][:, 0])
    if not crowded.any() and len(points) == len(inverse):
        return None
    for point in np.flatnonzero(crowded)[np.argsort(firsts[crowded])]:
        if leaders[point] < 0:
            near = np.array(tree.query_ball_point(points[point], 1, p=np.inf))
            leaders[near[leaders[near] < 0]] = firsts[point]
    return np.where(leaders < 0, firsts, leaders)[inverse.ravel()]
