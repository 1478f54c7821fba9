"""Hooks that take what some layers give, one batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.utils.hooks import RemovableHandle

from repdiff.errors import InputError
from repdiff.extraction.calls import parts_of
from repdiff.extraction.names import LayerRef
from repdiff.extraction.texts import EMBEDDING

Taken = TypeVar("Taken")


class Found(NamedTuple):
    """The tensor under `path` of what a layer gave. Packed sequences know their `real` steps."""

    values: Tensor
    path: str = ""
    real: Tensor | None = None


class Call(NamedTuple):
    """One call of a module, with the time of a clock at its start and its end."""

    name: str
    start: int
    end: int


def record(
    taps: Iterable[LayerRef], run: Callable[[], Any], use: Callable[[LayerRef, Any], Taken]
) -> tuple[dict[LayerRef, Taken], Any]:
    """What `use` makes of each layer at once, before the model can change it, and its result."""
    calls: Counter[LayerRef] = Counter()
    taken: dict[LayerRef, Taken] = {}

    def take(tap: LayerRef, given: Any) -> None:
        calls[tap] += 1
        if calls[tap] == (tap.call or 1):
            taken[tap] = use(tap, given)

    with ExitStack() as hooks:
        for tap in taps:
            hooks.enter_context(_watching(tap.target, "input" in tap.flags, partial(take, tap)))
        result = run()
    for tap in taps:
        _check_calls(tap, calls[tap])
    return {tap: taken[tap] for tap in taps}, result


def trace(
    model: nn.Module, run: Callable[[], Any], clock: Callable[[], int] = int
) -> tuple[list[Call], Any]:
    """Each call of a module, in the order in which they end, and the model's result."""
    calls: list[Call] = []
    starts: list[int] = []

    def ends(name: str, given: Any) -> None:
        calls.append(Call(name, starts.pop(), clock()))

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(_watching(module, True, lambda _: starts.append(clock())))
            hooks.enter_context(_watching(module, False, partial(ends, name)))
        return calls, run()


def chosen(tap: LayerRef, given: Any) -> Found:
    """The item that the tap names, or else the first tensor that can hold features."""
    path = ""
    if tap.item is not None:
        named = {str(key): part for key, part in parts_of(given).items()}
        if tap.item not in named:
            held = f"the items {', '.join(named)}" if named else f"a {type(given).__name__}"
            raise InputError(f"{tap.name}: the layer gives {held}. Mend or remove [{tap.item}].")
        given, path = named[tap.item], f"[{tap.item}]"
    for found in _tensors(given, path):
        if _holds_features(found.values) and (found.path == path or "mask" not in found.path):
            return found
    if (first := next(_tensors(given, path), None)) and not first.values.is_complex():
        raise InputError(
            f"{tap.name} gives only integers ({first.values.dtype}), such as ids or predicted "
            "classes, which are no features. Choose the layer that they are computed from, or "
            "have the model return them as real numbers."
        )
    raise InputError(f"{tap.name} gives no tensor of real numbers. Choose another layer.")


def items_of(given: Any) -> dict[str, tuple[int, ...]]:
    """The shape of each item of real numbers."""
    real = (found for found in _tensors(given, "") if found.values.is_floating_point())
    return {found.path: tuple(found.values.shape) for found in real if found.path.count("[") == 1}


def _tensors(given: Any, path: str) -> Iterator[Found]:
    if isinstance(given, PackedSequence):
        values, lengths = pad_packed_sequence(given, batch_first=True)
        yield Found(values, path, torch.arange(values.shape[1]) < lengths[:, None])
    elif isinstance(given, Tensor):
        yield Found(given, path)
    else:
        # Modules of sentence-transformers add their result to a dictionary of all earlier ones.
        for key, part in sorted(parts_of(given).items(), key=lambda item: item[0] != EMBEDDING):
            yield from _tensors(part, f"{path}[{key}]")


def _holds_features(values: Tensor) -> bool:
    """Bits and bytes can be codes or quantised features. Wider integers are indices."""
    return values.is_floating_point() or values.element_size() == 1 or values.is_quantized


def _watching(module: nn.Module, inputs: bool, see: Callable[[Any], None]) -> RemovableHandle:
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("TorchScript hides a model's layers. Pass the module that was scripted.")
    if inputs:
        return module.register_forward_pre_hook(
            lambda _, args, keywords: see((*args, *keywords.values())), with_kwargs=True
        )
    return module.register_forward_hook(lambda _, args, output: see(output))


def _check_calls(tap: LayerRef, calls: int) -> None:
    if not calls:
        raise InputError(
            f"{tap.name} did not run in the forward pass. Choose a layer that the model calls: "
            "repdiff.list_layers(model, loader) lists those."
        )
    if calls < (tap.call or 1) or (tap.call is None and calls > 1):
        raise InputError(
            f"{tap.name} runs {calls} time(s) in one forward pass. Say which call you mean, from "
            f"'{tap.module}@1' to '{tap.module}@{calls}'."
        )
