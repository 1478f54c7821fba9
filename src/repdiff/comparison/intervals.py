"""A measure's confidence interval, its paired test against a third input, and its chance level."""

from dataclasses import dataclass, replace

import numpy as np

from repdiff.comparison.heads import Predictions, fit_head
from repdiff.comparison.tasks import MatchedRows
from repdiff.errors import InputError, warn
from repdiff.measures import discrepancy, intervals
from repdiff.measures.grouped_cka import Grouped, hsic
from repdiff.measures.heads import Head
from repdiff.measures.intervals import Estimate
from repdiff.measures.pair import Pair
from repdiff.measures.representation import Representation
from repdiff.measures.sweep import Chance, chance_of, shuffled_level

_ON_EACH_INPUT = {
    "td_cls": discrepancy.label_differences,
    "td_soft": discrepancy.probability_differences,
    "td_sq": discrepancy.squared_differences,
}
_FEWEST_ROWS, _ENOUGH_ROWS = 10, 100
_FEWEST_GROUPS, _ENOUGH_GROUPS = 5, 20


@dataclass(frozen=True)
class Interval:
    """A measure of a and b, with its confidence interval over samples.

    Attributes:
        difference: with `versus=c`, the measure of (a, b) minus that of (a, c): its `value`,
            `low`, `high`, and the two-sided `p_value` of the paired test.
        closer: "b" or "versus", if that test finds one closer to a at this level.
        chance: with `shuffles`, the `mean` value when rows are matched at random, and the
            one-sided `p_value` of a and b being no more alike than that.
    """

    measure: str
    value: float
    low: float
    high: float
    level: float
    difference: Estimate | None = None
    closer: str | None = None
    chance: Chance | None = None


def of_features(
    inputs: list[Representation], level: float, shuffles: int, seed: int, groups: np.ndarray | None
) -> Interval:
    """`cka_debiased` of the first two inputs, against that of the first and any third."""
    a, b, *_ = inputs
    groups = units_of(a.rows.count, groups)
    if groups is None:
        found = [intervals.over_rows(Pair(a, other), seed) for other in inputs[1:]]
    else:
        x, *others = (Grouped(each, groups) for each in inputs)
        found = [intervals.over_groups(x, other, seed) for other in others]
    result = _around("cka_debiased", intervals.debiased_cka(found[0], level), level)
    if found[1:]:
        difference = intervals.debiased_cka_difference(found[0], found[1], level)
        result = _with_difference(result, difference, b_is_closer=difference.value > 0)
    if not shuffles:
        return result
    if groups is None:
        return replace(result, chance=shuffled_level([(a, b)], result.measure, {}, shuffles, seed))
    rng, y = np.random.default_rng(seed), others[0]
    orders = (_matching(np.sort(groups), rng) for _ in range(shuffles))
    shuffled = np.array([hsic(x.rows, y.rows[order], x.sizes)[0] for order in orders])
    shuffled /= np.sqrt(x.own[0] * y.own[0])
    return replace(result, chance=chance_of(result.value, shuffled, "similarity"))


def of_predictions(
    measure: str, train: MatchedRows, test: MatchedRows, head: Head, level: float, shuffles: int
) -> Interval:
    """Likewise for a TD, over the test rows."""
    if None not in train.labels:
        raise InputError("An interval is for one task. Pass its labels, not a dictionary.")
    groups = units_of(test.features[0].count, test.groups)
    p, q, *third = (
        fit_head(x, train.labels[None], x_test, head, groups=train.groups).outputs
        for x, x_test in zip(train.features, test.features, strict=True)
    )
    differ, counted = _ON_EACH_INPUT[measure], measure == "td_cls"
    gaps = differ(p, q)
    estimate = (intervals.share if counted else intervals.positive_mean)(gaps, level, groups)
    if measure == "td_soft":
        estimate = replace(estimate, high=min(estimate.high, 1.0))
    result = _around(measure, estimate, level)
    if third:
        paired = intervals.share_difference if counted else intervals.mean_difference
        difference = paired(gaps, differ(p, third[0]), level, groups)
        result = _with_difference(result, difference, b_is_closer=difference.value < 0)
    if shuffles:
        rng = np.random.default_rng(head.seed)
        others = (
            rng.permutation(q) if groups is None else q[_matching(groups, rng)]
            for _ in range(shuffles)
        )
        shuffled = np.array([differ(p, other).mean() for other in others])
        result = replace(result, chance=chance_of(result.value, shuffled, "distance", (0, np.inf)))
    return result


def excess(a: Predictions, b: Predictions, groups: np.ndarray | None) -> Estimate:
    """`td_excess` with its 95 % interval over the test rows, or over their groups."""
    gaps = discrepancy.excess_differences(a.halves, b.halves)
    if len(gaps if groups is None else np.unique(groups)) < _FEWEST_GROUPS:
        return Estimate(float(gaps.mean()), -1.0, 1.0)
    return intervals.mean(gaps, 0.95, numbered(groups))


def _around(measure: str, estimate: Estimate, level: float) -> Interval:
    if not np.isfinite([estimate.low, estimate.high]).all():
        raise InputError(f"{measure} rests on a single row here, so it has no interval.")
    return Interval(measure, estimate.value, estimate.low, estimate.high, level)


def _with_difference(result: Interval, difference: Estimate, b_is_closer: bool) -> Interval:
    decided = difference.p_value is not None and difference.p_value < 1 - result.level
    closer = ("b" if b_is_closer else "versus") if decided else None
    return replace(result, difference=difference, closer=closer)


def _matching(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random matching of the rows that moves each group as a block."""
    here, there = (
        np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable") for _ in "ab"
    )
    return there[np.argsort(here)]


def numbered(groups: np.ndarray | None) -> np.ndarray | None:
    """Groups as numbers from 0, if there are enough of them for an interval."""
    if groups is None:
        return None
    names, numbers = np.unique(groups, return_inverse=True)
    _check_enough(len(names), "groups", _FEWEST_GROUPS, _ENOUGH_GROUPS)
    return numbers


def units_of(n: int, groups: np.ndarray | None) -> np.ndarray | None:
    _check_enough(n, "samples", _FEWEST_ROWS, _ENOUGH_ROWS)
    return numbered(groups)


def _check_enough(n: int, units: str, fewest: int, enough: int) -> None:
    if n < fewest:
        raise InputError(f"An interval needs at least {fewest} {units}, and got {n}.")
    if n < enough:
        warn(
            f"An interval from {n} {units} may cover the true value less often than it says. Use "
            f"at least {enough}."
        )
