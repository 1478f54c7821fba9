"""TorchScript modules and their files. They take no hooks, so they show only their output."""

from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import torch

from repdiff.errors import InputError
from repdiff.extraction.modes import evaluation_mode, find_device, input_type
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.adapters.exports.ports import Port
from repdiff.models.adapters.exports.wrapping import load_export, require_file, resolve_export
from repdiff.models.adapters.traced_examples import (
    TracedExample,
    examples_in_file,
    examples_in_graph,
)
from repdiff.models.model import Model, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import decoding


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if (module := spec.source) is None:
        require_file(spec)
        # This reads tensors and TorchScript's own language, and unpickles no Python object.
        with decoding(spec.file, "TorchScript"):
            module = torch.jit.load(str(spec.file), map_location="cpu")
        _refuse_training_mode(spec, module)
    arguments = module.forward.schema.arguments[1:]
    examples = examples_in_file(spec.file) if spec.file else examples_in_graph(module)
    ports = list(map(_port, arguments, chain(examples, repeat(TracedExample()))))
    return resolve_export(spec, Graph(ports, partial(_run, module)))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    return load_export(spec, info, use)


def _refuse_training_mode(spec: ModelSpec, module: Any) -> None:
    """A file keeps its mode, and the program that loads it may or may not change that."""
    training = any(getattr(each, "training", False) for each in module.modules())
    if training and 'prim::GetAttr[name="training"]' in str(module.inlined_graph):
        raise InputError(
            f"{spec.file} was saved in training mode, and runs its dropout or batch statistics as "
            "torch.jit.load gives it. Call eval() before you save it. If your program calls eval() "
            "after loading, give the loaded module, which runs in evaluation mode."
        )


def _port(argument: Any, example: TracedExample) -> Port:
    """A trace may take other sizes than its example had, but no other channels."""
    port = Port(argument.name, example.dtype, example.shape, argument.has_default_value())
    if port.channels_last:
        return replace(port, shape=("samples", "height", "width", example.shape[3]))
    if len(example.shape) == 4 and example.shape[1] in (1, 3):
        return replace(port, shape=("samples", example.shape[1], "height", "width"))
    return replace(port, shape=())


def _run(module: Any, feed: dict[str, Any]) -> Any:
    """It runs where its weights are, since a trace may hold its device as a constant."""
    device, dtype = find_device(module), input_type(module)

    def move(part: Any) -> Any:
        if not isinstance(part, torch.Tensor):
            return part
        return part.to(device, dtype if part.is_floating_point() else part.dtype)

    # The optimiser would compile it anew for each size of batch, and change its last digits.
    with evaluation_mode(module, device), torch.jit.optimized_execution(False):
        return module(**{name: move(part) for name, part in feed.items()})
