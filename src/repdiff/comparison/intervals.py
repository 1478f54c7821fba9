"""A measure's confidence interval, its paired test against a third input, and its chance level."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from repdiff.comparison.fitting import fit_head
from repdiff.comparison.heads import compare_heads, estimate_td
from repdiff.comparison.tasks import JoinedInputs, TaskLabels
from repdiff.comparison.units import check_sample_count, number_groups
from repdiff.errors import InputError
from repdiff.measures import intervals
from repdiff.measures.grouped_cka import Grouped, hsic
from repdiff.measures.heads import Head
from repdiff.measures.intervals import Estimate
from repdiff.measures.pair import Pair
from repdiff.measures.representation import Representation
from repdiff.measures.sweep import Chance, chance_of, shuffled_level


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


def estimate_cka(
    inputs: list[Representation], level: float, shuffles: int, seed: int, groups: np.ndarray | None
) -> Interval:
    """Measure `cka_debiased` of the first two inputs, against that of the first and any third."""
    a, b, *_ = inputs
    check_sample_count(a.rows.count)
    groups = number_groups(groups)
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


def estimate_transfer(
    measure: str,
    train: JoinedInputs,
    test: JoinedInputs,
    tasks: Mapping[str | None, TaskLabels],
    head: Head,
    level: float,
    shuffles: int,
) -> Interval:
    """Measure a TD of the first two inputs, against that of the first and any third."""
    if None not in tasks:
        raise InputError("An interval is for one task. Pass its labels, not a dictionary.")
    check_sample_count(test.data.count)
    groups = number_groups(test.data.groups)
    a, b, *third = (
        fit_head(x, tasks[None].train, x_test, head, groups=train.groups_for(tasks[None].train))
        for x, x_test in zip(train.features, test.features, strict=True)
    )
    found = compare_heads(a, b, [measure])
    result = _around(measure, estimate_td(found, measure, groups, level), level)
    if third:
        paired = intervals.share_difference if measure == "td_cls" else intervals.mean_difference
        versus = compare_heads(a, third[0], [measure])
        difference = paired(found.terms[measure], versus.terms[measure], level, groups)
        result = _with_difference(result, difference, b_is_closer=difference.value < 0)
    if shuffles:
        rng = np.random.default_rng(head.seed)
        orders = (
            rng.permutation(test.data.count) if groups is None else _matching(groups, rng)
            for _ in range(shuffles)
        )
        others = (replace(b, outputs=b.outputs[order]) for order in orders)
        shuffled = np.array([compare_heads(a, q, [measure]).values[measure] for q in others])
        result = replace(result, chance=chance_of(result.value, shuffled, "distance", (0, np.inf)))
    return result


def _around(measure: str, estimate: Estimate, level: float) -> Interval:
    if not np.isfinite([estimate.low, estimate.high]).all():
        raise InputError(f"{measure} rests on a single row here, so it has no interval.")
    return Interval(measure, estimate.value, estimate.low, estimate.high, level)


def _with_difference(result: Interval, difference: Estimate, b_is_closer: bool) -> Interval:
    decided = difference.p_value is not None and difference.p_value < 1 - result.level
    closer = ("b" if b_is_closer else "versus") if decided else None
    return replace(result, difference=difference, closer=closer)


def _matching(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a matching of the rows that moves each group as a block."""
    here, there = (
        np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable") for _ in "ab"
    )
    return there[np.argsort(here)]
