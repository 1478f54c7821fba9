"""The linear heads that transferred discrepancy compares, and what they say of test rows."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import expit, softmax

from repdiff.errors import InputError, check_choice, warn
from repdiff.measures import logistic
from repdiff.measures.representation import Representation, principal_axes, warn_if_few_samples
from repdiff.measures.ridge import choose_ridge, ridge_weights
from repdiff.measures.whitening import silent_whitening, whitening
from repdiff.rows import Rows, checked_blocks
from repdiff.samples.holdout import draw_folds, strata

# The group of each training row, which keeps it on one side of any draw.
Groups = np.ndarray | None


@dataclass(frozen=True)
class Head:
    """How a head is fitted."""

    kind: str = "classification"
    C: float | str = 1.0
    scaling: str = "scalar"
    rank_tol: float | None = None
    seed: int = 0
    ridge: float | str = 0.0

    def __post_init__(self) -> None:
        check_choice("task", self.kind, ("classification", "multilabel", "regression"))
        if self.ridge != 0 and not _is_penalty(self.ridge):
            raise InputError(f'ridge must be a number from 0 or "auto", not {self.ridge!r}.')
        if not _is_penalty(self.C):
            raise InputError(f'C must be a positive number or "auto", not {self.C!r}.')
        check_choice("scaling", self.scaling, ("scalar", "whiten"))
        if self.kind != "regression" and self.ridge:
            raise InputError('ridge is for task="regression". The penalty of a classifier is C.')
        if self.kind == "regression" and (
            self.C != 1 or (self.scaling != "scalar" and not self.ridge)
        ):
            raise InputError(
                "A least-squares head has no penalty but ridge, such as ridge=1. Leave out C, and "
                "give scaling only with a ridge."
            )


def _is_penalty(given: object) -> bool:
    return given == "auto" or (isinstance(given, Real) and 0 < float(given) < math.inf)


@dataclass(frozen=True, eq=False)
class LinearHead:
    """The map x ↦ (x − mean) @ weights + bias.

    A logistic head has the inverse penalty `C`. It adds a softmax over its ascending `classes`, or
    without those a sigmoid for each of several labels. A least-squares head has a `ridge`.
    """

    mean: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    classes: np.ndarray | None = None
    C: float | None = None
    ridge: float | None = None

    def outputs(self, rows: Rows) -> np.ndarray:
        """Targets or class probabilities, or n × labels × 2 probabilities of absent and present."""
        if rows.width != len(self.mean):
            raise InputError(
                f"{rows.name} has {rows.width} features, but its head was fitted on "
                f"{len(self.mean)}. Take training and test features from the same layer."
            )
        blocks = [(block - self.mean) @ self.weights for block in checked_blocks(rows)]
        scores = np.concatenate(blocks) + self.bias
        if self.classes is not None:
            return softmax(scores, axis=1)
        return scores if self.C is None else expit(np.stack([-scores, scores], axis=2))


def fit_linear(rows: Rows, y: np.ndarray, head: Head, groups: Groups = None) -> LinearHead:
    """Fit `head` on the rows and their labels or targets `y`."""
    if rows.count != len(y) or rows.count < 2:
        raise InputError(
            f"{rows.name} has {rows.count} rows for {len(y)} labels. A head needs one label for "
            "each row, and at least two rows."
        )
    fit = _least_squares if head.kind == "regression" else _logistic
    return fit(Representation(rows), y, head, groups)


def _least_squares(
    features: Representation, y: np.ndarray, head: Head, groups: Groups
) -> LinearHead:
    """Minimise ‖y − ŷ‖² + ridge ‖W‖² with a free bias, for each column of y.

    Without a ridge, that is on the numerical rank of x.
    """
    targets = y.reshape(len(y), -1).astype(np.float64)
    bias = targets.mean(axis=0)
    if not head.ridge:
        basis = whitening(features, head.rank_tol).matrix
        remedy = 'A least-squares head fits that noise: use more samples, or ridge="auto".'
        warn_if_few_samples(features, remedy)
        weights = basis @ (features.times(basis).T @ (targets - bias))
        return LinearHead(features.moments.mean, weights, bias, ridge=0.0)
    z = features.times(basis := _scaled_basis(features, head))
    if head.ridge == "auto":
        if not (folds := draw_folds(np.zeros(len(y)), groups, head.seed)).any():
            raise InputError('ridge="auto" needs more than one group. Give a number.')
        ridge = choose_ridge(z, targets, folds)
    else:
        ridge = float(head.ridge)
    weights = basis @ ridge_weights(z, targets - bias, ridge)
    return LinearHead(features.moments.mean, weights, bias, ridge=ridge)


def _logistic(features: Representation, y: np.ndarray, head: Head, groups: Groups) -> LinearHead:
    """Minimise Σ cross-entropy + ‖W‖² / 2C, for the classes of y or for each of its columns.

    `C="auto"` takes the C with the least loss on a fifth of the rows, drawn with `seed`, and then
    fits on all rows.
    """
    if y.ndim == 2:
        return _for_each_label(features, y, head, groups)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The training labels have a single class, {classes.tolist()[0]!r}. A head needs "
            "at least two."
        )
    ((weights, bias),), chosen = _solved(features, [labels], labels, head, groups)
    return LinearHead(features.moments.mean, weights, bias, classes, chosen)


def _for_each_label(
    features: Representation, y: np.ndarray, head: Head, groups: Groups
) -> LinearHead:
    """A label that all training rows have, or none, is predicted for all test rows, or none."""
    varying = np.flatnonzero((y != y[0]).any(axis=0))
    if not len(varying):
        raise InputError("All training rows have the same labels. A head needs some that differ.")
    solutions, chosen = _solved(features, list(y.T[varying].astype(int)), strata(y), head, groups)
    weights, bias = np.zeros((features.rows.width, y.shape[1])), np.where(y[0], np.inf, -np.inf)
    for label, (both, biases) in zip(varying, solutions, strict=True):
        weights[:, label], bias[label] = both[:, 1] - both[:, 0], biases[1] - biases[0]
    return LinearHead(features.moments.mean, weights, bias, C=chosen)


def _solved(
    features: Representation,
    problems: list[np.ndarray],
    classes: np.ndarray,
    head: Head,
    groups: Groups,
) -> tuple[list[tuple[np.ndarray, np.ndarray]], float]:
    """The weights and biases for each vector of labels, and the C that they share."""
    basis = _scaled_basis(features, head)
    z = logistic.Design((b @ basis for b in features.blocks()), len(classes), basis.shape[1])
    if head.C != "auto":
        chosen = float(head.C)
    elif (held := draw_folds(classes, groups, head.seed) == 4).any():
        chosen = logistic.choose_c(z, problems, held)
    else:
        raise InputError('C="auto" needs a class with at least 5 rows, or 5 groups. Give a number.')
    found = [logistic.solve(z, each, chosen, logistic.zeros_for(z, each)) for each in problems]
    if (gradient := max(left for _, left in found)) > 100 * logistic.TOLERANCE:
        raise InputError(
            f"The head on {features.name} did not converge (its gradient is {gradient:.0e}). "
            'Lower C, or use scaling="whiten".'
        )
    return [(basis @ solution[:, :-1].T, solution[:, -1]) for solution, _ in found], chosen


def _scaled_basis(features: Representation, head: Head) -> np.ndarray:
    """The map to the features that a penalty applies to, which it also makes uncorrelated.

    `scaling="scalar"` divides by the root of the mean column variance, and "whiten" gives every
    direction unit variance.
    """
    count = features.rows.count
    if head.scaling == "whiten":
        return whitening(features, head.rank_tol).matrix * np.sqrt(count)
    if head.ridge != "auto":
        _warn_if_dominated(features)
    basis = principal_axes(features)[1]
    basis = basis if features.frame is None else features.frame @ basis
    return basis * np.sqrt(count * features.rows.width) / features.moments.norm


def _warn_if_dominated(x: Representation) -> None:
    held = np.cumsum(principal_axes(x)[0][:3])
    if held[-1] < 0.995:
        return
    few = int(np.searchsorted(held, 0.995)) + 1
    if silent_whitening(x, None).rank >= 2 * few:
        warn(
            f"The {few} strongest direction(s) of {x.name} hold {held[few - 1]:.2%} of its "
            "variance, so the head's penalty all but silences the others. Use "
            'scaling="whiten", which no rescaling of the features can change.'
        )
