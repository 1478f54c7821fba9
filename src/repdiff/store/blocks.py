"""Blocks: what a model gives for some samples. They are apart from the stores, which need Zarr."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from repdiff.errors import InputError

# The attribute of an unpooled layer that has zeros in the place of padding.
PADDED = "padded"


class Block(NamedTuple):
    """Some consecutive rows of each layer.

    Attributes:
        outputs: the model's own scores, with an entry for each sample, if it ran with a head.
        taken: says in words which tensor each layer is, and how it was read.
        attributes: any more attributes for the arrays of some layers.
    """

    ids: np.ndarray
    layers: Mapping[str, np.ndarray]
    outputs: np.ndarray | None = None
    taken: Mapping[str, Mapping[str, str]] | None = None
    attributes: Mapping[str, Mapping[str, Any]] | None = None


def join_blocks(blocks: Sequence[Block], order: np.ndarray | slice = slice(None)) -> Block:
    """Concatenate the blocks, and take the rows `order` of the result."""

    def rows(parts: Iterable[Any]) -> np.ndarray:
        return np.concatenate(list(parts))[order]

    last = blocks[-1]
    for name, values in last.layers.items():
        for block in blocks:
            check_shapes(name, block.layers[name], values)
    layers = {name: rows(block.layers[name] for block in blocks) for name in last.layers}
    outputs = None if last.outputs is None else rows(block.outputs for block in blocks)
    attributes = {name: own for block in blocks for name, own in (block.attributes or {}).items()}
    ids = rows(block.ids for block in blocks)
    return last._replace(ids=ids, layers=layers, outputs=outputs, attributes=attributes)


def check_shapes(name: str, earlier: np.ndarray, later: np.ndarray) -> None:
    """Refuse two blocks of one layer whose rows differ in shape."""
    if earlier.shape[1:] != later.shape[1:]:
        raise InputError(
            f"{name} has the shape {earlier.shape[1:]} in one batch and {later.shape[1:]} in "
            'another. Pad all batches to one size, or use pool="mean".'
        )
