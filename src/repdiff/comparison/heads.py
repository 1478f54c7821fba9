"""Compare the predictions of two linear heads.

Every route takes the same two steps, `fitting.fit_head` and `compare_heads`. The workflow stores
the result of the first, so that one head serves all the pairs of its model.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from repdiff.comparison.fitting import Predictions, fit_halves, fit_head, labels_differ
from repdiff.comparison.units import FEWEST_GROUPS, number_groups
from repdiff.errors import InputError, warn
from repdiff.measures import discrepancy, intervals
from repdiff.measures.duplicates import groups_at
from repdiff.measures.heads import Groups, Head
from repdiff.measures.intervals import Estimate
from repdiff.measures.maps import ridge_map
from repdiff.rows import MOST_VALUES, Rows, as_rows, load, select
from repdiff.samples.dataset import Dataset
from repdiff.samples.holdout import hold_out, strata

TEST_SHARE = 0.5
# Each of these measures is the mean of a term that each test row has.
_ROW_TERMS = {
    "td_cls": discrepancy.label_differences,
    "td_soft": discrepancy.probability_differences,
    "td_sq": discrepancy.squared_differences,
}


def fit_with_floor(
    train: Rows, y: np.ndarray, test: Rows, head: Head, groups: Groups = None
) -> Predictions:
    """Fit a head as `fit_head` does, and two more for its noise floor."""
    return add_floor(fit_head(train, y, test, head, groups), train, y, test, head, groups)


def add_floor(
    whole: Predictions, train: Rows, y: np.ndarray, test: Rows, head: Head, groups: Groups = None
) -> Predictions:
    """Give predictions their noise floor. The other arguments are those that made them."""
    first, second = fit_halves(whole, train, y, test, head, groups)
    if head.kind == "regression":
        return replace(whole, floor=compare_heads(first, second, ["td_sq"]).values)
    floor = compare_heads(first, second, ["td_cls", "td_soft"]).values
    return replace(whole, floor=floor, halves=np.stack([first.labels, second.labels], axis=-1))


@dataclass(frozen=True, eq=False)
class HeadComparison:
    """How the heads on two representations, a and b, differ.

    Attributes:
        terms: for each measure, the term of each test row. Those of `accuracy_a` and `accuracy_b`
            say whether that head is right, and leave out rows without a label.
        floor_a, floor_b: each head's noise floor, if it has one.
    """

    terms: Mapping[str, np.ndarray]
    floor_a: Mapping[str, float] | None
    floor_b: Mapping[str, float] | None

    @property
    def values(self) -> dict[str, float]:
        """Each measure, which is the mean of its terms. One that has no terms is left out."""
        return {name: float(np.mean(terms)) for name, terms in self.terms.items() if len(terms)}


def compare_heads(
    a: Predictions,
    b: Predictions,
    measures: Iterable[str],
    truth: np.ndarray | None = None,
    swapped: Mapping[str, Rows] | None = None,
) -> HeadComparison:
    """Compare two heads on the same test rows, in no more ways than are asked for.

    Args:
        measures: any of td_cls, td_soft, td_sq and td_excess. The last needs both noise floors.
        truth: the test rows' labels, which add the accuracies, or their targets, which add
            `mse_a` and `mse_b`.
        swapped: the result of `swap_features`, which adds td_kept and td_aligned.
    """
    terms = {
        name: _excess_terms(a, b) if name == "td_excess" else _ROW_TERMS[name](a.outputs, b.outputs)
        for name in measures
    }
    for name, features in (swapped or {}).items():
        assert a.head is not None
        terms[name] = discrepancy.label_differences(a.outputs, a.head.outputs(features))
    if truth is not None and a.ridge is None:
        terms |= {"accuracy_a": a.are_right(truth), "accuracy_b": b.are_right(truth)}
    elif truth is not None:
        targets = truth.reshape(len(truth), -1)
        terms["mse_a"] = discrepancy.squared_differences(a.outputs, targets)
        terms["mse_b"] = discrepancy.squared_differences(b.outputs, targets)
    return HeadComparison(terms, a.floor, b.floor)


def swap_features(
    train: Sequence[Rows], test_b: Rows, seed: int, groups: Groups, *, align: bool
) -> dict[str, Rows]:
    """Return b's test rows in each form that a's head can take, under the name of its measure.

    td_kept takes them as they are, at equal widths. With `align`, td_aligned takes them after a
    ridge map from b to a, if that fits into memory. Neither needs labels, so both serve any task.
    """
    a, b = train
    swapped = {"td_kept": test_b} if a.width == b.width else {}
    if align and a.width * max(b.width, test_b.count) <= MOST_VALUES:
        mapped = ridge_map(a, b, seed, groups).outputs(test_b)
        swapped["td_aligned"] = as_rows(mapped, f"{test_b.name}, aligned")
    return swapped


def estimate_td(found: HeadComparison, name: str, groups: Groups, level: float = 0.95) -> Estimate:
    """Give one TD its interval over the test rows, or over their groups.

    Only td_excess takes `groups` in any form. For the others, they are numbers from 0.
    """
    terms = found.terms[name]
    if name == "td_excess":
        if len(terms if groups is None else np.unique(groups)) < FEWEST_GROUPS:
            return Estimate(float(terms.mean()), -1.0, 1.0)
        return intervals.mean(terms, level, number_groups(groups))
    if terms.dtype == bool:
        return intervals.share(terms, level, groups)
    estimate = intervals.positive_mean(terms, level, groups)
    return replace(estimate, high=min(estimate.high, 1.0)) if name == "td_soft" else estimate


def _excess_terms(a: Predictions, b: Predictions) -> np.ndarray:
    assert a.halves is not None
    assert b.halves is not None
    first, second = ([each[..., 0], each[..., 1]] for each in (a.halves, b.halves))
    return discrepancy.excess_differences(first, second, labels_differ)


@dataclass(frozen=True, eq=False)
class HeldOutComparison:
    """Two heads that were fitted on some labelled samples, compared on the others.

    Attributes:
        estimates: td_cls, td_excess, td_kept and td_aligned, as far as each can be had, with
            95 % intervals.
        right_old, right_new: for each test sample, whether that head is right.
        groups: the group of each test sample, if they have groups.
        train, test: the places of the training and the test samples.
        share: the share of each class, or of the groups, that was held out.
    """

    estimates: dict[str, Estimate]
    right_old: np.ndarray
    right_new: np.ndarray
    groups: np.ndarray | None
    train: np.ndarray
    test: np.ndarray
    share: float


def check_test_share(share: object) -> None:
    if not (isinstance(share, Real) and 0 < float(share) < 1):
        raise InputError(f"test_share must be between 0 and 1, not {share!r}.")


def split_for_heads(data: Dataset, share: float = TEST_SHARE) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the training and the test samples, if heads can be fitted on them.

    It reads no features, so it can refuse a comparison before any model runs.
    """
    train, test = hold_out(data, share, 0)
    if len(set(strata(np.asarray(data.labels)[train]))) < 2 or len(test) < 2:
        raise InputError("Heads need at least two classes, with several samples each. Give more.")
    return train, test


