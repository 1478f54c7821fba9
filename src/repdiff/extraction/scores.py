"""A model's own scores in its result: of classes, or of each next token."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.masks import ATTENTION_MASK
from repdiff.extraction.parts import first_tensor, parts_of

# From the result of a pass to an entry for each of its samples.
Scores = Callable[[Any, ModelCall], np.ndarray]


class Continuations(NamedTuple):
    """A text's real tokens, and the logits that each but the last gives to the next."""

    tokens: Tensor
    logits: Tensor


def class_scores(classes: int) -> Scores:
    """Make the reader of a result that must have one score for each of so many classes."""
    return partial(_read_class_scores, classes)


def _read_class_scores(classes: int, result: Any, call: ModelCall) -> np.ndarray:
    scores = first_tensor(result)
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


def token_scores(result: Any, call: ModelCall) -> np.ndarray:
    """Make an array of `Continuations`. They share the batch's logits, so let go of them soon."""
    tokens = call.tensors.get("input_ids", first_tensor(call.inputs))
    if tokens is None or tokens.ndim != 2 or tokens.is_floating_point():
        raise InputError(
            "a language model needs token ids, in the shape texts × tokens. Give those, or give "
            "texts and a model that has a tokenizer."
        )
    logits = first_tensor(parts_of(result).get("logits", result))
    if logits is None or logits.shape[:-1] != tokens.shape or tokens.max() >= logits.shape[-1]:
        raise InputError(
            f"it gives the shape {tuple(getattr(logits, 'shape', ()))} for tokens of the shape "
            f"{tuple(tokens.shape)} and ids up to {int(tokens.max())}. A language model must give "
            "logits, as texts × tokens × vocabulary."
        )
    real = call.tensors.get(ATTENTION_MASK, torch.ones_like(tokens)).bool()
    found = np.empty(call.count, object)
    for row, places in enumerate(mask.nonzero()[:, 0].tolist() for mask in real):
        unbroken = places[-1] - places[0] == len(places) - 1
        before = slice(places[0], places[-1]) if unbroken else places[:-1]
        found[row] = Continuations(tokens[row, places], logits[row, before])
    return found
