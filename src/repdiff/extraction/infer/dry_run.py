"""A few small passes before an extraction, which show how each layer is laid out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.hooks import (
    ModuleTable,
    SelectedTensor,
    capture_layers,
    item_shapes,
    select_tensor,
)
from repdiff.extraction.infer.layouts import ObservedShape, declared_layout, infer_layout
from repdiff.extraction.infer.trace import TensorTrace
from repdiff.extraction.infer.variants import can_divide, run_variant, subset_rows
from repdiff.extraction.layouts import LayerTensor, TensorLayout
from repdiff.extraction.names import LayerRef
from repdiff.extraction.pooling import KEEP_PADDING, Pool, pool_layer

# The places, among the dry run's three samples, of the two that also run without the third.
PAIR = (0, 2)
# As a share of a layer's typical value, rounding in float32 stays below this.
_ROUNDING = 1e-4


class _Observation(NamedTuple):
    tensor: SelectedTensor
    shape: ObservedShape


_Observed = dict[LayerRef, _Observation]


class DryRun:
    """Runs three samples of a batch and then two of them. Other checks run more through it.

    Args:
        module: has the network's weights, which the trace tells from its inputs.
        declared: the layouts that the adapter declares.
        skip_unreadable: drop a layer that cannot be read from `pools`, where it would be refused.
        shapes_only: keep zeros that take no memory in place of each layer's values.

    Attributes:
        pools: the layers, and how each is pooled.
        divisible: whether the network can run on a part of a batch.
        call: the three samples, or else the whole batch. `rows` are their places in the batch.
        trace: what happened within the network during `call`.
        selected: each layer's tensor for `call`, as the network gave it.
        tensors: the same, arranged by `layouts`.
        pair_tensors: those for the samples `PAIR` alone, if the network is `divisible`.
        noise: by how much a layer's rows vary with their batch. If any do, each sample runs alone.
    """

    def __init__(
        self,
        module: nn.Module,
        modules: ModuleTable,
        pools: Mapping[LayerRef, Pool],
        batch: ModelCall,
        declared: Mapping[str, str],
        skip_unreadable: bool = False,
        shapes_only: bool = False,
    ) -> None:
        self._shapes_only = shapes_only
        self.pools, self.noise = dict(pools), dict[LayerRef, float]()
        self._module, self._modules, self.skip_unreadable = module, modules, skip_unreadable
        in_parts = run_variant(lambda: self._observe_subset(batch)) if can_divide(batch) else None
        self.divisible = in_parts is not None
        self.rows = subset_rows(batch) if self.divisible else list(range(batch.count))
        if in_parts is not None:
            self.call, (self.trace, feature_axes, observed), of_pair = in_parts
        else:
            # If the fault was not the size of the batch, it comes again here and is raised.
            self.call, of_pair = batch.copy(), {}
            self.trace, feature_axes, observed = self._observe_traced(self.call)
        self.selected = {layer: each.tensor for layer, each in observed.items()}
        self.layouts: dict[LayerRef, TensorLayout] = {}
        for layer, (_, shape) in observed.items():
            smaller = of_pair[layer].shape if layer in of_pair else None
            with self._unless_unreadable(layer):
                known = declared_layout(layer, shape.sizes, declared)
                self.layouts[layer] = known or infer_layout(
                    layer, feature_axes[layer], shape, smaller
                )
        self.tensors = self._arrange(observed)
        self.pair_tensors = {} if skip_unreadable else self._arrange(of_pair)

    def run(self, call: ModelCall) -> dict[LayerRef, LayerTensor]:
        """Make another call, and return a copy of each layer's tensor."""
        return self._arrange(self._observe(call))

    def sample_shape(self, layer: LayerRef) -> tuple[int, ...] | None:
        """Give the shape of what the layer gave, without the axis of the samples."""
        if layer not in self.selected:
            return None
        shape = tuple(self.selected[layer].values.shape)
        samples = self.layouts.get(layer, TensorLayout()).samples
        return shape[:samples] + shape[samples + 1 :]

    def tolerance(self, layer: LayerRef) -> float:
        """Give the largest `distance` that is no more than rounding or known noise."""
        return max(_ROUNDING, 8 * self.trace.eps, 5 * self.noise.get(layer, 0))

    def distance(
        self, layer: LayerRef, a: LayerTensor, row_a: int, b: LayerTensor, row_b: int
    ) -> float:
        """Measure how far two samples are apart, as a share of the typical value in `a`."""
        pool = "positions" if self.pools[layer] in KEEP_PADDING else self.pools[layer]
        x, y = (
            pool_layer(layer.name, a.row(row_a), pool),
            pool_layer(layer.name, b.row(row_b), pool),
        )
        if x.shape != y.shape:
            return 0.0
        if (x.isfinite() != y.isfinite()).any():
            return np.inf
        scale = a.values.float().nan_to_num(0, 0, 0).square().mean().sqrt()
        return float((x - y).nan_to_num(0, 0, 0).square().mean().sqrt() / scale.clamp(min=1e-30))

    def _observe_subset(
        self, batch: ModelCall
    ) -> tuple[ModelCall, tuple[TensorTrace, dict[LayerRef, int | None], _Observed], _Observed]:
        three = batch.select(subset_rows(batch))
        return three, self._observe_traced(three), self._observe(three.select(PAIR))

    def _observe_traced(
        self, call: ModelCall
    ) -> tuple[TensorTrace, dict[LayerRef, int | None], _Observed]:
        """Also return the trace, and the axis of each layer's features if the trace shows it."""
        originals: dict[LayerRef, Tensor] = {}
        with TensorTrace(self._module) as trace:
            observed = self._observe(call.copy(), originals)
        return trace, {layer: trace.origin(x).axis for layer, x in originals.items()}, observed

    def _observe(
        self, call: ModelCall, originals: dict[LayerRef, Tensor] | None = None
    ) -> _Observed:
        """Copy each layer's tensor. `originals` gets the network's own, which a trace knows."""

        def keep(layer: LayerRef, given: Any) -> _Observation | None:
            with self._unless_unreadable(layer):
                tensor = select_tensor(layer, given)
                values = tensor.values
                if self._shapes_only:
                    values = torch.zeros((), device=values.device).expand(values.shape)
                if originals is not None:
                    originals[layer] = values
                shape = ObservedShape(call, tuple(values.shape), item_shapes(given))
                kept = values if self._shapes_only else values.clone()
                return _Observation(tensor._replace(values=kept), shape)
            return None

        kept, _ = capture_layers(self._modules, list(self.pools), call.run, keep)
        return {layer: each for layer, each in kept.items() if each is not None}

    def _arrange(self, observed: _Observed) -> dict[LayerRef, LayerTensor]:
        tensors = {}
        for layer, (tensor, shape) in observed.items():
            if layer in self.pools:
                with self._unless_unreadable(layer):
                    tensors[layer] = self.layouts[layer].arrange(layer, tensor, shape.call)
        return tensors

    @contextmanager
    def _unless_unreadable(self, layer: LayerRef) -> Iterator[None]:
        try:
            yield
        except InputError:
            if not self.skip_unreadable:
                raise
            self.pools.pop(layer, None)
