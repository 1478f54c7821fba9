"""Rendered shapes at the size of the digits. They are to the demo what SVHN is to CIFAR-10."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from repdiff.datasets.labelled import LabelledSplit
from repdiff.datasets.sprites import render_sprites

TRAIN_ROWS, TEST_ROWS = 1_100, 700


def render_shapes(paths: Sequence[Path]) -> tuple[LabelledSplit, LabelledSplit]:
    """Draw sprites near the centre, average them down to 8×8, and label them by shape."""
    rows = TRAIN_ROWS + TEST_ROWS
    random = np.random.RandomState(0)
    shape = random.randint(3, size=rows)
    x, y = random.uniform(29.5, 33.5, size=(2, rows))
    scale, orientation = random.uniform(0.8, 1, rows), random.uniform(0, 2 * np.pi, rows)
    centres = render_sprites(shape, scale, orientation, x, y)[:, 16:48, 16:48]
    images = np.rint(centres.reshape(rows, 1, 8, 4, 8, 4).mean(axis=(3, 5))).astype(np.uint8)
    train, test = slice(TRAIN_ROWS), slice(TRAIN_ROWS, None)
    return LabelledSplit(images[train], shape[train]), LabelledSplit(images[test], shape[test])
