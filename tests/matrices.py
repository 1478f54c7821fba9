"""An input's values as the measures see them."""

import numpy as np

from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.rows import checked_blocks


def read_matrix(given, name):
    opened = open_input(given, name, "features")
    return np.concatenate(list(checked_blocks(pooled_rows(name, opened.values, opened.eps))))


# Changes that make features hard to measure.
HARD = {
    "plain": lambda x: x,
    "offset": lambda x: x + 1e5,
    "huge": lambda x: x * 1e20,
    "tiny": lambda x: x * 1e-20,
    "constant columns": lambda x: np.hstack([x, np.full((len(x), 3), 1e12 / 3)]),
    "one strong column": lambda x: x * np.append(1e3, np.ones(x.shape[1] - 1)),
    "outlying first row": lambda x: x * np.append(30, np.ones(len(x) - 1))[:, None],
    "sorted clusters": lambda x: x + 20.0 * (np.arange(len(x)) < len(x) / 10)[:, None],
    "low rank": lambda x: x[:, :3] @ x[:3],
    "narrower": lambda x: x[:, :5],
}


def related(n, p, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n, 8))
    return [shared @ rng.normal(size=(8, p)) + rng.normal(size=(n, p)) for _ in "ab"]
