"""The 8×8 handwritten digits (Alpaydin and Kaynak 1998) that ship with scikit-learn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from repdiff.datasets.labelled import LabelledSplit

TEST_ROWS = 700


def read_digits(paths: Sequence[Path]) -> tuple[LabelledSplit, LabelledSplit]:
    """Split the digits into training and test rows by a fixed random draw. No file is needed."""
    digits = load_digits()
    images = np.rint(digits.images[:, None] * 255 / 16).astype(np.uint8)
    test, train = np.split(np.random.RandomState(0).permutation(len(images)), [TEST_ROWS])
    return LabelledSplit(images[train], digits.target[train]), LabelledSplit(
        images[test], digits.target[test]
    )
