"""Which axis of a layer's tensor holds the samples, which the features, and which positions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import Pass
from repdiff.extraction.hooks import Found
from repdiff.extraction.names import LAYOUTS, LayerRef


class Arranged(NamedTuple):
    """A tensor with its samples first, the axis of its features, and its own mask if it has one."""

    values: Tensor
    features: int
    real: Tensor | None = None

    @property
    def grid(self) -> tuple[int, ...]:
        """The sizes of the axes of its positions."""
        return tuple(
            n for axis, n in enumerate(self.values.shape) if axis not in (0, self.features)
        )

    @property
    def positions(self) -> int:
        return math.prod(self.grid)

    def of(self, row: int) -> "Arranged":
        real = None if self.real is None else self.real[row : row + 1]
        return Arranged(self.values[row : row + 1], self.features, real)

    def corner(self, grid: tuple[int, ...]) -> "Arranged":
        """Its first positions on each axis."""
        cuts = [slice(None), *map(slice, grid)]
        cuts.insert(self.features, slice(None))
        return Arranged(self.values[tuple(cuts)], self.features)

    @property
    def axes(self) -> list[str]:
        """The names of its axes, without that of the samples."""
        if len(self.grid) == 1 and self.features == 1:
            return ["channels", "steps"]
        if len(self.grid) < 2:
            return ["tokens", "features"][-1 - len(self.grid) :]
        names = ["height", "width"] if len(self.grid) == 2 else ["positions"] * len(self.grid)
        return [*names[: self.features - 1], "channels", *names[self.features - 1 :]]


@dataclass(frozen=True)
class TensorLayout:
    """The axes of a tensor as the layer gives it.

    Attributes:
        features: None where nothing showed it. Then it is the last of 3 axes, or second of more.
        folded: the axis of the samples has several consecutive rows for each, such as windows.
        nodes: that axis has a row for each node of a batch of graphs.
    """

    samples: int = 0
    features: int | None = None
    folded: bool = False
    nodes: bool = False

    def arranged(self, tap: LayerRef, found: Found, one: Pass) -> Arranged:
        values, features, real = found.values, self.features, found.real
        values = values.dequantize() if values.is_quantized else values
        if one.count == 1 and values.ndim < 2 and not self.nodes:
            # A model that calls squeeze() loses the axis of a batch of one.
            return Arranged(values.reshape(1, -1), 1)
        rows = values.shape[self.samples] if self.samples < values.ndim else 0
        if self.nodes and one.graphs is not None and rows == len(one.graphs):
            sizes = one.graphs.bincount()
            real = torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]
            nodes = values.reshape(rows, -1)
            values, features = nodes.new_zeros(*real.shape, nodes.shape[1]), 2
            values[real.to(nodes.device)] = nodes
        elif self.folded and rows and not rows % one.count:
            values = values.unflatten(self.samples, (one.count, -1))
            features = features if features is None else features + (features > self.samples)
        elif rows != one.count:
            raise InputError(
                f"{tap.name} has the shape {tuple(values.shape)} for a batch of {one.count} "
                f"samples, so its first axis is not the samples. If it is the tokens, write "
                f"'{tap.name}:tnd'; if not, choose another layer."
            )
        values = values.movedim(self.samples, 0)
        if values.ndim < 3:
            return Arranged(values.reshape(one.count, -1), 1)
        if "nhwc" in tap.flags:
            return Arranged(values.permute(0, 3, 1, 2), 1)
        if features is None:
            return Arranged(values, 2 if values.ndim == 3 else 1, real)
        return Arranged(values, features + (features < self.samples), real)


class Shape(NamedTuple):
    """What a layer gave for a pass, and the shapes of all its items of real numbers."""

    one: Pass
    sizes: tuple[int, ...]
    items: dict[str, tuple[int, ...]]


def layout_of(
    tap: LayerRef, features: int | None, first: Shape, second: Shape | None
) -> TensorLayout:
    """The axis of the samples is the one that grows with their number, from `second` to `first`."""
    for flag in tap.flags & LAYOUTS.keys():
        if len(first.sizes) != len(flag):
            raise InputError(f"{tap.name} has the shape {first.sizes}. Leave out ':{flag}'.")
        return TensorLayout(*LAYOUTS[flag])
    both = [first] if second is None else [first, second]
    if all(_has_nodes(each) for each in both):
        return TensorLayout(nodes=True)
    if second is None:
        return TensorLayout(0, features or None)
    growing = _growing(first.sizes, second.sizes, first.one.count, second.one.count)
    exact = [axis for axis in growing if first.sizes[axis] == first.one.count]
    if len(exact or growing) == 1:
        (samples,) = exact or growing
        return TensorLayout(samples, None if features == samples else features, not exact)
    counts = first.one.count, second.one.count
    usable = [
        f"'{tap.name}{path}'"
        for path, sizes in first.items.items()
        if tap.item is None and _growing(sizes, second.items.get(path, ()), *counts) == [0]
    ]
    cause = "compares samples with each other, as similarities within a batch do"
    raise InputError(
        f"{tap.name} has the shape {first.sizes} for {counts[0]} samples and {second.sizes} for "
        f"{counts[1]}, so it {cause if growing else 'has no axis of samples'}. "
        f"Choose {' or '.join(usable) or 'another layer'}."
    )


def _has_nodes(shape: Shape) -> bool:
    graphs = shape.one.graphs
    return graphs is not None and shape.sizes[:1] == (len(graphs),)


def _growing(first: tuple[int, ...], second: tuple[int, ...], many: int, few: int) -> list[int]:
    pairs = enumerate(zip(first, second, strict=False))
    return [axis for axis, (a, b) in pairs if math.prod(first) and a * few == b * many]
