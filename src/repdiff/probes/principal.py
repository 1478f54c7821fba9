"""Moments and principal axes of training features, accumulated over chunks of rows."""

from dataclasses import dataclass

import numpy as np

from repdiff.errors import InputError
from repdiff.measures.representation import Representation, memoised
from repdiff.measures.whitening import ranked_axes
from repdiff.probes.problem import Problem, chunks
from repdiff.rows import Rows, precision


@dataclass(frozen=True)
class ColumnMoments:
    """The mean and the standard deviation of each column. That of a constant one is exactly 0."""

    mean: np.ndarray
    spread: np.ndarray

    @property
    def scalar(self) -> float:
        """Return the root of the mean column variance."""
        return float(np.sqrt(np.mean(self.spread**2)))


@dataclass(frozen=True)
class Principal:
    """The principal axes (L × rank) above rounding noise, by falling standard deviation."""

    features: np.ndarray
    moments: ColumnMoments
    axes: np.ndarray
    sigma: np.ndarray

    def project(self, features: np.ndarray, onto: np.ndarray) -> np.ndarray:
        """Return the centred features times the matrix `onto`."""
        mean = self.moments.mean
        return np.concatenate([(features[rows] - mean) @ onto for rows in chunks(*features.shape)])

    def covariance_with(self, targets: np.ndarray) -> np.ndarray:
        """Return the covariance (rank × targets) of the principal components with each target."""
        features, centred = self.features, targets - targets.mean(axis=0)
        total = np.zeros((features.shape[1], targets.shape[1]))
        for rows in chunks(*features.shape):
            total += (features[rows] - self.moments.mean).T @ centred[rows]
        return self.axes.T @ total / len(features)


def column_moments(features: np.ndarray) -> ColumnMoments:
    """Compute means and spreads in two passes, shifted so that a large offset costs no digits."""
    first = features[0].astype(np.float64)
    parts = list(chunks(*features.shape))
    mean = first + sum((features[rows] - first).sum(axis=0) for rows in parts) / len(features)
    with np.errstate(over="ignore"):
        squares = sum(((features[rows] - mean) ** 2).sum(axis=0) for rows in parts)
    moments = ColumnMoments(mean, np.sqrt(squares / len(features)))
    if not 1e-150 < moments.scalar < 1e150:
        raise InputError("The features' variance is beyond the range of float64. Rescale them.")
    return moments


def fit_principal_axes(features: np.ndarray) -> Principal:
    """Find the principal axes up to the numerical rank. Dead or copied units add none."""
    moments, eps = column_moments(features), precision(features.dtype)
    if (moments.spread <= eps * np.abs(moments.mean) / 2).all():
        raise InputError(
            f"The features vary by no more than the rounding of {features.dtype}. "
            "Compute them in a wider type."
        )
    live = np.flatnonzero(moments.spread)

    def read(start: int, stop: int) -> np.ndarray:
        return features[start:stop].take(live, axis=1)

    rows = Rows("the features", len(features), len(live), eps, read)
    values, directions = ranked_axes(Representation(rows))
    axes = np.zeros((features.shape[1], len(values)))
    axes[live] = directions
    return Principal(features, moments, axes, values / np.sqrt(len(features)))


@memoised
def training_axes(problem: Problem) -> Principal:
    """Return the principal axes of the training rows, which all probes in closed form share."""
    return fit_principal_axes(problem.train.features)
