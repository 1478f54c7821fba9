"""Explicitness of a loss curve, and disentanglement and completeness of an importance matrix."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from repdiff.errors import InputError


def explicitness(capacities: ArrayLike, losses: ArrayLike, baseline: float = 1.0) -> float:
    """Score how early a loss curve reaches its minimum: 1 at once, and 0 for a straight line.

    That line runs from `baseline` to 0.

    Capacities are used as they are given; `capacity_curve` passes ln(1 + capacity). Losses are
    1 − R² with a baseline of 1, or 1 − accuracy with a baseline of 1 − 1/classes. A flat curve
    scores 1 even if it is useless, so report the best R² beside it.

    Example:
        repdiff.explicitness([1, 2, 4, 8], [0.8, 0.4, 0.5, 0.2])  # 0.657
    """
    kappa, loss = _numbers("capacities", capacities, 1), _numbers("losses", losses, 1)
    if len(kappa) != len(loss):
        raise InputError(f"There are {len(kappa)} capacities and {len(loss)} losses.")
    if len(kappa) < 2:
        raise InputError(f"Explicitness needs at least 2 capacities, and got {len(kappa)}.")
    order = np.argsort(kappa)
    kappa, loss = kappa[order], loss[order]
    if len(repeated := kappa[1:][np.diff(kappa) == 0]):
        raise InputError(
            f"The capacity {repeated[0]:g} occurs twice. Pass the curve of one factor and seed."
        )
    if loss.min() < 0:
        raise InputError(f"losses holds {loss.min():g}. Pass 1 − R² or 1 − accuracy, not a score.")
    worst = float(_numbers("baseline", baseline, 0))
    if worst <= 0:
        raise InputError(f"baseline is {worst:g}. Pass the loss of guessing, which is positive.")
    best = np.minimum.accumulate(np.minimum(loss, worst))
    area = np.trapezoid(best - best[-1], kappa)
    return float(1 - area / ((kappa[-1] - kappa[0]) * worst / 2))


def dci(importance: ArrayLike) -> tuple[float, float]:
    """Score disentanglement and completeness from non-negative importances, L codes × K factors.

    Example:
        repdiff.dci([[3, 0], [1, 1]])  # (0.6, 0.351)
    """
    matrix = _numbers("importance", importance, 2)
    if min(matrix.shape) < 2:
        raise InputError(
            f"importance has {matrix.shape[0]} codes and {matrix.shape[1]} factors. Entropies in "
            "base 1 do not exist, so it needs at least 2 of each."
        )
    if matrix.min() < 0:
        raise InputError(
            f"importance holds {matrix.min():g}. Take the absolute value of weights, or clip "
            "permutation importances at 0."
        )
    if matrix.max() == 0:
        raise InputError("importance is all zero: the probe used no code, so there is no score.")
    matrix = matrix / matrix.max()
    return _concentration(matrix), _concentration(matrix.T)


def _concentration(matrix: np.ndarray) -> float:
    """Return the mean of 1 − each row's normalised entropy, weighted by the row's mass."""
    rows = matrix[matrix.any(axis=1)]
    mass = rows.sum(axis=1)
    entropy = entr(rows / mass[:, None]).sum(axis=1) / np.log(rows.shape[1])
    return float(np.clip(1 - np.average(entropy, weights=mass), 0, 1))


def _numbers(name: str, values: ArrayLike, axes: int) -> np.ndarray:
    kind = ("one number", "a list of numbers", "a matrix of numbers")[axes]
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} should be {kind} ({error}).") from error
    if array.ndim != axes:
        raise InputError(f"{name} should be {kind}, and has the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Remove or repair those entries.")
    return array
