"""Measures without labels, on any pairs of named inputs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.measures.own import checked_direction
from repdiff.measures.pair import Pair
from repdiff.measures.registry import MEASURES, REGISTERED, is_symmetric, resolve_options
from repdiff.measures.representation import Representation, warn_if_few_samples
from repdiff.measures.sharing import share_passes
from repdiff.measures.spectrum import Spectrum, spectrum_of
from repdiff.measures.sweep import Chance, Ordered, Settings, shuffled_level, sweep
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source
from repdiff.samples.join import (
    ReadOptions,
    check_pairable,
    join_rows,
    match_order,
    require_one_order,
)

_COLUMNS, _LAYERS = ("a", "b", "measure", "value", "error"), ("layer_a", "layer_b")
_CHANCE = ("chance", "p_value", "calibrated")


def check_rank_tol(rank_tol: float | None) -> float | None:
    """Hold the keyword `rank_tol` to the rule for the option of that name, and return it."""
    return MEASURES["cca_r2"].options["rank_tol"].checked(rank_tol, "rank_tol")


def resolve_settings(
    measures: str | Sequence[str],
    options: Settings | None,
    rank_tol: float | None = None,
    resolve: Callable[[str, Any], dict[str, Any]] = resolve_options,
) -> dict[str, dict[str, Any]]:
    """Return every option of every measure that was asked for."""
    names = [measures] if isinstance(measures, str) else list(measures)
    if not names:
        raise InputError("No measure was named. Give at least one, such as 'cka'.")
    if not isinstance(options, Mapping | None):
        raise InputError('options must be keyed by measure, as in {"gulp": {"lambda": 0.01}}.')
    settings = {name: resolve(name, (options or {}).get(name)) for name in names}
    if unused := [name for name in options or {} if name not in settings]:
        raise InputError(
            f"options has settings for {unused[0]!r}, which is not among the measures "
            f'({", ".join(names)}). Key them by measure, as in {{"gulp": {{"lambda": 0.01}}}}.'
        )
    rank_tol = check_rank_tol(rank_tol)
    for resolved in settings.values():
        if resolved.get("rank_tol", 0) is None:
            resolved["rank_tol"] = rank_tol
    return settings


def open_matched(
    inputs: Mapping[str, Any], reading: ReadOptions
) -> tuple[list[Representation], pd.Index | None]:
    """Open inputs so that their rows match, and return them with the ids of those rows."""
    reading.check_names(list(inputs))
    sources = {key: open_input(given, key, "features") for key, given in inputs.items()}
    rows, ids = join_rows(sources, reading)
    return [Representation(each) for each in rows], ids


def measure_spectrum(
    a: Any, b: Any, reading: ReadOptions, rank_tol: float | None = None
) -> Spectrum:
    """Compute the spectrum of two inputs, and warn if they have too few samples for it."""
    both, ids = open_matched({"a": a, "b": b}, reading)
    pair = Pair(both[0], both[1])
    share_passes([pair])
    result = spectrum_of(pair, rank_tol)
    for x in both:
        warn_if_few_samples(
            x, "Use more samples or fewer components, or compare with cka_debiased."
        )
    return replace(result, ids=None if ids is None else ids.to_numpy())


def list_pairs(keys: Sequence[str], settings: Settings) -> dict[tuple[str, str], list[str]]:
    """Name the measures of each pair. The asymmetric ones are also wanted the other way round."""
    asymmetric = [name for name in settings if not is_symmetric(name, settings[name])]
    wanted = {}
    for a, b in combinations(keys, 2):
        wanted[a, b] = list(settings)
        if asymmetric:
            wanted[b, a] = asymmetric
    return wanted


def measure_table(
    inputs: Mapping[str, Any],
    wanted: Mapping[tuple[str, str], Sequence[str]],
    settings: Settings,
    reading: ReadOptions,
    shuffles: int = 0,
    groups: Mapping[str, np.ndarray] | None = None,
) -> pd.DataFrame:
    """Compute the `wanted` measures of each ordered pair, with a failure as a row of its own.

    An input that is known to be unreadable can be given as its error. `groups` has the group of
    each sample of each input, in that input's own order.
    """
    reading.check_names(list(inputs))
    matched = _match(inputs, list(wanted), reading, groups)
    results = sweep([pair for pair in matched.values() if isinstance(pair, tuple)], settings)
    records = []
    for (a, b), names in wanted.items():
        pair = matched[a, b]
        for name in names:
            outcome = pair if isinstance(pair, InputError) else results[pair][name]
            found: dict[str, Any] = {"value": outcome}
            if isinstance(outcome, InputError):
                found = {"value": np.nan, "error": str(outcome)}
            elif shuffles and isinstance(pair, tuple):
                found |= _chance(
                    shuffled_level([pair], name, settings[name], shuffles, reading.seed)
                )
            records.append({"a": a, "b": b, "measure": name, **found})
    return pd.DataFrame(records, columns=[*_COLUMNS, *_CHANCE * bool(shuffles)])


def measure_best_layers(
    models: Mapping[str, Any], settings: Settings, reading: ReadOptions, shuffles: int
) -> pd.DataFrame:
    """Like `measure_table`, for the most alike pair of layers of every two models.

    A model is a mapping of its layers by name, or else a single input.
    """
    reading.check_names(list(models))
    layers = {key: dict(own) if has_layers(own) else {"": own} for key, own in models.items()}
    if empty := [key for key in layers if not layers[key]]:
        raise InputError(f"{empty[0]} has no layers. Give it at least one.")
    named = {(key, layer): f"{key} {layer}".strip() for key in layers for layer in layers[key]}
    inputs = {name: layers[key][layer] for (key, layer), name in named.items()}
    # What is given for a model holds for each of its layers.
    spread: dict[str, Any] = {
        part: {name: given[key] for (key, _), name in named.items() if key in given}
        for part in ("pool", "mask")
        if isinstance(given := getattr(reading, part), Mapping)
    }
    reading = replace(reading, **spread)
    records = []
    for (a, b), names in list_pairs(list(models), settings).items():
        cells = {(named[a, i], named[b, j]): (i, j) for i in layers[a] for j in layers[b]}
        pairs = _in_one_order(_match(inputs, list(cells), reading), a, b)
        results = sweep(pairs, {name: settings[name] for name in names})
        for name in names:
            values = [results[pair][name] for pair in pairs]
            found: dict[str, Any] = {"a": a, "b": b, "measure": name}
            if failed := [value for value in values if isinstance(value, InputError)]:
                records.append(found | {"value": np.nan, "error": str(failed[0])})
                continue
            similarity = checked_direction(name, settings[name]) == "similarity"
            at = (np.argmax if similarity else np.argmin)(np.array(values))
            found |= dict(
                zip(("value", *_LAYERS), (values[at], *list(cells.values())[at]), strict=True)
            )
            if shuffles:
                found |= _chance(
                    shuffled_level(pairs, name, settings[name], shuffles, reading.seed)
                )
            records.append(found)
    return pd.DataFrame(records, columns=[*_COLUMNS, *_LAYERS, *_CHANCE * bool(shuffles)])


def without_mirrored_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Keep one order of each registered measure that is symmetric, on trial and on these inputs."""
    mirrored = []
    for name, rows in table.groupby("measure"):
        if name in REGISTERED and (contract := REGISTERED[name].contract) and contract.symmetric:
            # `list_pairs` has the two orders of a pair follow each other.
            forth, back = rows["value"].iloc[::2], rows["value"].iloc[1::2]
            if np.allclose(forth, back, rtol=1e-9, atol=1e-12, equal_nan=True):
                mirrored += list(back.index)
    return table.drop(index=mirrored).reset_index(drop=True)


