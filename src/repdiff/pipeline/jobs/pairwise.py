"""The measurements of a study that compares pairs of models."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from repdiff.comparison.similarity import table_of
from repdiff.errors import InputError
from repdiff.measures.discrepancy import td_cls, td_soft
from repdiff.measures.registry import resolve_options
from repdiff.pipeline.jobs.heads import read_predictions
from repdiff.samples.join import ReadOptions

COLUMNS = ["a", "b", "seed_a", "seed_b", "task", "measure", "value"]
BETWEEN_HEADS = {"td_cls": td_cls, "td_soft": td_soft}

Pair = tuple[str, str, int, int]
# For each model, the cache entry of each of its seeds.
Entries = Mapping[str, Sequence[str]]


def measure_pairs(
    cache: Path,
    pairs: Sequence[Pair],
    measures: Sequence[str],
    options: Mapping[str, Mapping[str, Any]],
    asymmetric: Sequence[str],
    features: Entries,
    heads: Sequence[tuple[str, Entries]],
) -> pd.DataFrame:
    """One row for each pair, measure and task, and for the accuracy of the pair's two heads.

    Two seeds of one model are measured once, and in both orders only by an asymmetric measure.
    """
    once = [(a, b, i, j) for a, b, i, j in pairs if a != b or i < j]
    mirrored = [(a, b, i, j) for a, b, i, j in pairs if a == b and i > j]
    rows: list[tuple] = []
    for task, entries in heads:
        stored = {m: [read_predictions(cache / e) for e in seeds] for m, seeds in entries.items()}
        for a, b, i, j in once:
            values = between_heads(stored[a][i], stored[b][j], measures)
            rows += [(a, b, i, j, task, measure, value) for measure, value in values.items()]
    stores = {
        f"{name} seed {seed}": cache / entry / "test.zarr"
        for name, seeds in features.items()
        for seed, entry in enumerate(seeds)
    }
    without = [measure for measure in measures if measure not in BETWEEN_HEADS]
    for chosen, names in ((once, without), (mirrored, asymmetric)):
        named = {(f"{a} seed {i}", f"{b} seed {j}"): (a, b, i, j) for a, b, i, j in chosen}
        rows += between_features(stores, named, names, options)
    return pd.DataFrame(rows, columns=COLUMNS)


def between_heads(p: Any, q: Any, measures: Sequence[str]) -> dict[str, float]:
    """Those of the measures that compare two stored heads' `probabilities`, and each `accuracy`."""
    asked = [name for name in measures if name in BETWEEN_HEADS]
    values = {name: BETWEEN_HEADS[name](p.probabilities, q.probabilities) for name in asked}
    return values | {"accuracy_a": p.accuracy, "accuracy_b": q.accuracy}


def between_features(
    inputs: Mapping[str, Any],
    pairs: Mapping[tuple[str, str], tuple],
    measures: Sequence[str],
    options: Mapping[str, Mapping[str, Any]],
) -> Iterator[tuple]:
    """A row without a task for each pair and measure. `pairs` gives the row's first cells."""
    if not (pairs and measures):
        return
    settings = {name: resolve_options(name, options[name]) for name in measures}
    for row in table_of(
        inputs, dict.fromkeys(pairs, measures), settings, ReadOptions()
    ).itertuples():
        # A mean over the pairs that happened to work would be a biased one.
        if pd.isna(row.value):
            raise InputError(f"{row.measure} of {row.a} and {row.b} failed. {row.error}")
        yield *pairs[row.a, row.b], "", row.measure, row.value
