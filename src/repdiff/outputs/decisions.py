"""What each kind of comparison finds, in the form that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import Terms
from repdiff.outputs.examples import Change

LEVEL = 0.95
UNLABELLED = ("disagreement", "kl", "js")
ACCURACIES = ("accuracy_old", "accuracy_new")
FLIPS = ("negative_flip_rate", "positive_flip_rate")
LABELLED = (*ACCURACIES, "accuracy_change", *FLIPS, "mcnemar_p", "error_consistency")
Summary = dict[str, Estimate]


@dataclass(frozen=True)
class Findings:
    """Arrays and frames have an entry for each sample, in the order of the data.

    Attributes:
        verdict: its first sentences.
        samples: the columns change, old and new, and label if that is known.
        changed: how many of each sample's decisions changed, which are `sizes`, or else one.
        classes: by which changes are broken down, under the name of that slice.
        gallery: how the samples at some places changed.
        outputs_differ: by more than rounding, in something that no layer holds.
    """

    summary: Summary
    verdict: list[str]
    samples: pd.DataFrame
    changed: np.ndarray
    groups: np.ndarray | None
    classes: dict[str, pd.Categorical]
    gallery: Callable[[Sequence[int]], list[Change]]
    sizes: np.ndarray | None = None
    outputs_differ: bool = False


def of_terms(rows: Terms, groups: np.ndarray | None, sizes: np.ndarray | None = None) -> Summary:
    """The measures that need no labels."""
    found = {"disagreement": intervals.share(rows["disagreement"], LEVEL, groups, sizes)}
    for name in ("kl", "js"):
        finite = np.isfinite(rows[name]).all()
        found[name] = (
            intervals.positive_mean(rows[name], LEVEL, groups, sizes) if finite else point(np.inf)
        )
    return found


def of_answers(rows: Terms, groups: np.ndarray | None, sizes: np.ndarray | None = None) -> Summary:
    """Those that do, from the rows that have one."""
    rows = {name: rows[name].astype(int) for name in (*ACCURACIES, *FLIPS)}
    found = {name: intervals.share(values, LEVEL, groups, sizes) for name, values in rows.items()}
    gain = intervals.share_difference(rows[FLIPS[1]], rows[FLIPS[0]], LEVEL, groups, sizes)
    assert gain.p_value is not None
    found["accuracy_change"], found["mcnemar_p"] = gain, point(gain.p_value)
    found["error_consistency"] = intervals.error_consistency(rows, LEVEL, groups, sizes)
    return {name: found[name] for name in LABELLED}


def point(value: float) -> Estimate:
    """A value that has no interval."""
    return Estimate(value, np.nan, np.nan)


def percent(share: float) -> str:
    """With a digit more wherever fewer would read as none or all."""
    rest = min(abs(share), abs(1 - share))
    digits = 1 if not rest or rest >= 0.01 else min(6, 2 - int(np.ceil(np.log10(100 * rest))))
    return f"{100 * share:.{digits}f} %"


def within(found: Estimate) -> str:
    return f"{percent(found.value)} (95 % interval {percent(found.low)} to {percent(found.high)})"


def how_many(changed: int, total: int, things: str, found: Estimate) -> str:
    if not changed:
        return (
            f"None of the {total:,} {things} changed. On more data of this kind, up to "
            f"{percent(found.high)} might."
        )
    return f"{changed:,} of {total:,} {things} changed: {within(found)}."


def better_or_worse(subject: str, rows: Terms, found: Summary) -> str:
    """By McNemar's test, or by its form for groups."""
    lost, gained = (int(rows[name].sum()) for name in FLIPS)
    p, (old, new) = found["mcnemar_p"].value, (percent(found[name].value) for name in ACCURACIES)
    if not lost + gained:
        return f"{subject} is right and wrong on the same samples, with an accuracy of {new}."
    judged = "is not better or worse beyond chance"
    if p < 1 - LEVEL:
        judged = f"is {'better' if gained > lost else 'worse'}, beyond chance"
    return (
        f"{subject} {judged} ({'p < 0.0001' if p < 1e-4 else f'p = {p:.2g}'}): {lost:,} "
        f"answer{'s' * (lost != 1)} went wrong and {gained:,} went right, and accuracy goes from "
        f"{old} to {new}."
    )
