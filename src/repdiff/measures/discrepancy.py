"""How far the predictions of two heads differ, on each test input and on average.

With several labels for each sample, probabilities are n × labels × 2: of absent, and of present.
"""

from collections.abc import Callable, Sequence

import numpy as np

from repdiff.errors import InputError


def label_differences(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return, for each row, whether the most likely class differs, or any of several labels."""
    _check_alike(p, q)
    return (p.argmax(axis=-1) != q.argmax(axis=-1)).reshape(len(p), -1).any(axis=1)


def probability_differences(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return each row's total variation distance, or its mean over several labels."""
    _check_alike(p, q)
    return np.abs(p - q).sum(axis=-1).reshape(len(p), -1).mean(axis=1) / 2


def squared_differences(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return each row's mean squared difference between the predicted targets."""
    _check_alike(u, v)
    return np.mean((u - v) ** 2, axis=1)


def excess_differences(
    a: Sequence[np.ndarray],
    b: Sequence[np.ndarray],
    differ: Callable[..., np.ndarray] = label_differences,
) -> np.ndarray:
    """Return how much more heads differ across two inputs than within one, for each row.

    `a` and `b` each have the outputs of heads on the same two halves of the training rows, or
    whatever else `differ` compares.
    """
    across = np.mean([differ(a[0], b[1]), differ(a[1], b[0])], axis=0)
    return across - np.mean([differ(*a), differ(*b)], axis=0)


def _check_alike(p: np.ndarray, q: np.ndarray) -> None:
    if p.shape != q.shape or p.ndim not in (2, 3) or not p.size:
        raise InputError(
            f"Predictions of shapes {p.shape} and {q.shape} cannot be compared. Both need a row "
            "for each test input and a column for each output."
        )
    if not (np.isfinite(p).all() and np.isfinite(q).all()):
        raise InputError("The predictions hold NaN or infinity. Check the test features.")
