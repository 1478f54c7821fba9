"""Whether a batch holds texts, images or sound."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from repdiff.extraction.texts import are_texts

# Images as n×C×H×W bytes or as a list of Pillow's, a list of texts, or any other array.
Inputs = np.ndarray | Sequence[Any]


def are_images(inputs: Any) -> bool:
    if isinstance(inputs, np.ndarray):
        return inputs.dtype == np.uint8 and inputs.ndim == 4 and inputs.shape[1] in (1, 3)
    return isinstance(inputs, list | tuple) and isinstance(inputs[0], Image.Image)


def modality_of(inputs: Any) -> str:
    """To a pretrained model, what is neither text nor an image can only be sound."""
    return "text" if are_texts(inputs) else "image" if are_images(inputs) else "audio"
