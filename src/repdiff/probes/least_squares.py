"""The linear probe in closed form, which no learning rate or budget can hold back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repdiff.probes.principal import Principal, training_axes
from repdiff.probes.problem import Problem, Settings, r2
from repdiff.probes.records import accuracy_records, for_each_seed, frame, r2_records, records
from repdiff.readers.factors import MEAN


@dataclass(frozen=True)
class Regression:
    """Weights (L × targets) on the original features, and each factor's ridge and scores."""

    weights: np.ndarray
    ridges: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def least_squares(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Fit ridge regression to the factors' values, and linear discriminants to their classes."""
    fit = regress(problem, settings["ridges"])
    rows = r2_records(problem, fit.validation, fit.test)
    for name, ridge in zip(problem.names, fit.ridges, strict=True):
        rows += records(name, {"ridge": ridge})
    norm = np.linalg.norm(fit.weights, 2)
    rows += records(MEAN, {"spectral_product": norm, "jacobian_norm": norm})
    for factor in problem.classes:
        accuracies = _discriminate(problem, factor, settings["ridges"])
        rows += accuracy_records(problem, factor, *accuracies)
    return frame(for_each_seed(rows, seeds), probe="least_squares")


def regress(problem: Problem, ridges: Sequence[float]) -> Regression:
    """Fit every factor with the ridge that validates best for it."""
    validation, test, centre = problem.validation, problem.test, problem.centre
    principal = training_axes(problem)
    covariance = principal.covariance_with(problem.targets(problem.train))
    tried = [principal.axes @ _solve(principal, covariance, ridge) for ridge in ridges]
    predicted = np.hsplit(principal.project(validation.features, np.hstack(tried)), len(ridges))
    truth, owners = problem.targets(validation), problem.owners
    scores = np.array([r2(truth, each + centre, owners) for each in predicted])
    chosen = scores.argmax(axis=0)
    weights = np.column_stack([tried[at][:, target] for target, at in enumerate(chosen[owners])])
    held_out = r2(problem.targets(test), principal.project(test.features, weights) + centre, owners)
    return Regression(weights, np.asarray(ridges)[chosen], scores.max(axis=0), held_out)


def _solve(principal: Principal, covariance: np.ndarray, ridge: float) -> np.ndarray:
    """Return the components' coefficients. A ridge is in units of the mean column variance."""
    return covariance / (principal.sigma**2 + ridge * principal.moments.scalar**2)[:, None]


def _discriminate(problem: Problem, factor: int, ridges: Sequence[float]) -> tuple[float, float]:
    """Return validation and test accuracy of the best discriminant.

    The largest of the fitted one-hot columns would never be a class that lies between two others.
    Discriminant analysis of those columns has no such fault, and equals that of the features.
    """
    principal, labels = training_axes(problem), problem.labels(problem.train, factor)
    seen = np.unique(labels)
    one_hot = labels[:, None] == seen
    prior = one_hot.mean(axis=0)
    covariance = principal.covariance_with(one_hot)
    weights, biases = [], []
    for ridge in ridges:
        coefficients = _solve(principal, covariance, ridge)
        means = (covariance / prior).T @ coefficients
        total = (coefficients.T * principal.sigma**2) @ coefficients
        # Classes that are separated perfectly leave no variance within them to divide by.
        floor = (1e-9 * np.trace(total) or 1.0) * np.eye(len(seen))
        directions = np.linalg.solve(total - (means.T * prior) @ means + floor, means.T)
        weights.append(principal.axes @ (coefficients @ directions))
        biases.append(np.log(prior) - np.sum(means.T * directions, axis=0) / 2)
    accuracies = []
    for split in (problem.validation, problem.test):
        logits = principal.project(split.features, np.hstack(weights)) + np.concatenate(biases)
        guessed = seen[logits.reshape(len(logits), len(ridges), -1).argmax(axis=2)]
        accuracies.append(np.mean(problem.labels(split, factor) == guessed.T, axis=1))
    chosen = accuracies[0].argmax()
    return accuracies[0][chosen], accuracies[1][chosen]
