"""Read a classifier's scores, which are logits or probabilities, as probabilities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from repdiff.errors import InputError, warn
from repdiff.rows import Rows, checked_blocks

# Probabilities in half precision, or printed with two digits, sum to 1 no better than this.
_SLACK = 0.03


def are_probabilities(scores: Rows) -> bool:
    """Tell from their values whether scores are probabilities. If not, they are logits."""
    summing_to_one, low, high, whole = 0, np.inf, -np.inf, True
    for block in checked_blocks(scores):
        summing_to_one += int(_sum_to_one(block).sum())
        low, high = min(low, block.min()), max(high, block.max())
        whole = whole and bool((block % 1 == 0).all())
    bounded = bool(low >= 0 and high <= 1)
    if scores.width == 1 and whole and not bounded:
        raise InputError(
            f"{scores.name} holds whole numbers, which look like predicted classes. Give the "
            "scores of all classes, or np.eye(classes)[predicted]."
        )
    if scores.width == 1:
        return bounded
    if summing_to_one > scores.count / 2:
        return True
    if bounded:
        warn(
            f"The values of {scores.name} lie between 0 and 1 but do not sum to 1, and were taken "
            "for logits. If each is the probability of its own label, compare one at a time."
        )
    return False


def as_probabilities(scores: Rows, *, logits: bool, order: np.ndarray | None = None) -> Rows:
    """Give each class its probability, with the columns in `order`.

    A single score is that of the second of two classes.
    """

    def read(start: int, stop: int) -> np.ndarray:
        block = scores.read(start, stop).astype(np.float64)
        if scores.width == 1:
            return np.hstack([expit(-block), expit(block)] if logits else [1 - block, block])
        block = softmax(block, axis=1) if logits else block
        return block if order is None else block[:, order]

    return replace(scores, width=max(2, scores.width), read=read)


def normalised_blocks(probabilities: Rows) -> Iterator[np.ndarray]:
    """Yield every row once, rescaled to sum to 1, and refuse a row that is far from that."""
    start = 0
    for block in checked_blocks(probabilities):
        sums = block.sum(axis=1, dtype=np.float64)
        if not (valid := _sum_to_one(block)).all():
            row = int(np.argmin(valid))
            raise InputError(
                f"Row {probabilities.origin(start + row)} of {probabilities.name} holds no "
                f"probabilities: its sum is {sums[row]:.3g} and its least value "
                f"{block[row].min():.3g}. If these are logits, pass their softmax."
            )
        start += len(block)
        yield block / sums[:, None]


def _sum_to_one(block: np.ndarray) -> np.ndarray:
    return (np.abs(block.sum(axis=1, dtype=np.float64) - 1) <= _SLACK) & (block >= 0).all(axis=1)
