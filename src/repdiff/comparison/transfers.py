"""How the heads on two representations differ, task by task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from repdiff.comparison.heads import Predictions, fit_head
from repdiff.comparison.intervals import excess
from repdiff.comparison.tasks import MatchedRows
from repdiff.measures.discrepancy import label_differences, td_cls, td_soft, td_sq
from repdiff.measures.heads import Groups, Head
from repdiff.measures.intervals import Estimate
from repdiff.measures.maps import ridge_map
from repdiff.rows import MOST_VALUES, Rows, as_rows


@dataclass(frozen=True, eq=False)
class Transfer:
    """How two heads differ on the test inputs. What a kind of task does not have is None.

    Attributes:
        td_cls: the share of test inputs that get different labels.
        td_soft: the mean total variation distance between the class probabilities.
        td_kept: at equal widths, the share whose label changes when a's head is given b.
        td_aligned: with `floor=True`, the same after a ridge map from b to a.
        td_excess: with `floor=True`, how far `td_cls` exceeds the luck of the training rows: its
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


def transfer_of(train: MatchedRows, test: MatchedRows, head: Head, floor: bool) -> Transfer:
    """The result of the only task, or of the worst one with all of them beside it."""
    aligned = None
    if floor and head.kind != "regression":
        aligned = aligned_with(train.features, test.features[1], head.seed, train.groups)
    results = {name: _one_task(train, test, name, head, floor, aligned) for name in train.labels}
    if None in results:
        return results[None]
    named = {name: each for name, each in results.items() if name is not None}
    worst = max(named.values(), key=lambda each: each.td_cls or each.td_sq or 0)
    softs = [each.td_soft for each in named.values() if each.td_soft is not None]
    return replace(worst, td_soft=max(softs, default=None), tasks=named)


def aligned_with(train: Sequence[Rows], tests: Rows, seed: int, groups: Groups) -> Rows | None:
    """The test rows of b in a's space. It needs no labels, so it serves every task."""
    a, b = train
    if max(a.width * b.width, a.width * tests.count) > MOST_VALUES:
        return None
    mapping = ridge_map(a, b, seed, groups)
    return as_rows(mapping.outputs(tests), f"{tests.name}, aligned")


def _one_task(
    train: MatchedRows,
    test: MatchedRows,
    name: str | None,
    head: Head,
    floor: bool,
    aligned: Rows | None,
) -> Transfer:
    a, b = (
        fit_head(x, train.labels[name], x_test, head, floor, train.groups)
        for x, x_test in zip(train.features, test.features, strict=True)
    )
    regression = head.kind == "regression"
    truth = test.labels[name]
    result = _of_targets(a, b, truth) if regression else _of_classes(a, b, truth, train.names[name])
    if floor:
        tds = (td_sq,) if regression else (td_cls, td_soft)
        floor_a, floor_b = ({td.__name__: td(*each.halves) for td in tds} for each in (a, b))
        result = replace(result, floor_a=floor_a, floor_b=floor_b)
    if not regression:
        same_width = train.features[0].width == train.features[1].width
        result = replace(
            result,
            td_kept=_with_kept_head(a, test.features[1] if same_width else None),
            td_aligned=_with_kept_head(a, aligned),
            td_excess=excess(a, b, test.groups) if floor else None,
        )
    ids = test.samples.ids
    return replace(result, task=name, ids=None if ids is None else ids.to_numpy())


def _with_kept_head(old: Predictions, rows: Rows | None) -> float | None:
    return None if rows is None or old.head is None else td_cls(old.outputs, old.head.outputs(rows))


def _of_targets(a: Predictions, b: Predictions, truth: np.ndarray) -> Transfer:
    targets = truth.reshape(len(truth), -1)
    return Transfer(
        td_sq=td_sq(a.outputs, b.outputs),
        mse_a=td_sq(a.outputs, targets),
        mse_b=td_sq(b.outputs, targets),
        ridge_a=a.ridge,
        ridge_b=b.ridge,
        predicted_a=a.outputs.reshape(truth.shape),
        predicted_b=b.outputs.reshape(truth.shape),
    )


def _of_classes(
    a: Predictions, b: Predictions, truth: np.ndarray, names: tuple[str, ...] | None
) -> Transfer:
    disagree = label_differences(a.outputs, b.outputs)
    if truth.ndim == 1:
        clashes = pd.DataFrame({"class_a": a.labels[disagree], "class_b": b.labels[disagree]})
        confusions = clashes.value_counts().reset_index(name="count")
    else:
        names = names or tuple(map(str, range(truth.shape[1])))
        confusions = _by_label(a.labels, b.labels, names)
    return Transfer(
        td_cls=td_cls(a.outputs, b.outputs),
        td_soft=td_soft(a.outputs, b.outputs),
        accuracy_a=a.accuracy(truth),
        accuracy_b=b.accuracy(truth),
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
