"""Which axis of a layer holds the samples: the one that grows with their number."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.layouts import TensorLayout
from repdiff.extraction.names import LAYOUTS, LayerRef


class ObservedShape(NamedTuple):
    """The `sizes` of a layer's tensor in a call, and those of all `items` that the layer gave."""

    call: ModelCall
    sizes: tuple[int, ...]
    items: dict[str, tuple[int, ...]]


def declared_layout(
    layer: LayerRef, sizes: tuple[int, ...], declared: Mapping[str, str]
) -> TensorLayout | None:
    """Return the layout that a flag in the layer's name gives, or else the adapter's, if any."""
    for flag in layer.flags & LAYOUTS.keys():
        if len(sizes) != len(flag):
            raise InputError(f"{layer.name} has the shape {sizes}. Leave out ':{flag}'.")
        return TensorLayout(*LAYOUTS[flag])
    for pattern, flag in declared.items():
        if len(sizes) == len(flag) and fnmatchcase(layer.name, pattern):
            return TensorLayout(*LAYOUTS[flag])
    return None


def infer_layout(
    layer: LayerRef, features: int | None, larger: ObservedShape, smaller: ObservedShape | None
) -> TensorLayout:
    """Compare the layer's shapes for two numbers of samples, if the network ran on both.

    `features` is the axis of the features, if the trace has shown it.
    """
    if all(_has_row_per_node(each) for each in (larger, smaller) if each is not None):
        return TensorLayout(nodes=True)
    if smaller is None:
        return TensorLayout(0, features or None)
    counts = larger.call.count, smaller.call.count
    growing = _growing_axes(larger.sizes, smaller.sizes, *counts)
    exact = [axis for axis in growing if larger.sizes[axis] == larger.call.count]
    if len(exact or growing) == 1:
        (samples,) = exact or growing
        return TensorLayout(samples, None if features == samples else features, folded=not exact)
    usable = [
        f"'{layer.name}{item}'"
        for item, sizes in larger.items.items()
        if layer.item is None and _growing_axes(sizes, smaller.items.get(item, ()), *counts) == [0]
    ]
    cause = "compares samples with each other, as similarities within a batch do"
    raise InputError(
        f"{layer.name} has the shape {larger.sizes} for {counts[0]} samples and {smaller.sizes} "
        f"for {counts[1]}, so it {cause if growing else 'has no axis of samples'}. "
        f"Choose {' or '.join(usable) or 'another layer'}."
    )


def _has_row_per_node(shape: ObservedShape) -> bool:
    index = shape.call.graph_index
    return index is not None and shape.sizes[:1] == (len(index),)


def _growing_axes(
    larger: tuple[int, ...], smaller: tuple[int, ...], many: int, few: int
) -> list[int]:
    pairs = enumerate(zip(larger, smaller, strict=False))
    return [axis for axis, (a, b) in pairs if math.prod(larger) and a * few == b * many]
