"""Sprites that we render over a grid of shape, scale, orientation, x and y."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from repdiff.datasets.factors.source import Factors, FactorSource, full_grid, sizes_of
from repdiff.datasets.sprites import SIDE, render_sprites

_BLOCK = 1024


def read(paths: Mapping[str, Path], factors: Factors) -> FactorSource:
    """Return the grid of sprites. It needs no file, and draws only the rows that are asked for."""
    grid = full_grid(factors)
    shapes, scales, orientations, across, down = sizes_of(factors)
    values = (
        np.arange(shapes),
        np.linspace(0.5, 1, scales),
        np.linspace(0, 2 * np.pi, orientations, endpoint=False),
        np.linspace(15.5, 47.5, across),
        np.linspace(15.5, 47.5, down),
    )

    def images(rows: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(rows), _BLOCK):
            columns = grid[rows[start : start + _BLOCK]].T
            chosen = [value[column] for value, column in zip(values, columns, strict=True)]
            yield render_sprites(*chosen)[:, None]

    return FactorSource(grid, (1, SIDE, SIDE), images)
