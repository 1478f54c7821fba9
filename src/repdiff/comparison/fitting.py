"""Fit a linear head on a representation, and keep what it says of the test rows.

This is apart from `heads`, which compares them, so that editing a measure fits no head again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from repdiff.errors import InputError
from repdiff.measures.heads import Groups, Head, LinearHead, fit_linear
from repdiff.readers.missing_labels import unlabelled
from repdiff.rows import Rows, subset
from repdiff.samples.holdout import draw_groups, places_in_class, strata


@dataclass(frozen=True, eq=False)
class Predictions:
    """What one head says of the test rows.

    Attributes:
        outputs: for each test row, those of a `LinearHead`.
        classes: the ascending classes of a head that chooses one.
        C, ridge: the penalty that the head was given, or chose.
        floor: the noise floor, if it was asked for. It has each TD between two more heads, which
            are fitted on disjoint halves of the training rows.
        halves: with the floor of a classifier, the `labels` of those two heads, side by side on
            the last axis.
        head: the map itself. Predictions that were read from a store have none.
    """

    outputs: np.ndarray
    classes: np.ndarray | None = None
    C: float | None = None
    ridge: float | None = None
    floor: Mapping[str, float] | None = None
    halves: np.ndarray | None = None
    head: LinearHead | None = None

    @cached_property
    def labels(self) -> np.ndarray:
        """The class of each row, or else whether it has each of several labels."""
        most_likely = self.outputs.argmax(axis=-1)
        return most_likely.astype(bool) if self.classes is None else self.classes[most_likely]

    def are_right(self, truth: np.ndarray) -> np.ndarray:
        """Tell of each row that has a label whether it is wholly right."""
        known = ~unlabelled(truth)
        return ~labels_differ(self.labels[known], np.asarray(truth)[known])

    def accuracy(self, truth: np.ndarray) -> float | None:
        """Return the share of the labelled rows that are wholly right, if there are any."""
        right = self.are_right(truth)
        return float(right.mean()) if len(right) else None

    def over(self, classes: np.ndarray | None) -> "Predictions":
        """Spread the outputs over more, sorted classes. One that no training row has gets 0."""
        if classes is None or self.classes is None:
            return self
        probabilities = np.zeros((len(self.outputs), len(classes)))
        probabilities[:, np.searchsorted(classes, self.classes)] = self.outputs
        return replace(self, outputs=probabilities, classes=classes, head=None)


def fit_head(
    train: Rows, y: np.ndarray, test: Rows, head: Head, groups: Groups = None
) -> Predictions:
    """Fit `head` on the training rows and their labels or targets `y`, and apply it to `test`.

    Rows whose labels are masked are left out.
    """
    train, y, groups = _keep_labelled(train, y, groups)
    fitted = fit_linear(train, y, head, groups)
    return Predictions(fitted.outputs(test), fitted.classes, fitted.C, fitted.ridge, head=fitted)


def fit_halves(
    whole: Predictions, train: Rows, y: np.ndarray, test: Rows, head: Head, groups: Groups = None
) -> list[Predictions]:
    """Fit a head on each half of the training rows, with the penalty that all of them chose."""
    train, y, groups = _keep_labelled(train, y, groups)
    head = replace(head, C=whole.C or 1.0, ridge=whole.ridge or 0.0)
    labels = np.zeros(len(y), int) if whole.C is None else strata(y)
    if groups is not None:
        first = draw_groups(groups, labels, 0.5, head.seed)
    elif whole.C is None:
        first = np.random.default_rng(head.seed).permutation(len(y)) % 2 == 0
    else:
        # Each class is halved. Alternating the half that takes its odd row keeps the halves equal.
        first = (places_in_class(labels, head.seed) + labels) % 2 == 0
    return [
        fit_head(subset(train, rows), y[rows], test, head).over(whole.classes)
        for rows in map(np.flatnonzero, (first, ~first))
    ]


def _keep_labelled(rows: Rows, y: np.ndarray, groups: Groups) -> tuple[Rows, np.ndarray, Groups]:
    if not np.ma.is_masked(y):
        return rows, np.asarray(y), groups
    if len(kept := np.flatnonzero(~unlabelled(y))) < 2:
        raise InputError(
            f"{len(kept)} rows of {rows.name} have a label. A head needs at least two."
        )
    groups = None if groups is None else groups[kept]
    return subset(rows, kept), np.asarray(y)[kept], groups


def labels_differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tell of each row whether its class, or any of its labels, differs."""
    return np.asarray((first != second).any(axis=tuple(range(1, first.ndim))))
