"""Hooks that see what a network's modules receive and give during one forward pass.

Hooks are set for one pass and removed after it, even if it fails. They never return a value, since
torch would put that in the place of the module's input or output.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torch.utils.hooks import RemovableHandle

from repdiff.errors import InputError
from repdiff.extraction.names import OUTPUT, LayerRef
from repdiff.extraction.parts import parts_of
from repdiff.extraction.texts import EMBEDDING

Kept = TypeVar("Kept")
# These hold modules or weights, and are never called.
_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


@dataclass(frozen=True)
class ModuleTable:
    """The modules that layers' names lead to.

    A network that is no torch module has nothing to hook. None then stands for its result.

    Attributes:
        by_path: each module by its path from the root, which is itself under "".
        output: the module that gives `output`.
    """

    by_path: Mapping[str, nn.Module | None]
    output: nn.Module | None

    @classmethod
    def of(cls, root: Any, output: Any) -> "ModuleTable":
        by_path: dict[str, nn.Module | None] = {"": None}
        if isinstance(root, nn.Module):
            by_path |= dict(root.named_modules(remove_duplicate=False))
        return cls(by_path, output if isinstance(output, nn.Module) else None)

    @property
    def paths(self) -> dict[str, bool]:
        """The path of each module, and whether a star can stand for it."""
        return {path: not isinstance(each, _CONTAINERS) for path, each in self.by_path.items()}

    def find(self, layer: LayerRef) -> nn.Module | None:
        return self.output if layer.module is None else self.by_path[layer.module]


class SelectedTensor(NamedTuple):
    """The tensor under `path` of what a layer gave. Packed sequences know their `real` steps."""

    values: Tensor
    path: str = ""
    real: Tensor | None = None


class ModuleCall(NamedTuple):
    """One call of the module at `path`, with the time of a clock at its start and its end."""

    path: str
    start: int
    end: int


def capture_layers(
    modules: ModuleTable,
    layers: Sequence[LayerRef],
    run: Callable[[], Any],
    keep: Callable[[LayerRef, Any], Kept],
) -> tuple[dict[LayerRef, Kept], Any]:
    """Run the network, and return what `keep` makes of each layer, and the network's result.

    `keep` is called within the hook. It must return new tensors, since the network may go on to
    change the layer's own in place, and holding those would keep every layer in memory.
    """
    calls: Counter[LayerRef] = Counter()
    kept: dict[LayerRef, Kept] = {}

    def see(layer: LayerRef, given: Any) -> None:
        calls[layer] += 1
        if calls[layer] == (layer.call or 1):
            kept[layer] = keep(layer, given)

    with ExitStack() as hooks:
        for layer in layers:
            if (module := modules.find(layer)) is not None:
                hooks.enter_context(_hook(module, "input" in layer.flags, partial(see, layer)))
        result = run()
    for layer in layers:
        if modules.find(layer) is None and "input" not in layer.flags:
            see(layer, result)
        _check_calls(layer, calls[layer])
    return {layer: kept[layer] for layer in layers}, result


def record_calls(
    network: Any, run: Callable[[], Any], clock: Callable[[], int] = lambda: 0
) -> tuple[list[ModuleCall], Any]:
    """Run the network. Return its modules' calls in the order of their ends, and its result."""
    if not isinstance(network, nn.Module):
        start, result = clock(), run()
        return [ModuleCall("", start, clock())], result
    calls: list[ModuleCall] = []
    starts: list[int] = []

    def end(path: str, output: Any) -> None:
        calls.append(ModuleCall(path, starts.pop(), clock()))

    with ExitStack() as hooks:
        for path, module in network.named_modules():
            # A scripted part takes no hooks, and the layers around it do.
            if path and isinstance(module, torch.jit.ScriptModule):
                continue
            hooks.enter_context(_hook(module, True, lambda _: starts.append(clock())))
            hooks.enter_context(_hook(module, False, partial(end, path)))
        return calls, run()


def select_tensor(layer: LayerRef, given: Any) -> SelectedTensor:
    """Take the item that the layer's name picks, or else the first tensor that holds features."""
    path = ""
    if layer.item is not None:
        items = {str(key): part for key, part in parts_of(given).items()}
        if layer.item not in items:
            held = f"the items {', '.join(items)}" if items else f"a {type(given).__name__}"
            raise InputError(f"{layer.name}: the layer gives {held}. Fix or remove [{layer.item}].")
        given, path = items[layer.item], f"[{layer.item}]"
    for tensor in _walk(given, path):
        if _holds_features(tensor.values) and (tensor.path == path or "mask" not in tensor.path):
            return tensor
    if (first := next(_walk(given, path), None)) and not first.values.is_complex():
        raise InputError(
            f"{layer.name} gives only integers ({first.values.dtype}), such as ids or predicted "
            "classes, which are no features. Choose the layer that they are computed from, or "
            "have the model return them as real numbers."
        )
    raise InputError(f"{layer.name} gives no tensor of real numbers. Choose another layer.")


def item_shapes(given: Any) -> dict[str, tuple[int, ...]]:
    """List the shape of each item of real numbers in what a layer gave, by its `[item]`."""
    real = (tensor for tensor in _walk(given, "") if tensor.values.is_floating_point())
    return {each.path: tuple(each.values.shape) for each in real if each.path.count("[") == 1}


def _hook(module: nn.Module, on_input: bool, see: Callable[[Any], None]) -> RemovableHandle:
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("TorchScript hides a model's layers. Pass the module that was scripted.")
    if on_input:
        return module.register_forward_pre_hook(
            lambda _, args, keywords: see((*args, *keywords.values())), with_kwargs=True
        )
    return module.register_forward_hook(lambda _, args, output: see(output))


def _check_calls(layer: LayerRef, calls: int) -> None:
    if not calls:
        raise InputError(
            f"{layer.name} did not run in the forward pass. Choose a layer that the model calls: "
            "repdiff.list_layers(model, loader) lists those."
        )
    if calls < (layer.call or 1) or (layer.call is None and calls > 1):
        module = layer.module or OUTPUT
        raise InputError(
            f"{layer.name} runs {calls} time(s) in one forward pass. Say which call you mean, from "
            f"'{module}@1' to '{module}@{calls}'."
        )


def _walk(given: Any, path: str) -> Iterator[SelectedTensor]:
    if isinstance(given, PackedSequence):
        values, lengths = pad_packed_sequence(given, batch_first=True)
        yield SelectedTensor(values, path, torch.arange(values.shape[1]) < lengths[:, None])
    elif isinstance(given, Tensor):
        yield SelectedTensor(given, path)
    else:
        # Modules of sentence-transformers add their result to a dictionary of all earlier ones.
        for key, part in sorted(parts_of(given).items(), key=lambda item: item[0] != EMBEDDING):
            yield from _walk(part, f"{path}[{key}]")


def _holds_features(values: Tensor) -> bool:
    """Bits and bytes can be codes or quantised features. Wider integers are indices."""
    return values.is_floating_point() or values.element_size() == 1 or values.is_quantized
