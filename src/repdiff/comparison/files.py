"""Compare files of features by pairs, with measures and, if there are labels, with heads."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from repdiff.comparison.fitting import Predictions, fit_head
from repdiff.comparison.heads import add_floor, compare_heads, estimate_td
from repdiff.comparison.similarity import list_pairs, measure_table
from repdiff.comparison.splits import group_duplicates
from repdiff.comparison.tasks import check_columns, open_task
from repdiff.errors import InputError, warn
from repdiff.measures.duplicates import find_duplicates, groups_at
from repdiff.measures.heads import Head
from repdiff.measures.intervals import Estimate
from repdiff.measures.sweep import Settings
from repdiff.readers.labels import open_groups
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source
from repdiff.rows import Rows
from repdiff.samples.dataset import Dataset
from repdiff.samples.holdout import hold_out, labelled_places, warn_if_groups_shared
from repdiff.samples.join import ReadOptions, choose_reference, join_values, match_order
from repdiff.samples.opening import open_dataset

_ENOUGH_TEST_ROWS = 100
# By (a, b, measure), with text for a failure.
Values = dict[tuple[str, str, str], float | str]
T = TypeVar("T")


@dataclass(frozen=True)
class HeldOutFiles:
    """The paths of test features by input, of their labels and of their groups."""

    features: Mapping[str, str]
    labels: str
    groups: str | None
    reading: ReadOptions


@dataclass(frozen=True)
class HeadOptions:
    """Which heads to fit on files, and what to measure between them.

    Attributes:
        labels, groups: their paths.
        test: the share to hold out, or else the files to test on.
        measures: any of td_cls and td_soft.
        excess: also estimate td_excess, which takes two more fits for each input.
    """

    head: Head
    labels: str
    groups: str | None
    test: float | HeldOutFiles
    measures: Sequence[str] = ("td_cls",)
    excess: bool = False


@dataclass(frozen=True)
class HeadSummary:
    """How each input's head did, and on which rows.

    Attributes:
        excess: td_excess of each pair, with its 95 % interval.
        classes: the number of classes or, if the task is `multilabel`, of labels.
        test_groups: the number of groups that the test rows are in, if they have groups.
        share: what was held out with `seed`, or None if the test rows came from files.
    """

    accuracy: Mapping[str, float | None]
    C: Mapping[str, float | None]
    excess: Mapping[tuple[str, str], Estimate]
    classes: int
    multilabel: bool
    train_rows: int
    test_rows: int
    test_groups: int | None
    share: float | None
    seed: int


@dataclass(frozen=True)
class FileComparison:
    """What was read and measured. `shapes` has the inputs that could be read."""

    paths: Mapping[str, str]
    shapes: Mapping[str, tuple[int, ...]]
    with_ids: Sequence[str]
    values: Values
    heads: HeadSummary | None = None


@dataclass(frozen=True, eq=False)
class LabelledInputs:
    """Some labelled samples, and the inputs that have features for them."""

    data: Dataset
    sources: Mapping[str, Source]
    reading: ReadOptions

    @property
    def labels(self) -> np.ndarray:
        assert self.data.labels is not None
        return self.data.labels

    def subset(self, places: np.ndarray) -> "LabelledInputs":
        """Keep some samples, which must all have a label."""
        data = self.data.subset(places)
        return replace(self, data=replace(data, labels=np.asarray(data.labels)))

    def with_groups(self, groups: np.ndarray | None) -> "LabelledInputs":
        return replace(self, data=replace(self.data, groups=groups))

    def readable(self) -> dict[str, Rows]:
        """Return the features of all inputs but the bad ones, whose heads will report them."""
        found = {}
        for key in self.sources:
            with suppress(InputError):
                found[key] = self.features(key)
        return found

    def features(self, key: str) -> Rows:
        """Return one input's row for each sample."""
        source = self.sources[key]
        rows = self.reading.rows(key, source, self.data.rows_in(source, named=False))
        if rows.count != self.data.count:
            raise InputError(
                f'{source.name} has labels for samples, not for positions. Use pool="mean".'
            )
        return rows


