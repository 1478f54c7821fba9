"""Images as the input of a user's model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.parts import first_tensor, map_parts
from repdiff.models.modalities import Inputs, are_images
from repdiff.models.model import Preprocessing
from repdiff.models.pixel_ranges import PixelRange
from repdiff.models.spec import ModelSpec

_MODES = {1: "L", 3: "RGB"}


def pillow_images(inputs: Inputs, channels: int | None = 3) -> list[Image.Image]:
    """Convert the images to that many channels. With None, they keep those that they have."""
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


def plain_pixels(prepare: Callable[[Inputs], Any], pixels: PixelRange, inputs: Inputs) -> Any:
    """Resize and crop as `prepare` does, but give these `pixels` in place of its own scaling.

    That scaling is linear in each channel, so a black and a white image show it.
    """

    def centre_of_plain(colour: str) -> Tensor:
        first = inputs[0]
        if isinstance(first, np.ndarray):
            plain: Inputs = np.full_like(first[None], 255 * (colour == "white"))
        else:
            plain = [Image.new(first.mode, first.size, colour)]
        made = first_tensor(prepare(plain))
        assert made is not None
        return made[:, :, made.shape[2] // 2, made.shape[3] // 2, None, None].float()

    black, white, batch = centre_of_plain("black"), centre_of_plain("white"), prepare(inputs)

    def rescale(key: Any, part: Any) -> Any:
        if not isinstance(part, Tensor) or part.ndim != 4:
            return part
        levels = (255 * (part - black) / (white - black)).round().clamp(0, 255)
        levels = levels.flip(1) if pixels.bgr else levels
        if pixels.as_bytes:
            return levels.to(torch.uint8)
        return levels * (pixels.white - pixels.black) / 255 + pixels.black

    return map_parts(batch, rescale)


def image_preprocessing(prepare: Callable[[Inputs], Any]) -> Preprocessing:
    """Declare a function that stacks images of one size, so that no batch has padding."""
    return Preprocessing(prepare, masks=())


def size_for_transform(spec: ModelSpec) -> Sequence[int] | None:
    """In a diff, a size alone changes only the size of a library's transform, and not its crop."""
    return None if spec.in_config or spec.mean else spec.image_size


def published_or_given(
    spec: ModelSpec, transform: Callable[[Any], Tensor], published: Pixels
) -> Preprocessing:
    """Use a library's transform of one image, unless the user's settings replace it."""

    def transform_each(inputs: Inputs) -> Tensor:
        return torch.stack([*map(transform, pillow_images(inputs, published.channels))])

    if (spec.image_size is None and spec.mean is None) or size_for_transform(spec):
        return image_preprocessing(transform_each)
    given = Pixels(
        spec.image_size or published.size,
        spec.mean or published.mean,
        spec.std or published.std,
        published.channels,
    )
    return image_preprocessing(given)
