"""The scores of every measure in every test, with their intervals, chance levels and ranks."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from repdiff.comparison.fitting import fit_head
from repdiff.datasets.labelled import SPLITS, ImageSubset
from repdiff.errors import InputError, ReliabilityWarning
from repdiff.measures.heads import Head
from repdiff.measures.predictions import class_terms
from repdiff.pipeline.jobs.heads import read_head
from repdiff.pipeline.studies.benchmark import scores
from repdiff.pipeline.studies.benchmark.layers import outputs_and_layers
from repdiff.pipeline.studies.benchmark.matrices import BenchmarkModel, Entrant, Measurer
from repdiff.rows import as_rows
from repdiff.store.features import read_features

COLUMNS = ["test", "measure", "task", "score", "value", "low", "high", "chance"]
# The cache entries of a network's `model`, its `features` and its `heads` by task.
Network = Mapping[str, Any]
Matrices = Mapping[Entrant, np.ndarray]
_DRAWS = 2000


def measure_benchmark(
    cache: Path,
    tests: Sequence[str],
    measures: Sequence[str],
    options: Mapping[str, Mapping[str, Any]],
    asymmetric: Sequence[str],
    alike: Sequence[Network],
    groups: Mapping[str, Sequence[Sequence[Network]]],
    images: str,
    rows: Mapping[str, int | None],
    relabel: Sequence[int],
    tasks: Sequence[tuple[str, Sequence[int]]],
    head: Mapping[str, Any],
) -> pd.DataFrame:
    """`alike` are networks that differ only in their seed."""
    measurer, found = Measurer(measures, options), list[tuple]()
    train, test = (ImageSubset(cache / images, split, rows[split]) for split in SPLITS)
    shown = test.images()
    read = [outputs_and_layers(cache / network["model"], shown) for network in alike]
    if {"accuracy", "outputs"} & set(tests):
        matrices = measurer.similarities([_member(cache, network) for network in alike])
        for name, gaps in _gaps([own for own, _ in read], test.labels(relabel), tests).items():
            score = {"output_correlation": (partial(_among, scores.output_correlation, gaps), 0.0)}
            found += _scored(name, matrices, score, np.arange(len(alike)))
    for name in (name for name in tests if name in groups):
        members = [_member(cache, network) for group in groups[name] for network in group]
        labels, seeds = np.divmod(np.arange(len(members)), len(groups[name][0]))
        both = {"auprc": scores.auprc, "conformity_rate": scores.conformity_rate}
        score = {k: (partial(_among, f, labels), _chance(f, labels)) for k, f in both.items()}
        found += _scored(name, measurer.similarities(members), score, seeds)
    if "layers" in tests:
        labelled = {task: train.labels(own) for task, own in tasks if task in alike[0]["heads"]}
        fitting = train.images()
        each = (
            _layers(cache / network["model"], layers, fitting, labelled, Head(**head))
            for network, (_, layers) in zip(alike, read, strict=True)
        )
        found += _by_depth(list(map(measurer.similarities, each)))
    two = [_member(cache, network) for network in (alike or next(iter(groups.values()))[0])[:2]]
    found += [("cost", name, "", "seconds", measurer.seconds(name, *two)) for name in options]
    return pd.DataFrame([dict(zip(COLUMNS, row, strict=False)) for row in found], columns=COLUMNS)


def _member(cache: Path, network: Network) -> BenchmarkModel:
    name = Path(network["model"]).name.rpartition("-")[0]
    heads = {task: read_head(cache / at).predictions for task, at in network["heads"].items()}
    return BenchmarkModel(
        as_rows(read_features(cache / network["features"] / "test.zarr")[0], name), heads
    )


def _gaps(
    outputs: list[np.ndarray], truth: np.ndarray, tests: Sequence[str]
) -> dict[str, np.ndarray]:
    """By what the networks' own outputs differ. Counts keep equal gaps exactly equal."""
    right = np.array([np.sum(own.argmax(axis=1) == truth) for own in outputs])
    gaps = {"accuracy": np.abs(right[:, None] - right)} if "accuracy" in tests else {}
    pairs = [class_terms(p, q) for p, q in product(outputs, repeat=2)] if "outputs" in tests else []
    for name in ("js", "disagreement") if pairs else ():
        totals = np.reshape([pair[name].sum() for pair in pairs], (len(right), -1))
        gaps[f"outputs_{name}"] = totals + totals.T
    return gaps


