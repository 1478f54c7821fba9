"""The rows of the tidy frames that all probe measurements return."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from repdiff.probes.problem import Problem
from repdiff.readers.factors import MEAN

COLUMNS = ["probe", "capacity", "width", "seed", "factor", "measure", "value"]

Record = dict[str, Any]


def records(factor: str, values: Mapping[str, Any], **labels: Any) -> list[Record]:
    """Return one record for each measure in `values`."""
    return [
        {**labels, "factor": factor, "measure": measure, "value": float(value)}
        for measure, value in values.items()
    ]


def r2_records(
    problem: Problem, validation: np.ndarray, test: np.ndarray, **labels: Any
) -> list[Record]:
    """Return the R² of every factor, and their mean."""
    names = (*problem.names, MEAN)
    scores = zip(names, (*validation, validation.mean()), (*test, test.mean()), strict=True)
    return [
        record
        for name, chosen_by, held_out in scores
        for record in records(name, {"r2": held_out, "validation_r2": chosen_by}, **labels)
    ]


def accuracy_records(
    problem: Problem, factor: int, validation: float, test: float, **labels: Any
) -> list[Record]:
    """Return the accuracy of one categorical factor, with what guessing would reach."""
    values = {
        "accuracy": test,
        "validation_accuracy": validation,
        "chance_accuracy": 1 / len(problem.classes[factor]),
    }
    return records(problem.names[factor], values, **labels)


def frame(rows: Iterable[Record], *more_columns: str, **labels: Any) -> pd.DataFrame:
    """Return a frame with the common columns. `capacity` and `width` are 0 where a row has none."""
    filled = [{"capacity": 0, "width": 0, **labels, **row} for row in rows]
    return pd.DataFrame(filled, columns=[*COLUMNS, *more_columns])


def for_each_seed(rows: list[Record], seeds: Iterable[int]) -> list[Record]:
    """Repeat the records of a measurement that draws nothing at random, once for every seed."""
    return [{**row, "seed": seed} for seed in seeds for row in rows]
