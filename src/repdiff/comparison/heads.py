"""What linear heads say of test rows."""

from dataclasses import dataclass, replace

import numpy as np

from repdiff.errors import InputError
from repdiff.measures.heads import Groups, Head, LinearHead, fit_linear
from repdiff.readers.missing_labels import unlabelled
from repdiff.rows import Rows, subset
from repdiff.samples.holdout import held_groups, places_in_class, strata


@dataclass(frozen=True, eq=False)
class Predictions:
    """For each test row, the `outputs` of a `LinearHead`.

    Attributes:
        C, ridge: the penalty that the head was given, or chose.
        halves: if the floor was asked for, the outputs of two more heads, each fitted on half the
            rows. Their discrepancy is what the luck of the training rows causes by itself.
    """

    outputs: np.ndarray
    classes: np.ndarray | None = None
    C: float | None = None
    ridge: float | None = None
    halves: tuple[np.ndarray, ...] = ()
    head: LinearHead | None = None

    @property
    def labels(self) -> np.ndarray:
        """A class for each row, or else whether it has each of several labels."""
        likeliest = self.outputs.argmax(axis=-1)
        return likeliest.astype(bool) if self.classes is None else self.classes[likeliest]

    def accuracy(self, truth: np.ndarray) -> float | None:
        """The share of the labelled rows that are wholly right, if there are any."""
        known = ~unlabelled(truth)
        right = self.labels[known] == np.asarray(truth)[known]
        return float(right.reshape(len(right), -1).all(axis=1).mean()) if known.any() else None

    def over(self, classes: np.ndarray | None) -> np.ndarray:
        """The outputs for more, sorted classes. One that no training row has gets 0."""
        if classes is None or self.classes is None:
            return self.outputs
        probabilities = np.zeros((len(self.outputs), len(classes)))
        probabilities[:, np.searchsorted(classes, self.classes)] = self.outputs
        return probabilities


def fit_head(
    train: Rows, y: np.ndarray, test: Rows, head: Head, floor: bool = False, groups: Groups = None
) -> Predictions:
    """Fit `head` on the training rows and their labels or targets `y`, and apply it.

    Rows whose labels are masked are left out.
    """
    train, y, groups = _labelled(train, y, groups)
    fitted = fit_linear(train, y, head, groups)
    whole = Predictions(fitted.outputs(test), fitted.classes, fitted.C, fitted.ridge, head=fitted)
    return add_floor(whole, train, y, test, head, groups) if floor else whole


def add_floor(
    whole: Predictions, train: Rows, y: np.ndarray, test: Rows, head: Head, groups: Groups = None
) -> Predictions:
    """Add the `halves`, which are fitted with the penalty that all rows chose."""
    train, y, groups = _labelled(train, y, groups)
    head = replace(head, C=whole.C or 1.0, ridge=whole.ridge or 0.0)
    labels = np.zeros(len(y), int) if whole.C is None else strata(y)
    if groups is not None:
        first = held_groups(groups, labels, 0.5, head.seed)
    elif whole.C is None:
        first = np.random.default_rng(head.seed).permutation(len(y)) % 2 == 0
    else:
        # Each class is halved. Alternating the half that takes its odd row keeps the halves equal.
        first = (places_in_class(labels, head.seed) + labels) % 2 == 0
    halves = (
        fit_head(subset(train, rows), y[rows], test, head).over(whole.classes)
        for rows in map(np.flatnonzero, (first, ~first))
    )
    return replace(whole, halves=tuple(halves))


def _labelled(rows: Rows, y: np.ndarray, groups: Groups) -> tuple[Rows, np.ndarray, Groups]:
    if not np.ma.is_masked(y):
        return rows, np.asarray(y), groups
    if len(kept := np.flatnonzero(~unlabelled(y))) < 2:
        raise InputError(
            f"{len(kept)} rows of {rows.name} have a label. A head needs at least two."
        )
    groups = None if groups is None else groups[kept]
    return subset(rows, kept), np.asarray(y)[kept], groups
