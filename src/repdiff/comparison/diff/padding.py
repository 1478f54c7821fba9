"""Refuse two models of which only one answers otherwise when its texts are padded.

A comparison reads each text as it is alone. That would call such models the same, though in
batches they are not.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError, rough_percent
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.infer.masks import fill_mask
from repdiff.extraction.infer.variants import run_variant
from repdiff.extraction.masks import ATTENTION_MASK, Mask, MaskEvidence, trim_padding
from repdiff.extraction.modes import can_widen, input_type, preserving_state, widened_to_float32
from repdiff.extraction.results import real_outputs
from repdiff.extraction.stream import BatchStream
from repdiff.extraction.texts import EMBEDDING, are_texts
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.model import Model, Preprocessing
from repdiff.models.network import NetworkModel
from repdiff.models.sentence_pooling import PooledNetwork
from repdiff.samples.dataset import Dataset

_DRAWN, _TRIED = 64, 8
# As shares of an output's size: rounding in float32, and that of a copy in fewer bits.
_ROUNDING, _COARSE_ROUNDING = 2e-4, 0.01
# Padding counts from so many times the largest change that has another explanation.
_MARGIN = 5


@dataclass(frozen=True)
class _PaddingEffect:
    """What padding does to a model's output for a few texts. It may do nothing.

    Attributes:
        alone: the values of that output without padding.
        change: how far padding moves them, as a share of their size.
        shares_scale: they also move with the other texts of a batch, as in dynamic quantisation.
    """

    alone: Tensor | None = None
    side: str = ""
    change: float = 0.0
    shares_scale: bool = False


def refuse_one_sided_padding(models: Sequence[Model], data: Dataset | BatchStream) -> None:
    """Try a few texts alone, and padded on the side that each model's tokenizer declares.

    Language models are left out, since what runs them in batches gives each token its position.
    """
    if len(models) < 2 or any(model.info.kind == "language" for model in models):
        return
    if (inputs := _draw_texts(data)) is None:
        return
    effects = [_try_padding(model, inputs) for model in models]
    for (model, other), (own, its) in ((models, effects), (models[::-1], effects[::-1])):
        if own.change > _MARGIN * _explained_change(own, its):
            remedy = "Pass batch_size=1" if isinstance(data, Dataset) else "Give batches of one"
            cause = "the padding_side of its tokenizer" if own.side == "left" else "its mask"
            raise InputError(
                f"Padding on the {own.side} changes the output of {model.info.name} by "
                f"{rough_percent(own.change)}, and not that of {other.info.name}, so the result "
                f"depends on how texts are batched. {remedy} to compare each text alone. If that "
                f"model is to run in batches, check how it was made, {cause}, and the "
                "pad_token_id of its config."
            )


def _explained_change(own: _PaddingEffect, other: _PaddingEffect) -> float:
    """A copy in fewer bits rounds anew when it is padded, by about its distance from the other."""
    distance = _relative_change(other.alone, own.alone)
    rounding = distance if own.shares_scale else min(distance, _COARSE_ROUNDING)
    return max(_ROUNDING, rounding, other.change)


def _draw_texts(data: Dataset | BatchStream) -> Any:
    """Give a batch of texts or of their tokens, or None if no batch of these data has several."""
    inputs = data.first_inputs()
    if isinstance(data, Dataset):
        has_mask = isinstance(inputs, Mapping) and ATTENTION_MASK in inputs
        if data.batch_size == 1 or not (has_mask or are_texts(inputs)):
            return None
        inputs = next(replace(data.draw(_DRAWN), batch_size=None).batches(_DRAWN)).inputs
    if not are_texts(inputs):
        return inputs
    texts = sorted(inputs, key=lambda text: len(str(text)))
    return [*texts[:-1][:_TRIED], texts[-1]]


def _try_padding(model: Model, inputs: Any) -> _PaddingEffect:
    if not isinstance(model, NetworkModel) or (given := model.info.preprocessing) is None:
        return _PaddingEffect()
    caller, module = model.caller, model.caller.module
    with model.errors():
        prepared = given.prepare(inputs)
        call = caller.make_call(prepared)
        if given.fixed_padding or call.count < 2 or not _padded_rows(call):
            return _PaddingEffect()
        with (
            model.evaluating(),
            model.torch_modes(caller.device),
            preserving_state(module, caller.device),
            widened_to_float32(module) if can_widen(module) else nullcontext(),
        ):
            call = replace(caller, dtype=input_type(module)).make_call(prepared)
            call = _padded_as_declared(call.select(_padded_rows(call)[:_TRIED]), given)
            effect = run_variant(partial(_measure, call, are_texts(inputs))) or _PaddingEffect()
    return replace(effect, shares_scale=True) if _is_quantised_export(caller.network) else effect


def _is_quantised_export(network: Any) -> bool:
    """Such a graph runs each sample alone, and the padding of that still counts in its scales."""
    graph = network.transformer if isinstance(network, PooledNetwork) else network
    return isinstance(graph, Graph) and graph.most_samples == 1


def _mask_of(call: ModelCall) -> Mask:
    return Mask(ATTENTION_MASK, MaskEvidence.KNOWN, call.tensors[ATTENTION_MASK] != 0)


def _padded_rows(call: ModelCall) -> list[int]:
    if getattr(call.tensors.get(ATTENTION_MASK), "shape", ())[:-1] != (call.count,):
        return []
    mask = _mask_of(call)
    return [row for row in range(call.count) if mask.span(row) and not mask.real[row].all()]


def _padded_as_declared(call: ModelCall, given: Preprocessing) -> ModelCall:
    """Pad with the tokenizer's own token and on its own side, as `prepare` need not."""
    mask = _mask_of(call)
    if (pad := getattr(given.prepare, "usual_pad", None)) is not None:
        call = call.map(lambda key, x: x.masked_fill(~mask.real, pad) if key == "input_ids" else x)
    if getattr(given.tokenizer, "padding_side", None) != "left" or "left" in mask.padded_sides:
        return call

    def move(key: Any, part: Any) -> Any:
        if not isinstance(part, Tensor) or part.shape[:2] != mask.real.shape:
            return part
        return torch.stack(
            [x.roll(-n, 0) for x, n in zip(part, mask.lengths.tolist(), strict=True)]
        )

    return call.map(move)


