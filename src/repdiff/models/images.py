"""Images as the input of a user's model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from repdiff.errors import InputError
from repdiff.models.spec import ModelSpec

# Images as n×C×H×W bytes or as a list of Pillow's, a list of texts, or any other array.
Inputs = np.ndarray | Sequence[Any]
_MODES = {1: "L", 3: "RGB"}


def are_images(inputs: Inputs) -> bool:
    if isinstance(inputs, np.ndarray):
        return inputs.dtype == np.uint8 and inputs.ndim == 4 and inputs.shape[1] in _MODES
    return isinstance(inputs[0], Image.Image)


def modality_of(inputs: Inputs) -> str:
    """Arrays that are not images can only be sound to a pretrained model."""
    return "text" if isinstance(inputs[0], str) else "image" if are_images(inputs) else "audio"


def pillow_images(inputs: Inputs, channels: int | None = 3) -> list[Image.Image]:
    """The images with that many channels, or with as many as they have."""
    if not are_images(inputs):
        given = f"{inputs.dtype} arrays" if isinstance(inputs, np.ndarray) else "texts"
        raise InputError(
            f"it takes images, and the data are {given}. Give an image folder, or bytes (uint8) "
            "with 1 or 3 channels."
        )
    if isinstance(inputs, np.ndarray):
        inputs = [Image.fromarray(x[0] if len(x) == 1 else x.transpose(1, 2, 0)) for x in inputs]
    return [image.convert(_MODES[channels]) if channels else image for image in inputs]


@dataclass(frozen=True)
class Pixels:
    """Resize and crop to `size` (height, width), scale to 0–1, and normalise."""

    size: Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    channels: int | None = None

    def __call__(self, inputs: Inputs) -> Tensor:
        pixels = torch.tensor(self._bytes(inputs)).contiguous().float().div_(255)
        if self.mean is None or self.std is None:
            return pixels
        if len(self.mean) not in (1, pixels.shape[1]):
            raise InputError(f"mean and std need {pixels.shape[1]} number(s), one per channel.")
        mean, std = (torch.tensor(given).view(-1, 1, 1) for given in (self.mean, self.std))
        return pixels.sub_(mean).div_(std)

    def _bytes(self, inputs: Inputs) -> np.ndarray:
        if isinstance(inputs, np.ndarray) and are_images(inputs):
            sized = self.size is None or tuple(self.size) == inputs.shape[2:]
            if sized and self.channels in (None, inputs.shape[1]):
                return inputs
        images = pillow_images(inputs, self.channels)
        if self.size is not None:
            height, width = self.size
            images = [ImageOps.fit(image, (width, height)) for image in images]
        if len({image.size for image in images}) > 1:
            raise InputError("the images differ in size. Give the model an image_size.")
        return np.stack([np.atleast_3d(np.asarray(image)).transpose(2, 0, 1) for image in images])


def published_or_given(
    spec: ModelSpec, transform: Callable[[Any], Tensor], published: Pixels
) -> Callable[[Inputs], Tensor]:
    """A library's own transform of one image, unless the user has set the size or statistics."""
    if spec.image_size is None and spec.mean is None:
        return lambda inputs: torch.stack(
            [transform(image) for image in pillow_images(inputs, published.channels)]
        )
    return Pixels(
        spec.image_size or published.size,
        spec.mean or published.mean,
        spec.std or published.std,
        published.channels,
    )
