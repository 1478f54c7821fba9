"""Ridge regression, and the choice of its penalty."""

import numpy as np

# In units of the mean sum of squares of a feature, which is n for the features of a head.
_GRID = 10.0 ** np.arange(-8, 3.25, 0.25)


def ridge_weights(z: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """Return the W that minimises ‖targets − zW‖² + penalty ‖W‖², for centred, orthogonal z."""
    return z.T @ targets / (np.sum(z**2, axis=0) + penalty)[:, None]


def choose_ridge(z: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> float:
    """Return the penalty with the least squared error under cross-validation over `folds`."""
    penalties, errors = len(z) * _GRID, np.zeros(len(_GRID))
    for held in (folds == fold for fold in np.unique(folds)):
        x, y = z - z[~held].mean(axis=0), targets - targets[~held].mean(axis=0)
        sums, axes = np.linalg.eigh(x[~held].T @ x[~held])
        moments, new = axes.T @ (x[~held].T @ y[~held]), x[held] @ axes
        # The error is quadratic in these factors, so no penalty needs a pass over the rows.
        factors = 1 / (np.maximum(sums, 0) + penalties[:, None])
        errors += np.sum(factors @ ((new.T @ new) * (moments @ moments.T)) * factors, axis=1)
        errors -= 2 * factors @ np.sum(moments * (new.T @ y[held]), axis=1)
    return float(penalties[np.argmin(errors)])
