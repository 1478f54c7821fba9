"""Folders of images as people keep them: flat, by class, or by split and class."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from repdiff.errors import InputError
from repdiff.readers.file_errors import describe_failed_download
from repdiff.store.listing import composed, walk

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow cannot read HEIC. It is listed so that such photographs are refused, and not left out.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".heic", ".heif"),
)
# The words for each split. Beside training images, the first of the others is the test split.
_SPLITS = {
    "train": "train|training",
    "test": "test|testing",
    "validation": "val|valid|validate|validation|dev|eval|evaluation|hold_?out|held_?out",
}
# What may stand around such a word, as in "seg_train", "TestSet" and "val2017".
_BEFORE, _AFTER = r"([^\W_]+_)*", r"_?(set|data|images|imgs|split|\d+)?"


@dataclass(frozen=True)
class ImageFolder:
    """The images below `root`. `names` are their paths from there, such as `train/cat/1.png`.

    `labels` are the class folders' names, if every image is in one. `splits` are `train` or
    `test`, if the folder has those. If it has splits, but not one that is plainly for testing,
    `unclear` says so and what to give instead.
    """

    root: Path
    names: tuple[str, ...]
    labels: tuple[str, ...] | None
    splits: tuple[str, ...] | None
    unclear: str | None = None

    @property
    def ids(self) -> list[str]:
        """Return the names with accents as they are typed, and not as macOS stores them."""
        return [composed(name) for name in self.names]

    @property
    def paths(self) -> list[Path]:
        return [self.root / name for name in self.names]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.labels or ()))


def list_images(root: Path) -> ImageFolder:
    """List the images of a folder, sorted by folder and then by name, without opening any."""
    if not root.is_dir():
        state = "is a file" if root.exists() else "does not exist"
        raise InputError(f"{root} {state}. Give a folder of images.")
    parts = [name.split("/") for name, _ in walk(root) if name.lower().endswith(SUFFIXES)]
    if not parts:
        raise InputError(f"{root} holds no images. Their names should end in .png, .jpg or such.")
    tops = sorted({part[0] for part in parts})
    found, splits, depth = _find_splits(tops), None, 0
    held_out = found["test"] or found["validation"]
    named = sum(map(len, found.values()))
    if named == len(tops) and len(found["train"]) == len(held_out) == 1:
        parts = [part for part in parts if part[0] in (*found["train"], *held_out)]
        splits, depth = tuple("test" if part[0] in held_out else "train" for part in parts), 1
    elif named > 1 and held_out:
        unclear = (
            f"{root} has splits among its folders ({', '.join(tops[:20])}), but is not just "
            "one for training and one for testing. Give the one to use, such as "
            f"{root / held_out[0]}."
        )
        return ImageFolder(root, tuple(map("/".join, parts)), None, None, unclear)
    elif named == len(tops) == 1:
        depth = 1
    labelled = all(len(part) > depth + 1 for part in parts)
    labels = tuple(composed(part[depth]) for part in parts) if labelled else None
    return ImageFolder(root, tuple(map("/".join, parts)), labels, splits)


def _find_splits(names: Collection[str]) -> dict[str, list[str]]:
    """Sort out the folders of each split. Only if all are splits is "bullet_train" no class."""

    def matching(before: str) -> dict[str, list[str]]:
        plain = {name: re.sub(r"[\W_]+", "_", name).strip("_").casefold() for name in names}
        return {
            split: [x for x in names if re.fullmatch(f"{before}({words}){_AFTER}", plain[x])]
            for split, words in _SPLITS.items()
        }

    loose = matching(_BEFORE)
    several = sum(map(bool, loose.values())) > 1
    return loose if several and sum(map(len, loose.values())) == len(names) else matching("")


def load_image(path: Path) -> "Image":
    """Load an image as a viewer shows it: upright, in 8-bit RGB, and on white where it is clear."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as stored:
            image = _to_eight_bit(ImageOps.exif_transpose(stored))
            if not image.has_transparency_data:
                return image.convert("RGB")
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        kind = (
            describe_failed_download(path) if path.is_file() and os.access(path, os.R_OK) else None
        )
        cause = f"it is {kind}" if kind else error
        raise InputError(
            f"{path} cannot be read as an image ({cause}). Save it as PNG or JPEG, or remove it."
        ) from error


def _to_eight_bit(image: "Image") -> "Image":
    """Rescale a 16-bit or float image. Pillow's own conversion clips at 255, leaving it white."""
    if not image.mode.startswith(("I", "F")):
        return image
    import numpy as np
    from PIL import Image

    values, white = np.asarray(image), 1 if image.mode == "F" else 65_535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values should run from 0 to {white:,}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
