"""Samples that are given several times, and that an interval or a test must count only once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from repdiff.rows import Rows, spans
from repdiff.samples.fingerprints import fingerprint_batch

# Up to this factor in the variance, a 95 % interval still covers 94.4 %, and the tests stay exact.
_NEGLIGIBLE = 1.05


def find_repeats(
    inputs: np.ndarray | None,
    outputs: Sequence[Rows],
    labels: np.ndarray | None,
    changed: np.ndarray,
) -> np.ndarray | None:
    """Number the distinct samples from 0, or return None if repeats are too rare to matter.

    Samples repeat each other if their `inputs` have one fingerprint, or without those if they have
    the same `outputs`. If their labels differ, they are several samples that happen to look alike.
    """
    if (keys := _keys_of_outputs(outputs) if inputs is None else inputs) is None:
        return None
    numbers = pd.factorize(keys)[0]
    if numbers.max() + 1 == len(numbers):
        return None
    if labels is not None:
        numbers = _set_apart(numbers, _vary_within(numbers, list(map(repr, labels.tolist()))))
    # A test of better or worse rests on the changed samples alone.
    matters = any(_design_effect(each) > _NEGLIGIBLE for each in (numbers, numbers[changed]))
    return numbers if matters else None


def _keys_of_outputs(outputs: Sequence[Rows]) -> np.ndarray | None:
    """Give equal keys to samples whose outputs are equal, where that can be no coincidence.

    Predicted classes and rounded scores are equal by chance. So a row needs more than three
    decimals, and wherever one model repeats it, the other must repeat its own.
    """
    if not outputs or _plainly_distinct(outputs[0]):
        return None
    hashes = []
    for rows in outputs:
        blocks = (rows.read(*span) for span in spans(rows.count, rows.width))
        hashes.append(pd.factorize(np.concatenate(list(map(_hash_fine_rows, blocks))))[0])
        if hashes[-1].max() + 1 == rows.count:
            return None
    # Where only one side is coarse, the other still tells the samples apart.
    fine = [each >= 0 for each in hashes]
    keys = pd.factorize(pd.MultiIndex.from_arrays(hashes))[0]
    alone = ~np.any(fine, axis=0)
    for own, known in zip(hashes, fine, strict=True):
        alone |= known & _vary_within(own, keys)
    return _set_apart(keys, alone)


def _plainly_distinct(rows: Rows) -> bool:
    """Two values of each row usually tell all apart, in less time than hashing takes."""
    blocks = (rows.read(*span) for span in spans(rows.count, rows.width))
    with np.errstate(invalid="ignore"):
        mixed = [block[:, 0] + np.pi * block.max(axis=1).astype(np.float64) for block in blocks]
    return len(np.unique(np.concatenate(mixed))) == rows.count


def _hash_fine_rows(block: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        thousandths = 1000 * block.astype(np.float64)
        fine = (np.abs(thousandths - thousandths.round()) > 1e-3).any(axis=1)
    return np.where(fine, np.array(fingerprint_batch(block, len(block)), object), np.array(None))


def _vary_within(numbers: np.ndarray, values: Sequence | np.ndarray) -> np.ndarray:
    """Tell of each sample whether those with its number have several values."""
    return pd.Series(values).groupby(numbers).transform("nunique").to_numpy() > 1


def _set_apart(numbers: np.ndarray, alone: np.ndarray) -> np.ndarray:
    return pd.factorize(np.where(alone, -1 - np.arange(len(numbers)), numbers))[0]


def _design_effect(numbers: np.ndarray) -> float:
    """Return the factor by which repeats raise the variance of a mean."""
    return float(np.sum(np.bincount(numbers) ** 2) / max(1, len(numbers)))
