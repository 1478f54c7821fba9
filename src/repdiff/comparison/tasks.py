"""Training and test rows of some representations, given or held out, and their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from repdiff.comparison.heads import Predictions, add_floor, fit_head
from repdiff.errors import InputError, warn
from repdiff.measures.heads import Head
from repdiff.readers.labels import open_groups, open_labels
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.opening import is_zarr, open_input
from repdiff.readers.source import Source, format_names
from repdiff.rows import Rows
from repdiff.samples.holdout import held_groups, strata, stratified_by_id, warn_if_groups_shared
from repdiff.samples.join import ReadOptions, choose_reference, join_rows, match_order

_ENOUGH_TEST_ROWS = 100


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """Matching rows of some representations, and labels by task. A lone task is named None.

    Attributes:
        samples: stands for the rows, with their ids.
        names: for each task, the names of its columns, if they have any.
    """

    features: list[Rows]
    samples: Source
    sources: Mapping[str, Source]
    groups: np.ndarray | None
    labels: dict[str | None, np.ndarray] = field(default_factory=dict)
    names: dict[str | None, tuple[str, ...] | None] = field(default_factory=dict)


def open_splits(
    train: Sequence[Any],
    test: Sequence[Any],
    head: Head,
    pool: str | Mapping[str, str],
    mask: Sequence[Any] | None,
    third: Sequence[Any] | None = None,
    groups: Sequence[Any] | None = None,
) -> tuple[MatchedRows, MatchedRows]:
    """Check and align two triples (a, b, y). `third` is the training and test rows of a c."""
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
    if fitting.groups is not None and testing.groups is not None:
        warn_if_groups_shared(fitting.groups, testing.groups)
    if set(tasks[0]) != set(tasks[1]):
        raise InputError(
            f"The training labels have the tasks {list(tasks[0])} and the test labels "
            f"{list(tasks[1])}. Give both the same."
        )
    for key, source in fitting.sources.items():
        check_columns(source, testing.sources[key])
    for name in tasks[0]:
        title = "y" if name is None else f"y[{name!r}]"
        given = [
            (y[name], f"{title} in {part}", split.samples.count)
            for y, part, split in zip(tasks, ("train", "test"), splits, strict=True)
        ]
        for split, source in zip(splits, _open_task(given, head.kind), strict=True):
            split.labels[name] = labels_like(split.samples, source)
            split.names[name] = source.columns
    return fitting, testing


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
) -> MatchedRows:
    """Matching rows and their groups, as yet without labels. `where` ends each input's name."""
    reading.check_names(list(inputs))
    sources = {key: open_input(x, f"{key}{where}", "features") for key, x in inputs.items()}
    features, ids = join_rows(sources, reading)
    reference, count = choose_reference(sources.values()), features[0].count
    samples = replace(reference, values=np.empty((count, 0)), ids=ids)
    if groups is not None:
        groups = labels_like(samples, open_groups(groups, f"groups{where}", count))
    return MatchedRows(features, samples, sources, groups)


def _open_task(parts: Sequence[tuple[Any, str, int]], kind: str) -> list[Source]:
    """The training labels or targets, and those of any test rows, which must be of their kind."""
    if kind == "regression":
        train, *tests = (open_input(y, name, "targets", count) for y, name, count in parts)
    else:
        train, *tests = open_labels(parts, several=kind == "multilabel")
    for test in tests:
        check_columns(train, test)
        _check_alike(train, test, kind)
    return [train, *tests]


def labels_like(reference: Source, labels: Source) -> np.ndarray:
    """The label or target of each row of `leader`."""
    values, order = np.asanyarray(labels.values), match_order(reference, labels)
    return values if order is None else values[order]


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
        warn(
            f"No test label (such as {asked[0]!r}) is among the training labels (such as "
            f"{seen[0]!r}), so both accuracies are 0. Code both in the same way."
        )


@dataclass(frozen=True)
class HeadOptions:
    """Paths of labels, and of test rows by input. Without those, a `share` is held out."""

    head: Head
    labels: str
    share: float
    tests: Mapping[str, str]
    test_labels: str | None
    test_reading: ReadOptions
    groups: str | None = None
    test_groups: str | None = None


