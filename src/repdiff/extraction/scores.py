"""A model's own scores in its result: of classes, of each position, or real values."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.layouts import LayerTensor
from repdiff.extraction.masks import ATTENTION_MASK
from repdiff.extraction.parts import first_tensor
from repdiff.extraction.results import LOGITS, real_outputs
from repdiff.extraction.sample_output import SampleOutput


class LayerScores(NamedTuple):
    """A reader that also gets the `LayerTensor` of the layer `output`, under that keyword."""

    read: Callable[..., np.ndarray]


# From the result of a pass to an entry for each of its samples.
Scores = Callable[[Any, ModelCall], np.ndarray] | LayerScores


def class_scores(classes: int) -> Scores:
    """Make the reader of a result that must have one score for each of so many classes."""
    return partial(_read_class_scores, classes)


def _read_class_scores(classes: int, result: Any, call: ModelCall) -> np.ndarray:
    scores = _find_class_scores(classes * call.count, result)
    if scores is not None and scores.shape[:1] != (call.count,):
        raise InputError(
            f"the model gives scores of the shape {tuple(scores.shape)} for {call.count} samples. "
            "Return a row for each sample."
        )
    width = None if scores is None else scores.numel() // call.count
    if scores is None or width != classes or not scores.isfinite().all():
        raise InputError(
            f"classes lists {classes}, and the model gives {width} values for each sample. It "
            "needs one finite score for each class."
        )
    return scores.reshape(call.count, width).cpu().double().numpy()


def _find_class_scores(size: int, result: Any) -> Tensor | None:
    """Of several outputs, take the one that is named for it, or the only one of the right size."""
    outputs = real_outputs(result)
    if LOGITS in outputs or len(outputs) < 2:
        return outputs.get(LOGITS, next(iter(outputs.values()), first_tensor(result)))
    fitting = [x for x in outputs.values() if isinstance(x, Tensor) and x.numel() == size]
    if len(fitting) != 1:
        raise InputError(
            f"the model gives the outputs {', '.join(outputs)}, of which {len(fitting)} have a "
            "score for each of its classes. Return the scores alone, or in a dictionary under "
            f'"{LOGITS}".'
        )
    return fitting[0]


def position_scores(result: Any, call: ModelCall, output: LayerTensor) -> np.ndarray:
    """Make an array of `SampleOutput`s, with the scores of each real token or pixel."""
    if not output.grid:
        raise InputError(
            f"it gives {output.values.shape[1]} numbers for each sample, and a tagger gives scores "
            'for each token or pixel. Pass kind="classifier", "multilabel" or "regression".'
        )
    scores = _as_array(output.values.movedim(output.features, -1))
    real = np.ones(scores.shape[:-1], bool) if output.real is None else output.real.cpu().numpy()
    found, tokens = np.empty(call.count, object), _find_tokens(call, output.grid)
    for row, (own, kept) in enumerate(zip(scores, real.reshape(scores.shape[:-1]), strict=True)):
        if kept.ndim > 1:
            found[row] = SampleOutput({LOGITS: own if kept.all() else own[kept]})
        else:
            ids = None if tokens is None else tokens[row, kept]
            found[row] = SampleOutput({LOGITS: own if kept.all() else own[kept]}, kept, ids)
    return found


def value_scores(
    names: Sequence[str],
    per_token: Collection[str],
    result: Any,
    call: ModelCall,
    output: LayerTensor,
) -> np.ndarray:
    """Make an array of `SampleOutput`s with the outputs `names`, of which `output` is the first.

    Those `per_token` have the input's positions on their second axis, and lose its padding.
    """
    tensors = {name: result[name] for name in names[1:]}
    tensors = {names[0]: result[names[0]] if tensors else output.values} | tensors
    axes, real = dict.fromkeys(per_token, 0), call.tensors.get(ATTENTION_MASK)
    if output.real is not None and len(output.grid) == 1:
        axes, real = axes | {names[0]: int(output.features == 1)}, output.real
    masks = None if real is None or not axes else real.bool().cpu().numpy()
    arrays = {name: _as_array(values) for name, values in tensors.items()}
    found = np.empty(call.count, object)
    for row in range(call.count):
        own = {name: np.atleast_1d(values[row]) for name, values in arrays.items()}
        for name, axis in axes.items() if masks is not None else ():
            own[name] = own[name].compress(masks[row], axis)  # type: ignore[index]
        found[row] = SampleOutput(own, None if masks is None else masks[row])
    return found


def _find_tokens(call: ModelCall, grid: tuple[int, ...]) -> np.ndarray | None:
    tokens = call.tensors.get("input_ids", first_tensor(call.inputs))
    if tokens is None or tokens.is_floating_point() or tokens.shape[1:] != grid:
        return None
    return tokens.cpu().numpy()


def _as_array(values: Tensor) -> np.ndarray:
    """Copy the values, since a network may write its next result into the same memory."""
    wide = values.dtype if values.dtype == torch.float64 else torch.float32
    return values.to("cpu", wide, copy=True).numpy()
