"""What a model is shown at a time."""

from typing import Any, NamedTuple

import numpy as np


class Batch(NamedTuple):
    """The samples `rows`, as a list of images or of texts, or as an array.

    An array of bytes holds images, with their channels first.
    """

    inputs: Any
    rows: np.ndarray
