"""A built-in labelled data set at another size, with random labels, or with a shortcut."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image

from repdiff.datasets.labelled import LabelledSplit

_IMAGES_AT_ONCE = 512


def alter(
    original: Sequence[LabelledSplit],
    side: int | None = None,
    random_labels: float = 0,
    shortcut: float | None = None,
) -> tuple[LabelledSplit, LabelledSplit]:
    """Return the training and test split, altered. The two shares apply to the training split.

    A share `random_labels` of the labels is drawn anew from all classes. With a `shortcut`, every
    image gets a dot, which has its class's colour in that share, and else a random class's.
    """
    splits, rng = [], np.random.RandomState(0)
    train, test = original
    classes = int(train.labels.max()) + 1

    def redraw(labels: np.ndarray, share: float) -> np.ndarray:
        return np.where(
            rng.rand(len(labels)) < share, rng.randint(classes, size=len(labels)), labels
        )

    for split, training in ((train, True), (test, False)):
        images = split.images if side is None else _resize(split.images, side)
        if shortcut is not None:
            images = _add_dots(images, redraw(split.labels, 1 - shortcut * training), classes, rng)
        splits.append(LabelledSplit(images, redraw(split.labels, random_labels * training)))
    return splits[0], splits[1]


def _resize(images: np.ndarray, side: int) -> np.ndarray:
    """Resize images by averaging the pixels that each new one covers.

    No pixel then mixes with another plane's, so the planes are resized as one tall image.
    """
    parts = []
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        part = images[start : start + _IMAGES_AT_ONCE]
        stacked = Image.fromarray(part.reshape(-1, part.shape[3]).astype(np.float32))
        size = side, side * len(part) * part.shape[1]
        found = np.rint(np.asarray(stacked.resize(size, Image.Resampling.BOX)))
        parts.append(found.astype(np.uint8).reshape(*part.shape[:2], side, side))
    return np.concatenate(parts)


def _add_dots(
    images: np.ndarray, colours: np.ndarray, classes: int, rng: np.random.RandomState
) -> np.ndarray:
    """Draw a square of an eighth of the side at a random place. Grey images get shades of grey."""
    count, channels, height, width = images.shape
    hues = [colorsys.hsv_to_rgb(at / classes, 1, 1) for at in range(classes)]
    palette = np.rint(
        255 * (np.array(hues) if channels == 3 else np.linspace(0, 1, classes)[:, None])
    )
    dot, images = max(1, min(height, width) // 8), images.copy()
    top, left = (rng.randint(side - dot + 1, size=count) for side in (height, width))
    for down, across in np.ndindex(dot, dot):
        images[np.arange(count), :, top + down, left + across] = palette[colours]
    return images
