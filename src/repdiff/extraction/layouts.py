"""Which axis of a layer's tensor holds the samples, which the features, and which positions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.hooks import SelectedTensor
from repdiff.extraction.names import LayerRef


class LayerTensor(NamedTuple):
    """A layer's tensor with its samples first, and the axis of its `features`.

    `real` is samples × positions, and false at padding. None means that all positions are real.
    """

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

    def count_real(self) -> list[int]:
        """Count the real positions of each sample."""
        if self.real is None:
            return [self.positions] * len(self.values)
        return self.real.sum(1).tolist()

    def row(self, row: int) -> "LayerTensor":
        real = None if self.real is None else self.real[row : row + 1]
        return LayerTensor(self.values[row : row + 1], self.features, real)

    def corner(self, grid: tuple[int, ...]) -> "LayerTensor":
        """Keep the first positions on each axis."""
        cuts = [slice(None), *map(slice, grid)]
        cuts.insert(self.features, slice(None))
        return LayerTensor(self.values[tuple(cuts)], self.features)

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

    def arrange(self, layer: LayerRef, tensor: SelectedTensor, call: ModelCall) -> LayerTensor:
        """Put the samples on the first axis, with one entry for each."""
        values, features, real = tensor.values, self.features, tensor.real
        values = values.dequantize() if values.is_quantized else values
        if call.count == 1 and values.ndim < 2 and not self.nodes:
            # A network that calls squeeze() loses the axis of a batch of one.
            return LayerTensor(values.reshape(1, -1), 1)
        rows = values.shape[self.samples] if self.samples < values.ndim else 0
        if self.nodes and call.graph_index is not None and rows == len(call.graph_index):
            sizes = call.graph_index.bincount()
            real = torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]
            nodes = values.reshape(rows, -1)
            values, features = nodes.new_zeros(*real.shape, nodes.shape[1]), 2
            values[real.to(nodes.device)] = nodes
        elif self.folded and rows and not rows % call.count:
            values = values.unflatten(self.samples, (call.count, -1))
            features = features if features is None else features + (features > self.samples)
        elif rows != call.count:
            raise InputError(
                f"{layer.name} has the shape {tuple(values.shape)} for a batch of {call.count} "
                f"samples, so its first axis is not the samples. If it is the tokens, write "
                f"'{layer.name}:tnd'; if not, choose another layer."
            )
        values = values.movedim(self.samples, 0)
        if values.ndim < 3:
            return LayerTensor(values.reshape(call.count, -1), 1)
        if "nhwc" in layer.flags:
            return LayerTensor(values.permute(0, 3, 1, 2), 1)
        if features is None:
            return LayerTensor(values, 2 if values.ndim == 3 else 1, real)
        return LayerTensor(values, features + (features < self.samples), real)
