"""Random forests of growing depth, one for each factor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from repdiff.probes.principal import column_moments
from repdiff.probes.problem import ProbeSplit, Problem, Settings, by_factor, chunks, r2
from repdiff.probes.records import Record, accuracy_records, frame, r2_records


@dataclass(frozen=True)
class Forests:
    """The forests of one depth: R² and importances (L × K), and accuracies by factor."""

    depth: int
    validation: np.ndarray
    test: np.ndarray
    importance: np.ndarray
    accuracies: Mapping[int, Sequence[float]]


def forest(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Measure the curve of random forests, whose capacity is the greatest depth of their trees."""

    def measure_depth(seed: int, depth: int) -> list[Record]:
        (grown,) = grow(problem, seed, {**settings, "depths": [depth]}, list(problem.classes))
        labels = {"capacity": depth, "seed": seed}
        rows = r2_records(problem, grown.validation, grown.test, **labels)
        for factor, (validation, test) in grown.accuracies.items():
            rows += accuracy_records(problem, factor, validation, test, **labels)
        return rows

    parts = (
        problem.checkpoint.once(measure_depth, s, depth)
        for s in seeds
        for depth in settings["depths"]
    )
    return frame((row for rows in parts for row in rows), probe="forest")


def grow(
    problem: Problem, seed: int, settings: Settings, categorical: Sequence[int] = ()
) -> Iterator[Forests]:
    """Yield regression forests at each depth, with classifiers for the `categorical` columns."""
    train, held_out = problem.train, (problem.validation, problem.test)
    generator = np.random.default_rng([seed, 3])
    state = int(generator.integers(2**32))
    used = np.sort(generator.permutation(len(train.features))[: settings["forest_rows"]])
    # Trees ignore a column's scale in theory, but scikit-learn works in float32, with absolute
    # thresholds below which a column is constant and a node is pure.
    moments = column_moments(train.features)
    spread = np.where(moments.spread > 0, moments.spread, 1.0)
    centre, owners, truth = problem.centre, problem.owners, problem.targets(train)
    unit = np.sqrt(by_factor(truth.var(axis=0), owners))[owners]

    def standardise(features: np.ndarray) -> np.ndarray:
        return ((features - moments.mean) / spread).astype(np.float32)

    def predict(models: Sequence[Any], split: ProbeSplit) -> np.ndarray:
        blocks = (standardise(split.features[rows]) for rows in chunks(*split.features.shape))
        return np.vstack([np.column_stack([m.predict(block) for m in models]) for block in blocks])

    # Trees read one column at a time.
    inputs = np.empty((len(used), len(spread)), dtype=np.float32, order="F")
    for rows in chunks(*inputs.shape):
        inputs[rows] = standardise(train.features[used[rows]])
    scaled = (truth[used] - centre) / unit
    targets = [scaled[:, owners == factor].squeeze() for factor in range(len(problem.names))]

    for depth in settings["depths"]:
        shape = {
            "n_estimators": settings["trees"],
            "max_depth": depth,
            "max_features": "sqrt" if settings["split_features"] == "sqrt" else None,
            "random_state": state,
        }
        models = [RandomForestRegressor(**shape).fit(inputs, target) for target in targets]
        validation, test = (
            r2(problem.targets(s), predict(models, s) * unit + centre, owners) for s in held_out
        )
        accuracies = {}
        for factor in categorical:
            model = RandomForestClassifier(**shape).fit(inputs, problem.labels(train, factor)[used])
            accuracies[factor] = [
                float(np.mean(predict([model], split)[:, 0] == problem.labels(split, factor)))
                for split in held_out
            ]
        # A split that gains nothing can round to a tiny negative importance.
        importance = np.column_stack([model.feature_importances_ for model in models]).clip(0)
        yield Forests(depth, validation, test, importance, accuracies)
