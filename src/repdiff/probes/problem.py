"""A probing problem: features and factors on three splits, and the tasks that it sets a probe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.probes.checkpoint import ProbeCheckpoint
from repdiff.readers.factors import check_classes, check_names
from repdiff.rows import as_rows, check_finite

CHUNK_VALUES = 1 << 22

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class ProbeSplit:
    """Rows of features (n × L, in their own dtype) and of factors (n × K, float64)."""

    features: np.ndarray
    factors: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Features and factors on three splits, after `make_problem` has checked them.

    `classes` has the sorted values of each categorical factor, by column.

    Regression predicts *targets*. A factor is one target, unless it has three or more classes in no
    order. Then it has an indicator for each class, and `indicators` says how many, by column.
    """

    train: ProbeSplit
    validation: ProbeSplit
    test: ProbeSplit
    names: tuple[str, ...]
    classes: Mapping[int, np.ndarray]
    indicators: Mapping[int, int] = field(default_factory=dict)
    checkpoint: ProbeCheckpoint = field(default_factory=ProbeCheckpoint, repr=False)
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def owners(self) -> np.ndarray:
        """Return the factor of each target."""
        factors = range(len(self.names))
        return np.repeat(factors, [self.indicators.get(factor, 1) for factor in factors])

    @cached_property
    def centre(self) -> np.ndarray:
        return self.targets(self.train).mean(axis=0)

    @cached_property
    def span(self) -> np.ndarray:
        spans = np.ptp(self.train.factors, axis=0)
        spans[list(self.indicators)] = 1
        return spans[self.owners]

    def targets(self, split: ProbeSplit) -> np.ndarray:
        """Return the targets of all factors, with a row for each sample."""
        if not self.indicators:
            return split.factors
        targets = split.factors[:, self.owners]
        for factor, count in self.indicators.items():
            targets[:, self.owners == factor] = split.factors[:, [factor]] == np.arange(count)
        return targets

    def targets_of(self, factors: Sequence[int]) -> np.ndarray:
        """Return the places of these factors' targets among all."""
        return np.concatenate([np.flatnonzero(self.owners == factor) for factor in factors])

    def labels(self, split: ProbeSplit, factor: int) -> np.ndarray:
        """Return the class indices of a categorical factor."""
        return np.searchsorted(self.classes[factor], split.factors[:, factor])


def make_problem(
    train: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    test: tuple[np.ndarray, np.ndarray],
    names: Sequence[str],
    categorical: Sequence[str] = (),
    unordered: Sequence[str] = (),
) -> Problem:
    """Check three pairs (features, factors). Features are not copied.

    Each distinct value of a factor that is named in `categorical` is one class. The numbers of an
    `unordered` factor only tell its classes apart, so no result depends on them.
    """
    names = tuple(names)
    check_names("factors", names, categorical)
    parts = {"training": train, "validation": validation, "test": test}
    splits = [_checked_split(part, *pair, names) for part, pair in parts.items()]
    widths = [split.features.shape[1] for split in splits]
    if len(set(widths)) > 1:
        raise InputError(
            f"The training, validation and test features have {widths} columns. "
            "Take all three from the same representation."
        )
    features = splits[0].features
    if not any((features[rows] != features[0]).any() for rows in chunks(*features.shape)):
        raise InputError(
            "All features are constant on the training rows, so there is nothing to probe. "
            "Check the model or the layer that they come from."
        )
    counts = {}
    for name in unordered:
        column = names.index(name)
        splits, counts[column] = _numbered_by_appearance(splits, column)
        check_classes("factors", name, counts[column], sum(len(each.factors) for each in splits))
    classes = {}
    for name in categorical:
        column = names.index(name)
        values = np.concatenate([split.factors[:, column] for split in splits])
        classes[column] = np.unique(values)
        check_classes("factors", name, len(classes[column]), len(values))
    indicators = {column: count for column, count in counts.items() if count > 2}
    classes = dict(sorted(classes.items()))
    return Problem(splits[0], splits[1], splits[2], names, classes, indicators)


def _numbered_by_appearance(
    splits: Sequence[ProbeSplit], column: int
) -> tuple[list[ProbeSplit], int]:
    """Number a factor's classes from 0 as they first appear, and count them."""
    factors = np.concatenate([split.factors for split in splits])
    factors[:, column], classes = pd.factorize(factors[:, column])
    parts = np.split(factors, np.cumsum([len(split.factors) for split in splits[:-1]]))
    return list(map(ProbeSplit, [split.features for split in splits], parts)), len(classes)