def _measure(call: ModelCall, padded_by_us: bool) -> _PaddingEffect:
    mask, rows = _mask_of(call), range(call.count)
    singles = [(call.select([row]), mask.select([row])) for row in rows]
    alone = [_run(trim_padding(single, [own], own))[0] for single, own in singles]
    padded = _run(call)
    if not padded_by_us and padded.equal(_run(fill_mask(call, mask))):
        # The user's own padding is never cut off for a model that does not read its mask.
        return _PaddingEffect()
    flat = torch.cat([each.flatten() for each in alone])
    real = torch.cat([_like(alone[row], padded[row], mask.real[row]).flatten() for row in rows])
    if real.shape != flat.shape:
        return _PaddingEffect(flat)
    apart = (_relative_change(_run(singles[row][0])[0], padded[row]) for row in (0, -1))
    side = min(mask.padded_sides)
    return _PaddingEffect(flat, side, _relative_change(flat, real), max(apart) > _ROUNDING)


def _run(call: ModelCall) -> Tensor:
    """Give the output that decides. One that is no tensor counts as unchanged."""
    outputs = real_outputs(call.copy().run())
    found = outputs.get(EMBEDDING, next(iter(outputs.values()), None))
    if not isinstance(found, Tensor):
        return torch.zeros(call.count)
    return found.cpu().double().nan_to_num(0, 0, 0)


def _like(alone: Tensor, padded: Tensor, real: Tensor) -> Tensor:
    """Keep the real positions on each axis of a sample's output that the padding has lengthened."""
    for axis, (short, long) in enumerate(zip(alone.shape, padded.shape, strict=False)):
        if short != long == len(real):
            padded = padded.index_select(axis, real.nonzero()[:, 0].cpu())
    return padded


def _relative_change(before: Tensor | None, after: Tensor | None) -> float:
    if before is None or after is None or before.shape != after.shape:
        return math.inf
    return float((after - before).norm() / before.norm().clamp(min=1e-30))
