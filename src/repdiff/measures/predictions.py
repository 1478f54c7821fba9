"""How two models' own class probabilities differ. p is the old model, and q the new one.

Every measure is a function of the means of some terms, of which each row has its own. So rows can
be reduced a batch at a time, and an interval needs only the terms.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import binom

from repdiff.measures.discrepancy import probability_differences

Terms = dict[str, np.ndarray]


def class_terms(
    p: np.ndarray,
    q: np.ndarray,
    truth: np.ndarray | None = None,
    decisions: tuple[np.ndarray, np.ndarray] | None = None,
    logs: tuple[np.ndarray, np.ndarray] | None = None,
) -> Terms:
    """Compute each row's terms.

    Args:
        truth: the column of each row's true class, or −1. It adds the term `labelled`, and terms
            that have a meaning only in the rows that are.
        decisions: the column that each model chose, if that need not be its most likely one.
        logs: the logarithms of p and q, if they are known where the probabilities underflow.
    """
    with np.errstate(divide="ignore"):
        log_p, log_q = logs or (np.log(p), np.log(q))
    change, rows = probability_differences(p, q), np.arange(len(p))
    old, new = decisions or (p.argmax(axis=1), q.argmax(axis=1))
    terms = decision_terms(old, new, truth) | {
        "confidence_old": p[rows, old],
        "confidence_new": q[rows, new],
        "change": change,
        "kl": _kl(p, log_p, log_q),
        # The bound is exact. It keeps rounding from giving equal rows more than 0.
        "js": _js(p, q, log_p, log_q).clip(0, math.log(2) * change.clip(max=1)),
    }
    if truth is None:
        return terms
    return {
        **terms,
        "overlap": _dot(p, q),
        "belief_old": p[rows, truth],
        "belief_new": q[rows, truth],
    }


def decision_terms(old: np.ndarray, new: np.ndarray, truth: np.ndarray | None) -> Terms:
    """Compute the terms that need only each row's chosen column, and any true one or −1."""
    terms = {"old": old, "new": new, "change": (old != new) * 1.0, "disagreement": old != new}
    if truth is None:
        return terms
    return terms | correctness_terms(old == truth, new == truth) | {"labelled": truth >= 0}


def _kl(p: np.ndarray, log_p: np.ndarray, log_q: np.ndarray) -> np.ndarray:
    """A class that p rules out adds nothing, and one that only q rules out adds infinity."""
    with np.errstate(invalid="ignore"):
        gaps = log_p - log_q
        kl = _dot(p, gaps)
    if not np.isfinite(kl).all():
        kl = _dot(p, np.where(np.isfinite(gaps), gaps, 0))
        kl[(gaps == np.inf).any(axis=1)] = np.inf
    return kl.clip(0)


def _js(p: np.ndarray, q: np.ndarray, log_p: np.ndarray, log_q: np.ndarray) -> np.ndarray:
    """Probabilities too small for a float add nothing, so their logarithms can be held finite."""
    least = np.finfo(p.dtype).tiny
    log_middle, floor = np.log(np.maximum((p + q) / 2, least)), math.log(least)
    from_p, from_q = (np.maximum(logs, floor) - log_middle for logs in (log_p, log_q))
    return (_dot(p, from_p) + _dot(q, from_q)) / 2


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def correctness_terms(old: np.ndarray, new: np.ndarray) -> Terms:
    """Compute the terms of accuracies and flips, from whether each model is right in each row."""
    return {
        "accuracy_old": old,
        "accuracy_new": new,
        "negative_flip_rate": old & ~new,
        "positive_flip_rate": new & ~old,
    }


def labelled_rows(terms: Terms) -> Terms:
    """Keep the rows that have a label."""
    return {name: values[terms["labelled"]] for name, values in terms.items()}


def measure_terms(name: str, terms: Terms, classes: int, options: Mapping[str, Any]) -> float:
    """Compute one measure, from the terms of all the rows that it covers."""

    def mean(term: str) -> float:
        return float(np.mean(terms[term]))

    if name == "mcnemar_p":
        return mcnemar_p(terms["negative_flip_rate"].sum(), terms["positive_flip_rate"].sum())
    if name == "error_consistency":
        alike = 1 - mean("negative_flip_rate") - mean("positive_flip_rate")
        return _beyond_chance(alike, mean("accuracy_old"), mean("accuracy_new"), 2)
    if name == "capa" and options["probabilities"]:
        return _beyond_chance(mean("overlap"), mean("belief_old"), mean("belief_new"), classes)
    if name == "capa":
        agreement = float(np.mean(~terms["disagreement"]))
        return _beyond_chance(agreement, mean("accuracy_old"), mean("accuracy_new"), classes)
    return mean(name)


def mcnemar_p(lost: int, gained: int) -> float:
    """Test, exactly and on both sides, whether flips are equally likely in both directions."""
    return min(1.0, 2 * float(binom.cdf(min(lost, gained), lost + gained, 0.5)))


def _beyond_chance(observed: float, old: float, new: float, classes: int) -> float:
    """Compute Cohen's kappa, against independent models that guess evenly when they are wrong."""
    chance = old * new + (1 - old) * (1 - new) / (classes - 1)
    return 1.0 if chance >= 1 else (observed - chance) / (1 - chance)
