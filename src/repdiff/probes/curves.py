"""The loss–capacity curve of one input, from settings and rows that are checked first."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from repdiff.errors import InputError, suggest, warn
from repdiff.probes.problem import Problem, make_problem
from repdiff.probes.records import for_each_seed, frame, records
from repdiff.probes.registry import ENTRIES, READS
from repdiff.probes.settings import ProbeSettings
from repdiff.probes.summary import curve_scores, curve_warnings
from repdiff.readers.factors import MEAN
from repdiff.readers.missing_labels import missing_label_markers, warn_if_missing_label_marker
from repdiff.readers.opening import open_input
from repdiff.rows import checked_blocks
from repdiff.samples.join import ReadOptions, check_count, join_rows

# The defaults of a full-scale study would keep a processor busy for hours.
_SMALL_GRIDS = {"width_multipliers": (2, 4, 8, 16, 32), "fourier_features": (16, 64, 256, 1024)}
_TO_A_PLATEAU = {"steps": 2_000, "max_steps": 20_000}
_FEW_ROWS = 50
MOST_FEATURE_VALUES = 1 << 32


def curve_of(
    problem: Problem,
    names: Sequence[str],
    seeds: Sequence[int],
    settings: ProbeSettings,
    device: str,
) -> pd.DataFrame:
    """Measure and score the curve of the probe `names[0]`, and add the rows of the other names."""
    from repdiff.devices import choose_device  # It imports torch, which the scores do not need.

    where = choose_device(device)
    curve, *others = (
        resolve_name(ENTRIES[name])(problem, seeds, settings.read_by(name), where) for name in names
    )
    for message in curve_warnings(curve):
        warn(message)
    if (held_out := min(len(problem.validation.factors), len(problem.test.factors))) < _FEW_ROWS:
        warn(
            f"Probes were chosen or scored on only {held_out} rows, so the scores are noisy. "
            "Use more samples, or larger shares in split."
        )
    size = records(MEAN, {"size": len(problem.names) / problem.train.features.shape[1]})
    sizes = frame(for_each_seed(size, seeds), probe=names[0])
    return pd.concat([curve, curve_scores(curve), sizes, *others], ignore_index=True)


def checked_settings(given: Mapping[str, Any], names: Sequence[str]) -> ProbeSettings:
    """Validate a user's settings for these probes, with defaults that suit a single processor."""
    read = sorted({key for name in names for key in READS[name]})
    for key in given:
        if key not in read:
            raise InputError(f"The probe {names[0]!r} has no setting {key!r}. {suggest(key, read)}")
    budget = {} if {"steps", "epochs"} & set(given) else _TO_A_PLATEAU
    try:
        return ProbeSettings.model_validate({**_SMALL_GRIDS, **budget, **given})
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{first['loc'][0]} (got {first['input']!r}): " if first["loc"] else ""
        cause = first["msg"].removeprefix("Value error, ").removesuffix(".")
        raise InputError(f"{where}{cause}.") from None


def checked_seeds(given: Iterable[int]) -> list[int]:
    """Return the seeds as a list, refusing none at all and repeated ones."""
    seeds = list(given) if isinstance(given, Iterable) else []
    for seed in seeds:
        check_count("Each of seeds", seed, 0)
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds must list different numbers, such as [0, 1, 2], not {given!r}.")
    return [int(seed) for seed in seeds]


def open_problem(
    features: Any,
    factors: Any,
    categorical: Sequence[str | int],
    pool: str,
    split: Sequence[float],
    split_seed: int,
) -> Problem:
    """Open a user's features and factors, and split their rows at random into a problem."""
    x, y, names, classed, unordered = open_factors(features, factors, categorical, pool)
    parts = _split_rows(len(x), split, split_seed)
    train, validation, test = ((x[part], y[part]) for part in parts)
    return make_problem(train, validation, test, names, classed, unordered)


def open_factors(
    features: Any, factors: Any, categorical: Sequence[str | int], pool: str
) -> tuple[np.ndarray, np.ndarray, list[str], list[str], Sequence[str]]:
    """Return the labelled rows of features and factors, and the factors' names.

    The names are those of all, of the categorical, and of the text without an order.
    """
    codes = open_input(features, "features", "features")
    targets = open_input(factors, "factors", "factors", codes.count)
    sources, names = {"features": codes, "factors": targets}, list(targets.columns or ())
    rows, _ = join_rows(sources, ReadOptions(pool={"features": pool}))
    if rows[0].count * rows[0].width > MOST_FEATURE_VALUES:
        raise InputError(
            f"Probes hold their features in memory, and {codes.name} has {rows[0].count:,} × "
            f'{rows[0].width:,}, more than {MOST_FEATURE_VALUES:,} values. Use pool="mean", or '
            "fewer samples."
        )
    classed = list(dict.fromkeys([*_factor_names(categorical, names), *targets.coded]))
    x, y = (np.concatenate(list(checked_blocks(each))) for each in rows)
    known = _labelled_rows(targets.name, y, names, classed)
    if len(known) < len(x):
        x, y = x[known], y[known]
    return x, y, names, classed, targets.unordered


def _labelled_rows(
    owner: str, y: np.ndarray, names: Sequence[str], classed: Sequence[str]
) -> np.ndarray:
    """Return the rows that have a class in each categorical factor.

    All factors share their rows.
    """
    known = np.ones(len(y), bool)
    for name, column in zip(names, y.T, strict=True):
        marked = np.isin(
            column, missing_label_markers(np.unique(column)) if name in classed else []
        )
        if marked.any():
            warn(
                f"The factor {name!r} of {owner} is marked −1 or −100 in {marked.sum():,} rows. "
                "Those unlabelled samples were left out for all factors. If the mark is a class, "
                "give it another number."
            )
        warn_if_missing_label_marker(
            f"The factor {name!r} of {owner}", column[~marked], "remove those samples"
        )
        known &= ~marked
    return np.flatnonzero(known)


def _factor_names(categorical: Any, names: Sequence[str]) -> list[str]:
    """Turn positions of factors into names. Anything else is left for `make_problem` to refuse."""
    wanted = list(categorical) if pd.api.types.is_list_like(categorical) else [categorical]
    if any(isinstance(each, bool | np.bool_) for each in wanted):
        raise InputError("categorical takes names or positions of factors, not a mask.")
    return [
        names[int(each)]
        if isinstance(each, Integral) and 0 <= int(each) < len(names)
        else str(each)
        for each in wanted
    ]


def _split_rows(count: int, split: Sequence[float], seed: int) -> list[np.ndarray]:
    check_count("split_seed", seed, 0)
    shares = np.asarray(split)
    numbers = shares.shape == (3,) and shares.dtype.kind == "f"
    if not (numbers and shares.min() > 0 and np.isclose(shares.sum(), 1)):
        raise InputError(f"split must be three positive shares that sum to 1, not {split!r}.")
    cuts = np.round(np.cumsum(shares[:2]) * count).astype(int)
    return np.split(np.random.default_rng(seed).permutation(count), cuts)
