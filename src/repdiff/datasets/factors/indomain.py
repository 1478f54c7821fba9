"""The splits of InDomainGeneralizationBenchmark (Schott et al. 2021), with their own test rows."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from repdiff.datasets.factors.npz import NpzArray, find_member, read_member, stream_rows
from repdiff.datasets.factors.source import (
    Factors,
    FactorSource,
    black_and_white,
    checked_indices,
    sizes_of,
)
from repdiff.errors import InputError

_KEY = "arr_0"


def read(
    paths: Mapping[str, Path], factors: Factors, side: int, channels: int, stem: str
) -> FactorSource:
    """Open the files `<stem>_train_*.npz` and `<stem>_test_*.npz` as one source, in that order."""
    shape = (channels, side, side)
    train_pixels, train = _part(paths, f"{stem}_train", factors, shape)
    test_pixels, test = _part(paths, f"{stem}_test", factors, shape)
    places = [np.ravel_multi_index(tuple(part.T), sizes_of(factors)) for part in (train, test)]
    if shared := len(np.intersect1d(*places)):
        raise InputError(
            f"The training and test files of {stem} share {shared:,} combinations of factors, so "
            "the test rows are not held out. Check that all four files belong to this split."
        )

    def images(rows: np.ndarray) -> Iterator[np.ndarray]:
        in_train = rows < len(train)
        parts = ((train_pixels, rows[in_train]), (test_pixels, rows[~in_train] - len(train)))
        for pixels, wanted in parts:
            for block in stream_rows(pixels, wanted):
                # The only set with one channel is dSprites.
                yield (black_and_white if channels == 1 else _as_bytes)(block, pixels.path)

    return FactorSource(np.concatenate([train, test]), shape, images, first_test_row=len(train))


def _part(
    paths: Mapping[str, Path], stem: str, factors: Factors, shape: tuple[int, ...]
) -> tuple[NpzArray, np.ndarray]:
    pixels = find_member(paths[f"{stem}_images.npz"], _KEY, shape)
    labels = find_member(paths[f"{stem}_labels.npz"], _KEY, (len(factors),))
    if labels.shape[0] != pixels.shape[0]:
        raise InputError(
            f"{pixels.path} has {pixels.shape[0]:,} rows and {labels.path} has "
            f"{labels.shape[0]:,}. Check that both belong to this split."
        )
    return pixels, checked_indices(read_member(labels), factors, labels.path)


def _as_bytes(images: np.ndarray, path: Path) -> np.ndarray:
    """Convert images to bytes.

    Like the benchmark's loader, it takes bytes or floats from 0 to 1.
    """
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind != "f" or not ((images >= 0) & (images <= 1)).all():
        raise InputError(
            f"{path} has {images.dtype} pixels from {images.min()} to {images.max()}. Save them as "
            "uint8, or as floats from 0 to 1."
        )
    return np.rint(images * 255).astype(np.uint8)
