"""Follows each tensor through one forward pass, whatever modules the model is made of.

A convolution writes its features to the axis after the samples, and a linear map to the last.
From there that axis is followed through views, copies and sums.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from repdiff.extraction.parts import dense_tensors

CONVOLUTION, LINEAR = "convolution", "linear"
_WEIGHTED = {
    CONVOLUTION: re.compile(r"_?(deform_)?conv(olution|(_transpose)?\dd)\w*"),
    LINEAR: re.compile(r"_?(linear|qlinear)(?!_pre|_un)\w*"),
    "embedding": re.compile(r"embedding\w*"),
    "sequence": re.compile(r"(quantized_)?(lstm|gru|rnn_)\w*|multi_head_attention_forward"),
}
_PRODUCTS = ("matmul", "mm", "addmm")
_SUMS = ("add", "iadd", "radd", "mul", "imul", "rmul", "sub")
_NORMS = {"batch_norm": 1, "group_norm": 1, "instance_norm": 1, "layer_norm": -1, "rms_norm": -1}
_CONSTANTS = ("zeros", "ones", "full", "arange", "new_zeros", "new_ones", "new_full")
_LIKE_THE_FIRST = ("to", "type_as", "expand_as", "view_as")
_QUANTISING = re.compile(r"quantize(?!d)|dynamic|^round|^quantized_")


@dataclass(frozen=True)
class Origin:
    """Where a tensor comes from.

    Attributes:
        after: a bit for each of `TensorTrace.steps` that led to it.
        axis: that of its features, if known, which the step `age` wrote.
        learnt: the weight that it was made from, if no input went into it.
    """

    after: int = 0
    axis: int | None = None
    age: float = math.inf
    learnt: str | None = None


class TensorTrace(TorchFunctionMode):
    """A context that notes what torch's operations do within it.

    Attributes:
        steps: the kind of each operation that applies weights to the input, in order.
        bypassed: a bit for each step that a residual connection goes round.
        branches: for a step, the bits of all steps whose results are summed with its own.
        joins: by their total length, the pieces of sequences that hold learnt tokens. A piece is
            the name of its weight or None, and its length.
        ids: the first table of the input that was embedded.
        eps: the rounding of the coarsest real type that was computed in.
        quantised: whether activations were quantised.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._origins = WeakIdKeyDictionary()
        for name, tensor in chain(model.named_parameters(), model.named_buffers()):
            self._origins[tensor] = Origin(learnt=name)
        self.steps: list[str] = []
        self.bypassed = 0
        self.branches: dict[int, int] = {}
        self.joins: dict[int, list[list[tuple[str | None, int]]]] = {}
        self.ids: Tensor | None = None
        self.eps = torch.finfo(torch.float32).eps
        self.quantised = False

    def origin(self, tensor: Tensor) -> Origin:
        return self._origins.get(tensor, _INPUT)

    def __torch_function__(
        self, function: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "").partition(".")[0].strip("_")
        if made := list(dense_tensors(args[0] if name == "setitem" else result)):
            used = list(dense_tensors([args, kwargs]))
            self._follow(name, used[:1] if name in _LIKE_THE_FIRST else used, made)
        return result

    def _follow(self, name: str, used: list[Tensor], made: list[Tensor]) -> None:
        weights = [learnt for each in used if (learnt := self.origin(each).learnt) is not None]
        inputs = [each for each in used if self.origin(each).learnt is None]
        if name in _CONSTANTS or (weights and not inputs):
            self._origins.update(
                dict.fromkeys(made, Origin(learnt=next(filter(None, weights), "")))
            )
            return
        after = reduce(or_, (self.origin(each).after for each in inputs), 0)
        kind = next((kind for kind, names in _WEIGHTED.items() if names.fullmatch(name)), None)
        if name in _PRODUCTS and self.origin(used[-1]).learnt is not None:
            kind = LINEAR
        self.quantised |= bool(_QUANTISING.search(name))
        if made[0].is_floating_point():
            self.eps = max(self.eps, min(torch.finfo(made[0].dtype).eps, 2.0**-7))
        if kind and inputs:
            axis = 1 if kind == CONVOLUTION else -1
            self._note_read(inputs[0], axis)
            if kind == "embedding" and self.ids is None and inputs[0].ndim == 2:
                self.ids = inputs[0]
            age = len(self.steps)
            self.steps.append(kind)
            for each in made:
                self._origins[each] = Origin(after | 1 << age, axis % max(1, each.ndim), age)
            return
        if name in _NORMS and inputs:
            self._note_read(inputs[0], _NORMS[name])
        elif name in _SUMS and len(inputs) == 2:
            self._note_sum(inputs, made[0])
        elif name in ("cat", "concat", "concatenate") and made[0].ndim == 3:
            self._note_join(used, made[0])
        for each in made:
            # In a sum the older axis stands, since a branch may have mixed the tokens instead.
            known = [source for source in inputs if self.origin(source).axis is not None]
            known.sort(key=lambda source: (source.shape != each.shape, self.origin(source).age))
            first = self.origin(known[0]) if known else _INPUT
            moved = None if first.axis is None else _follow_axis(known[0], first.axis, each)
            self._origins[each] = Origin(after, moved, first.age)

    def _note_read(self, tensor: Tensor, axis: int) -> None:
        """What reads a tensor shows where its features are, if nothing else has."""
        origin = self.origin(tensor)
        if origin.axis is None and tensor.ndim > 1 and tensor.is_floating_point():
            self._origins[tensor] = replace(origin, axis=axis % tensor.ndim)

    def _note_sum(self, terms: list[Tensor], total: Tensor) -> None:
        a, b = (self.origin(term).after for term in terms)
        for kept, branch, term in ((a, b, terms[0]), (b, a, terms[1])):
            if kept and not kept & ~branch and term.shape == total.shape:
                self.bypassed |= branch & ~kept
        if a & ~b and b & ~a:
            self.branches[(a | b).bit_length() - 1] = a ^ b

    def _note_join(self, pieces: list[Tensor], whole: Tensor) -> None:
        names = [self.origin(piece).learnt for piece in pieces]
        axes = [axis for axis in (0, 1) if pieces[0].shape[axis:][:1] != whole.shape[axis:][:1]]
        if axes and (any(names) or self.joins) and all(piece.ndim == 3 for piece in pieces):
            lengths = [piece.shape[axes[0]] for piece in pieces]
            self.joins.setdefault(sum(lengths), []).append(list(zip(names, lengths, strict=True)))


_INPUT = Origin()


def _follow_axis(source: Tensor, axis: int, made: Tensor) -> int | None:
    """Find the axis of `made` that was `axis` of `source`."""
    size = source.shape[axis] if axis < source.ndim else 0
    alike = [at for at, each in enumerate(made.shape) if each == size]
    base = source if source._base is None else source._base
    if made is not source and made._base is base:
        same = [at for at in alike if made.stride(at) == source.stride(axis)]
        if same and size > 1:
            return same[0]
    if made.shape != source.shape and made.numel() == source.numel():
        following = math.prod(source.shape[axis + 1 :])
        same = [at for at in alike if math.prod(made.shape[at + 1 :]) == following]
        if same or made.ndim != source.ndim:
            return next(iter(same), None)
    if made.ndim == source.ndim:
        return axis
    if axis == source.ndim - 1 and made.ndim - 1 in alike:
        return made.ndim - 1
    return axis if axis in alike else alike[0] if len(alike) == 1 else None
