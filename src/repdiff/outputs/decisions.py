"""The measures of discrete decisions, which classifiers, language models and heads share.

Where a row of terms sums several decisions, as a text does, `sizes` has their number.
"""

import math
from functools import partial

import numpy as np

from repdiff.errors import InputError
from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import Terms, labelled_rows
from repdiff.outputs.kind import LEVEL, OutputMeasure, Summary

AGREEMENT = {
    "disagreement": OutputMeasure("share of decisions that changed", (0, 1), "lower"),
    "kl": OutputMeasure("KL(old ‖ new) of the probabilities, in nats", (0, math.inf), "lower"),
    "js": OutputMeasure("their Jensen–Shannon divergence, in nats", (0, math.log(2)), "lower"),
}
_labelled = partial(OutputMeasure, needs_labels=True)
CORRECTNESS = {
    "accuracy_old": _labelled("share that the old one gets right", (0, 1), "higher"),
    "accuracy_new": _labelled("share that the new one gets right", (0, 1), "higher"),
    "accuracy_change": _labelled("new minus old", (-1, 1), "higher"),
    "negative_flip_rate": _labelled("share that was right and is now wrong", (0, 1), "lower"),
    "positive_flip_rate": _labelled("share that was wrong and is now right", (0, 1), "higher"),
    "mcnemar_p": _labelled("p-value of both being equally accurate", (0, 1), None),
    "error_consistency": _labelled(
        "how far their errors coincide, beyond chance", (-1, 1), "higher"
    ),
}
CORRECTNESS_TERMS = ("accuracy_old", "accuracy_new", "negative_flip_rate", "positive_flip_rate")


def summarise_agreement(
    terms: Terms, groups: np.ndarray | None, sizes: np.ndarray | None = None
) -> Summary:
    """Estimate the measures that need no labels."""
    summary = {"disagreement": intervals.share(terms["disagreement"], LEVEL, groups, sizes)}
    for name in (name for name in ("kl", "js") if name in terms):
        if np.isfinite(terms[name]).all():
            found = intervals.positive_mean(terms[name], LEVEL, groups, sizes)
            ends = np.minimum([found.value, found.low, found.high], AGREEMENT[name].bounds[1])
            summary[name] = Estimate(*ends.tolist())
        else:
            summary[name] = _without_interval(math.inf)
    return summary


def summarise_correctness(
    terms: Terms, groups: np.ndarray | None, sizes: np.ndarray | None = None
) -> Summary:
    """Estimate the measures that need labels, from the terms of the rows that have one."""
    counts = {name: terms[name].astype(int) for name in CORRECTNESS_TERMS}
    summary = {name: intervals.share(hits, LEVEL, groups, sizes) for name, hits in counts.items()}
    gained, lost = counts["positive_flip_rate"], counts["negative_flip_rate"]
    change = intervals.share_difference(gained, lost, LEVEL, groups, sizes)
    assert change.p_value is not None
    return summary | {
        "accuracy_change": change,
        "mcnemar_p": _without_interval(change.p_value),
        "error_consistency": intervals.error_consistency(counts, LEVEL, groups, sizes),
    }


def summarise_labelled(terms: Terms, groups: np.ndarray | None) -> Summary:
    """Estimate the measures that need labels, if any rows are `labelled`, from those rows."""
    if "labelled" not in terms:
        return {}
    if terms["labelled"].sum() < 2:
        raise InputError("Fewer than two samples have a label. Give more, or leave labels out.")
    labelled_groups = None if groups is None else groups[terms["labelled"]]
    return summarise_correctness(labelled_rows(terms), labelled_groups)


def _without_interval(value: float) -> Estimate:
    return Estimate(value, math.nan, math.nan)
