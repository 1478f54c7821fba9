"""How a loader's batch goes into a model, and which of its parts are ids."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.calls import (
    Name,
    Pass,
    each_part,
    first_tensor,
    graphs_in,
    is_graphs,
    parts_of,
    tensors_in,
)
from repdiff.extraction.masks import ATTENTION_MASK, is_tokenizers_mask
from repdiff.extraction.texts import (
    are_texts,
    embed_sentences,
    is_sentence_model,
    sentence_inputs,
)

Part = Name | None
_IDS = ("sample_id", "sample_ids", "id", "idx", "index")
TARGETS = ("label", "labels", "target", "targets", "y")
_INPUTS = ("image", "images", "img", "pixel_values", "input", "inputs", "input_ids", "x")
_TEXTS = ("text", "texts", "sentence", "sentences")
_Call = tuple[tuple, dict[str, Any]]


@dataclass(frozen=True)
class Feeder:
    """`ids` and `mask` are keys or positions within a batch. `forward` replaces our own call."""

    model: Any
    device: torch.device
    forward: Callable[[nn.Module, Any], Any] | None = None
    ids: Part = None
    mask: Part = None

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.model.forward).parameters.values())

    def as_pass(self, batch: Any, dtype: torch.dtype) -> Pass:
        """Nothing goes to the device until it runs. Real numbers then become `dtype`."""
        call, given = self._call(batch)
        given = each_part(given, lambda _, part: part)

        def move(name: Name, part: Any) -> Any:
            if is_graphs(part):
                return part.clone().apply(lambda each: move(name, each))
            if not isinstance(part, Tensor):
                return part
            return part.to(self.device, dtype if part.is_floating_point() else part.dtype)

        beside, mask = self._masks(batch)
        if is_graphs(batch):
            beside, count = beside | {"batch": batch.batch}, batch.num_graphs
        else:
            count = _count(self.bare(batch) if self._embeds(batch) else given)
        return Pass(lambda inputs: call(each_part(inputs, move)), given, count, beside, mask)

    def count_in(self, batch: Any) -> int:
        bare = self.bare(batch)
        return len(bare) if are_texts(bare) else self.as_pass(batch, torch.float32).count

    def bare(self, batch: Any) -> Any:
        """The batch's texts if the model gets nothing else, and otherwise the whole batch."""
        if self.forward is not None or self.mask is not None or are_texts(batch):
            return batch
        if is_sentence_model(self.model) and isinstance(batch, Mapping):
            texts = [key for key in batch if key not in (*_IDS, *TARGETS) and are_texts(batch[key])]
            main = [key for key in texts if key in _TEXTS] or texts
            return batch[main[0]] if len(main) == 1 else batch
        if isinstance(batch, tuple | list) and batch and are_texts(batch[0]):
            return batch[0] if len(self.needed) <= 1 else batch
        return batch

    def ids_in(self, batch: Any) -> np.ndarray | None:
        """The ids that the batch itself holds."""
        key = self.ids
        if key is None and isinstance(batch, Mapping):
            key = next((name for name in _IDS if name in batch), None)
        if key is None:
            return None
        given = _part(batch, key, "ids")
        ids = np.asarray(given.cpu() if isinstance(given, Tensor) else given)
        if ids.ndim != 1 or ids.dtype.kind not in "iuU":
            raise InputError(
                f"The ids under {key!r} have the shape {ids.shape} and the type {ids.dtype}. Give "
                "one whole number or text for each sample, or name another part with ids=."
            )
        return ids

    @cached_property
    def needed(self) -> list[str]:
        in_order = (p for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
        return [p.name for p in in_order if p.default is p.empty]

    def _embeds(self, batch: Any) -> bool:
        """Whether the batch holds what a model of sentence-transformers has yet to tokenize."""
        raw = isinstance(bare := self.bare(batch), tuple | list | np.ndarray)
        ours = self.forward is None and is_sentence_model(self.model)
        return ours and raw and first_tensor(bare) is None

    def _call(self, batch: Any) -> tuple[Callable[[Any], Any], Any]:
        """A function that runs the model, and its argument, whose parts have the model's names."""
        if (forward := self.forward) is not None:
            return lambda inputs: forward(self.model, inputs), batch
        if is_sentence_model(self.model):
            inputs = sentence_inputs(self.model, self.bare(batch)) if self._embeds(batch) else batch
            inputs = inputs[0] if isinstance(inputs, tuple | list) else inputs
            return lambda inputs: embed_sentences(self.model, inputs), inputs
        args, keywords = self._arguments(batch)
        named = [p.name for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names = [*named, *range(len(named), len(args))][: len(args)]

        def call(inputs: dict) -> Any:
            return self.model(*map(inputs.get, names), **{key: inputs[key] for key in keywords})

        return call, dict(zip(names, args, strict=True)) | keywords

    def _masks(self, batch: Any) -> tuple[dict[Name, Any], Part]:
        """The mask that was named, or else what may be one, whether or not the model gets it."""
        if self.mask is not None:
            return {self.mask: torch.as_tensor(_part(batch, self.mask, "mask"))}, self.mask
        parts = dict(parts_of(batch))
        parts |= parts[0] if isinstance(parts.get(0), Mapping) else {}
        tables = {key: part for key, part in parts.items() if getattr(part, "ndim", 0) > 1}
        return {key: part for key, part in tables.items() if _may_be_mask(key, part)}, None

    def _arguments(self, batch: Any) -> _Call:
        if is_graphs(batch) and len(self.needed) > 1:
            return self._from_dictionary(batch.to_dict())
        if isinstance(batch, Mapping):
            return self._from_dictionary(batch)
        if not isinstance(batch, tuple | list) or not batch or isinstance(batch[0], str):
            return (batch,), {}
        if isinstance(batch[0], Mapping):
            return self._from_dictionary(batch[0])
        args = tuple(batch[: max(1, len(self.needed))])
        masks = [p.name for p in self.parameters[len(args) :] if p.name in (ATTENTION_MASK, "mask")]
        if self.mask is not None:
            return args, {name: _part(batch, self.mask, "mask") for name in masks[:1]}
        found = [part for part in batch[len(args) :] if is_tokenizers_mask(part, batch[0])]
        return args, {ATTENTION_MASK: found[0]} if ATTENTION_MASK in masks and found else {}

    def _from_dictionary(self, batch: Mapping) -> _Call:
        taken = self.parameters
        inputs = {key: batch[key] for key in batch if key not in (*TARGETS, *_IDS, self.ids)}
        tensors = {key: v for key, v in inputs.items() if isinstance(v, Tensor | np.ndarray)}
        named = [p.name for p in taken if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        needed = [p.name for p in taken if p.name in named and p.default is p.empty]
        keywords = {key: batch[key] for key in named if key in (batch if key in needed else inputs)}
        if any(p.kind is p.VAR_KEYWORD for p in taken) and not named:
            return (), tensors
        if keywords and all(name in keywords for name in needed):
            return (), keywords
        if len(needed) == 1 and _takes_the_batch(taken[0]):
            return (batch,), {}
        rest = [key for key in tensors if key not in (*keywords, ATTENTION_MASK, self.mask)]
        main = [key for key in rest if key in _INPUTS] or rest
        if len(main) == 1 and all(name in keywords for name in needed[1:]):
            return (batch[main[0]],), keywords
        raise InputError(
            f"A batch has the keys {', '.join(map(str, batch))}, and the model takes "
            f"{', '.join(named) or 'no named argument'}. Say how to call it, as in "
            "forward=lambda model, batch: model(batch['image'])."
        )


def _may_be_mask(key: Name, part: Tensor | np.ndarray) -> bool:
    later = isinstance(key, int) and key > 0
    return "mask" in str(key) or later or part.dtype in (torch.bool, np.bool_)


def _takes_the_batch(parameter: inspect.Parameter) -> bool:
    annotation = str(parameter.annotation).lower()
    return parameter.name == "batch" or "dict" in annotation or "mapping" in annotation


def _part(batch: Any, key: Name, keyword: str) -> Any:
    parts = parts_of(batch.to_dict() if is_graphs(batch) else batch)
    if isinstance(batch, tuple | list) and isinstance(key, int) and key < 0:
        key += len(batch)
    if key not in parts:
        held = ", ".join(map(repr, parts)) or "none"
        raise InputError(f"{keyword}={key!r} names no part of a batch. Its parts are: {held}.")
    return parts[key]


def _count(inputs: Any) -> int:
    """The number of graphs, or else the length of the first tensor or list of samples."""
    if (graphs := graphs_in(tensors_in(inputs))) is not None:
        return int(graphs[-1]) + 1
    if (tensor := first_tensor(inputs)) is not None and tensor.ndim:
        return len(tensor)
    lists: list[Any] = []
    each_part(inputs, lambda _, part: lists.append(part))
    for part in lists:
        if isinstance(part, tuple | list | np.ndarray) and len(part):
            return len(part)
    raise InputError(
        f"The loader gave a {type(lists[0]).__name__ if lists else 'batch without parts'} as the "
        "model's input. Give batches of tensors or texts, alone or in tuples or dictionaries."
    )