def _layers(
    model: Path,
    layers: Mapping[str, np.ndarray],
    train: np.ndarray,
    labels: Mapping[str, np.ndarray],
    head: Head,
) -> list[BenchmarkModel]:
    if len(layers) < 3:
        raise InputError(
            f"benchmark.tests: layers needs three blocks, and this network has {len(layers)}. "
            "Leave that test out."
        )
    fitting = outputs_and_layers(model, train)[1] if labels else {}
    members = []
    for name, values in layers.items():
        x = as_rows(values, f"{model.name.rpartition('-')[0]} {name}")
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            # The mean of an early map has few directions, of which every such head would warn.
            heads = {t: fit_head(as_rows(fitting[name]), y, x, head) for t, y in labels.items()}
        members.append(BenchmarkModel(x, heads))
    return members


def _among(
    score: Callable[..., float], known: np.ndarray, values: np.ndarray, kept: np.ndarray
) -> float:
    """The score on the `kept` networks. `known` has a group for each, or a gap for each pair."""
    return score(values[kept][:, kept], known[np.ix_(*[kept] * known.ndim)])


def _chance(score: Callable[..., float], groups: np.ndarray) -> float:
    """The mean score of a measure whose values are random."""
    draws = np.random.default_rng(0).random((_DRAWS, len(groups), len(groups)))
    return float(np.mean([score(values + values.T, groups) for values in draws]))


def _scored(
    test: str,
    matrices: Matrices,
    named: Mapping[str, tuple[Callable[..., float], float]],
    seeds: np.ndarray,
) -> Iterator[tuple]:
    """Each score with its chance level, and ranks by the first. A jackknife leaves out `seeds`."""
    first: dict[Entrant, float] = {}
    for entrant, values in matrices.items():
        for name, (score, chance) in named.items():
            # A score on the pairs that happened to work would be a biased one.
            value = math.nan if np.isnan(values).any() else score(values, seeds >= 0)
            left_out = range(seeds.max() + 1 if seeds.max() >= 2 and not math.isnan(value) else 0)
            without = [score(values, seeds != seed) for seed in left_out]
            error = math.sqrt((len(without) - 1) * np.var(without)) if without else math.nan
            first.setdefault(entrant, value)
            yield test, *entrant, name, value, *_interval(name, value, error, len(without)), chance
    yield from ((test, *entrant, "rank", rank) for entrant, rank in _ranks(first).items())


def _by_depth(networks: Sequence[Matrices]) -> Iterator[tuple]:
    """Each network has scores and ranks of its own, which are averaged. Monotonicity ranks."""
    for name, chance in (("layer_conformity_rate", 0.5), ("layer_monotonicity", 0.0)):
        score = getattr(scores, name)
        each = [
            {e: math.nan if np.isnan(v).any() else score(v) for e, v in own.items()}
            for own in networks
        ]
        for entrant in each[0]:
            values = np.array([own[entrant] for own in each])
            mean, error = values.mean(), values.std(ddof=1) / math.sqrt(len(values))
            yield "layers", *entrant, name, mean, *_interval(name, mean, error, len(values)), chance
    ranks = list(map(_ranks, each))
    yield from (("layers", *e, "rank", np.mean([own[e] for own in ranks])) for e in ranks[0])


def _interval(score: str, value: float, error: float, count: int) -> np.ndarray:
    half = stdtrit(count - 1, 0.975) * error
    signed = score in ("output_correlation", "layer_monotonicity")
    return np.clip([value - half, value + half], -1 if signed else 0, 1)


def _ranks(values: Mapping[Entrant, float]) -> dict[Entrant, float]:
    """1 is the best. Ties get the better rank, and what has no score has none."""
    ranks = pd.Series(list(values.values())).round(12).rank(method="min", ascending=False)
    return dict(zip(values, ranks, strict=True))
