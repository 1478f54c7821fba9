"""A user's factors, with or without images, as a store like those of the built-in data sets."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.datasets.factors.prepare import prepare_factors
from repdiff.datasets.factors.source import Factors, FactorSource
from repdiff.datasets.factors.store import STORE
from repdiff.datasets.own_images import OwnImages
from repdiff.errors import InputError
from repdiff.readers.factors import check_classes, check_names
from repdiff.readers.missing_labels import warn_if_missing_label_marker
from repdiff.readers.opening import open_input

MAX_FACTORS = 100


def prepare(
    given: Mapping[str, str],
    out: Path,
    provenance: Mapping[str, Any],
    fit: Mapping[str, Any],
    categorical: Sequence[str],
    rows: int | None,
    shares: Sequence[float],
) -> dict[str, Any]:
    """Write the store of a user's factors, and return its row counts.

    Samples are numbered in the order of the images or, without any, in that of the factors.
    """
    images = OwnImages.open(given["images"], fit) if "images" in given else None
    file = given["factors"]
    table = open_input(file, file, "factors", images.samples.count if images else None)
    order = images.rows_in(table) if images else np.arange(table.count)
    ids = images.samples.ids if images else None
    if ids is None and table.ids is not None:
        ids = table.ids[order]
    values = np.asarray(table.values, np.float64)[order]
    factors = _describe_factors(
        table.name, values, table.columns or (), [*categorical, *table.coded]
    )

    def blocks(wanted: np.ndarray) -> Iterator[np.ndarray]:
        yield from (image[None] for image in images.read(wanted)) if images else ()

    # Each factor runs from 0 to its size − 1, as an index does, so its targets run from 0 to 1.
    steps = np.array([factor["size"] - 1 for factor in factors])
    positions = (values - values.min(axis=0)) / np.ptp(values, axis=0) * steps
    source = FactorSource(positions, images.shape() if images else (), blocks)
    found = prepare_factors(source, factors, rows, shares, provenance, out / STORE)
    # With images in one order and factors in another, a feature file's could be either.
    ordered = np.array_equal(order, np.arange(table.count))
    names = None if ids is None else ids.tolist()
    samples = {"name": Path(file).name, "count": len(order), "ids": names, "ordered": ordered}
    (out / "samples.json").write_text(json.dumps(samples), encoding="utf-8")
    return {"rows": found, "found_rows": len(order)}


def _describe_factors(
    file: str, values: np.ndarray, names: Sequence[str], categorical: Sequence[str]
) -> Factors:
    if len(names) > MAX_FACTORS:
        raise InputError(f"{file} has {len(names):,} columns. Give at most {MAX_FACTORS} factors.")
    check_names(file, names, categorical)
    factors = []
    for name, column in zip(names, values.T, strict=True):
        if (size := len(np.unique(column))) == 1:
            raise InputError(f"the factor {name!r} of {file} is constant, so has no R². Drop it.")
        warn_if_missing_label_marker(
            f"The factor {name!r} of {file}", column, "remove those samples"
        )
        if name in categorical:
            check_classes(file, name, size, len(column))
        factors.append({"name": name, "size": size, "categorical": name in categorical})
    return factors
