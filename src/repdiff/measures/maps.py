"""Linear maps from the space of one representation, b, into that of another, a."""

import numpy as np

from repdiff.measures.heads import Groups, Head, LinearHead, fit_linear
from repdiff.measures.representation import Representation
from repdiff.rows import Rows, check_fits, load


def procrustes_map(a: Rows, b: Rows) -> LinearHead:
    """Fit the best orthogonal map with one scale. The narrower input counts as padded with 0."""
    check_fits(a.width * b.width, f"A map from {b.name} to {a.name}")
    x, targets = Representation(b), load(a)
    bias = targets.mean(axis=0)
    left, values, right = np.linalg.svd(x.whole().T @ (targets - bias), full_matrices=False)
    return LinearHead(x.moments.mean, values.sum() / x.moments.norm**2 * left @ right, bias)


def ridge_map(a: Rows, b: Rows, seed: int, groups: Groups = None) -> LinearHead:
    """Fit the best linear map, with its penalty chosen by cross-validation."""
    check_fits(a.width * b.width, f"A map from {b.name} to {a.name}")
    return fit_linear(b, load(a), Head("regression", ridge="auto", seed=seed), groups)
