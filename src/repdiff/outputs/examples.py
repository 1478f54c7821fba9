"""The samples that changed most between two models, in a form that can be shown."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

SHOWN = 24
_SIDE = 128


class Token(NamedTuple):
    """A piece of a text, and what both models predicted there, if that differs."""

    text: str
    change: str | None


@dataclass(frozen=True)
class Shown:
    """One sample. A neighbour is `marked` if only one of the models has it."""

    id: str
    text: str | None = None
    image: str | None = None
    tokens: Sequence[Token] = ()
    marked: bool = False


@dataclass(frozen=True)
class Change:
    """What each model made of a sample, in words, and its neighbours `before` and `after`."""

    sample: Shown
    old: str
    new: str
    label: str | None = None
    before: Sequence[Shown] = ()
    after: Sequence[Shown] = ()


def shown(ids: Sequence[Any] | np.ndarray, inputs: Sequence[Any]) -> list[Shown]:
    return [
        Shown(str(name), given)
        if isinstance(given, str)
        else Shown(str(name), image=_thumbnail(given))
        for name, given in zip(ids, inputs, strict=True)
    ]


def _thumbnail(given: Any) -> str | None:
    """As a data URL. Pixels that were normalised are stretched over the range that can be seen."""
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
    kind = "png" if max(image.size) <= _SIDE / 2 else "jpeg"
    image.thumbnail((_SIDE, _SIDE))
    image.save(file := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
