"""How well a matrix of a measure's values agrees with what is known of the networks (ReSi).

All take similarities, so a distance is negated first. Diagonals are not read.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata


def auprc(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the average precision with which a group's own pairs come first, over all groups."""
    precisions = []
    for inside, outside in _lists(values, groups):
        found, wrong = (np.sum(other >= inside[:, None], axis=1) for other in (inside, outside))
        precisions.append(np.mean(found / (found + wrong)))
    return float(np.mean(precisions))


def conformity_rate(values: np.ndarray, groups: np.ndarray) -> float:
    """Return how often a pair within a group is strictly more alike than one that leaves it."""
    return float(np.mean([np.mean(own[:, None] > out) for own, out in _lists(values, groups)]))


def output_correlation(values: np.ndarray, gaps: np.ndarray) -> float:
    """Return Spearman's correlation of dissimilarity with the gaps, over both orders of pairs."""
    pairs = ~np.eye(len(values), dtype=bool)
    return _spearman(-values[pairs], gaps[pairs])


def layer_monotonicity(values: np.ndarray) -> float:
    """Return the mean correlation of dissimilarity with depth, onward and back from each layer."""
    found = [_spearman(-row, np.arange(len(row))) for row in _away(values)]
    defined = [each for each in found if not math.isnan(each)]
    return float(np.mean(defined)) if defined else math.nan


def layer_conformity_rate(values: np.ndarray) -> float:
    """Return how often a nearer layer is at least as alike as a further one on the same side."""
    rows = [(row[:, None] >= row)[np.triu_indices(len(row), 1)] for row in _away(values)]
    return float(np.concatenate(rows).mean())


def _lists(values: np.ndarray, groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for own in (groups == group for group in np.unique(groups)):
        yield values[own][:, own][np.triu_indices(own.sum(), 1)], values[own][:, ~own].ravel()


def _away(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each layer's values for the later layers and for the earlier ones, nearest first."""
    for layer, row in enumerate(values):
        yield from (row[layer + 1 :], row[:layer][::-1])


def _spearman(x: np.ndarray, y: np.ndarray) -> float:
    if len(x) < 2 or not (np.ptp(x) and np.ptp(y)):
        return math.nan
    return float(np.corrcoef(rankdata(x), rankdata(y))[0, 1])