def _checked_split(
    part: str, features: np.ndarray, factors: np.ndarray, names: Sequence[str]
) -> ProbeSplit:
    if len(features) != len(factors):
        raise InputError(
            f"There are {len(features)} {part} rows of features and {len(factors)} of factors. "
            "Give one row of each for every sample."
        )
    if len(features) < 2:
        raise InputError(f"R² needs at least 2 {part} rows, and there are {len(features)}.")
    features = np.asarray(features).reshape(len(features), -1)
    factors = np.asarray(factors, dtype=np.float64).reshape(len(factors), -1)
    if factors.shape[1] != len(names):
        raise InputError(f"There are {factors.shape[1]} {part} factors and {len(names)} names.")
    for what, values in (("features", features), ("factors", factors)):
        rows = as_rows(values, f"The matrix of {part} {what}")
        for chunk in chunks(*values.shape):
            check_finite(rows, values[chunk], chunk.start)
    for name, span in zip(names, np.ptp(factors, axis=0), strict=True):
        if span == 0:
            raise InputError(
                f"The factor {name!r} is constant on the {len(factors)} {part} rows, so its R² "
                "does not exist. Leave it out, or use more rows."
            )
    return ProbeSplit(features, factors)


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Yield consecutive slices of rows, each small enough to convert to float64."""
    step = max(1, CHUNK_VALUES // max(1, width))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))


def r2(truth: np.ndarray, predicted: np.ndarray, owners: np.ndarray | None = None) -> np.ndarray:
    """Return 1 − MSE / variance for each column, with both taken on the same rows.

    Given the factor that `owners` has for each column, both are summed over each factor's columns.
    """
    errors, variances = np.mean((truth - predicted) ** 2, axis=0), np.var(truth, axis=0)
    if owners is None:
        return 1 - errors / variances
    return 1 - by_factor(errors, owners) / by_factor(variances, owners)


def by_factor(values: np.ndarray, owners: np.ndarray, join: np.ufunc = np.add) -> np.ndarray:
    """Join the targets of each factor, along the last axis."""
    return join.reduceat(values, np.flatnonzero(np.diff(owners, prepend=-1)), axis=-1)


@dataclass(frozen=True)
class ProbeTask:
    """What one probe predicts: some columns of the factors and, to classify, their class counts.

    `target_count` is needed where a regression has more targets than factors.
    """

    factors: tuple[int, ...]
    classes: tuple[int, ...] = ()
    target_count: int = 0

    @classmethod
    def regression(cls, problem: Problem, factors: Sequence[int]) -> "ProbeTask":
        return cls(tuple(factors), target_count=len(problem.targets_of(factors)))

    @property
    def outputs(self) -> int:
        """Return the width of the probe's last layer."""
        return sum(self.classes) or self.target_count or len(self.factors)

    @property
    def extra_width(self) -> int:
        """Return the hidden units that its indicators add, or an MLP would be their bottleneck."""
        return max(0, self.target_count - len(self.factors))

    def targets(self, problem: Problem) -> np.ndarray:
        """Return the training targets, rows × `outputs`. Classes are one-hot.

        Values are centred and divided by their range, so that the factors' units change nothing.
        """
        if not self.classes:
            scaled = (problem.targets(problem.train) - problem.centre) / problem.span
            return scaled[:, problem.targets_of(self.factors)].astype(np.float32)
        one_hot = [
            problem.labels(problem.train, factor)[:, None] == np.arange(count)
            for factor, count in zip(self.factors, self.classes, strict=True)
        ]
        return np.hstack(one_hot).astype(np.float32)

    def scores(self, problem: Problem, part: str, outputs: np.ndarray) -> np.ndarray:
        """Return the R², or the accuracy, of each factor on the `validation` or the `test` rows."""
        if not np.isfinite(outputs).all():
            raise InputError(
                f"A probe's outputs on the {part} rows are not finite: it diverged, or those "
                "features are vastly larger than the training rows'. Lower learning_rates, or "
                "check the rows."
            )
        split = getattr(problem, part)
        if not self.classes:
            columns = problem.targets_of(self.factors)
            predicted = outputs * problem.span[columns] + problem.centre[columns]
            return r2(problem.targets(split)[:, columns], predicted, problem.owners[columns])
        logits = np.split(outputs, np.cumsum(self.classes)[:-1], axis=1)
        truth = [problem.labels(split, factor) for factor in self.factors]
        return np.mean(np.equal([head.argmax(axis=1) for head in logits], truth), axis=1)


def task_groups(problem: Problem, per_factor: bool) -> list[list[ProbeTask]]:
    """List all tasks of a problem, in groups whose probes share a curve.

    Classes get probes of their own, so that asking for accuracy changes no R².
    """
    factors = tuple(range(len(problem.names)))
    counts = {factor: len(values) for factor, values in problem.classes.items()}
    if per_factor:
        classifiers = [[ProbeTask((factor,), (count,))] for factor, count in counts.items()]
        return [[ProbeTask.regression(problem, [factor]) for factor in factors], *classifiers]
    classifiers = [[ProbeTask(tuple(counts), tuple(counts.values()))]] if counts else []
    return [[ProbeTask.regression(problem, factors)], *classifiers]
