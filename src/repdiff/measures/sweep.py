"""Evaluate measures from the registry on many pairs, sharing their work, and on shuffled rows."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from pkgutil import resolve_name
from typing import Any

import numpy as np

from repdiff.errors import InputError, ReliabilityWarning
from repdiff.measures import own
from repdiff.measures.pair import Pair
from repdiff.measures.registry import MEASURES, is_symmetric, measure_of
from repdiff.measures.representation import Representation, check_varies, warn_if_few_samples
from repdiff.measures.sharing import share_passes
from repdiff.rows import load, select

Settings = Mapping[str, Mapping[str, Any]]
Ordered = tuple[Representation, Representation]

# The cross products that are held at one time: 256 MB.
_BATCH_VALUES = 1 << 25


def evaluate(pair: Pair, name: str, options: Mapping[str, Any]) -> float:
    """Compute one measure of one pair. `options` must hold all of that measure's options."""
    measure = measure_of(name, options)
    limit = options.get("max_rows") or measure.row_limit(options)
    if "max_rows" in options and pair.n > limit:
        raise InputError(
            f"{name} looks at every pair of rows, and {pair.n} rows are more than its limit of "
            f"{limit}. Pass subsample={min(limit, 10_000)} to use a random subset, or raise its "
            "option max_rows."
        )
    passed = [key for key in options if measure.options[key].varies and key != "max_rows"]
    arguments = {key + "_" * iskeyword(key): options[key] for key in passed}
    check_varies(pair.a)
    check_varies(pair.b)
    if name in MEASURES:
        value = float(resolve_name(measure.entry)(pair, **arguments))
    else:
        value = own.call_measure(name, options, pair)
    if not np.isfinite(value):
        raise InputError(
            f"{name} has no finite value for {pair.a.name} and {pair.b.name}. Bring their scale "
            "nearer to 1, or choose another measure."
        )
    if measure.inflated:
        for x in (pair.a, pair.b):
            warn_if_few_samples(x, "Use cka_debiased, more samples or fewer components.")
    # Rounding can carry a value just past the end of its range.
    return float(np.clip(value, *measure.bounds))


def sweep(
    wanted: Sequence[Ordered], settings: Settings
) -> dict[Ordered, dict[str, float | InputError]]:
    """Compute every measure of every ordered pair. A refusal is returned in place of its value."""
    asked = dict.fromkeys(wanted)
    unordered: dict[frozenset[Representation], Ordered] = {}
    for ordered in asked:
        unordered.setdefault(frozenset(ordered), ordered)
    results: dict[Ordered, dict[str, float | InputError]] = {}
    for batch in _batches(list(unordered.values())):
        if any(measure_of(name).cost == "moments" for name in settings):
            share_passes(batch, settings)
        while batch:
            pair = batch.pop(0)
            forth = {name: _attempt(pair, name, options) for name, options in settings.items()}
            results[pair.a, pair.b] = forth
            if (pair.b, pair.a) in asked and pair.a is not pair.b:
                results[pair.b, pair.a] = forth | {
                    name: _attempt(pair.swapped, name, options)
                    for name, options in settings.items()
                    if not is_symmetric(name, options)
                }
    return results


def _attempt(pair: Pair, name: str, options: Mapping[str, Any]) -> float | InputError:
    try:
        return evaluate(pair, name, options)
    except InputError as error:
        # The traceback would keep the pair's matrices alive for the rest of the sweep.
        return error.with_traceback(None)


def _batches(pairs: Sequence[Ordered]) -> Iterator[list[Pair]]:
    for n in dict.fromkeys(a.rows.count for a, _ in pairs):
        batch, values = [], 0
        for a, b in (pair for pair in pairs if pair[0].rows.count == n):
            batch.append(Pair(a, b))
            values += min(a.rows.width, n) * min(b.rows.width, n)
            if values >= _BATCH_VALUES:
                yield batch
                batch, values = [], 0
        yield batch


@dataclass(frozen=True)
class Chance:
    """The mean value under shuffled rows, and how often shuffling looks at least as alike.

    `calibrated` is 0 unless the value is beyond 95 % of the shuffles. It is then the share of the
    way from there to the best value, or where there is no best, the plain distance from there.
    """

    mean: float
    p_value: float
    calibrated: float = math.nan


def chance_of(
    observed: float, shuffled: np.ndarray, direction: str, bounds: tuple[float, float] = (0, 1)
) -> Chance:
    """Run a one-sided permutation test. The true matching counts as a shuffle, so p is never 0."""
    sign = 1 if direction == "similarity" else -1
    # A shuffle that differs by rounding alone is a tie.
    rounding = 1e-9 * max(abs(observed), np.abs(shuffled).max())
    as_alike = np.sum(sign * (shuffled - observed) >= -rounding)
    scores = np.sort(sign * np.append(shuffled, observed))
    threshold, best = (
        scores[math.ceil(19 * len(scores) / 20) - 1],
        max(sign * end for end in bounds),
    )
    lead = sign * observed - threshold
    calibrated = (
        0 if lead <= rounding else lead if math.isinf(best) else min(1, lead / (best - threshold))
    )
    return Chance(float(shuffled.mean()), float((1 + as_alike) / len(scores)), float(calibrated))


def shuffled_level(
    pairs: Sequence[Ordered], name: str, options: Mapping[str, Any], shuffles: int, seed: int
) -> Chance:
    """Test the most alike of some pairs against shuffles. Each shuffle moves all their b alike."""
    measure, rng = measure_of(name, options), np.random.default_rng(seed)
    matrices = {b: load(b.rows) for b in dict.fromkeys(b for _, b in pairs)}
    best = max if own.checked_direction(name, options) == "similarity" else min
    count = pairs[0][1].rows.count

    def value(order: np.ndarray) -> float:
        moved = {
            b: Representation(select(b.rows, matrix, order), shuffle=(b, order))
            for b, matrix in matrices.items()
        }
        return best(evaluate(Pair(a, moved[b]), name, options) for a, b in pairs)

    with warnings.catch_warnings():
        # The caller has already been told about the inputs, and shuffles add nothing to that.
        warnings.simplefilter("ignore", ReliabilityWarning)
        observed = value(np.arange(count))
        shuffled = np.array([value(rng.permutation(count)) for _ in range(shuffles)])
    return chance_of(observed, shuffled, measure.direction, measure.bounds)
