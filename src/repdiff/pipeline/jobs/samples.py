"""The samples that studies show to users' models, and which of them are held out."""

import csv
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repdiff.datasets import labelled
from repdiff.datasets.factors import store as factors
from repdiff.errors import InputError, ReliabilityWarning, error_context
from repdiff.measures.duplicates import find_duplicates, groups_at
from repdiff.models.adapters.features import names_arrays
from repdiff.pipeline.jobs.tasks import label_samples
from repdiff.readers.labels import open_groups
from repdiff.readers.location import resolve_paths
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.opening import open_input, open_unchecked
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.samples.dataset import Dataset
from repdiff.samples.holdout import hold_out
from repdiff.samples.join import SampleIndex, index_labelled_features, look_up
from repdiff.samples.opening import array_reader, open_dataset
from repdiff.spreadsheets import from_cell
from repdiff.store.zarrs import array_of, open_store, read_rows

FEWEST_ROWS = 4


def open_samples(settings: Mapping[str, Any], cache: Path, files: Mapping[str, Path]) -> Dataset:
    """Open all the samples of the compare study, with their groups if the settings have any."""
    if settings["kind"] == "dataset":
        samples = _open_stored(cache / settings["store"])
    else:
        with error_context(settings["key"]):
            samples = _open_own(settings, files)
    if "groups" not in settings:
        return samples
    with error_context("compare.groups"):
        (path,) = resolve_paths({"": settings["groups"]}, files).values()
        source = open_groups(path, path, samples.count)
        groups = np.asarray(source.values)[look_up(samples.index, source, named=True)]
    return replace(samples, groups=groups)


def split_samples(
    samples: Dataset, settings: Mapping[str, Any], files: Mapping[str, Path]
) -> dict[str, Dataset]:
    """Choose the samples of each split. The same settings and files give the same in every job.

    Test samples keep the order of their file. Training samples come in the order in which heads
    take them, which decides the halves of the noise floor.
    """
    # Built-in data sets are used as published.
    if "train" in settings["rows"] and samples.groups is None and settings["kind"] != "dataset":
        samples = replace(samples, duplicates=_number_duplicates(samples, settings, files))
    if samples.is_test is not None:
        places = {
            "train": np.flatnonzero(~samples.is_test),
            "test": np.flatnonzero(samples.is_test),
        }
    elif "hold_out" in settings:
        places = _hold_out_by_first_task(samples, settings, files)
    else:
        places = {"test": np.arange(samples.count)}
    splits = {}
    for split, most in settings["rows"].items():
        if (found := samples.subset(places[split])).count < FEWEST_ROWS:
            raise InputError(
                f"{samples.name} leaves {found.count} samples to {split} on. Give at least "
                f"{FEWEST_ROWS} for each split: more samples, or another test_share."
            )
        if settings["first"]:
            splits[split] = found.subset(np.sort(np.argsort(found.rows)[:most]))
        else:
            splits[split] = found.draw(most)
    return splits


def index_factor_source(path: Path) -> SampleIndex:
    """Describe the rows that a store of factors was drawn from, which feature files must match."""
    about: dict[str, Any] = dict(open_store(path, factors.KIND).attrs)
    if not about["own"]:
        return SampleIndex(path.parent.name.rpartition("-")[0], about["source_rows"])
    about = json.loads(path.with_name("samples.json").read_bytes())
    ids = about["ids"] and pd.Index(about["ids"], dtype=object)
    return SampleIndex(about["name"], about["count"], ids, about["ordered"])


def _hold_out_by_first_task(
    samples: Dataset, settings: Mapping[str, Any], files: Mapping[str, Path]
) -> dict[str, np.ndarray]:
    """Hold out what `diff` and `repdiff compare` would, given the first task's labels.

    Samples that this task leaves unlabelled join the training samples, for the sake of the other
    tasks, unless their group is held out.
    """
    draw, name = settings["hold_out"], settings.get("first_task")
    with error_context(f"compare.tasks.{name}" if name else "compare.tasks"):
        # Every job that reads a model comes here. The one that stores the labels warns of them.
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            labels = np.ma.masked_less(label_samples(draw["task"], samples, None, files)[0], 0)
        train, test = hold_out(replace(samples, labels=labels), draw["share"], 0)
    spare = unlabelled(labels)
    if (groups := groups_at(samples.groups, samples.duplicates)) is not None:
        spare = spare & ~np.isin(groups, groups[test])
    return {"train": np.concatenate([train, np.flatnonzero(spare)]), "test": np.sort(test)}


def _number_duplicates(
    samples: Dataset, settings: Mapping[str, Any], files: Mapping[str, Path]
) -> np.ndarray:
    """Give equal inputs one number. Without inputs, the first two files of features tell.

    One alone would take samples that its model cannot tell apart for duplicates.
    """
    if samples.reader is not None:
        found = find_duplicates([], samples.fingerprints())
    else:
        sources = [samples.reference or _open_saved(settings["features"], settings, files)]
        if "second_features" in settings:
            sources.append(_open_saved(settings["second_features"], settings, files))
        found = find_duplicates(
            [pooled_rows(x.name, x.values, x.eps, samples.rows_in(x, named=False)) for x in sources]
        )
    return np.arange(samples.count) if found is None else found


def _open_own(settings: Mapping[str, Any], files: Mapping[str, Path]) -> Dataset:
    (given,) = resolve_paths({"": settings["given"]}, files).values()
    if (kind := settings["kind"]) == "features":
        return open_dataset(open_features(given, settings.get("maybe_arrays")))
    if kind != "labels":
        return open_dataset(given, kind)
    # Of both files, only the number of rows and the ids matter here.
    labels = open_unchecked(given, given, "labels", None)
    features = _open_saved(settings["features"], settings, files)
    return Dataset.of(index_labelled_features(features, labels))


def _open_saved(
    part: Mapping[str, Any], settings: Mapping[str, Any], files: Mapping[str, Path]
) -> Source:
    (given,) = resolve_paths({"": part}, files).values()
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
        return open_features(given, settings.get("maybe_arrays"))


def open_features(given: str, layers: Sequence[str] | None) -> Source:
    """Open a file of features, at the first of the shared `layers` if those name its arrays."""
    if layers and names_arrays(layers, given):
        given = f"{given}:{layers[0]}"
    return open_input(given, given, "features")


def _open_stored(entry: Path) -> Dataset:
    store = open_store(entry / labelled.STORE, labelled.KIND)
    train, test = (read_rows(array_of(store, f"{split}/labels")) for split in labelled.SPLITS)

    def reader(rows: np.ndarray) -> Callable[[int, int], np.ndarray]:
        split, first = ("train", 0) if rows[0] < len(train) else ("test", len(train))
        return array_reader(array_of(store, f"{split}/images"), rows - first)

    classes, ids = np.concatenate([train, test]), None
    if (entry / "samples.csv").exists():
        # A store of the user's own images has shuffled them, so files must go by their names.
        with (entry / "samples.csv").open(newline="", encoding="utf-8") as file:
            ids = pd.Index([from_cell(row["image"]) for row in csv.DictReader(file)])
    index = SampleIndex("the data set", len(classes), ids, ordered=ids is None)
    is_test = np.arange(index.count) >= len(train)
    return Dataset.of(index, reader=reader, classes=classes, is_test=is_test)
