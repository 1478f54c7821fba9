"""The measurements of the compare study: each layer of one model against each of another."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.heads import compare_heads
from repdiff.comparison.predictions import measure_predictions
from repdiff.errors import InputError
from repdiff.measures.duplicates import find_duplicates, groups_for_tests
from repdiff.measures.predictions import class_terms
from repdiff.measures.registry import WITH_TRUTH, WITHOUT_TRUTH, resolve_prediction_options
from repdiff.pipeline.jobs.pairwise import BETWEEN_HEADS, Pair, measure_features
from repdiff.pipeline.jobs.tasks import read_groups
from repdiff.pipeline.studies.compare.layer_heads import OwnOutputs, TaskHeads, read_heads
from repdiff.pipeline.studies.compare.layers import open_split
from repdiff.rows import as_rows

COLUMNS = ["a", "b", "seed_a", "seed_b", "layer_a", "layer_b", "task", "measure", "value"]
# A model's name and seed, with its entry in the cache.
Entries = Sequence[tuple[str, int, str]]


def measure_models(
    cache: Path,
    pairs: Sequence[Pair],
    measures: Sequence[str],
    options: Mapping[str, Mapping[str, Any]],
    asymmetric: Sequence[str],
    features: Entries,
    heads: Entries,
    grouped_samples: str | None = None,
) -> pd.DataFrame:
    """Rows follow each model's layers. An asymmetric measure has rows for the other order too.

    `grouped_samples` is the cache entry that holds the samples' groups, if they have any.
    """
    rows: list[tuple] = []
    fitted = {(name, seed): read_heads(cache / entry) for name, seed, entry in heads}
    for a, b, i, j in pairs if heads else ():
        for task, first in fitted[a, i].items():
            found = _of_task(first, fitted[b, j][task], task, measures)
            rows += [(a, b, i, j, *row) for row in found]
    if not options:
        return pd.DataFrame(rows, columns=COLUMNS)
    # The quotes keep the layers of two models from sharing a name.
    layers = {(m, i): open_split(cache / e, "test", f"{m!r} seed {i}") for m, i, e in features}
    sources = {source.name: source for run in layers.values() for source in run.values()}
    groups = None if grouped_samples is None else read_groups(cache / grouped_samples, "test")
    mirrored = [(b, a, j, i) for a, b, i, j in pairs if (a, i) != (b, j)]
    for chosen, names in ((pairs, list(options)), (mirrored, asymmetric)):
        named = {
            (x.name, y.name): (a, b, i, j, layer_a, layer_b)
            for a, b, i, j in chosen
            for (layer_a, x), (layer_b, y) in product(layers[a, i].items(), layers[b, j].items())
        }
        try:
            rows += measure_features(sources, named, names, options, groups)
        except InputError as error:
            raise InputError(
                f"compare: {error} In the configuration, leave out that layer or measure, or lower "
                "compare.test_rows."
            ) from None
    return pd.DataFrame(rows, columns=COLUMNS)


def _of_task(a: TaskHeads, b: TaskHeads, task: str, measures: Sequence[str]) -> Iterator[tuple]:
    tds = [*(name for name in measures if name in BETWEEN_HEADS), "td_excess"]
    for (layer_a, p), (layer_b, q) in product(a.layers.items(), b.layers.items()):
        found = compare_heads(p, q, tds, a.truth)
        values = found.values
        for side, floor in (("a", found.floor_a), ("b", found.floor_b)):
            assert floor is not None
            values[f"td_floor_{side}"] = floor["td_cls"]
        # The order of the rows is that of the tables' columns.
        values["td_excess"] = values.pop("td_excess")
        yield from ((layer_a, layer_b, task, name, value) for name, value in values.items())
    own = {"own_accuracy_a": a.own_accuracy, "own_accuracy_b": b.own_accuracy}
    if a.own is not None and b.own is not None:
        between = _measure_own_outputs(a.own, b.own)
        own |= {f"own_{name}": value for name, value in between.items()}
    yield from (("", "", task, name, value) for name, value in own.items() if value is not None)


def _measure_own_outputs(old: OwnOutputs, new: OwnOutputs) -> dict[str, float]:
    """Take the measures of `compare_predictions`. A model decides before its classes are joined."""
    logs = old.log_probabilities, new.log_probabilities
    p, q = map(np.exp, logs)
    terms = class_terms(p, q, old.truth, (old.labels, new.labels), logs)
    settings = {name: resolve_prediction_options(name, None) for name in WITHOUT_TRUTH | WITH_TRUTH}
    groups = old.groups
    if groups is None:
        duplicates = find_duplicates(list(map(as_rows, (p, q))), old.duplicates, fewest=1)
        groups = groups_for_tests(duplicates, old.truth, terms["disagreement"] > 0)
    return measure_predictions(terms, p.shape[1], settings, groups)
