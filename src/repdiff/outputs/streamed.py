"""What the kinds share that reduce each `SampleOutput` as it comes, and keep none."""

import numpy as np

from repdiff.errors import InputError
from repdiff.measures.predictions import Terms

_FOLDED_WIDTH = 256


def stack_terms(samples: list[dict]) -> Terms:
    """Turn the terms of single samples into those of a batch."""
    return {name: np.array([each[name] for each in samples]) for name in samples[0]}


def fold(values: np.ndarray) -> np.ndarray:
    """Sum any number of values into a row of one width, by which CKA can compare samples."""
    filled = np.pad(values.ravel(), (0, -values.size % _FOLDED_WIDTH))
    return filled.reshape(-1, _FOLDED_WIDTH).sum(axis=0).astype(np.float32)


def refuse_not_finite(model: str, values: np.ndarray, allowed: np.ndarray) -> None:
    """Name the model that gives NaN or infinity, outside the places where that is `allowed`."""
    if len(found := values[~np.isfinite(values) & ~allowed]):
        raise InputError(
            f"{model} gives {'NaN' if np.isnan(found).any() else 'infinity'} among its outputs. "
            "Check its weights, its precision and the samples."
        )
