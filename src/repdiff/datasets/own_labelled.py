"""A user's labelled images: their classes, their split, and their store."""

import csv
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.datasets.labelled import SPLITS, LabelledSplit, write_labelled
from repdiff.datasets.own_images import OwnImages
from repdiff.errors import InputError, warn
from repdiff.readers.folders import ImageFolder
from repdiff.readers.missing_labels import warn_if_missing_label_marker
from repdiff.readers.opening import open_input
from repdiff.spreadsheets import to_cell

TEST_SHARE = 0.2
# A training holds all images in memory.
MAX_BYTES = 16 << 30
MAX_CLASSES = 10_000
# Published data sets repeat up to a few percent of their images, and are used whole.
_MOST_COPIES = 0.05


@dataclass(frozen=True)
class _Part:
    """One split: some ascending rows of `images`, and each one's class."""

    images: OwnImages
    rows: np.ndarray
    labels: np.ndarray


def survey(
    given: Mapping[str, str], fit: Mapping[str, Any], test_share: float | None
) -> dict[str, Any]:
    """Predict the `classes`, `image_shape` and `rows` of the store, from the labels alone."""
    return _facts(_divide(given, fit, test_share))


def prepare(
    given: Mapping[str, str],
    out: Path,
    provenance: Mapping[str, Any],
    fit: Mapping[str, Any],
    test_share: float | None,
) -> dict[str, Any]:
    """Write the store, and `samples.csv`, which names the image behind each of its sample ids."""
    parts = _divide(given, fit, test_share)
    facts = _facts(parts)
    numbers = {name: number for number, name in enumerate(facts["classes"])}
    splits, samples = [], []
    for name, part in zip(SPLITS, parts, strict=True):
        # Shuffled, since a training's log scores the first test images alone.
        places = np.random.RandomState(0).permutation(len(part.rows))
        pixels = np.empty((len(places), *facts["image_shape"]), np.uint8)
        for place, image in zip(places, part.images.read(part.rows), strict=True):
            pixels[place] = image
        order, ids = np.argsort(places), part.images.samples.ids
        names = (part.rows if ids is None else ids[part.rows]).tolist()
        splits.append(
            LabelledSplit(pixels, np.array([numbers[str(c)] for c in part.labels[order]]))
        )
        samples += [(name, names[at], part.labels[at]) for at in order]
    _check_copies(splits[0], splits[1], _is_drawn(parts))
    write_labelled(out, splits, provenance)
    with (out / "samples.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["sample_id", "split", "image", "label"])
        writer.writerows(
            (number, *(to_cell(str(x)) for x in sample)) for number, sample in enumerate(samples)
        )
    return facts | {"found_rows": len(samples)}


def _divide(
    given: Mapping[str, str], fit: Mapping[str, Any], test_share: float | None
) -> tuple[_Part, _Part]:
    """Open the images, and divide them into a training and a test part."""
    whole = _open_labelled(given, "", fit)
    source = whole.images.source
    splits = source.splits if isinstance(source, ImageFolder) else None
    if splits and (test_share or "test_images" in given):
        raise InputError(
            f"{given['images']} has test images of its own. Remove test_share and test_images."
        )
    if "test_images" in given:
        return whole, _open_labelled(given, "test_", {**fit, "channels": whole.images.shape()[0]})
    if isinstance(source, ImageFolder) and source.unclear and not test_share:
        raise InputError(f"{source.unclear} To draw test images from all, give a test_share.")
    share = test_share or TEST_SHARE
    held = np.array(splits) == "test" if splits else held_from_each_class(whole.labels, share)
    train, test = (_Part(whole.images, whole.rows[at], whole.labels[at]) for at in (~held, held))
    return train, test


def _open_labelled(given: Mapping[str, str], prefix: str, fit: Mapping[str, Any]) -> _Part:
    images = OwnImages.open(given[f"{prefix}images"], fit)
    if file := given.get(f"{prefix}labels"):
        table = open_input(file, file, "labels", images.samples.count)
        labels = np.asarray(table.values)[images.rows_in(table)]
        labels = labels.astype(np.int64) if labels.dtype.kind == "f" else labels
    elif isinstance(images.source, ImageFolder) and images.source.labels:
        labels = np.array(images.source.labels)
        warn_if_missing_label_marker(given[f"{prefix}images"], labels, "move that folder away")
    else:
        raise InputError(
            f"{given[f'{prefix}images']} does not say each image's class. Give a file as "
            f"`{prefix}labels`, or put every image in a folder of its class, with nothing but "
            "train/ and test/ above those."
        )
    return _Part(images, np.arange(len(labels)), labels)


def _facts(parts: tuple[_Part, _Part]) -> dict[str, Any]:
    """Check that the two parts can be trained on, and return their classes, shape and rows."""
    train, test = parts
    classes, shape = list(map(str, np.unique(train.labels))), train.images.shape()
    rows = {name: len(part.rows) for name, part in zip(SPLITS, parts, strict=True)}
    if len(classes) < 2:
        raise InputError(f"all training images are of the class {classes[0]!r}. Give two or more.")
    if len(classes) > min(MAX_CLASSES, rows["train"] - 1):
        raise InputError(
            f"there are {len(classes):,} classes among {rows['train']:,} training images. Give at "
            f"most {MAX_CLASSES:,}, with several images each; ids are not labels."
        )
    if unknown := sorted(set(map(str, np.unique(test.labels))) - set(classes)):
        raise InputError(
            f"the class {unknown[0]!r} has test images and no training images. Spell it alike in "
            "both, or remove it."
        )
    if rows["test"] < 2:
        raise InputError(f"there are {rows['test']} test images. Add some, or raise test_share.")
    if (other := test.images.shape()) != shape:
        raise InputError(f"images have the shape {shape}, and test_images {other}. Give a `size`.")
    if (size := sum(rows.values()) * math.prod(shape)) > MAX_BYTES:
        raise InputError(
            f"at the shape {shape}, the images take {size / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_BYTES >> 30}. Give a smaller `size`, or fewer images."
        )
    return {"classes": classes, "image_shape": shape, "rows": rows}


def _is_drawn(parts: tuple[_Part, _Part]) -> bool:
    """Return whether the test images were drawn here, and not given by the user."""
    train, test = (part.images for part in parts)
    return train is test and not (isinstance(train.source, ImageFolder) and train.source.splits)


def _check_copies(train: LabelledSplit, test: LabelledSplit, drawn: bool) -> None:
    seen = {hash(image.tobytes()) for image in train.images}
    if copies := sum(hash(image.tobytes()) in seen for image in test.images):
        cause = (
            f"{copies:,} of the {len(test.images):,} test images are also training images, which "
            "flatters accuracy and lowers TD. Remove the copies"
        )
        if drawn and copies > _MOST_COPIES * len(test.images):
            raise InputError(f"{cause}, or give a split of your own as test_images.")
        warn(f"{cause}.")


def held_from_each_class(labels: np.ndarray, share: float) -> np.ndarray:
    """Choose the rows for testing: `share` of each class, but never a whole class."""
    order = np.random.RandomState(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    held = np.zeros(len(labels), bool)
    for first, count in zip(*np.unique(labels[order], True, return_counts=True)[1:], strict=True):
        held[order[first : first + min(round(share * count), count - 1)]] = True
    return held
