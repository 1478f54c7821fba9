"""Open the training and test rows of some representations, and their labels in each task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repdiff.comparison.splits import group_duplicates
from repdiff.errors import InputError
from repdiff.measures.duplicates import groups_of_labelled
from repdiff.measures.heads import Head
from repdiff.readers.labels import open_groups, open_labels
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.opening import is_zarr, open_input
from repdiff.readers.source import Source, format_names
from repdiff.rows import Rows
from repdiff.samples.dataset import Dataset
from repdiff.samples.holdout import warn_if_groups_shared
from repdiff.samples.join import ReadOptions, choose_reference, join_rows, join_values
from repdiff.samples.opening import open_dataset


@dataclass(frozen=True, eq=False)
class JoinedInputs:
    """Some representations of the same samples. Each of `features` has a row for each sample."""

    data: Dataset
    features: list[Rows]
    sources: Mapping[str, Source]

    def groups_for(self, y: np.ndarray) -> np.ndarray | None:
        """Return the groups that a head on these labels keeps together."""
        if self.data.duplicates is None:
            return self.data.groups
        return groups_of_labelled(self.data.duplicates, ~unlabelled(y))


@dataclass(frozen=True, eq=False)
class TaskLabels:
    """The labels or targets of the training and the test rows, and any names of their columns."""

    train: np.ndarray
    test: np.ndarray
    names: tuple[str, ...] | None


def open_splits(
    train: Sequence[Any],
    test: Sequence[Any],
    head: Head,
    pool: str | Mapping[str, str],
    mask: Sequence[Any] | None,
    third: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
) -> tuple[JoinedInputs, JoinedInputs, dict[str | None, TaskLabels]]:
    """Check and join two triples (a, b, y). `third` is the training and test rows of a c.

    Return the training rows, the test rows, and each task's labels. A lone task is named None.
    """
    for keyword, given in (("mask", mask), ("versus", third), ("groups", groups)):
        if given is not None and not is_pair(given):
            raise InputError(f"With heads, {keyword} must be a pair: (training, test).")
    splits, tasks = [], []
    for i, (part, (a, b, y)) in enumerate((("train", train), ("test", test))):
        inputs = {"a": a, "b": b} | ({} if third is None else {"versus": third[i]})
        reading = ReadOptions(pool, None if mask is None else mask[i])
        splits.append(open_split(inputs, reading, groups and groups[i], f" in {part}"))
        tasks.append(y if isinstance(y, Mapping) and not is_zarr(y) else {None: y})
        if not tasks[-1]:
            raise InputError(f"y in {part} names no task. Give at least one.")
    fitting, testing = splits
    if fitting.data.groups is not None and testing.data.groups is not None:
        warn_if_groups_shared(fitting.data.groups, testing.data.groups)
    if set(tasks[0]) != set(tasks[1]):
        raise InputError(
            f"The training labels have the tasks {list(tasks[0])} and the test labels "
            f"{list(tasks[1])}. Give both the same."
        )
    for key, source in fitting.sources.items():
        check_columns(source, testing.sources[key])
    labels = {}
    for name in tasks[0]:
        title = "y" if name is None else f"y[{name!r}]"
        given = [
            (y[name], f"{title} in {part}", split.data.count)
            for y, part, split in zip(tasks, ("train", "test"), splits, strict=True)
        ]
        y, y_test = open_task(given, head.kind)
        labels[name] = TaskLabels(_join(fitting, y), _join(testing, y_test), y.columns)
    if fitting.data.groups is None and testing.data.groups is None:
        fitting, testing = (
            replace(split, data=replace(split.data, groups=duplicates, duplicates=duplicates))
            for split, duplicates in zip(
                splits, group_duplicates(fitting.features, testing.features), strict=True
            )
        )
    return fitting, testing, labels


def check_triples(train: Any, test: Any) -> None:
    """Refuse anything else with the form of a call."""
    for part, triple in (("train", train), ("test", test)):
        if not isinstance(triple, tuple | list) or len(triple) != 3:
            raise InputError(
                f"{part} must be a triple (a, b, y): two representations and labels. Heads are "
                "fitted on some rows and compared on others, so pass train=(a[:n], b[:n], y[:n]) "
                "and test=(a[n:], b[n:], y[n:])."
            )


def is_pair(given: Any) -> bool:
    """Whether an argument has one part for the training rows and one for the test rows."""
    return isinstance(given, tuple | list) and len(given) == 2


def open_split(
    inputs: Mapping[str, Any], reading: ReadOptions, groups: Any, where: str = ""
) -> JoinedInputs:
    """Open and join some inputs and their groups. `where` ends each input's name."""
    reading.check_names(list(inputs))
    sources = {key: open_input(x, f"{key}{where}", "features") for key, x in inputs.items()}
    features, ids = join_rows(sources, reading)
    reference, count = choose_reference(sources.values()), features[0].count
    # Pooling by position makes more samples than the reference has rows.
    data = open_dataset(replace(reference, values=np.empty((count, 0)), ids=ids))
    joined = JoinedInputs(data, features, sources)
    if groups is None:
        return joined
    grouping = _join(joined, open_groups(groups, f"groups{where}", count))
    return replace(joined, data=replace(data, groups=grouping))


