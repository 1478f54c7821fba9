"""A probing problem: features and factors on three splits, and the tasks that it sets a probe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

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
    """

    train: ProbeSplit
    validation: ProbeSplit
    test: ProbeSplit
    names: tuple[str, ...]
    classes: Mapping[int, np.ndarray]
    checkpoint: ProbeCheckpoint = field(default_factory=ProbeCheckpoint, repr=False)
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def centre(self) -> np.ndarray:
        return self.train.factors.mean(axis=0)

    @cached_property
    def span(self) -> np.ndarray:
        return np.ptp(self.train.factors, axis=0)

    def labels(self, split: ProbeSplit, factor: int) -> np.ndarray:
        """Return the class indices of a categorical factor."""
        return np.searchsorted(self.classes[factor], split.factors[:, factor])


def make_problem(
    train: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    test: tuple[np.ndarray, np.ndarray],
    names: Sequence[str],
    categorical: Sequence[str] = (),
) -> Problem:
    """Check three pairs (features, factors). Features are not copied.

    Each distinct value of a factor that is named in `categorical` is one class.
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
    classes = {}
    for name in categorical:
        column = names.index(name)
        values = np.concatenate([split.factors[:, column] for split in splits])
        classes[column] = np.unique(values)
        check_classes("factors", name, len(classes[column]), len(values))
    return Problem(splits[0], splits[1], splits[2], names, dict(sorted(classes.items())))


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


def r2(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return 1 − MSE / variance for each column, with both taken on the same rows."""
    return 1 - np.mean((truth - predicted) ** 2, axis=0) / np.var(truth, axis=0)


@dataclass(frozen=True)
class ProbeTask:
    """What one probe predicts: some columns of the factors and, to classify, their class counts."""

    factors: tuple[int, ...]
    classes: tuple[int, ...] = ()

    @property
    def outputs(self) -> int:
        """Return the width of the probe's last layer."""
        return sum(self.classes) or len(self.factors)

    def targets(self, problem: Problem) -> np.ndarray:
        """Return the training targets, rows × `outputs`. Classes are one-hot.

        Values are centred and divided by their range, so that the factors' units change nothing.
        """
        if not self.classes:
            scaled = (problem.train.factors - problem.centre) / problem.span
            return scaled[:, self.factors].astype(np.float32)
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
        split, columns = getattr(problem, part), list(self.factors)
        if not self.classes:
            predicted = outputs * problem.span[columns] + problem.centre[columns]
            return r2(split.factors[:, columns], predicted)
        logits = np.split(outputs, np.cumsum(self.classes)[:-1], axis=1)
        truth = [problem.labels(split, factor) for factor in columns]
        return np.mean(np.equal([head.argmax(axis=1) for head in logits], truth), axis=1)


def task_groups(problem: Problem, per_factor: bool) -> list[list[ProbeTask]]:
    """List all tasks of a problem, in groups that need probes of the same shape.

    Classes get probes of their own, so that asking for accuracy changes no R².
    """
    factors = tuple(range(len(problem.names)))
    counts = {factor: len(values) for factor, values in problem.classes.items()}
    if per_factor:
        classifiers = [[ProbeTask((factor,), (count,))] for factor, count in counts.items()]
        return [[ProbeTask((factor,)) for factor in factors], *classifiers]
    classifiers = [[ProbeTask(tuple(counts), tuple(counts.values()))]] if counts else []
    return [[ProbeTask(factors)], *classifiers]
