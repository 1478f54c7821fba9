"""Scores of how far each code stands for one factor, which need no probe."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from repdiff.errors import InputError
from repdiff.measures.registry import SCORE_OPTIONS


def mig(codes: np.ndarray, factors: np.ndarray, bins: int) -> float:
    """Return the mutual information gap: the best code's lead for each factor, over its entropy."""
    _need_two("mig", "codes", codes)
    entropies = [_entropy(np.unique(factor, return_counts=True)[1]) for factor in factors.T]
    return float(np.mean(_leads(_mutual_information(codes, factors, bins)) / entropies))


def sap(codes: np.ndarray, factors: np.ndarray) -> float:
    """Return the best code's lead in squared correlation with a factor, averaged over factors."""
    _need_two("sap", "codes", codes)
    targets = (factors - factors.mean(axis=0)) / factors.std(axis=0, ddof=1)
    squares = np.zeros((codes.shape[1], factors.shape[1]))
    for at, code in enumerate(map(_as_float64, codes.T)):
        if (variance := code.var(ddof=1)) > 1e-12:
            squares[at] = ((code - code.mean()) @ targets / (len(code) - 1)) ** 2 / variance
    return float(np.mean(_leads(squares)))


def modularity(codes: np.ndarray, factors: np.ndarray, bins: int) -> float:
    """Return how far a code's information is on one factor, averaged over codes.

    A code without any information scores 0.
    """
    _need_two("modularity", "factors", factors)
    squares = _mutual_information(codes, factors, bins) ** 2
    most = (squares := squares[squares.any(axis=1)]).max(axis=1)
    scores = 1 - (squares.sum(axis=1) - most) / (most * (factors.shape[1] - 1))
    return float(scores.sum() / codes.shape[1])


def irs(codes: np.ndarray, factors: np.ndarray, quantile: float, factor_bins: int) -> float:
    """Return how little each code moves while its best factor is fixed, weighted by its range."""
    grouped = [bin_numbers(factor, factor_bins) for factor in factors.T]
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
# These take each distinct value of a factor as a class.
OF_CLASSES = ("mig", "modularity")


def compute_score(
    name: str, codes: np.ndarray, factors: np.ndarray, options: Mapping[str, Any]
) -> float:
    """Compute one of `SCORES`. `options` has all of its options, even those with a single value."""
    given = {key: value for key, value in options.items() if SCORE_OPTIONS[name][key].varies}
    return SCORES[name](codes, factors, **given)


def _mutual_information(codes: np.ndarray, factors: np.ndarray, bins: int) -> np.ndarray:
    """Return the mutual information of each binned code with each factor, in nats."""
    classes = [np.unique(factor, return_inverse=True)[1] for factor in factors.T]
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
