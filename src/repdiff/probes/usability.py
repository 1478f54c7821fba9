"""Disentanglement scores and loss–data curves of a user's own arrays or files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.files import hold_out_inputs
from repdiff.comparison.heads import check_test_share
from repdiff.errors import InputError, check_choice
from repdiff.measures.heads import Head
from repdiff.measures.sweep import Settings
from repdiff.probes.curves import open_factors
from repdiff.probes.data_curves import default_sizes, losses_by_size
from repdiff.probes.disentanglement import OF_CLASSES, FactorValues, compute_score, is_continuous
from repdiff.readers.factors import check_classes
from repdiff.readers.opening import open_input
from repdiff.samples.join import ReadOptions, check_count


def scores_of(
    codes: Any, factors: Any, settings: Settings, categorical: Sequence[str | int] | None
) -> dict[str, float]:
    """Open a user's codes and factors, and compute each disentanglement score in `settings`."""
    listed = () if categorical is None else categorical
    x, y, names, classed, _ = open_factors(codes, factors, listed, "flatten")
    for name in classed:
        check_choice("factor in categorical", name, names)
    y, needs_classes = y.astype(np.float64), not settings.keys().isdisjoint(OF_CLASSES)
    for name, column in zip(names, y.T, strict=True):
        if (count := len(np.unique(column))) < 2:
            raise InputError(f"The factor {name!r} is constant, so it has no score. Leave it out.")
        if name in classed:
            check_classes("factors", name, count, len(y))
        elif categorical is None and needs_classes and _may_be_either(column):
            raise InputError(
                f"The factor {name!r} has {count} whole numbers on {len(y)} rows, which may be "
                "classes or a continuous quantity. List the factors that are classes under "
                "categorical. With categorical=[], this one is put into bins."
            )
    targets = FactorValues(y, [names.index(name) for name in classed])
    return {name: compute_score(name, x, targets, own) for name, own in settings.items()}


def _may_be_either(factor: np.ndarray) -> bool:
    """Return whether the values are too many for classes unasked, but could number classes."""
    whole = np.array_equal(factor, np.round(factor))
    return whole and is_continuous(factor) and 2 * len(np.unique(factor)) <= len(factor)


def curve_over_rows(
    features: Any,
    labels: Any,
    sizes: Sequence[int] | None,
    seeds: Sequence[int],
    share: float,
    head: Head,
    pool: str,
) -> pd.DataFrame:
    """Open a user's features and labels, hold out a `share`, and measure a loss–data curve."""
    check_count("split_seed", head.seed, 0)
    check_test_share(share)
    sources = {"features": open_input(features, "features", "features")}
    train, test = hold_out_inputs(sources, labels, "labels", ReadOptions(pool), share, head)
    if len(np.unique(train.labels)) < 2:
        raise InputError("The labels have a single class. A data curve needs at least two.")
    most = len(train.labels)
    sizes = default_sizes(most) if sizes is None else _checked_sizes(sizes, most)
    x, x_test = train.features("features"), test.features("features")
    rows = [
        (size, seed, measure, value)
        for seed in seeds
        for size, *values in losses_by_size(
            x, train.labels, x_test, test.labels, sizes, replace(head, seed=seed)
        )
        for measure, value in zip(("loss", "accuracy"), values, strict=True)
    ]
    return pd.DataFrame(rows, columns=["rows", "seed", "measure", "value"])


def _checked_sizes(given: Any, most: int) -> list[int]:
    sizes = list(given) if isinstance(given, Iterable) else []
    for size in sizes:
        check_count("Each of sizes", size, 1)
    if not sizes or max(sizes) > most:
        raise InputError(
            f"sizes must list numbers of rows up to the {most:,} that are for training."
        )
    return sorted(set(map(int, sizes)))
