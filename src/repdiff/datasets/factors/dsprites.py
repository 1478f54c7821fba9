"""dSprites (Matthey et al. 2017), or any subset of its rows in the same format."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from repdiff.datasets.factors.npz import find_member, read_member, stream_rows
from repdiff.datasets.factors.source import Factors, FactorSource, black_and_white, checked_indices
from repdiff.errors import InputError


def read(paths: Mapping[str, Path], factors: Factors, side: int) -> FactorSource:
    """Open the dSprites file.

    Labels come from the file and not from row numbers, so that a subset reads correctly.
    """
    (path,) = paths.values()
    pixels = find_member(path, "imgs", (side, side))
    # The first column is the colour, which is always white.
    labels = read_member(find_member(path, "latents_classes", (1 + len(factors),)))[:, 1:]
    if len(labels) != pixels.shape[0]:
        raise InputError(
            f"{path} has {pixels.shape[0]:,} images and {len(labels):,} rows of labels. "
            "Use the publisher's file, or the same rows of both arrays."
        )

    def images(rows: np.ndarray) -> Iterator[np.ndarray]:
        for block in stream_rows(pixels, rows):
            yield black_and_white(block, path)[:, None]

    return FactorSource(checked_indices(labels, factors, path), (1, side, side), images)
