"""Samples that changed between two models, as plain data that can be shown."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from repdiff.samples.dataset import Dataset
from repdiff.samples.texts import Text

_THUMBNAIL_SIDE = 128


@dataclass(frozen=True)
class Preview:
    """A sample's id, with its text or with a thumbnail of its image as a data URL."""

    id: str
    text: str | None = None
    image: str | None = None


class Neighbour(NamedTuple):
    """A sample near another one under one model. It is `shared` if it is near under both."""

    sample: Preview
    shared: bool


@dataclass(frozen=True)
class Answer:
    """What one model made of a sample: a class or a token, a number, or its nearest neighbour."""

    value: Any
    probability: float | None = None
    neighbours: Sequence[Neighbour] = ()


class Token(NamedTuple):
    """A piece of a text, and both models' predictions in its place if those differ."""

    text: str
    predictions: tuple[Any, Any] | None


@dataclass(frozen=True)
class Example:
    """One sample with both models' answers. A text that is compared by token has `tokens`.

    Answers that were `generated` are texts, which part at the token `first_divergence`, if at all.
    """

    sample: Preview
    old: Answer
    new: Answer
    label: Any = None
    tokens: Sequence[Token] = ()
    generated: bool = False
    first_divergence: int | None = None


def previews(data: Dataset, places: Sequence[int]) -> list[Preview]:
    """Read the samples at some places of the data, and reduce each to what a page can show."""
    return [
        Preview(str(name), str(given))
        if isinstance(given, Text)
        else Preview(str(name), image=_thumbnail(given))
        for name, given in zip(data.ids[list(places)], data.inputs(places), strict=True)
    ]


def _thumbnail(given: Any) -> str | None:
    """Encode an image as a data URL. Normalised pixels are stretched over the visible range."""
    if not isinstance(given, Image.Image):
        if getattr(given, "ndim", 0) != 3 or len(given) not in (1, 3) or min(given.shape[1:]) < 4:
            return None
        pixels = np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)
        if pixels.dtype != np.uint8:
            pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
            if pixels.min() < 0 or pixels.max() > 1:
                pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
            pixels = np.rint(255 * pixels).astype(np.uint8)
        given = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    image = given.convert("RGB")
    encoding = "png" if max(image.size) <= _THUMBNAIL_SIDE / 2 else "jpeg"
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(file := io.BytesIO(), encoding)
    return f"data:image/{encoding};base64,{base64.b64encode(file.getvalue()).decode()}"
