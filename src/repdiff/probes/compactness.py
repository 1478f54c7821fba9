"""How many directions a representation has, how uneven they are, and how many a probe needs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import entr

from repdiff.probes.principal import training_axes
from repdiff.probes.problem import ProbeSplit, Problem, Settings, by_factor, chunks
from repdiff.probes.records import for_each_seed, frame, records
from repdiff.readers.factors import MEAN


def compactness(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Measure size, rank, conditioning, and the fewest leading components a linear probe needs."""
    principal, width = training_axes(problem), problem.train.features.shape[1]
    sigma = principal.sigma
    coefficients = principal.covariance_with(problem.targets(problem.train)) / sigma[:, None] ** 2
    validation = _nested_r2(problem, coefficients, problem.validation)
    test = _nested_r2(problem, coefficients, problem.test)
    best = validation.max()
    fewest = np.argmax(validation >= best - (1 - settings["r2_kept"]) * abs(best))
    values = {
        "size": len(problem.names) / width,
        "features": width,
        "rank": len(sigma),
        "effective_rank": np.exp(entr(sigma / sigma.sum()).sum()),
        "condition_number": sigma[0] / sigma[-1],
        "components": fewest,
        "components_r2": test[fewest],
        "best_components_r2": test[validation.argmax()],
    }
    return frame(for_each_seed(records(MEAN, values), seeds), probe="compactness")


def _nested_r2(problem: Problem, coefficients: np.ndarray, split: ProbeSplit) -> np.ndarray:
    """Return the mean R² of least squares on the first 0, 1, 2, … components.

    Components are uncorrelated on the training rows, so adding one changes no other's coefficient.
    """
    principal, truth = training_axes(problem), problem.targets(split)
    residual = truth - problem.centre
    squares = np.zeros((len(coefficients) + 1, truth.shape[1]))
    squares[0] = np.sum(residual**2, axis=0)
    for rows in chunks(*split.features.shape):
        components = principal.project(split.features[rows], principal.axes)
        for target, column in enumerate(coefficients.T):
            errors = residual[rows, target, None] - np.cumsum(components * column, axis=1)
            squares[1:, target] += np.sum(errors**2, axis=0)
    variances = by_factor(truth.var(axis=0), problem.owners)
    return np.mean(1 - by_factor(squares, problem.owners) / len(residual) / variances, axis=1)
