"""SVHN (Netzer et al. 2011), from the MATLAB files of cropped digits. Non-commercial use only."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from repdiff.datasets.labelled import LabelledSplit
from repdiff.errors import InputError
from repdiff.readers.file_errors import unreadable


def read_svhn(paths: Sequence[Path]) -> tuple[LabelledSplit, LabelledSplit]:
    """Read the two splits from `paths`, which are the training file and the test file."""
    train, test = paths
    return _read_mat(train), _read_mat(test)


def _read_mat(path: Path) -> LabelledSplit:
    try:
        content = loadmat(path, variable_names=["X", "y"])
        if "X" not in content or "y" not in content:
            raise ValueError("it lacks X or y")
        images, labels = content["X"], content["y"].ravel()
        if images.dtype != np.uint8 or images.shape != (32, 32, 3, len(labels)):
            raise ValueError(f"{images.dtype} X of shape {images.shape} for {len(labels)} labels")
        if not len(labels) or not np.isin(labels, range(1, 11)).all():
            raise ValueError("its labels are not 1 to 10, with 10 for the digit 0")
    except Exception as error:  # SciPy has no one error for a damaged file.
        raise InputError(unreadable(path, "SVHN's cropped digits", error)) from error
    return LabelledSplit(images.transpose(3, 2, 0, 1), labels.astype(np.int64) % 10)
