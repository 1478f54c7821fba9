"""Which of a network's outputs are compared, and in which form, from a trial on a few samples."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.infer.variants import run_on_subset, run_variant
from repdiff.extraction.masks import ATTENTION_MASK
from repdiff.extraction.modes import input_type, preserving_state
from repdiff.extraction.parts import first_tensor
from repdiff.extraction.results import (
    LOGITS,
    OutputPicker,
    find_output,
    named_outputs,
    real_outputs,
)
from repdiff.extraction.scores import LayerScores, position_scores, value_scores
from repdiff.extraction.texts import EMBEDDING, are_texts
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.network import NetworkModel
from repdiff.models.sentence_pooling import PooledNetwork

# The names under which the libraries give an embedding, in the order in which they use them.
_EMBEDDINGS = (EMBEDDING, "last_hidden_state")
# What transformers returns beside the results of a model's heads.
_NO_HEAD = re.compile(r"hidden_state|attentions|past_key_values|^present|^mems|^loss|^auxiliary")
# The outputs of the samples that are held at once have at most about so many numbers.
_MOST_HELD = 1 << 26
# Larger batches of inputs than 64 images of 224 × 224 pixels fill the memory with activations.
_MOST_PIXELS, _USUAL_BATCH = 64 * 3 * 224**2, 32
# How many texts are held at once when they are sorted by length, and how long one may be.
_SORTED_TEXTS, _USUAL_TOKEN_LIMIT = 4096, 512


@dataclass(frozen=True)
class _Trial:
    """A network's result for a few samples.

    Attributes:
        main: the input that has the positions, if there is one.
        per_token: the outputs whose second axis follows the length of a sequence.
        pooled: the transformer's output that was pooled, if any, and then its others.
    """

    result: Any
    count: int
    main: Tensor | None
    per_token: Sequence[str]
    pooled: Sequence[str]


def choose_outputs(
    models: Sequence[Model], head: ModelHead, inputs: Any, wanted: str | int | None
) -> list[Model]:
    """Make each network's `output` what decides for this head, or refuse where that is a choice.

    `wanted` is the user's choice. It applies to each network that has several outputs.
    """
    infos = [model.info for model in models]
    chosen, used = list(models), False
    for at, model in enumerate(models):
        if isinstance(model, NetworkModel) and _needs_trial(model, head):
            with model.errors():
                trial = _run_trial(model, head, inputs)
                _refuse_results_by_sample(trial)
                _refuse_decisions(trial, head)
                names = _choose_names(model, trial, head, wanted, infos)
                if head is ModelHead.NONE and names == [LOGITS]:
                    _refuse_logits_against_features(models)
                chosen[at] = _picking(model, trial, head, names, infos)
            used = used or (wanted is not None and find_output(trial.result, wanted) is not None)
            if head in (ModelHead.POSITIONS, ModelHead.VALUES):
                chosen[at] = _streaming(chosen[at], trial, head, names, inputs)
    if wanted is not None and not used:
        raise InputError(
            f"output={wanted!r} chooses among the outputs of a plain module or an ONNX graph, and "
            "neither model has such an output. Remove it."
        )
    return chosen


def _is_from_library(model: NetworkModel) -> bool:
    """Its library says what it returns. An export's config says only what it was made from."""
    network = model.caller.network
    inner = network.transformer if isinstance(network, PooledNetwork) else network
    return model.info.kind is not None and isinstance(inner, nn.Module)


def _needs_trial(model: NetworkModel, head: ModelHead) -> bool:
    return head in (ModelHead.POSITIONS, ModelHead.VALUES) or not _is_from_library(model)


def _run_trial(model: NetworkModel, head: ModelHead, inputs: Any) -> _Trial:
    def run(call: ModelCall) -> _Trial:
        result = call.copy().run()
        main = call.tensors.get(ATTENTION_MASK, first_tensor(call.inputs))
        has_positions = head in (ModelHead.POSITIONS, ModelHead.VALUES)
        per_token = _find_per_token(call, result, main) if has_positions else ()
        pooled = caller.network.outputs if isinstance(caller.network, PooledNetwork) else ()
        return _Trial(result, call.count, main, per_token, pooled)

    caller, preprocessing = model.caller, model.info.preprocessing
    assert preprocessing is not None
    with (
        model.evaluating(),
        model.torch_modes(caller.device),
        preserving_state(caller.module, caller.device),
    ):
        typed = replace(caller, dtype=input_type(caller.module))
        return run_on_subset(typed.make_call(preprocessing.prepare(inputs)), run)


