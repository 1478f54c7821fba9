"""Scores of how far each code stands for one factor, which need no probe."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from repdiff.errors import InputError
from repdiff.measures.registry import SCORE_OPTIONS

# A factor with more values than this, or with fewer than so many rows for each, is continuous.
_MOST_VALUES, _FEWEST_ROWS = 100, 5


@dataclass(frozen=True)
class FactorValues:
    """The factors of some samples, n × K. The values in a `categorical` column have no order."""

    values: np.ndarray
    categorical: Collection[int] = ()

    def classes(self, bins: int) -> list[np.ndarray]:
        """Number each factor's distinct values from 0, or its bins if it is continuous."""
        return [
            _numbered(
                bin_numbers(x, bins) if at not in self.categorical and is_continuous(x) else x
            )
            for at, x in enumerate(self.values.T)
        ]


def is_continuous(factor: np.ndarray) -> bool:
    """Return whether a factor has too many values to take each as a class."""
    return len(np.unique(factor)) > min(_MOST_VALUES, max(20, len(factor) / _FEWEST_ROWS))


def mig(codes: np.ndarray, factors: FactorValues, bins: int) -> float:
    """Return the mutual information gap: the best code's lead for each factor, over its entropy."""
    _need_two("mig", "codes", codes)
    classes = factors.classes(bins)
    entropies = [_entropy(np.bincount(own)) for own in classes]
    return float(np.mean(_leads(_mutual_information(codes, classes, bins)) / entropies))


def sap(codes: np.ndarray, factors: FactorValues) -> float:
    """Return the best code's lead in squared correlation with a factor, averaged over factors.

    For a categorical factor that is the correlation ratio η², which is the largest squared
    correlation that any numbering of its classes gives.
    """
    _need_two("sap", "codes", codes)
    targets = np.column_stack([_unit_length(factor) for factor in factors.values.T])
    classes = {at: _numbered(factors.values[:, at]) for at in factors.categorical}
    squares = np.zeros((codes.shape[1], targets.shape[1]))
    for row, code in zip(squares, map(_unit_length, codes.T), strict=True):
        row[:] = (code @ targets) ** 2
        for at, own in classes.items():
            row[at] = np.sum(np.bincount(own, code) ** 2 / np.bincount(own))
    return float(np.mean(_leads(squares)))


def modularity(codes: np.ndarray, factors: FactorValues, bins: int) -> float:
    """Return how far a code's information is on one factor, averaged over codes.

    A code without any information scores 0.
    """
    _need_two("modularity", "factors", factors.values)
    squares = _mutual_information(codes, factors.classes(bins), bins) ** 2
    most = (squares := squares[squares.any(axis=1)]).max(axis=1)
    scores = 1 - (squares.sum(axis=1) - most) / (most * (squares.shape[1] - 1))
    return float(scores.sum() / codes.shape[1])


def irs(codes: np.ndarray, factors: FactorValues, quantile: float, factor_bins: int) -> float:
    """Return how little each code moves while its best factor is fixed, weighted by its range."""
    grouped = [
        factor if at in factors.categorical else bin_numbers(factor, factor_bins)
        for at, factor in enumerate(factors.values.T)
    ]
    held = [[np.flatnonzero(own == value) for value in np.unique(own)] for own in grouped]
    kept = ranges = 0.0
    step = max(1, 2**22 // len(codes))
    for start in range(0, codes.shape[1], step):
        block = _as_float64(codes[:, start : start + step])
        block = block[:, np.ptp(block, axis=0) > 0]
        moves = [
            np.mean([np.quantile(_deviations(block[rows]), quantile, axis=0) for rows in bins], 0)
            for bins in held
        ]
        widest = _deviations(block).max(axis=0)
        kept, ranges = kept + np.sum(widest - np.min(moves, axis=0)), ranges + widest.sum()
    return float(kept / ranges) if ranges else 0.0


SCORES: dict[str, Callable[..., float]] = {f.__name__: f for f in (mig, sap, modularity, irs)}
# These take a factor as classes.
OF_CLASSES = ("mig", "modularity")


def compute_score(
    name: str, codes: np.ndarray, factors: FactorValues, options: Mapping[str, Any]
) -> float:
    """Compute one of `SCORES`. `options` has all of its options, even those with a single value."""
    given = {key: value for key, value in options.items() if SCORE_OPTIONS[name][key].varies}
    return SCORES[name](codes, factors, **given)


def _mutual_information(codes: np.ndarray, classes: list[np.ndarray], bins: int) -> np.ndarray:
    """Return the mutual information of each binned code with each factor, in nats."""
    entropies = [_entropy(np.bincount(own)) for own in classes]
    found = np.zeros((codes.shape[1], len(classes)))
    for at, code in enumerate(bin_numbers(_as_float64(code), bins) for code in codes.T):
        joint = [_entropy(np.bincount(own * bins + code)) for own in classes]
        found[at] = _entropy(np.bincount(code)) + np.subtract(entropies, joint)
    # What is left of independence is the rounding of that difference.
    return np.where(found > 1e-14, found, 0)


def bin_numbers(values: np.ndarray, bins: int) -> np.ndarray:
    """Put values into bins of equal width. Each holds its left edge, and the last the maximum."""
    return np.digitize(values, np.linspace(values.min(), values.max(), bins + 1)[1:-1])


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _unit_length(values: np.ndarray) -> np.ndarray:
    """Centre the values and scale them to length 1, whatever their size. Constant ones become 0."""
    if not (span := np.ptp(values := _as_float64(values))):
        return np.zeros(len(values))
    centred = (values - values.mean()) / span
    return centred / np.linalg.norm(centred)


def _entropy(counts: np.ndarray) -> float:
    shares = counts / counts.sum()
    return -float(xlogy(shares, shares).sum())


def _leads(scores: np.ndarray) -> np.ndarray:
    second, first = np.sort(scores, axis=0)[-2:]
    return first - second


def _deviations(values: np.ndarray) -> np.ndarray:
    return np.abs(values - values.mean(axis=0))


def _as_float64(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64)


def _need_two(measure: str, what: str, columns: np.ndarray) -> None:
    if columns.shape[1] < 2:
        raise InputError(f"{measure} needs at least two {what}, and got one. Leave it out.")