@dataclass(frozen=True, eq=False)
class Part:
    """The samples `chosen` of labelled inputs, counted in the order of `leader`."""

    sources: Mapping[str, Source]
    reading: ReadOptions
    reference: Source
    chosen: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None

    def only(self, rows: np.ndarray) -> "Part":
        """Some of the labelled rows."""
        if not len(rows):
            raise InputError(
                f"No sample of {self.reference.name} has a label. Give some of them one."
            )
        labels = np.asarray(self.labels)[rows]
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, chosen=self.chosen[rows], labels=labels, groups=groups)

    def rows(self, key: str) -> Rows:
        source = self.sources[key]
        order = match_order(self.reference, source)
        rows = self.reading.rows(key, source, self.chosen if order is None else order[self.chosen])
        if rows.count != len(self.chosen):
            raise InputError(
                f'{source.name} has labels for samples, not for positions. Use pool="mean".'
            )
        return rows


def _labelled(
    sources: Mapping[str, Source], labels: Source, reading: ReadOptions, groups: str | None = None
) -> Part:
    """All samples, with their labels and groups in the order of the source that leads."""
    reference = choose_reference(sources.values())

    def ordered(column: Source) -> np.ndarray:
        values = labels_like(reference, column)
        if column.ids is None and reference.ids is not None:
            named = (each.ids.map(str) for each in sources.values() if each.ids is not None)
            if not all(map(reference.ids.map(str).equals, named)):
                warn(
                    f"{column.name} has no ids, and the inputs differ in their rows, so its rows "
                    f"were taken in the order of {reference.name}. Give it ids."
                )
        return values

    grouping = None if groups is None else ordered(open_groups(groups, groups, reference.count))
    return Part(sources, reading, reference, np.arange(reference.count), ordered(labels), grouping)


def parts(
    sources: Mapping[str, Source], task: HeadOptions, reading: ReadOptions
) -> tuple[Part, Part]:
    """Training and test rows, with a warning of what makes every TD on them doubtful."""
    reading = replace(reading, subsample=None)
    if task.test_labels is None:
        train, test = held_out(
            sources, task.labels, task.labels, reading, task.share, task.head, task.groups
        )
    else:
        tests = {key: open_input(task.tests[key], task.tests[key], "features") for key in sources}
        given = [(task.labels, task.labels, choose_reference(sources.values()).count)]
        given.append((task.test_labels, task.test_labels, choose_reference(tests.values()).count))
        labels, test_labels = _open_task(given, task.head.kind)
        train = _labelled(sources, labels, reading, task.groups)
        train = train.only(np.flatnonzero(~unlabelled(train.labels)))
        test = _labelled(tests, test_labels, task.test_reading, task.test_groups)
        if train.groups is not None and test.groups is not None:
            warn_if_groups_shared(train.groups, test.groups)
    if len(test.labels) < _ENOUGH_TEST_ROWS:
        warn(
            f"The heads are compared on only {len(test.labels)} test rows, so td_cls moves in "
            f"steps of {1 / len(test.labels):.1%}. Use more samples."
        )
    return train, test


def held_out(
    sources: Mapping[str, Source],
    labels: Any,
    name: str,
    reading: ReadOptions,
    share: float,
    head: Head,
    groups: str | None = None,
) -> tuple[Part, Part]:
    """Training and test rows, by a draw among the samples that have one of the `labels`."""
    (opened,) = _open_task([(labels, name, choose_reference(sources.values()).count)], head.kind)
    whole = _labelled(sources, opened, reading, groups)
    known = whole.only(np.flatnonzero(~unlabelled(whole.labels)))
    if known.groups is not None:
        held = held_groups(known.groups, strata(known.labels), share, head.seed)
        return known.only(np.flatnonzero(~held)), known.only(np.flatnonzero(held))
    ids = None if whole.reference.ids is None else whole.reference.ids[known.chosen]
    train, test = stratified_by_id(strata(known.labels), ids, share, head.seed)
    return known.only(train), known.only(test)


def fit(key: str, train: Part, test: Part, head: Head, floor: bool) -> Predictions:
    """The head on one of the inputs. Only a warning tells of a floor that cannot be had."""
    check_columns(train.sources[key], test.sources[key])
    x, x_test = train.rows(key), test.rows(key)
    found = fit_head(x, train.labels, x_test, head, groups=train.groups)
    try:
        return add_floor(found, x, train.labels, x_test, head, train.groups) if floor else found
    except InputError as error:
        warn(f"{x.name} has no td_excess, as half of its training rows give no head: {error}")
        return found