def _join(inputs: JoinedInputs, column: Source) -> np.ndarray:
    assert inputs.data.reference is not None
    return join_values(inputs.data.reference, column, inputs.sources.values())


def open_task(parts: Sequence[tuple[Any, str, int]], kind: str) -> list[Source]:
    """Open the training labels or targets, and those of any test rows, which must be alike."""
    if kind == "regression":
        train, *tests = (open_input(y, name, "targets", count) for y, name, count in parts)
    else:
        train, *tests = open_labels(parts, several=kind == "multilabel")
    for test in tests:
        check_columns(train, test)
        _check_alike(train, test, kind)
    return [train, *tests]


def check_columns(train: Source, test: Source) -> None:
    """Refuse test features that a head would take in another order than it was fitted on."""
    if train.columns != test.columns and set(train.columns or ()) == set(test.columns or ()):
        raise InputError(
            f"{train.name} and {test.name} have their columns in different orders. Give the test "
            "columns the order of the training columns."
        )


def _check_alike(train: Source, test: Source, kind: str) -> None:
    if train.values.shape[1:] != test.values.shape[1:]:
        raise InputError(
            f"The training targets have shape {train.values.shape} and the test targets "
            f"{test.values.shape}. Give both the same columns."
        )
    if kind == "regression":
        return
    if train.values.ndim > 1:
        if train.columns and test.columns and train.columns != test.columns:
            raise InputError(
                f"{train.name} has the labels {format_names(train.columns)}, and {test.name} has "
                f"{format_names(test.columns)}. Give both the same columns."
            )
        return
    seen, asked = (np.ma.compressed(np.asanyarray(each.values)).tolist() for each in (train, test))
    if seen and asked and not set(seen) & set(asked):
        raise InputError(
            f"No test label (such as {asked[0]!r}) is among the training labels (such as "
            f"{seen[0]!r}), so both accuracies would be 0. Code both in the same way, or give "
            "None for each test label."
        )
    _refuse_other_coding(set(seen), set(asked))


def _refuse_other_coding(seen: set[Any], asked: set[Any]) -> None:
    """Refuse test labels that are the training labels in another case, or shifted by one.

    A test class that the training labels simply lack is allowed.
    """
    spelt = {label.strip().casefold(): label for label in seen if isinstance(label, str)}
    for label in sorted(label for label in asked - seen if isinstance(label, str)):
        if (twin := spelt.get(label.strip().casefold())) is not None:
            raise InputError(
                f"The test label {label!r} is no training label, but {twin!r} is, so its samples "
                "would all count as wrong. Spell both in the same way."
            )
    if not any(isinstance(label, str) for label in seen | asked):
        for step in (1, -1):
            if seen and asked == {label + step for label in seen}:
                raise InputError(
                    f"The training labels run from {min(seen):g} to {max(seen):g}, and the test "
                    f"labels from {min(asked):g} to {max(asked):g}. Number both in the same way."
                )
