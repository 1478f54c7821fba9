"""How far each column of real values moves on its own scale, which a larger one cannot hide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A column that sums to little still rounds as its summands do, so its limit is wider than a row's.
COLUMN_ROUNDING = 1e-3
# Values near 0, as a sigmoid or a ReLU gives them, round by so much whatever their own size.
_ABSOLUTE_ROUNDING = 1e-6
_MOST_COLUMNS = 256


@dataclass(frozen=True)
class ColumnSums:
    """Sums a sample's values by column, for all its tensors.

    Attributes:
        counts: how many columns each tensor has. Any further ones share their sums, in turn.
        sizes: how many values each column had in the first sample.
    """

    counts: Sequence[int]
    sizes: np.ndarray

    @classmethod
    def like(cls, tensors: Sequence[np.ndarray]) -> "ColumnSums":
        counts = [max(1, min(_as_table(x).shape[1], _MOST_COLUMNS)) for x in tensors]
        return cls(counts, np.repeat([x.size for x in tensors], counts) / np.repeat(counts, counts))

    def of_squares(self, tensors: Sequence[np.ndarray]) -> np.ndarray:
        squares = (np.square(_as_table(x)).sum(axis=0) for x in tensors)
        pairs = zip(squares, self.counts, strict=True)
        return np.concatenate([np.bincount(np.arange(len(x)) % n, x, n) for x, n in pairs])

    def without_noise(self, moved: np.ndarray, length: np.ndarray) -> np.ndarray:
        """Zero the squared moves of samples × columns that values near 0 make by rounding."""
        largest = (length.mean(axis=0) / np.maximum(self.sizes, 1)).max()
        return np.where(moved > _ABSOLUTE_ROUNDING**2 * min(1, largest) * self.sizes, moved, 0)


def _as_table(tensor: np.ndarray) -> np.ndarray:
    """The columns are the last axis, or the channels of a map that has those first."""
    if tensor.ndim > 2 and len(tensor) < tensor.shape[-1]:
        tensor = np.moveaxis(tensor, 0, -1)
    return tensor.reshape(int(np.prod(tensor.shape[:-1])), tensor.shape[-1])
