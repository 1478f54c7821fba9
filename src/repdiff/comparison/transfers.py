"""How the heads on two representations differ, task by task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.fitting import Predictions, fit_head
from repdiff.comparison.heads import compare_heads, estimate_td, fit_with_floor, swap_features
from repdiff.comparison.tasks import JoinedInputs, TaskLabels
from repdiff.measures.heads import Groups, Head
from repdiff.measures.intervals import Estimate
from repdiff.rows import Rows


@dataclass(frozen=True, eq=False)
class Transfer:
    """How two heads differ on the test inputs. What a kind of task does not have is None.

    Attributes:
        td_cls: the share of test inputs that get different labels.
        td_soft: the mean total variation distance between the class probabilities.
        td_kept: at equal widths, the share whose label changes when a's head is given b.
        td_aligned: with `floor=True`, the same after a ridge map from b to a.
        td_excess: with `floor=True`, how far `td_cls` exceeds the noise floor: its
            `value`, and the `low` and `high` of a 95 % interval over test inputs or groups.
        td_sq: for regression, the mean squared difference between the predictions.
        accuracy_a, accuracy_b: the share of labelled test inputs that each head gets right.
        mse_a, mse_b: for regression, each head's mean squared error.
        C_a, C_b: the inverse penalty of each logistic head.
        ridge_a, ridge_b: for regression, the penalty of each head.
        disagree: for each test input, whether the labels differ.
        predicted_a, predicted_b: each head's label, or targets, for each test input.
        confusions: the columns class_a, class_b and count, commonest disagreement first. With
            several labels for each sample: label, only_a, only_b and count.
        label_names: with several labels for each sample, the columns of `predicted_a` and `_b`.
        ids: the ids of the test inputs, if they have any.
        floor_a, floor_b: with `floor=True`, each TD between two heads on that one representation,
            fitted on disjoint halves of the training rows.
        task, tasks: with several tasks, the one with the largest `td_cls` or `td_sq`, and the
            result of each. The other fields describe `task`, but `td_soft` is the largest of all.
    """

    td_cls: float | None = None
    td_soft: float | None = None
    td_sq: float | None = None
    accuracy_a: float | None = None
    accuracy_b: float | None = None
    mse_a: float | None = None
    mse_b: float | None = None
    C_a: float | None = None
    C_b: float | None = None
    disagree: np.ndarray | None = field(default=None, repr=False)
    predicted_a: np.ndarray | None = field(default=None, repr=False)
    predicted_b: np.ndarray | None = field(default=None, repr=False)
    confusions: pd.DataFrame | None = field(default=None, repr=False)
    ids: np.ndarray | None = field(default=None, repr=False)
    floor_a: Mapping[str, float] | None = None
    floor_b: Mapping[str, float] | None = None
    task: str | None = None
    tasks: Mapping[str, "Transfer"] | None = field(default=None, repr=False)
    ridge_a: float | None = None
    ridge_b: float | None = None
    label_names: tuple[str, ...] | None = field(default=None, repr=False)
    td_kept: float | None = None
    td_aligned: float | None = None
    td_excess: Estimate | None = None


def measure_transfer(
    train: JoinedInputs,
    test: JoinedInputs,
    tasks: Mapping[str | None, TaskLabels],
    head: Head,
    floor: bool,
) -> Transfer:
    """Return the result of the only task, or of the worst one with all of them beside it."""
    swapped, groups = {}, train.data.groups
    if head.kind != "regression":
        swapped = swap_features(train.features, test.features[1], head.seed, groups, align=floor)
    ids = None if test.data.index.ids is None else test.data.ids
    fit, results = fit_with_floor if floor else fit_head, {}
    for name, task in tasks.items():
        a, b = (
            fit(x, task.train, x_test, head, train.groups_for(task.train))
            for x, x_test in zip(train.features, test.features, strict=True)
        )
        if head.kind == "regression":
            found = _compare_regressions(a, b, task.test)
        else:
            found = _compare_classifiers(a, b, task, swapped, test.data.groups)
        results[name] = replace(found, task=name, ids=ids)
    if None in results:
        return results[None]
    named = {name: each for name, each in results.items() if name is not None}
    worst = max(named.values(), key=lambda each: each.td_cls or each.td_sq or 0)
    softs = [each.td_soft for each in named.values() if each.td_soft is not None]
    return replace(worst, td_soft=max(softs, default=None), tasks=named)


def _compare_regressions(a: Predictions, b: Predictions, truth: np.ndarray) -> Transfer:
    found = compare_heads(a, b, ["td_sq"], truth)
    values: dict[str, Any] = found.values
    return Transfer(
        **values,
        floor_a=found.floor_a,
        floor_b=found.floor_b,
        ridge_a=a.ridge,
        ridge_b=b.ridge,
        predicted_a=a.outputs.reshape(truth.shape),
        predicted_b=b.outputs.reshape(truth.shape),
    )


def _compare_classifiers(
    a: Predictions, b: Predictions, task: TaskLabels, swapped: Mapping[str, Rows], groups: Groups
) -> Transfer:
    measures = ["td_cls", "td_soft", *(["td_excess"] if a.floor else [])]
    found = compare_heads(a, b, measures, task.test, swapped)
    values: dict[str, Any] = found.values
    if a.floor:
        values["td_excess"] = estimate_td(found, "td_excess", groups)
    disagree, names = found.terms["td_cls"], task.names
    if task.test.ndim == 1:
        clashes = pd.DataFrame({"class_a": a.labels[disagree], "class_b": b.labels[disagree]})
        confusions = clashes.value_counts().reset_index(name="count")
    else:
        names = names or tuple(map(str, range(task.test.shape[1])))
        confusions = _by_label(a.labels, b.labels, names)
    return Transfer(
        **values,
        floor_a=found.floor_a,
        floor_b=found.floor_b,
        C_a=a.C,
        C_b=b.C,
        disagree=disagree,
        predicted_a=a.labels,
        predicted_b=b.labels,
        confusions=confusions,
        label_names=names,
    )


def _by_label(a: np.ndarray, b: np.ndarray, names: tuple[str, ...]) -> pd.DataFrame:
    counts = {"only_a": a & ~b, "only_b": b & ~a, "count": a != b}
    table = pd.DataFrame({"label": names} | {key: rows.sum(axis=0) for key, rows in counts.items()})
    return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)
