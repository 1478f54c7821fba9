"""What models are shown, from a folder of images, a file of texts or an array."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repdiff.readers.folders import list_images, load_image
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.texts import open_texts
from repdiff.samples.dataset import Samples


def splits_of(held: np.ndarray) -> dict[str, np.ndarray]:
    return {"train": np.flatnonzero(~held), "test": np.flatnonzero(held)}


def drawn(rows: np.ndarray, most: int | None) -> np.ndarray:
    """The draw of `labelled.Subset`, so that everything uses the same rows of a data set."""
    return rows[np.sort(np.random.RandomState(0).permutation(len(rows))[:most])]


def image_samples(given: str) -> Samples:
    folder = list_images(Path(given))
    paths = folder.paths
    return Samples(
        given,
        len(paths),
        pd.Index(folder.ids, dtype=object),
        labels=None if folder.labels is None else np.array(folder.labels),
        rows={} if folder.splits is None else splits_of(np.array(folder.splits) == "test"),
        reader=lambda rows: lambda i, j: [load_image(paths[n]) for n in rows[i:j]],
    )


def text_samples(given: str) -> Samples:
    source = open_texts(given)
    return Samples.of(source, lambda rows: lambda i, j: source.values[rows[i:j]].tolist())


def array_reader(values: Any, rows: np.ndarray) -> Callable[[int, int], np.ndarray]:
    # Flattened rows come with a reader that decodes each chunk of the file about once.
    flat, shape = pooled_rows("", values, 0, rows, "flatten"), values.shape[1:] or (1,)
    return lambda start, stop: _channels_first(flat.read(start, stop).reshape(-1, *shape))


def _channels_first(block: np.ndarray) -> np.ndarray:
    """Bytes are images, which people keep as n×H×W, n×H×W×C or n×C×H×W."""
    if block.dtype != np.uint8 or block.ndim not in (3, 4):
        return block
    if block.ndim == 3:
        return block[:, None]
    last = block.shape[3] in (1, 3) and block.shape[1] not in (1, 3)
    return block.transpose(0, 3, 1, 2) if last else block