def _find_per_token(call: ModelCall, result: Any, main: Tensor | None) -> list[str]:
    """An output may have as many values as the input has tokens by chance, so try one less."""
    if main is None or main.ndim not in (2, 3):
        return []
    length = main.shape[1]

    def of_length(given: Any, length: int) -> list[str]:
        outputs = real_outputs(given).items()
        return [name for name, x in outputs if getattr(x, "shape", ())[1:2] == (length,)]

    def shorten(key: Any, part: Any) -> Any:
        return part[:, 1:] if isinstance(part, Tensor) and part.shape[1:2] == (length,) else part

    names = of_length(result, length)
    if names and (shorter := run_variant(call.copy().map(shorten).run)) is not None:
        return [name for name in names if name in of_length(shorter, length - 1)]
    # It takes one length only. Real numbers may then be features, and no sequence.
    return [] if main.is_floating_point() else names


def _refuse_results_by_sample(trial: _Trial) -> None:
    """Refuse what torchvision's detectors give: a dictionary for each image, of any length."""
    result = trial.result
    listed = isinstance(result, list) and len(result) == trial.count
    if not (listed and all(isinstance(each, Mapping) for each in result)):
        return
    if any(len(x) != trial.count for x in real_outputs(result).values()):
        raise InputError(
            "it gives a list of detections for each image, which cannot be paired place by place. "
            "Wrap it in a module that returns tensors with a row for each image, such as the "
            "scores of its head before any box is dropped, or compare its backbone, with "
            'kind="embedding".'
        )


def _refuse_decisions(trial: _Trial, head: ModelHead) -> None:
    has_classes = head in (ModelHead.CLASSES, ModelHead.POSITIONS)
    if has_classes and named_outputs(trial.result) and not real_outputs(trial.result):
        raise InputError(
            "it gives only whole numbers, such as an argmax, and no scores. Have it return the "
            "scores before that, or save its predictions and give those in its place."
        )


def _choose_names(
    model: NetworkModel,
    trial: _Trial,
    head: ModelHead,
    wanted: str | int | None,
    infos: Sequence[ModelInfo],
) -> list[str]:
    """Name the outputs that decide. A result without real numbers is refused later."""
    outputs = real_outputs(trial.result)
    names = list(outputs)
    if _is_from_library(model) and not model.info.every_output:
        return [LOGITS] if LOGITS in outputs else names[:1]
    if wanted is not None and (name := find_output(trial.result, wanted)) is not None:
        return [name]
    if wanted is not None and len(names) > 1:
        raise InputError(f"it has no output {wanted!r}. Pass output= one of: {', '.join(names)}.")
    if len(names) < 2:
        return names
    if head is ModelHead.VALUES and any(info.every_output for info in infos):
        own = [name for name in names if not _NO_HEAD.search(name)] or names
        return [name for name in own if len(outputs[name]) == trial.count]
    for name in _EMBEDDINGS if head is ModelHead.NONE else (LOGITS,):
        if name in outputs:
            return [name]
    raise InputError(
        f"it gives {len(names)} outputs ({', '.join(names)}). Say which of them decides, as in "
        f"output={int(names[0]) if names[0].isdecimal() else names[0]!r}."
    )


def _refuse_logits_against_features(models: Sequence[Model]) -> None:
    for other in (x.info for x in models if isinstance(x, NetworkModel) and _is_from_library(x)):
        if other.head in (ModelHead.CLASSES, ModelHead.POSITIONS, ModelHead.VALUES):
            raise InputError(
                f"it gives only the logits of its head, which would be compared with the features "
                f"of {other.name}. Leave kind= out, to compare both with their heads."
            )


