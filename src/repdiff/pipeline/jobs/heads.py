"""One head for one model and task. Its predictions are stored, and serve all the model's pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.heads import fit_head
from repdiff.datasets.labelled import SPLITS, ImageSubset
from repdiff.measures.heads import Head
from repdiff.rows import as_rows
from repdiff.store.features import read_features
from repdiff.store.zarrs import SAMPLE_IDS, array_of, new_store, open_store, put_rows, read_rows

KIND = "predictions"
STORE = "predictions.zarr"


@dataclass(frozen=True)
class StoredHead:
    """A head's probabilities for each test row and each class of the task."""

    probabilities: np.ndarray
    labels: np.ndarray
    sample_ids: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.probabilities.argmax(axis=1) == self.labels))


def write_head(
    out: Path,
    features: Path,
    subsets: Mapping[str, ImageSubset],
    relabel: Sequence[int],
    head: Mapping[str, Any],
    provenance: Mapping[str, Any],
) -> dict[str, Any]:
    """Store the predictions for the test features, and return their C and accuracy."""
    x, x_test = (as_rows(read_features(features / f"{split}.zarr")[0]) for split in SPLITS)
    y, test = subsets["train"].labels(relabel), subsets["test"]
    found = fit_head(x, y, x_test, Head(**head))
    stored = StoredHead(found.over(np.arange(max(relabel) + 1)), test.labels(relabel), test.ids())
    with new_store(out / STORE, KIND, provenance) as store:
        for name, values in vars(stored).items():
            put_rows(store, name, values)
    return {"C": found.C, "accuracy": stored.accuracy}


def read_predictions(folder: Path) -> StoredHead:
    store = open_store(folder / STORE, KIND)
    names = ("probabilities", "labels", SAMPLE_IDS)
    return StoredHead(*(read_rows(array_of(store, name)) for name in names))
