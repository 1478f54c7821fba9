"""A 64-bit hash of each sample's input, by which duplicates are found within one run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from repdiff.readers.arrays import from_tensor
from repdiff.samples.texts import Text


def fingerprint_batch(inputs: Any, count: int) -> list[int] | None:
    """Hash each of a batch's samples. None means that they cannot be told apart, as in a graph."""
    if isinstance(inputs, Mapping):
        return fingerprint_parts(
            [_without_padding(part, inputs) for part in inputs.values()], count
        )
    inputs = _as_array(inputs)
    listed = isinstance(inputs, list | tuple) or (isinstance(inputs, np.ndarray) and inputs.ndim)
    if not listed or len(inputs) != count:
        return None
    hashes = [found for sample in inputs if (found := _fingerprint(sample)) is not None]
    return hashes if len(hashes) == count else None


def fingerprint_parts(parts: list[Any], count: int) -> list[int] | None:
    """Hash samples that each have a row in every part."""
    hashes = [found for part in parts if (found := fingerprint_batch(part, count)) is not None]
    return list(map(hash, zip(*hashes, strict=True))) if len(hashes) == len(parts) > 0 else None


def _fingerprint(sample: Any) -> int | None:
    if hasattr(sample, "getbands"):
        sample = np.asarray(sample.convert("RGBA"))
    if isinstance(sample := _as_array(sample), np.ndarray | np.number) and sample.dtype != object:
        return hash((sample.shape, sample.tobytes()))
    return hash(repr(sample)) if isinstance(sample, Text) else None


def _as_array(given: Any) -> Any:
    dense = hasattr(given, "is_nested") and not (given.is_nested or given.is_quantized)
    return np.asarray(from_tensor(given, "data")) if dense else given


def _without_padding(part: Any, batch: Mapping[str, Any]) -> Any:
    """A text is the same one however far its batch was padded."""
    mask, rows = _as_array(batch.get("attention_mask")), _as_array(part)
    if np.ndim(mask) != 2 or not isinstance(rows, np.ndarray) or rows.shape[:2] != np.shape(mask):
        return rows
    return [row[np.flatnonzero(own)] for row, own in zip(rows, mask, strict=True)]
