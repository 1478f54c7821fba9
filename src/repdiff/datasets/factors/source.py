"""What every reader of a factor data set returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.errors import InputError

# Each is {"name": str, "size": int, "categorical": bool}, in the order of the columns.
Factors = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class FactorSource:
    """A data set whose labels are in memory and whose images have not been read yet."""

    indices: np.ndarray
    """(rows, K): the index of each factor's value. Only a user's own factors are floats."""
    image_shape: tuple[int, ...]
    """Channels, height and width, or nothing where there are no images."""
    images: Callable[[np.ndarray], Iterator[np.ndarray]]
    """Yields the images of the given ascending rows in blocks: uint8, 0 to 255, channels first."""
    first_test_row: int | None = None
    """Where the publisher's own test rows begin, if there are any. They run to the end."""


def sizes_of(factors: Factors) -> tuple[int, ...]:
    """Return how many values each factor takes."""
    return tuple(factor["size"] for factor in factors)


def full_grid(factors: Factors) -> np.ndarray:
    """Return every combination of the factors' indices, with the last factor changing fastest."""
    return np.indices(sizes_of(factors), np.int16).reshape(len(factors), -1).T


def checked_indices(labels: np.ndarray, factors: Factors, path: Path) -> np.ndarray:
    """Check that each label from `path` is the index of a value of its factor, and return them."""
    for column, factor in zip(labels.T, factors, strict=True):
        wrong = np.flatnonzero(~np.isin(column, np.arange(factor["size"])))
        if len(wrong):
            raise InputError(
                f"{path}: row {wrong[0]} gives {factor['name']} the label {column[wrong[0]]}, but "
                f"its labels are whole numbers from 0 to {factor['size'] - 1}. Use the "
                "publisher's file, or a copy with the same columns."
            )
    return labels.astype(np.int16)


def black_and_white(images: np.ndarray, path: Path) -> np.ndarray:
    """Convert two-tone images to 0 and 255, whether the file's white is 1 or 255."""
    lit = images != 0
    if not np.isin(images[lit], (1, 255)).all():
        raise InputError(
            f"{path} has grey pixels, but this data set is black and white. Use the publisher's "
            "file."
        )
    return lit * np.uint8(255)
