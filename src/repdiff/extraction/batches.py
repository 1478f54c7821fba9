"""How a loader's batch goes into a model, and which of its parts are ids."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.masks import ATTENTION_MASK, is_tokenizers_mask, may_be_token_types
from repdiff.extraction.modes import LengthsOnCpu
from repdiff.extraction.parts import (
    Key,
    find_graph_index,
    first_tensor,
    is_graph_batch,
    list_parts,
    map_parts,
    named_tensors,
    parts_of,
)
from repdiff.extraction.texts import (
    are_texts,
    embed_sentences,
    is_sentence_model,
    sentence_inputs,
)

IDS = ("sample_id", "sample_ids", "id", "idx", "index")
# The usual keys of a batch's labels, main input and texts.
TARGETS = ("label", "labels", "target", "targets", "y")
_INPUTS = ("image", "images", "img", "pixel_values", "input", "inputs", "input_ids", "x")
_TEXTS = ("text", "texts", "sentence", "sentences")
GIVE_DICTIONARIES = "Give batches as dictionaries, whose keys are the names of the inputs."
_TOKEN_TYPES = "token_type_ids"
_Arguments = tuple[tuple, dict[str, Any]]


@dataclass(frozen=True)
class BatchCaller:
    """Turns batches into calls of a network, which is a torch module or any other function.

    Attributes:
        forward: calls the network with a batch, in place of our own matching of its arguments.
        ids, mask: the keys or positions of those parts of a batch, if the user names them.
        dtype: the type in which a torch module gets real numbers. A function gets them as they are.
        pick: makes of the network's result what stands for it, also to the network's hooks.
        places: the keys or positions in a batch of optional arguments that it holds by other names.
    """

    network: Any
    device: torch.device
    forward: Callable[[nn.Module, Any], Any] | None = None
    ids: Key | None = None
    mask: Key | None = None
    dtype: torch.dtype = torch.float32
    pick: Callable[[Any], Any] | None = None
    places: Mapping[str, Key] = field(default_factory=dict)

    @cached_property
    def module(self) -> nn.Module:
        """What has the network's weights and state. Those of a plain function are out of reach."""
        return self.network if isinstance(self.network, nn.Module) else nn.Module()

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        function = self.network.forward if self.network is self.module else self.network
        return list(inspect.signature(function).parameters.values())

    @cached_property
    def _may_pack_on_gpu(self) -> bool:
        recurrent = (isinstance(module, nn.RNNBase) for module in self.module.modules())
        return self.device.type != "cpu" and any(recurrent)

    def make_call(self, batch: Any) -> ModelCall:
        """Prepare the call, whose inputs go to the device only when it runs."""
        function, inputs = self._bind(batch)
        if self.pick is not None:
            function = partial(self._call_and_pick, function, self.pick)
        # This turns NumPy's arrays into tensors.
        inputs = map_parts(inputs, lambda _, part: part)

        def move(key: Key, part: Any) -> Any:
            if is_graph_batch(part):
                return part.clone().apply(lambda each: move(key, each))
            if not isinstance(part, Tensor):
                return part
            casts = part.is_floating_point() and self.network is self.module
            return part.to(self.device, self.dtype if casts else part.dtype)

        def run(given: Any) -> Any:
            with LengthsOnCpu() if self._may_pack_on_gpu else nullcontext():
                return function(map_parts(given, move))

        masks = self._possible_masks(batch)
        if is_graph_batch(batch):
            masks, count = masks | {"batch": batch.batch}, batch.num_graphs
        elif self._needs_tokenizing(batch):
            count = _count_samples(self.texts_or_batch(batch))
        else:
            count = _count_samples(inputs)
        return ModelCall(run, inputs, count, masks, self.mask)

    def count_samples(self, batch: Any) -> int:
        inputs = self.texts_or_batch(batch)
        return len(inputs) if are_texts(inputs) else self.make_call(batch).count

    def texts_or_batch(self, batch: Any) -> Any:
        """Return the batch's texts if the network gets nothing else, and otherwise the batch."""
        if self.forward is not None or self.mask is not None or are_texts(batch):
            return batch
        if is_sentence_model(self.network) and isinstance(batch, Mapping):
            texts = [key for key in batch if key not in (*IDS, *TARGETS) and are_texts(batch[key])]
            main = [key for key in texts if key in _TEXTS] or texts
            return batch[main[0]] if len(main) == 1 else batch
        if isinstance(batch, tuple | list) and batch and are_texts(batch[0]):
            return batch[0] if len(self.required) <= 1 else batch
        return batch

    def find_ids(self, batch: Any) -> np.ndarray | None:
        """Return the ids that the batch itself holds, if any."""
        key = self.ids
        if key is None and isinstance(batch, Mapping):
            key = next((name for name in IDS if name in batch), None)
        if key is None:
            return None
        given = _require_part(batch, key, "ids")
        ids = np.asarray(given.cpu() if isinstance(given, Tensor) else given)
        if ids.ndim != 1 or ids.dtype.kind not in "iuU":
            raise InputError(
                f"The ids under {key!r} have the shape {ids.shape} and the type {ids.dtype}. Give "
                "one whole number or text for each sample, or name another part with ids=."
            )
        return ids

    @cached_property
    def required(self) -> list[str]:
        """The names of the network's positional arguments that have no default."""
        in_order = (p for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
        return [p.name for p in in_order if p.default is p.empty]

    def _call_and_pick(
        self, function: Callable[[Any], Any], pick: Callable[[Any], Any], inputs: Any
    ) -> Any:
        if self.network is not self.module:
            return pick(function(inputs))
        with self.module.register_forward_hook(lambda _, args, given: pick(given), prepend=True):
            return function(inputs)

    def _needs_tokenizing(self, batch: Any) -> bool:
        """Check for samples that a model of sentence-transformers has yet to tokenize."""
        raw = isinstance(inputs := self.texts_or_batch(batch), tuple | list | np.ndarray)
        ours = self.forward is None and is_sentence_model(self.network)
        return ours and raw and first_tensor(inputs) is None

    def _bind(self, batch: Any) -> tuple[Callable[[Any], Any], Any]:
        """Return a function that runs the network, and its inputs under the network's names."""
        if (forward := self.forward) is not None:
            return lambda inputs: forward(self.network, inputs), batch
        if is_sentence_model(self.network):
            inputs = batch
            if self._needs_tokenizing(batch):
                inputs = sentence_inputs(self.network, self.texts_or_batch(batch))
            inputs = inputs[0] if isinstance(inputs, tuple | list) else inputs
            return lambda inputs: embed_sentences(self.network, inputs), inputs
        args, keywords = self._arguments(batch)
        named = [p.name for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        names = [*named, *range(len(named), len(args))][: len(args)]

        def function(inputs: dict) -> Any:
            return self.network(*map(inputs.get, names), **{key: inputs[key] for key in keywords})

        return function, dict(zip(names, args, strict=True)) | keywords

    def _possible_masks(self, batch: Any) -> dict[Key, Any]:
        """Take the named mask, or else what may be one, whether or not the network gets it."""
        if self.mask is not None:
            return {self.mask: torch.as_tensor(_require_part(batch, self.mask, "mask"))}
        parts = dict(parts_of(batch))
        parts |= parts[0] if isinstance(parts.get(0), Mapping) else {}
        tables = {key: part for key, part in parts.items() if getattr(part, "ndim", 0) > 1}
        return {key: part for key, part in tables.items() if _may_be_mask(key, part)}

    def _arguments(self, batch: Any) -> _Arguments:
        """Match a batch to the network's arguments. Items beyond those it requires are labels."""
        if is_graph_batch(batch) and len(self.required) > 1:
            return self._from_dictionary(batch.to_dict())
        if isinstance(batch, Mapping):
            return self._from_dictionary(batch)
        if not isinstance(batch, tuple | list) or not batch or isinstance(batch[0], str):
            return (batch,), {}
        if isinstance(batch[0], Mapping):
            return self._from_dictionary(batch[0])
        args = tuple(batch[: max(1, len(self.required))])
        masks = [p.name for p in self.parameters[len(args) :] if p.name in (ATTENTION_MASK, "mask")]
        placed = {name: _require_part(batch, key, name) for name, key in self.places.items()}
        rest = [
            x for at, x in enumerate(batch) if at >= len(args) and at not in self.places.values()
        ]
        if _TOKEN_TYPES not in placed:
            self._refuse_token_types(batch, rest, len(args))
        if self.mask is not None:
            return args, {name: _require_part(batch, self.mask, "mask") for name in masks[:1]}
        found = [part for part in rest if is_tokenizers_mask(part, batch[0])]
        mask = {ATTENTION_MASK: found[0]} if ATTENTION_MASK in masks and found else {}
        return args, mask | placed

    def _refuse_token_types(self, batch: Sequence, rest: Sequence, filled: int) -> None:
        """Such a part may also be a tagger's labels, so it is neither passed on nor left out."""
        if _TOKEN_TYPES not in (p.name for p in self.parameters[filled:]):
            return
        mask = next((part for part in batch[1:] if is_tokenizers_mask(part, batch[0])), None)
        if any(part is not mask and may_be_token_types(part, batch[0], mask) for part in rest):
            raise InputError(
                f"A batch is a tuple with a part that may be {_TOKEN_TYPES}, which the model "
                f"takes, or labels. {GIVE_DICTIONARIES}"
            )

    def _from_dictionary(self, batch: Mapping) -> _Arguments:
        """Match by name, or else pass the whole dictionary or its one main tensor, if that fits."""
        taken = self.parameters
        if self.places:
            renamed = {key: name for name, key in self.places.items()}
            batch = {renamed.get(key, key): part for key, part in batch.items()}
        inputs = {key: batch[key] for key in batch if key not in (*TARGETS, *IDS, self.ids)}
        tensors = {key: v for key, v in inputs.items() if isinstance(v, Tensor | np.ndarray)}
        named = [p.name for p in taken if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        required = [p.name for p in taken if p.name in named and p.default is p.empty]
        keywords = {
            key: batch[key] for key in named if key in (batch if key in required else inputs)
        }
        if any(p.kind is p.VAR_KEYWORD for p in taken) and not named:
            return (), tensors
        if keywords and all(name in keywords for name in required):
            return (), keywords
        if len(required) == 1 and _takes_the_batch(taken[0]):
            return (batch,), {}
        rest = [key for key in tensors if key not in (*keywords, ATTENTION_MASK, self.mask)]
        main = [key for key in rest if key in _INPUTS] or rest
        if len(main) == 1 and all(name in keywords for name in required[1:]):
            return (batch[main[0]],), keywords
        raise InputError(
            f"A batch has the keys {', '.join(map(str, batch))}, and the model takes "
            f"{', '.join(named) or 'no named argument'}. Say how to call it, as in "
            "forward=lambda model, batch: model(batch['image'])."
        )


def _may_be_mask(key: Key, part: Tensor | np.ndarray) -> bool:
    later = isinstance(key, int) and key > 0
    return "mask" in str(key) or later or part.dtype in (torch.bool, np.bool_)


def _takes_the_batch(parameter: inspect.Parameter) -> bool:
    annotation = str(parameter.annotation).lower()
    return parameter.name == "batch" or "dict" in annotation or "mapping" in annotation


def _require_part(batch: Any, key: Key, keyword: str) -> Any:
    parts = parts_of(batch.to_dict() if is_graph_batch(batch) else batch)
    if isinstance(batch, tuple | list) and isinstance(key, int) and key < 0:
        key += len(batch)
    if key not in parts:
        held = ", ".join(map(repr, parts)) or "none"
        raise InputError(f"{keyword}={key!r} names no part of a batch. Its parts are: {held}.")
    return parts[key]


def _count_samples(inputs: Any) -> int:
    """Count the graphs, or else the rows of the first tensor or list of samples."""
    if (graphs := find_graph_index(named_tensors(inputs))) is not None:
        return int(graphs[-1]) + 1
    if (tensor := first_tensor(inputs)) is not None and tensor.ndim:
        return len(tensor)
    parts = list_parts(inputs)
    for part in parts:
        if isinstance(part, tuple | list | np.ndarray | pd.DataFrame) and len(part):
            return len(part)
    raise InputError(
        f"The loader gave a {type(parts[0]).__name__ if parts else 'batch without parts'} as the "
        "model's input. Give batches of tensors or texts, alone or in tuples or dictionaries."
    )
