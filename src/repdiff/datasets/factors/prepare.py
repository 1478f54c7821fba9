"""Stream a fixed subsample of a factor data set into a store."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from repdiff.datasets.factors.source import Factors, FactorSource
from repdiff.datasets.factors.store import KIND, SPLITS
from repdiff.errors import InputError
from repdiff.store.zarrs import SAMPLE_IDS, new_rows, new_store, put_rows


def prepare_factors(
    source: FactorSource,
    factors: Factors,
    rows: int | None,
    shares: Sequence[float],
    provenance: Mapping[str, Any],
    out: Path,
) -> dict[str, int]:
    """Store three splits, of at most `rows` rows in all, as `out`. Return their row counts."""
    total = len(source.indices)
    own = source.indices.dtype.kind == "f"
    chosen = choose_rows(total, source.first_test_row, rows, shares)
    for split, ids in zip(SPLITS, chosen, strict=True):
        _check_variation(split, source.indices[ids], factors)
    with new_store(out, KIND, provenance) as store:
        store.attrs.update(
            {
                "factor_names": [factor["name"] for factor in factors],
                "factor_sizes": [factor["size"] for factor in factors],
                "categorical": [factor["categorical"] for factor in factors],
                "source_rows": total,
                "own": own,
            }
        )
        arrays = []
        for split, ids in zip(SPLITS, chosen, strict=True):
            group = store.create_group(split)
            put_rows(group, SAMPLE_IDS, ids.astype(np.int64))
            put_rows(group, "factors", source.indices[ids].astype(np.float64 if own else np.int32))
            if source.image_shape:
                arrays.append(new_rows(group, "images", (len(ids), *source.image_shape), np.uint8))
        if arrays:
            _copy_images(source, chosen, arrays)
    return {split: len(ids) for split, ids in zip(SPLITS, chosen, strict=True)}


def _check_variation(split: str, indices: np.ndarray, factors: Factors) -> None:
    if len(indices) < 2:
        raise InputError(
            f"The {split} split would have {len(indices)} rows, too few for R². Raise rows or "
            "that split's share."
        )
    for column, factor in zip(indices.T, factors, strict=True):
        if column.min() == column.max():
            raise InputError(
                f"The factor {factor['name']} is constant over the {len(indices):,} rows of the "
                f"{split} split, so its R² does not exist. Raise rows, or use a file in which it "
                "varies."
            )


def _copy_images(source: FactorSource, chosen: list[np.ndarray], arrays: list[zarr.Array]) -> None:
    """Copy the images to their splits in one pass, holding one chunk for each split."""
    wanted = np.concatenate(chosen)
    order = np.argsort(wanted)
    owners = np.repeat(range(len(chosen)), [len(ids) for ids in chosen])[order]
    buffers = [np.empty(array.chunks, np.uint8) for array in arrays]
    filled = [0] * len(arrays)
    images = (image for block in source.images(wanted[order]) for image in block)
    for owner, image in zip(owners, images, strict=True):
        buffer, end = buffers[owner], filled[owner] + 1
        place = filled[owner] % len(buffer)
        buffer[place] = image
        filled[owner] = end
        if place + 1 == len(buffer) or end == len(chosen[owner]):
            arrays[owner][end - place - 1 : end] = buffer[: place + 1]


def choose_rows(
    total: int, first_test_row: int | None, rows: int | None, shares: Sequence[float]
) -> list[np.ndarray]:
    """Draw the ascending row numbers of three disjoint splits, with at most `rows` in all.

    Where the publisher has set test rows aside, ours come from those alone, and the shares decide
    only how `rows` is spent and how the remaining rows divide into training and validation.
    """
    train, validation, test = (share / sum(shares) for share in shares)
    # RandomState, unlike Generator, promises the same stream in every version of NumPy.
    order = np.random.RandomState(0).permutation(total)
    if first_test_row is None:
        order = order[:rows]
        held, rest = np.split(order, [round(len(order) * test)])
    else:
        held, rest = order[order >= first_test_row], order[order < first_test_row]
        if rows is not None:
            held, rest = held[: round(rows * test)], rest[: rows - round(rows * test)]
    cut = round(len(rest) * validation / (train + validation))
    return [np.sort(part) for part in (rest[cut:], rest[:cut], held)]
