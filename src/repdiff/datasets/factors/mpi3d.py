"""MPI3D (Gondal et al. 2019), whose files hold no labels: the row number encodes them."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from repdiff.datasets.factors.npz import find_member, stream_rows
from repdiff.datasets.factors.source import Factors, FactorSource, full_grid, sizes_of
from repdiff.errors import InputError


def read(
    paths: Mapping[str, Path], factors: Factors, side: int, variant_rows: Mapping[str, int]
) -> FactorSource:
    """Open an MPI3D file. `variant_rows` has each variant's row count, to identify a wrong file."""
    (path,) = paths.values()
    pixels = find_member(path, "images", (side, side, 3))
    _check_rows(path, pixels.shape[0], math.prod(sizes_of(factors)), variant_rows)
    if pixels.dtype != np.uint8:
        raise InputError(
            f"{path} has {pixels.dtype} pixels, where MPI3D has uint8. Use the publisher's file."
        )

    def images(rows: np.ndarray) -> Iterator[np.ndarray]:
        for block in stream_rows(pixels, rows):
            yield block.transpose(0, 3, 1, 2)

    return FactorSource(full_grid(factors), (3, side, side), images)


def _check_rows(path: Path, found: int, expected: int, variant_rows: Mapping[str, int]) -> None:
    if found == expected:
        return
    if others := [name for name, rows in variant_rows.items() if rows == found]:
        raise InputError(
            f"{path} has {found:,} rows, which fits {' or '.join(others)}, but the variant named "
            f"has {expected:,}. Its labels would be wrong: name the variant that the file holds, "
            "or replace the file."
        )
    counts = " or ".join(f"{rows:,}" for rows in sorted(set(variant_rows.values())))
    raise InputError(
        f"{path} has {found:,} rows, which fits no MPI3D variant ({counts}). The labels follow "
        "from the row number, so use the whole file, and set rows to take a subsample."
    )
