"""The Zarr store of a labelled image set. It holds every row once, under the source's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.store.zarrs import SAMPLE_IDS, array_of, new_store, open_store, put_rows, read_rows

KIND = "labelled images"
STORE = "images.zarr"
SPLITS = ("train", "test")


@dataclass(frozen=True)
class LabelledSplit:
    """The images of one split, as n×C×H×W bytes, with labels that count from 0."""

    images: np.ndarray
    labels: np.ndarray


def write_labelled(
    folder: Path, splits: Sequence[LabelledSplit], provenance: Mapping[str, Any]
) -> dict[str, int]:
    """Store the training and test split, and return their row counts.

    Test ids continue after the training ids, so that the two can never be aligned by mistake.
    """
    first = 0
    with new_store(folder / STORE, KIND, provenance) as store:
        for name, split in zip(SPLITS, splits, strict=True):
            put_rows(store, f"{name}/images", split.images)
            put_rows(store, f"{name}/labels", split.labels.astype(np.int64))
            put_rows(store, f"{name}/{SAMPLE_IDS}", first + np.arange(len(split.labels)))
            first += len(split.labels)
    return {name: len(split.labels) for name, split in zip(SPLITS, splits, strict=True)}


@dataclass(frozen=True)
class ImageSubset:
    """At most `rows` rows of one split of a store, in the store's order.

    The draw depends on no model's seed, and a larger subset contains every smaller one.
    """

    folder: Path
    split: str
    rows: int | None

    def images(self) -> np.ndarray:
        return self._read("images")

    def ids(self) -> np.ndarray:
        return self._read(SAMPLE_IDS)

    def labels(self, relabel: Sequence[int]) -> np.ndarray:
        """Return the rows' labels, where `relabel[c]` is the label of the source's class c."""
        return np.asarray(relabel)[self._read("labels")]

    def _read(self, name: str) -> np.ndarray:
        array = array_of(open_store(self.folder / STORE, KIND), f"{self.split}/{name}")
        if self.rows is None or self.rows >= array.shape[0]:
            return read_rows(array)
        # RandomState, because NumPy promises that its stream will never change.
        drawn = np.random.RandomState(0).permutation(array.shape[0])[: self.rows]
        return read_rows(array, np.sort(drawn))
