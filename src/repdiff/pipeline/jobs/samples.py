"""The samples that studies show to users' models, and which of them are held out."""

import csv
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repdiff.datasets import labelled
from repdiff.datasets.factors import store as factors
from repdiff.errors import InputError
from repdiff.models.adapters.shared_layers import names_arrays
from repdiff.readers.labels import open_groups
from repdiff.readers.opening import open_input, open_unchecked
from repdiff.readers.own_files import blamed_on, resolve_paths
from repdiff.samples.dataset import Samples
from repdiff.samples.holdout import held_evenly, held_groups, strata
from repdiff.samples.opening import array_reader, drawn, image_samples, splits_of, text_samples
from repdiff.spreadsheets import from_cell
from repdiff.store.zarrs import SAMPLE_IDS, array_of, open_store, read_rows

FEWEST_ROWS = 4


def open_samples(settings: Mapping[str, Any], cache: Path, files: Mapping[str, Path]) -> Samples:
    """Those of the compare study. The same settings and files give the same rows, in every job."""
    if (kind := settings["kind"]) == "dataset":
        return _divided(_stored(cache / settings["store"]), settings, files)
    with blamed_on(settings["key"]):
        (given,) = resolve_paths({"": settings["given"]}, files).values()
        if kind in ("images", "text"):
            return _divided(
                image_samples(given) if kind == "images" else text_samples(given), settings, files
            )
        if (layers := settings.get("maybe_arrays")) and names_arrays(layers, given):
            given = f"{given}:{layers[0]}"
        # Of labels, only the number and the ids matter here.
        source = (
            open_unchecked(given, given, "labels", None)
            if kind == "labels"
            else open_input(given, given, "features")
        )
        return _divided(Samples.of(source, partial(array_reader, source.values)), settings, files)


def factor_samples(path: Path) -> Samples:
    """All rows of the source of a store of factors, which a file of features has to match."""
    store = open_store(path, factors.KIND)
    rows = {name: read_rows(array_of(store, f"{name}/{SAMPLE_IDS}")) for name in factors.SPLITS}
    about: dict[str, Any] = dict(store.attrs)
    if not about["own"]:
        return Samples(path.parent.name.rpartition("-")[0], about["source_rows"], rows=rows)
    about = json.loads(path.with_name("samples.json").read_bytes())
    ids = about["ids"] and pd.Index(about["ids"], dtype=object)
    return Samples(about["name"], about["count"], ids, about["ordered"], rows=rows)


def _divided(samples: Samples, settings: Mapping[str, Any], files: Mapping[str, Path]) -> Samples:
    """At most as many rows as are asked for, of the data's own splits or else of drawn ones."""
    limits, rows = settings["rows"], {}
    if "groups" in settings:
        with blamed_on("compare.groups"):
            samples = _grouped(samples, settings, files)
    if not (splits := samples.rows):
        share = settings["test_share"] if "train" in limits else 1
        splits = splits_of(held_evenly(samples.count, samples.labels, share))
    for split, limit in limits.items():
        if len(found := splits[split]) < FEWEST_ROWS:
            raise InputError(
                f"{samples.name} leaves {len(found)} samples to {split} on. Give at least "
                f"{FEWEST_ROWS} for each split: more samples, or another test_share."
            )
        rows[split] = found[:limit] if settings["first"] else drawn(found, limit)
    return replace(samples, rows=rows)


def _grouped(samples: Samples, settings: Mapping[str, Any], files: Mapping[str, Path]) -> Samples:
    """With their groups, and split between groups unless they have splits of their own."""
    (path,) = resolve_paths({"": settings["groups"]}, files).values()
    source = open_groups(path, path, samples.count)
    groups = np.asarray(source.values)[samples.rows_in(source, subset=True, named=True)]
    if samples.rows:
        return replace(samples, groups=groups)
    labels = np.zeros(samples.count) if samples.labels is None else strata(samples.labels)
    held = held_groups(groups, labels, settings["test_share"], seed=0)
    return replace(samples, groups=groups, rows=splits_of(held))


def _stored(entry: Path) -> Samples:
    store = open_store(entry / labelled.STORE, labelled.KIND)
    train, test = (read_rows(array_of(store, f"{split}/labels")) for split in labelled.SPLITS)

    def reader(rows: np.ndarray) -> Callable[[int, int], np.ndarray]:
        split, first = ("train", 0) if rows[0] < len(train) else ("test", len(train))
        return array_reader(array_of(store, f"{split}/images"), rows - first)

    labels, ids = np.concatenate([train, test]), None
    if (entry / "samples.csv").exists():
        # A store of the user's own images has shuffled them, so files must go by their names.
        with (entry / "samples.csv").open(newline="", encoding="utf-8") as file:
            ids = pd.Index([from_cell(row["image"]) for row in csv.DictReader(file)])
    rows = splits_of(np.arange(len(labels)) >= len(train))
    return Samples("the data set", len(labels), ids, ids is None, labels, rows, reader)