def compare_heads_on(
    old: Rows, new: Rows, data: Dataset, share: float = TEST_SHARE
) -> HeldOutComparison:
    """Hold out some samples, fit a head on each representation of the rest, and compare the two.

    `old` and `new` have a row for each sample of `data`, whose `labels` are the task. Its
    `groups`, if it has any, are numbers from 0. Without them, each sample is a group with its
    duplicates.
    """
    parts, head = split_for_heads(data, share), Head()
    loaded = [(rows, load(rows)) for rows in (old, new)]
    train, test = ([select(rows, matrix, part) for rows, matrix in loaded] for part in parts)
    y, truth = (np.asarray(data.labels)[part] for part in parts)
    train_groups, test_groups = (groups_at(data.groups, data.duplicates, part) for part in parts)

    heads = [fit_head(train[side], y, test[side], head, groups=train_groups) for side in (0, 1)]
    measures = ["td_cls"]
    try:
        heads = [add_floor(heads[i], train[i], y, test[i], head, train_groups) for i in (0, 1)]
        measures.append("td_excess")
    except InputError as error:
        warn(f"There is no td_excess, as half of the training rows give no head: {error}")
    swapped = swap_features(train, test[1], head.seed, train_groups, align=True)
    found = compare_heads(heads[0], heads[1], measures, truth, swapped)

    estimates = {name: estimate_td(found, name, test_groups) for name in [*measures, *swapped]}
    right = found.terms["accuracy_a"], found.terms["accuracy_b"]
    return HeldOutComparison(estimates, *right, test_groups, *parts, share)
