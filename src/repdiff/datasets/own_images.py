"""A user's images, from a folder or an array, as bytes of one shape."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype
from PIL import Image, ImageOps

from repdiff.errors import InputError
from repdiff.readers.folders import ImageFolder, list_images, load_image
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source
from repdiff.samples.join import SampleIndex, look_up

MAX_SIDE = 1024
_BLOCK_VALUES = 1 << 24
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_BILINEAR = Image.Resampling.BILINEAR
_RESIZE: dict[str, Any] = {"crop": ImageOps.fit, "pad": ImageOps.pad, "stretch": Image.Image.resize}


@dataclass(frozen=True)
class OwnImages:
    """A folder or array of images. `fit` has the config's `size`, `resize` and `channels`."""

    source: ImageFolder | Source
    samples: SampleIndex
    fit: Mapping[str, Any]

    @classmethod
    def open(cls, given: str, fit: Mapping[str, Any]) -> "OwnImages":
        path = Path(given)
        if path.is_dir() and not any((path / mark).exists() for mark in _ZARR_MARKS):
            folder = list_images(path)
            ids = pd.Index(folder.ids, dtype=object)
            # People's order of files is not ours: they put 2.png before 10.png.
            return cls(folder, SampleIndex(str(path), len(ids), ids, ordered=False), fit)
        source = open_input(given, given, "features")
        return cls(source, SampleIndex.of(source), fit)

    def rows_in(self, table: Source) -> np.ndarray:
        """Return the row of a table of labels or factors that belongs to each image."""
        if self.samples.ids is None and table.ids is not None and is_string_dtype(table.ids):
            table = replace(table, ids=None)  # With no names to match, order decides.
        return look_up(self.samples, table, named=True)

    def shape(self) -> tuple[int, int, int]:
        """Return channels, height and width.

        Without a `size`, they are those of the first image.
        """
        if isinstance(self.source, ImageFolder):
            channels, size = 3, self.fit["size"] or load_image(self.source.paths[0]).size[::-1]
        else:
            *size, channels = _channels_last(self.source, self.source.values[:1]).shape[1:]
        height, width = self.fit["size"] or size
        if not self.fit["size"] and max(height, width) > MAX_SIDE:
            raise InputError(
                f"the first image is {height:,} pixels high and {width:,} wide, and the limit is "
                f"{MAX_SIDE:,}. Give a `size` to resize them to."
            )
        return self.fit["channels"] or channels, height, width

    def read(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the images of these ascending rows, each as C×H×W bytes."""
        channels, height, width = self.shape()
        for name, image in self._originals(rows):
            if image.size != (width, height):
                if not self.fit["size"]:
                    raise InputError(
                        f"{name} is {image.height} pixels high and {image.width} wide, and the "
                        f"first image {height} and {width}. Give a `size` to resize them all to."
                    )
                image = _RESIZE[self.fit["resize"]](image, (width, height), _BILINEAR)
            pixels = np.asarray(image.convert("L" if channels == 1 else "RGB"))
            yield pixels.reshape(height, width, channels).transpose(2, 0, 1)

    def _originals(self, rows: np.ndarray) -> Iterator[tuple[object, Image.Image]]:
        source = self.source
        if isinstance(source, ImageFolder):
            paths = (source.root / source.names[row] for row in rows)
            yield from ((path, load_image(path)) for path in paths)
            return
        white = _white(source)
        for start, block in _blocks(source):
            chosen = rows[slice(*np.searchsorted(rows, [start, start + len(block)]))] - start
            pixels = np.rint(block[chosen].astype(np.float32) * (255 / white)).astype(np.uint8)
            for image in _channels_last(source, pixels):
                yield source.name, Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def _channels_last(source: Source, block: Any) -> np.ndarray:
    block = np.asarray(block)
    if block.ndim == 3:
        return block[..., None]
    first, last = (block.ndim == 4 and block.shape[axis] in (1, 3) for axis in (1, -1))
    if first == last:
        raise InputError(
            f"{source.name} has the shape {source.values.shape}. Save images as n×H×W, n×H×W×C or "
            "n×C×H×W, with 1 or 3 channels and sides above 3."
        )
    return block if last else block.transpose(0, 2, 3, 1)


def _white(source: Source) -> int:
    """Find the value of white, which takes a look at the whole array."""
    low, high, whole = np.inf, -np.inf, True
    for _, block in _blocks(source):
        low, high = np.minimum(low, block.min()), np.maximum(high, block.max())
        whole = whole and (block.dtype.kind != "f" or bool((block == np.rint(block)).all()))
    if low >= 0 and high <= 1:
        return 1
    if low >= 0 and high <= 255 and whole:
        return 255
    if source.values.dtype == np.uint16:
        return 65_535
    raise InputError(
        f"The pixels of {source.name} run from {low:g} to {high:g}. Save them before any "
        "normalisation: as whole numbers from 0 to 255, or as floats from 0 to 1."
    )


def _blocks(source: Source) -> Iterator[tuple[int, np.ndarray]]:
    values = source.values
    step = max(1, _BLOCK_VALUES // int(np.prod(values.shape[1:])))
    for start in range(0, source.count, step):
        yield start, np.asarray(values[start : start + step])