def compare_files(
    paths: Mapping[str, str],
    settings: Settings,
    reading: ReadOptions,
    options: HeadOptions | None,
    announce: Callable[[str], None],
    groups: str | None = None,
) -> FileComparison:
    """Measure every pair of inputs. `announce` is told of each of `count_steps` as it starts.

    With two inputs, the first failure is raised. With more, a bad one spoils only its own pairs.
    `groups` is the path of the samples' groups.
    """
    failures: dict[str, InputError] = {}

    def try_each(names: Mapping[str, str], step: str, work: Callable[[str], T]) -> dict[str, T]:
        done = {}
        for key, name in names.items():
            announce(f"{step} {name}")
            try:
                done[key] = work(key)
            except InputError as error:
                if len(paths) == 2:
                    raise
                failures[key] = error
        return done

    sources = try_each(paths, "Reading", lambda key: open_input(paths[key], paths[key], "features"))
    if len(sources) < 2:
        raise next(iter(failures.values()))
    if options is not None:
        announce("Reading the labels")
        train, test = split_files(sources, options, reading)
    announce("Measuring")
    values: Values = {}
    if settings:
        grouping = None if groups is None else _groups_by_input(sources, groups)
        values = _measure(list(paths), failures | sources, settings, reading, grouping)
    shapes = {key: source.values.shape for key, source in sources.items()}
    with_ids = [key for key, source in sources.items() if source.ids is not None]
    if options is None:
        return FileComparison(paths, shapes, with_ids, values)

    names = {key: source.name for key, source in sources.items()}
    heads = try_each(names, "Fitting a head on", lambda key: _fit(key, train, test, options))
    for a, b in combinations(paths, 2):
        found: Mapping[str, float | str]
        if cause := failures.get(a) or failures.get(b):
            found = dict.fromkeys(options.measures, str(cause))
        else:
            found = compare_heads(heads[a], heads[b], options.measures).values
        values |= {(a, b, name): value for name, value in found.items()}
    return FileComparison(paths, shapes, with_ids, values, _summarise(heads, train, test, options))


def count_steps(inputs: int, options: HeadOptions | None) -> int:
    """Return how many steps `compare_files` announces, if all inputs can be read."""
    return (inputs + 1) * (1 if options is None else 2)


def split_files(
    sources: Mapping[str, Source], options: HeadOptions, reading: ReadOptions
) -> tuple[LabelledInputs, LabelledInputs]:
    """Return the training and the test samples, and warn if every TD on them is unreliable."""
    reading, labels = replace(reading, subsample=None), options.labels
    if isinstance(files := options.test, HeldOutFiles):
        tests = {k: open_input(files.features[k], files.features[k], "features") for k in sources}
        given = [
            (path, path, choose_reference(inputs.values()).count)
            for path, inputs in ((labels, sources), (files.labels, tests))
        ]
        y, y_test = open_task(given, options.head.kind)
        train = _label(sources, y, options.groups, reading)
        train = train.subset(labelled_places(train.data))
        test = _label(tests, y_test, files.groups, files.reading)
        if train.data.groups is not None and test.data.groups is not None:
            warn_if_groups_shared(train.data.groups, test.data.groups)
        elif train.data.groups is None and test.data.groups is None:
            fitting, testing = train.readable(), test.readable()
            both = [key for key in fitting if key in testing]
            duplicates = group_duplicates([fitting[k] for k in both], [testing[k] for k in both])
            train, test = train.with_groups(duplicates[0]), test.with_groups(duplicates[1])
    else:
        train, test = hold_out_inputs(
            sources, labels, labels, reading, files, options.head, options.groups
        )
    if (count := test.data.count) < _ENOUGH_TEST_ROWS:
        warn(
            f"The heads are compared on only {count} test rows, so td_cls moves in "
            f"steps of {1 / count:.1%}. Use more samples."
        )
    return train, test


