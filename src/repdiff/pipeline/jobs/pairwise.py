"""The measurements of a study that compares pairs of models."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.heads import compare_heads
from repdiff.comparison.similarity import measure_table
from repdiff.errors import InputError
from repdiff.measures.registry import resolve_options
from repdiff.pipeline.jobs.heads import read_head
from repdiff.samples.join import ReadOptions

COLUMNS = ["a", "b", "seed_a", "seed_b", "task", "measure", "value"]
BETWEEN_HEADS = ("td_cls", "td_soft")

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
    """Return a row for each pair, measure and task, and for the accuracy of the pair's two heads.

    Two seeds of one model are measured once, and in both orders only by an asymmetric measure.
    """
    once = [(a, b, i, j) for a, b, i, j in pairs if a != b or i < j]
    mirrored = [(a, b, i, j) for a, b, i, j in pairs if a == b and i > j]
    rows: list[tuple] = []
    tds = [measure for measure in measures if measure in BETWEEN_HEADS]
    for task, entries in heads:
        stored = {m: [read_head(cache / e) for e in seeds] for m, seeds in entries.items()}
        for a, b, i, j in once:
            p, q = stored[a][i], stored[b][j]
            values = compare_heads(p.predictions, q.predictions, tds, p.labels).values
            rows += [(a, b, i, j, task, measure, value) for measure, value in values.items()]
    stores = {
        f"{name} seed {seed}": cache / entry / "test.zarr"
        for name, seeds in features.items()
        for seed, entry in enumerate(seeds)
    }
    without = [measure for measure in measures if measure not in BETWEEN_HEADS]
    for chosen, names in ((once, without), (mirrored, asymmetric)):
        named = {(f"{a} seed {i}", f"{b} seed {j}"): (a, b, i, j) for a, b, i, j in chosen}
        rows += measure_features(stores, named, names, options)
    return pd.DataFrame(rows, columns=COLUMNS)


def measure_features(
    inputs: Mapping[str, Any],
    pairs: Mapping[tuple[str, str], tuple],
    measures: Sequence[str],
    options: Mapping[str, Mapping[str, Any]],
    groups: np.ndarray | None = None,
) -> Iterator[tuple]:
    """Yield a row without a task for each pair and measure. `pairs` gives the row's first cells.

    All inputs have the same samples in the same order, which is that of any `groups`.
    """
    if not (pairs and measures):
        return
    settings = {name: resolve_options(name, options[name]) for name in measures}
    wanted = dict.fromkeys(pairs, measures)
    grouping = None if groups is None else dict.fromkeys(inputs, groups)
    for row in measure_table(inputs, wanted, settings, ReadOptions(), groups=grouping).itertuples():
        # A mean over the pairs that happened to work would be a biased one.
        if pd.isna(row.value):
            raise InputError(f"{row.measure} of {row.a} and {row.b} failed. {row.error}")
        yield *pairs[row.a, row.b], "", row.measure, row.value
