"""Disentanglement and completeness, from how much a probe relies on each feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import warn
from repdiff.probes.forest import grow
from repdiff.probes.least_squares import regress
from repdiff.probes.principal import training_axes
from repdiff.probes.problem import Problem, Settings, by_factor
from repdiff.probes.records import Record, for_each_seed, frame, records
from repdiff.probes.scores import dci
from repdiff.readers.factors import MEAN


def dci_linear(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Score DCI from the absolute least-squares weights, in units of each feature's spread."""
    fit = regress(problem, settings["ridges"])
    lengths = by_factor(np.abs(fit.weights), problem.owners, np.hypot)
    importance = lengths * training_axes(problem).moments.spread[:, None]
    return frame(for_each_seed(_dci_records(importance, fit.test), seeds), probe="dci_linear")


def dci_forest(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Score DCI from the impurity importances of the forests whose depth validates best."""

    def best_of(seed: int) -> list[Any]:
        best = max(grow(problem, seed, settings), key=lambda grown: grown.validation.mean())
        return [best.importance.tolist(), best.test.tolist(), best.depth]

    rows: list[Record] = []
    for seed in seeds:
        importance, test, depth = problem.checkpoint.once(best_of, seed)
        rows += _dci_records(np.array(importance), np.array(test), seed=seed, capacity=depth)
    return frame(rows, probe="dci_forest")


def _dci_records(importance: np.ndarray, test: np.ndarray, **labels: Any) -> list[Record]:
    """Return the DCI scores, with equal mass for every factor, and the R² of their probe."""
    values = {}
    if min(importance.shape) < 2:
        warn("Disentanglement and completeness need 2 features and 2 factors: left out.")
    else:
        mass = importance.sum(axis=0)
        shares = importance / np.where(mass > 0, mass, 1.0)
        values["disentanglement"], values["completeness"] = dci(shares)
    return records(MEAN, values | {"importance_r2": test.mean()}, **labels)
