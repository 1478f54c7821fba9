"""Loss–data curves: a head's held-out loss by its number of training rows, and code lengths."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.fitting import fit_head
from repdiff.errors import InputError, ReliabilityWarning
from repdiff.measures.heads import Head
from repdiff.rows import Rows, subset, varies
from repdiff.samples.join import check_count


@dataclass(frozen=True)
class DescriptionLength:
    """Summaries of a loss–data curve. Lengths are in the unit of its losses.

    Attributes:
        mdl: the length of the labels of all training rows.
        sdl: the part of that which is above `epsilon` for each row. None without an `epsilon`.
        epsilon_sample_complexity: the smallest size with a loss of at most `epsilon`, if any.
        sdl_is_lower_bound: whether the last loss is still above `epsilon`.
    """

    mdl: float
    sdl: float | None = None
    epsilon_sample_complexity: int | None = None
    sdl_is_lower_bound: bool = False


def description_length(
    ns: Any, losses: Any, epsilon: float | None = None, classes: int | None = None
) -> DescriptionLength:
    """Sum up a loss–data curve, such as the "loss" rows of `data_curve`.

    `ns` are training sizes, and `losses` the mean held-out loss at each. Losses at one size are
    averaged. Each block of rows is charged the loss at its right end. With a number of `classes`,
    `mdl` is the online code instead: it charges the left end, and ln(classes) for the first block.

    Example:
        >>> description_length([10, 30], [1.0, 0.25], epsilon=0.5)
        DescriptionLength(mdl=15.0, sdl=5.0, epsilon_sample_complexity=30, sdl_is_lower_bound=False)
    """
    sizes, values = _numbers("ns", ns), _numbers("losses", losses)
    if len(sizes) != len(values) or (sizes < 1).any() or (sizes % 1).any():
        raise InputError(
            "ns must be whole numbers from 1, and losses must have one value for each."
        )
    curve = pd.Series(values).groupby(sizes).mean()
    sizes, values = curve.index.to_numpy(), curve.to_numpy()
    blocks, charged = np.diff(sizes, prepend=0), values
    if classes is not None:
        check_count("classes", classes, 2)
        charged = np.append(math.log(classes), values[:-1])
    if epsilon is None:
        return DescriptionLength(float(blocks @ charged))
    if isinstance(epsilon, bool) or not (isinstance(epsilon, Real) and math.isfinite(epsilon)):
        raise InputError(f"epsilon must be a loss, such as 0.1, not {epsilon!r}.")
    surplus, reached = float(blocks @ np.maximum(values - epsilon, 0)), sizes[values <= epsilon]
    first = int(reached[0]) if len(reached) else None
    return DescriptionLength(float(blocks @ charged), surplus, first, bool(values[-1] > epsilon))


def default_sizes(rows: int) -> list[int]:
    """Return up to ten training sizes from 10 to `rows`, evenly spaced on a log scale."""
    return np.unique(np.geomspace(rows, min(10, rows), num=10).round().astype(int)).tolist()


def losses_by_size(
    train: Rows, y: np.ndarray, test: Rows, truth: np.ndarray, sizes: Sequence[int], head: Head
) -> Iterator[tuple[int, float, float]]:
    """Yield each training size with the test loss and accuracy of a head on that many rows."""
    classes = np.union1d(y, truth)
    for size, guess in probabilities_by_size(train, y, test, classes, sizes, head):
        yield size, *loss_and_accuracy(guess, np.searchsorted(classes, truth), size)


def probabilities_by_size(
    train: Rows, y: np.ndarray, shown: Rows, classes: np.ndarray, sizes: Sequence[int], head: Head
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each training size with the probabilities for `shown` of a head on that many rows.

    The rows of one size are among those of the next.
    """
    order = np.random.default_rng(head.seed).permutation(len(y))
    for size in sizes:
        chosen = np.sort(order[:size])
        rows, labels = subset(train, chosen), y[chosen]
        if (labels != labels[0]).any() and varies(rows):
            with warnings.catch_warnings():
                # Few rows are the point here. Warnings about the features come at the last size.
                if size < max(sizes):
                    warnings.simplefilter("ignore", ReliabilityWarning)
                guess = fit_head(rows, labels, shown, head).over(classes).outputs
        else:
            guess = np.tile((labels[:, None] == classes).mean(axis=0), (shown.count, 1))
        yield size, guess


def loss_and_accuracy(guess: np.ndarray, truth: np.ndarray, size: int) -> tuple[float, float]:
    """Score the probabilities of a head that was fitted on `size` rows.

    `truth` has the column of each row's class.

    A few rows can lack a class, whose loss would be infinite. So a head on n rows is mixed with the
    uniform guess, which has the weight K / (n + K) for K classes, as in Laplace's rule.
    """
    right = guess[np.arange(len(truth)), truth]
    loss = -np.log((size * right + 1) / (size + guess.shape[1])).mean()
    return float(loss), float(np.mean(guess.argmax(axis=1) == truth))


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise InputError(f"{name} must be a list of finite numbers, with one for each point.")
    return values