def _picking(
    model: NetworkModel,
    trial: _Trial,
    head: ModelHead,
    names: Sequence[str],
    infos: Sequence[ModelInfo],
) -> NetworkModel:
    """Have the network's result begin with these outputs, each in a form that layers can have."""
    if not names:
        return model
    outputs = named_outputs(trial.result)
    changes: dict[str, list[Callable[[Tensor], Tensor]]] = {name: [] for name in names}
    for name in names:
        if head is ModelHead.VALUES and (activation := model.info.activation) is not None:
            changes[name].append(lambda scores, apply=activation: apply(scores.float()))  # type: ignore[misc]
        if name in trial.per_token and outputs[name].ndim == 2:
            changes[name].append(partial(torch.unsqueeze, dim=2))
        elif head is ModelHead.POSITIONS and isinstance(outputs[name], Tensor):
            changes[name] += _arrange_classes(model, trial, outputs[name].shape[1:], infos)
    # A graph's whole numbers, such as its labels, were exported to be used.
    network = model.caller.network
    given = real_outputs(trial.result) if isinstance(network, nn.Module) else outputs
    left_out = [name for name in given if name not in names]
    if _is_from_library(model) or any(info.every_output for info in infos):
        left_out = [name for name in left_out if not _NO_HEAD.search(name)]
    model = model.with_info(outputs=names, outputs_left_out=left_out)
    if trial.pooled and not isinstance(getattr(network, "transformer", None), nn.Module):
        model = model.with_info(outputs=trial.pooled[:1], outputs_left_out=trial.pooled[1:])
    if head is ModelHead.NONE and model.info.head is not ModelHead.NONE:
        # An export cannot be run without a head that it has.
        model = model.with_info(head=None, has_decoder=False)
    as_it_is = len(outputs) == 1 and isinstance(trial.result, Tensor | tuple | list | Mapping)
    if as_it_is and not any(changes.values()):
        return model
    picker = OutputPicker(names, changes, keeps_rest=names[0] in (LOGITS, *_EMBEDDINGS))
    return replace(model, caller=replace(model.caller, pick=picker))


def _arrange_classes(
    model: NetworkModel, trial: _Trial, shape: tuple[int, ...], infos: Sequence[ModelInfo]
) -> list[Callable[[Tensor], Tensor]]:
    """Put a tagger's classes where a layer has its features: after tokens, and before pixels.

    The dry run sees where a module's are. Those of a graph show in the number of classes that a
    model names, or else in the shape of the input.
    """
    sizes = () if trial.main is None else tuple(trial.main.shape[1:])
    if len(shape) > 1 and len(sizes) == len(shape) + 1 and shape == sizes[1:]:
        return [partial(torch.unsqueeze, dim=1)]
    if len(shape) < 2 or isinstance(model.caller.network, nn.Module):
        return []
    counts = {len(info.classes) for info in infos if info.classes}
    first, last = shape[0] in counts, shape[-1] in counts
    if first == last:
        first, last = _follows_input(shape[1:], sizes), _follows_input(shape[:-1], sizes)
    moved = first and not last if len(shape) == 2 else last and not first
    return [partial(torch.movedim, source=-1, destination=1)] if moved else []


def _follows_input(grid: tuple[int, ...], sizes: tuple[int, ...]) -> bool:
    """Check for the input's positions: all those of a sequence, or an image's at any scale."""
    if len(grid) == 1:
        return grid[0] in sizes
    for own in (sizes[1:], sizes[:-1]) if len(sizes) == len(grid) + 1 else ():
        scale = max(1, round(own[0] / grid[0]))
        if all(abs(size / scale - steps) < 1 for size, steps in zip(own, grid, strict=True)):
            return True
    return False


def _streaming(
    model: Any, trial: _Trial, head: ModelHead, names: Sequence[str], inputs: Any
) -> NetworkModel:
    """Have blocks hold each sample's output, and keep those that are held at once few enough."""
    read = partial(value_scores, names or [""], [x for x in names if x in trial.per_token])
    scores = LayerScores(position_scores if head is ModelHead.POSITIONS else read)
    outputs, limit = named_outputs(trial.result), model.info.preprocessing.max_tokens
    size = 1
    for name in (name for name in names if isinstance(outputs[name], Tensor)):
        shape = list(outputs[name].shape[1:])
        if name in trial.per_token and are_texts(inputs):
            shape[0] = min(limit or _USUAL_TOKEN_LIMIT, 4 * _USUAL_TOKEN_LIMIT)
        size += math.prod(shape)
    most = max(1, _MOST_HELD // size)
    if trial.main is not None and trial.main.ndim > 3:
        most = min(most, max(1, _MOST_PIXELS // trial.main[0].numel()))
    best = model.info.best_batch or _USUAL_BATCH
    return replace(model, scores=scores).with_info(
        sort_texts=most >= _SORTED_TEXTS, best_batch=most if most < best else model.info.best_batch
    )