def hold_out_inputs(
    sources: Mapping[str, Source],
    labels: Any,
    name: str,
    reading: ReadOptions,
    share: float,
    head: Head,
    groups: str | None = None,
) -> tuple[LabelledInputs, LabelledInputs]:
    """Open `labels`, which messages call `name`, and draw training and test samples by them."""
    (y,) = open_task([(labels, name, choose_reference(sources.values()).count)], head.kind)
    whole = _label(sources, y, groups, reading)
    duplicates = None if groups else find_duplicates(list(whole.readable().values()))
    train, test = (
        whole.subset(part).with_groups(groups_at(whole.data.groups, duplicates, part))
        for part in hold_out(replace(whole.data, duplicates=duplicates), share, head.seed)
    )
    return train, test


def _label(
    sources: Mapping[str, Source], labels: Source, groups: str | None, reading: ReadOptions
) -> LabelledInputs:
    """Give all samples their labels and groups, in the order of the reference."""
    reference = choose_reference(sources.values())

    grouping = None if groups is None else open_groups(groups, groups, reference.count)
    joined = [*sources.values(), labels, *filter(None, [grouping])]
    data = replace(
        open_dataset(reference),
        labels=join_values(reference, labels, joined),
        groups=None if grouping is None else join_values(reference, grouping, joined),
    )
    return LabelledInputs(data, sources, reading)


def _groups_by_input(sources: Mapping[str, Source], path: str) -> dict[str, np.ndarray]:
    """Give each input the group of each of its rows, in its own order."""
    reference = choose_reference(sources.values())
    groups = join_values(reference, open_groups(path, path, reference.count), sources.values())
    by_input = {}
    for key, source in sources.items():
        # An input that does not match the others fails in each of its own pairs.
        with suppress(InputError):
            order = match_order(source, reference)
            by_input[key] = groups if order is None else groups[order]
    return by_input


def _measure(
    keys: Sequence[str],
    inputs: Mapping[str, object],
    settings: Settings,
    reading: ReadOptions,
    groups: Mapping[str, np.ndarray] | None,
) -> Values:
    wanted = list_pairs(keys, settings) if len(keys) > 2 else {(keys[0], keys[1]): list(settings)}
    values: Values = {}
    for row in measure_table(inputs, wanted, settings, reading, groups=groups).itertuples():
        failed = isinstance(row.error, str)
        if failed and len(keys) == 2:
            raise InputError(row.error)
        values[row.a, row.b, row.measure] = row.error if failed else float(row.value)
    return values


def _fit(
    key: str, train: LabelledInputs, test: LabelledInputs, options: HeadOptions
) -> Predictions:
    """Fit the head on one input. A noise floor that cannot be had is only warned of."""
    check_columns(train.sources[key], test.sources[key])
    x, x_test, groups = train.features(key), test.features(key), train.data.groups
    found = fit_head(x, train.labels, x_test, options.head, groups=groups)
    if not options.excess:
        return found
    try:
        return add_floor(found, x, train.labels, x_test, options.head, groups)
    except InputError as error:
        warn(f"{x.name} has no td_excess, as half of its training rows give no head: {error}")
        return found


def _summarise(
    heads: Mapping[str, Predictions],
    train: LabelledInputs,
    test: LabelledInputs,
    options: HeadOptions,
) -> HeadSummary:
    groups, multilabel = test.data.groups, train.labels.ndim > 1
    excess = {
        (a, b): estimate_td(compare_heads(heads[a], heads[b], ["td_excess"]), "td_excess", groups)
        for a, b in combinations([key for key in heads if heads[key].floor], 2)
    }
    return HeadSummary(
        accuracy={key: head.accuracy(test.labels) for key, head in heads.items()},
        C={key: head.C for key, head in heads.items()},
        excess=excess,
        classes=train.labels.shape[1] if multilabel else len(np.unique(train.labels)),
        multilabel=multilabel,
        train_rows=train.data.count,
        test_rows=test.data.count,
        test_groups=None if groups is None else len(np.unique(groups)),
        share=None if isinstance(options.test, HeldOutFiles) else options.test,
        seed=options.head.seed,
    )
