"""Carries out a plan: splits a batch into forward passes, and pools each layer within its hook."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.hooks import ModuleTable, capture_layers, select_tensor
from repdiff.extraction.layouts import LayerTensor
from repdiff.extraction.masks import Mask, trim_padding
from repdiff.extraction.names import OUTPUT, LayerRef
from repdiff.extraction.plan import ExtractionPlan, LayerPlan
from repdiff.extraction.pooling import pool_layer
from repdiff.extraction.scores import LayerScores, Scores
from repdiff.store.blocks import PADDED, Block, join_blocks


class PositionObserver(Protocol):
    """Sees the tokens or pixels of the layers that have any, with their padding marked."""

    def start_pass(self, rows: np.ndarray, call: ModelCall) -> None:
        """Note that the next layers belong to this call, which has the samples `rows`."""

    def see(self, layer: str, tensor: LayerTensor) -> None:
        """Take what is needed of the tensor now, since the network may go on to change it."""


def run_plan(
    plan: ExtractionPlan,
    modules: ModuleTable,
    call: ModelCall,
    masks: Sequence[Mask],
    ids: np.ndarray,
    scores: Scores | None = None,
    observer: PositionObserver | None = None,
) -> Block:
    """Read the plan's layers for one batch, whose padding `masks` mark."""
    if len(ids) != call.count:
        raise InputError(f"A batch has {call.count} samples and {len(ids)} ids. Check the ids.")
    groups = _split_into_passes(plan, call.count, masks)
    run_pass = partial(_run_pass, plan, modules, scores=scores, observer=observer)
    if groups is None:
        return run_pass(call, masks, ids)
    blocks = [run_pass(*_select_and_trim(plan, call, masks, rows), ids[rows]) for rows in groups]
    if plan.row_per_position:
        return join_blocks(blocks)
    return join_blocks(blocks, np.argsort(np.concatenate(groups)))


def mark_padding(plan: LayerPlan, tensor: LayerTensor, masks: Sequence[Mask]) -> LayerTensor:
    """Mark the layer's real positions by its mask, unless it knows them itself."""
    if plan.mask is None or tensor.real is not None:
        return tensor
    mask = next((mask for mask in masks if mask.key == plan.mask.key), None)
    if mask is None or mask.real.all():
        return tensor
    return tensor._replace(real=mask.require_on(plan.layer.name, tensor.grid, plan.mask.strided))


def _split_into_passes(
    plan: ExtractionPlan, count: int, masks: Sequence[Mask]
) -> list[list[int]] | None:
    """Group the samples that can share a pass. Return None if the batch can run as it is."""
    trimmed = [mask for mask in masks if mask.key in plan.trimmed and mask.padded_sides]
    if plan.one_by_one or (trimmed and plan.row_per_position):
        return [[row] for row in range(count)]
    if not trimmed:
        return None
    groups = defaultdict(list)
    for row in range(count):
        groups[tuple(mask.span(row) or row for mask in trimmed)].append(row)
    return list(groups.values())


def _select_and_trim(
    plan: ExtractionPlan, call: ModelCall, masks: Sequence[Mask], rows: list[int]
) -> tuple[ModelCall, list[Mask]]:
    """Take these samples without the padding that must go, and return the masks that remain."""
    call, masks = call.select(rows), [mask.select(rows) for mask in masks]
    trimmed = {mask.key: mask for mask in masks if mask.key in plan.trimmed and mask.span(0)}
    for mask in trimmed.values():
        call = trim_padding(call, masks, mask)
    return call, [mask for mask in masks if mask.key not in trimmed]


def _run_pass(
    plan: ExtractionPlan,
    modules: ModuleTable,
    call: ModelCall,
    masks: Sequence[Mask],
    ids: np.ndarray,
    scores: Scores | None,
    observer: PositionObserver | None,
) -> Block:
    plans = {each.layer: each for each in plan.layers}
    position_counts: list[Any] = []
    attributes: dict[str, dict[str, bool]] = {}

    def arrange(layer: LayerRef, given: Any) -> LayerTensor:
        tensor = plans[layer].layout.arrange(layer, select_tensor(layer, given), call)
        return mark_padding(plans[layer], tensor, masks)

    def pool(layer: LayerRef, given: Any) -> Tensor:
        own = plans[layer]
        tensor = _mark_registers(arrange(layer, given), own.registers)
        if own.pool == "positions":
            position_counts.append(tensor.count_real())
        if own.pool is None and tensor.real is not None and not tensor.real.all():
            attributes[layer.name] = {PADDED: True}
        if observer is not None and tensor.grid:
            observer.see(layer.name, tensor)
        return pool_layer(layer.name, tensor, own.pool)

    if observer is not None:
        observer.start_pass(ids, call)
    rows, result = capture_layers(modules, list(plans), call.run, pool)
    if isinstance(scores, LayerScores):
        output = next(layer for layer in plans if layer.name == OUTPUT)
        scores = partial(scores.read, output=arrange(output, result))
    if plan.row_per_position:
        # `sample:k` is the k-th real position of a sample, wherever its padding is.
        counts = zip(ids, position_counts[0], strict=True)
        ids = np.array([f"{sample}:{k}" for sample, count in counts for k in range(count)])
    return Block(
        ids,
        {layer.name: values.cpu().numpy() for layer, values in rows.items()},
        scores(result, call) if scores else None,
        {each.layer.name: each.description for each in plan.layers},
        attributes,
    )


def _mark_registers(tensor: LayerTensor, registers: Sequence[int]) -> LayerTensor:
    if not registers:
        return tensor
    if tensor.real is None:
        real = torch.ones(len(tensor.values), tensor.positions, dtype=torch.bool)
    else:
        real = tensor.real.clone()
    real[:, list(registers)] = False
    return tensor._replace(real=real)
