"""The tensors in a network's result by name, and the choice of those that decide."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from repdiff.extraction.texts import EMBEDDING

LOGITS = "logits"


def named_outputs(result: Any) -> dict[str, Any]:
    """Collect a result's tensors by their keys, fields or positions, joined by dots if nested.

    A result that is one tensor has the empty name.
    """
    return dict(_leaves(result, ()))


def real_outputs(result: Any) -> dict[str, Any]:
    """Collect the outputs that can be scores or features, which ids, masks and a loss cannot."""
    outputs = named_outputs(result)
    return {name: each for name, each in outputs.items() if _holds_values(each)}


def find_output(result: Any, wanted: str | int) -> str | None:
    """Give the name of the output that has this name, or else this position in the result."""
    outputs, keys = named_outputs(result), list(_items(result))
    if str(wanted) in outputs:
        return str(wanted)
    if str(wanted).isdecimal() and int(wanted) < len(keys) and keys[int(wanted)] in outputs:
        return keys[int(wanted)]
    return None


@dataclass(frozen=True)
class OutputPicker:
    """Turns a result into one that begins with the outputs `names`, so that they are `output`.

    Attributes:
        changes: what is done to some of them, such as an activation or a move of their axes.
        keeps_rest: the other outputs follow, so that layers such as `output[features]` exist.
    """

    names: Sequence[str]
    changes: Mapping[str, Sequence[Callable[[Tensor], Tensor]]] = field(default_factory=dict)
    keeps_rest: bool = False

    def __call__(self, result: Any) -> Any:
        outputs = named_outputs(result)
        picked = {name: outputs.pop(name) for name in self.names}
        for name, changes in self.changes.items():
            for change in changes:
                picked[name] = change(picked[name])
        if self.keeps_rest:
            # A layer stands for an item of this name wherever it is.
            outputs.pop(EMBEDDING, None)
            return picked | outputs
        return picked if len(picked) > 1 else picked[self.names[0]]


def _leaves(given: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(given, Tensor | PackedSequence):
        yield ".".join(path), given
    else:
        for key, part in _items(given).items():
            yield from _leaves(part, (*path, key))


def _items(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(key): part for key, part in given.items()}
    if isinstance(given, tuple | list):
        keys = getattr(given, "_fields", range(len(given)))
        return dict(zip(map(str, keys), given, strict=True))
    if dataclasses.is_dataclass(given):
        return {each.name: getattr(given, each.name) for each in dataclasses.fields(given)}
    return vars(given) if isinstance(given, SimpleNamespace) else {}


def _holds_values(output: Any) -> bool:
    """Bytes can be quantised scores."""
    if isinstance(output, PackedSequence):
        return True
    is_bytes = output.element_size() == 1 and output.dtype != torch.bool
    return output.ndim > 0 and (output.is_floating_point() or is_bytes)
