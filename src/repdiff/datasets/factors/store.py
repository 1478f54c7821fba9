"""Reading a store of factors: three splits, each with images, factor indices and sample ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from repdiff.store.zarrs import SAMPLE_IDS, array_of, open_store, read_rows

KIND = "factors"
STORE = "factors.zarr"  # its name in an entry of the cache
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class FactorSplit:
    """One split of a store. Its rows keep the source's order, so they are sorted by factor."""

    store: zarr.Group
    name: str
    factors: np.ndarray
    """(n, K): the index of each factor's value. A user's values keep their spacing, as floats."""
    sample_ids: np.ndarray
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    categorical: tuple[bool, ...]

    @cached_property
    def images(self) -> zarr.Array:
        """Return the images, (n, C, H, W) of uint8, still on disk.

        A user's factors may have none.
        """
        return array_of(self.store, f"{self.name}/images")

    @property
    def targets(self) -> np.ndarray:
        """Return the factors scaled from 0 to 1, as index / (size − 1), in (n, K) of float64."""
        return self.factors / (np.array(self.sizes) - 1)


def load_split(path: Path, split: str) -> FactorSplit:
    """Open the split `train`, `validation` or `test` of a store that `prepare_factors` wrote."""
    store = open_store(path, KIND)
    attributes: dict[str, Any] = dict(store.attrs)
    return FactorSplit(
        store=store,
        name=split,
        factors=read_rows(array_of(store, f"{split}/factors")),
        sample_ids=read_rows(array_of(store, f"{split}/{SAMPLE_IDS}")),
        names=tuple(attributes["factor_names"]),
        sizes=tuple(attributes["factor_sizes"]),
        categorical=tuple(attributes["categorical"]),
    )


def image_blocks(split: FactorSplit, most_rows: int) -> Iterator[np.ndarray]:
    """Yield all the images in order, with each chunk decompressed once."""
    chunk_rows = split.images.chunks[0]
    for start in range(0, split.images.shape[0], chunk_rows):
        chunk = read_rows(split.images, slice(start, start + chunk_rows))
        yield from np.split(chunk, range(most_rows, len(chunk), most_rows))
