"""Two classifiers, by their own scores of the classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from repdiff.comparison.predictions import are_probabilities, joined_terms, probabilities_in
from repdiff.errors import InputError, warn
from repdiff.measures.discrepancy import probability_differences
from repdiff.measures.predictions import labelled_terms, terms
from repdiff.outputs.classes import Classes
from repdiff.outputs.decisions import (
    Findings,
    better_or_worse,
    how_many,
    of_answers,
    of_terms,
)
from repdiff.outputs.examples import Change, shown
from repdiff.rows import Rows, checked_blocks
from repdiff.samples.dataset import Dataset


def hold_probabilities(rows: Rows) -> bool:
    """If not, they are logits."""
    summing, low, high, whole = 0, np.inf, -np.inf, True
    for block in checked_blocks(rows):
        summing += int(are_probabilities(block).sum())
        low, high = min(low, block.min()), max(high, block.max())
        whole = whole and bool((block % 1 == 0).all())
    bounded = bool(low >= 0 and high <= 1)
    if rows.width == 1 and whole and not bounded:
        raise InputError(
            f"{rows.name} holds whole numbers, which look like predicted classes. Give the scores "
            "of all classes, or np.eye(classes)[predicted]."
        )
    if rows.width == 1 or summing > rows.count / 2:
        return bounded or rows.width > 1
    if bounded:
        warn(
            f"The values of {rows.name} lie between 0 and 1 but do not sum to 1, and were taken "
            "for logits. If each is the probability of its own label, compare one at a time."
        )
    return False


def as_probabilities(rows: Rows, already: bool, order: np.ndarray) -> Rows:
    def read(start: int, stop: int) -> np.ndarray:
        block = rows.read(start, stop).astype(np.float64)
        if rows.width == 1:
            return np.hstack([1 - block, block] if already else [expit(-block), expit(block)])
        return (block if already else softmax(block, axis=1))[:, order]

    return replace(rows, width=len(order), read=read)


def between_classifiers(
    old: Rows,
    new: Rows,
    classes: Classes,
    truth: np.ndarray | None,
    groups: np.ndarray | None,
    data: Dataset,
) -> Findings:
    """`old` and `new` are probabilities, and `truth` has the column of each label, or −1."""
    plain, labelled, start = [], [], 0
    for p, q in zip(probabilities_in(old), probabilities_in(new), strict=True):
        said = {"old": p.argmax(axis=1), "new": q.argmax(axis=1)}
        sure = {"sure_old": p.max(axis=1), "sure_new": q.max(axis=1)}
        plain.append(terms(p, q) | said | sure | {"change": probability_differences(p, q)})
        if truth is not None:
            known = (own := truth[start : start + len(p)]) >= 0
            labelled.append(labelled_terms(p[known], q[known], own[known]))
        start += len(p)
    rows, names = joined_terms(plain), classes.shown
    summary, changed = of_terms(rows, groups), rows["disagreement"]
    if count := np.isinf(rows["kl"]).sum():
        warn(
            f"kl is infinite, since in {count:,} row(s) the new model gives the probability 0 to a "
            "class that the old one does not. Save logits, or use js."
        )
    verdict = [how_many(int(changed.sum()), len(changed), "decisions", summary["disagreement"])]
    samples = pd.DataFrame({"change": rows["change"]} | {x: names[rows[x]] for x in ("old", "new")})
    if truth is None:
        by_class = {"old class": _slices(rows["old"], names)}
        verdict += ["Without labels, they cannot be called better or worse."] * bool(changed.any())
    else:
        answers = joined_terms(labelled)
        summary |= of_answers(answers, None if groups is None else groups[truth >= 0])
        verdict.append(better_or_worse("The new model", answers, summary))
        samples["label"] = _named(truth, names)
        by_class = {"class": _slices(truth, names)}

    def gallery(places: Sequence[int]) -> list[Change]:
        def answer(side: str, at: int) -> str:
            return f"{names[rows[side][at]]} ({100 * rows[f'sure_{side}'][at]:.1f} %)"

        return [
            Change(
                sample,
                answer("old", at),
                answer("new", at),
                None if truth is None or truth[at] < 0 else str(names[truth[at]]),
            )
            for at, sample in zip(places, shown(data.ids[places], data.inputs(places)), strict=True)
        ]

    return Findings(summary, verdict, samples, changed, groups, by_class, gallery)


def _named(columns: np.ndarray, names: np.ndarray) -> np.ndarray:
    return names[columns] if (columns >= 0).all() else np.array([*names.tolist(), None])[columns]


def _slices(columns: np.ndarray, names: np.ndarray) -> pd.Categorical:
    """Samples without a label are in none."""
    return pd.Categorical(_named(columns, names), pd.unique(names))
