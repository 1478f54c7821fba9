"""Probing one stored representation for the factors of its data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import pandas as pd

from repdiff.datasets.factors.store import SPLITS, load_split
from repdiff.pipeline.cache.records import read_record
from repdiff.probes.checkpoint import ProbeCheckpoint
from repdiff.probes.problem import Problem, make_problem
from repdiff.readers.opening import open_input
from repdiff.store.features import read_features
from repdiff.training.checkpoints import Checkpoint


def load_problem(
    features: Path, factors: Path, accuracy: bool, table: str | None = None
) -> Problem:
    """Load a problem from a folder with a store of `features` for each split, and the `factors`.

    `table` is a user's file of those factors. The store does not say which of them were text.
    """
    pairs = []
    for name in SPLITS:
        split = load_split(factors, name)
        rows, _ = read_features(features / f"{name}.zarr")
        pairs.append((rows, split.targets))
    categorical = [name for name, flag in zip(split.names, split.categorical, strict=True) if flag]
    train, validation, test = pairs
    unordered: Sequence[str] = ()
    if table and categorical:
        rows_in_all = cast(int, split.store.attrs["source_rows"])
        unordered = open_input(table, table, "factors", rows_in_all).unordered
    classed = categorical if accuracy else ()
    return make_problem(train, validation, test, split.names, classed, unordered)


def with_checkpoint(problem: Problem, checkpoint: Checkpoint, features: Path) -> Problem:
    """Return the problem set up to save its progress in `checkpoint`, and to resume from it.

    A checkpoint is ignored if the features have been made again since it was saved.
    """
    made = read_record(features)["finished"]

    def save(tensors: Mapping[str, Any], done: int, notes: Any) -> None:
        checkpoint.save(tensors, done, notes | {"features": made})

    if (saved := checkpoint.read()) and saved[1]["features"] != made:
        saved, checkpoint.resumed = None, ()
    return replace(problem, checkpoint=ProbeCheckpoint(save, saved))


def run_probes(
    problem: Problem,
    measurements: Sequence[tuple[str, Mapping[str, Any]]],
    seeds: Sequence[int],
    device: object,
) -> pd.DataFrame:
    """Run each measurement, which is a registry entry with its settings, and join their rows."""
    frames = [resolve_name(entry)(problem, seeds, given, device) for entry, given in measurements]
    return pd.concat(frames, ignore_index=True)
