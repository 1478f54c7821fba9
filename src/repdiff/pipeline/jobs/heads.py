"""One head for one model and task. Its predictions are stored, and serve all the model's pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from repdiff.comparison.fitting import Predictions, fit_head
from repdiff.datasets.labelled import SPLITS, ImageSubset
from repdiff.measures.heads import Head
from repdiff.rows import as_rows
from repdiff.store.features import read_features
from repdiff.store.zarrs import SAMPLE_IDS, array_of, new_store, open_store, put_rows, read_rows

KIND = "predictions"
STORE = "predictions.zarr"


@dataclass(frozen=True)
class StoredHead:
    """A head's predictions, with the true label and the id of each test row."""

    predictions: Predictions
    labels: np.ndarray
    sample_ids: np.ndarray


def put_predictions(store: zarr.Group, prefix: str, found: Predictions, classes: int) -> None:
    """Store what a classifier predicts, with a probability for each of the classes from 0."""
    put_rows(store, f"{prefix}probabilities", found.over(np.arange(classes)).outputs)
    array_of(store, f"{prefix}probabilities").attrs.update(C=found.C, floor=found.floor)
    if found.halves is not None:
        put_rows(store, f"{prefix}halves", found.halves)


def get_predictions(store: zarr.Group, prefix: str) -> Predictions:
    """Read back what `put_predictions` stored."""
    array = array_of(store, f"{prefix}probabilities")
    about: Mapping[str, Any] = array.attrs
    halves = read_rows(array_of(store, f"{prefix}halves")) if about["floor"] else None
    classes = np.arange(array.shape[1])
    return Predictions(read_rows(array), classes, about["C"], floor=about["floor"], halves=halves)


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
    y, truth = (subsets[split].labels(relabel) for split in SPLITS)
    found = fit_head(x, y, x_test, Head(**head))
    with new_store(out / STORE, KIND, provenance) as store:
        put_predictions(store, "", found, max(relabel) + 1)
        put_rows(store, "labels", truth)
        put_rows(store, SAMPLE_IDS, subsets["test"].ids())
    return {"C": found.C, "accuracy": found.accuracy(truth)}


def read_head(folder: Path) -> StoredHead:
    store = open_store(folder / STORE, KIND)
    labels, ids = (read_rows(array_of(store, name)) for name in ("labels", SAMPLE_IDS))
    return StoredHead(get_predictions(store, ""), labels, ids)