def has_layers(given: Any) -> bool:
    return isinstance(given, dict)


def _in_one_order(
    matched: Mapping[tuple[str, str], Ordered | InputError], a: str, b: str
) -> list[Ordered]:
    for error in (pair for pair in matched.values() if isinstance(pair, InputError)):
        raise error
    pairs = [pair for pair in matched.values() if isinstance(pair, tuple)]
    if len({first.rows.count for first, _ in pairs}) > 1:
        raise InputError(f"The layers of {a} and {b} must all have the same samples.")
    return pairs


def _chance(level: Chance) -> dict[str, float]:
    return dict(zip(_CHANCE, astuple(level), strict=True))


def _match(
    inputs: Mapping[str, Any],
    pairs: Sequence[tuple[str, str]],
    reading: ReadOptions,
    groups: Mapping[str, np.ndarray] | None = None,
) -> dict[tuple[str, str], Ordered | InputError]:
    """Join each pair as `compare` would. Inputs in the same order of rows are shared."""
    shared: dict[tuple[str, bytes | None], Representation] = {}

    @cache
    def source(key: str) -> Source:
        if isinstance(inputs[key], InputError):
            raise inputs[key]
        return open_input(inputs[key], str(key), "features")

    def representation(key: str, order: np.ndarray | None) -> Representation:
        identity = key, None if order is None else order.tobytes()
        if identity not in shared:
            rows = reading.rows(key, source(key), order)
            if groups is not None and key not in groups:
                raise InputError(
                    f"{rows.name} has other samples than the groups. Give it the same."
                )
            own = None if groups is None else _groups_of_rows(groups[key], order, reading)
            shared[identity] = Representation(rows, groups=own)
        return shared[identity]

    matched: dict[tuple[str, str], Ordered | InputError] = {}
    references: list[Source] = []
    named: list[Source] = []
    for key in dict.fromkeys(key for pair in pairs for key in pair):
        # An input that cannot be read fails in each of its own pairs.
        with suppress(InputError):
            named += [source(key)] if source(key).ids is not None else []
    for a, b in pairs:
        try:
            require_one_order([*named, *(source(key) for key in (a, b) if source(key).ids is None)])
            orders = [None, match_order(source(a), source(b))]
            if source(a).ids is not None and source(b).ids is not None:
                reference = _reference(source(a), references)
                orders = [match_order(reference, source(key)) for key in (a, b)]
            first, second = representation(a, orders[0]), representation(b, orders[1])
            check_pairable(first.rows, second.rows)
            matched[a, b] = first, second
        except InputError as error:
            matched[a, b] = error
    return matched


def _groups_of_rows(
    groups: np.ndarray, order: np.ndarray | None, reading: ReadOptions
) -> np.ndarray:
    """Order and subsample groups as `reading.rows` does their samples."""
    ordered, chosen = groups if order is None else groups[order], reading.chosen(len(groups))
    return ordered if chosen is None else ordered[chosen]


def _reference(source: Source, references: list[Source]) -> Source:
    """Find the first input that had this one's ids. All such inputs are read in its order."""
    for reference in references:
        with suppress(InputError):
            match_order(reference, source)
            return reference
    references.append(source)
    return source
