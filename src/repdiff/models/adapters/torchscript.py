"""TorchScript modules and their files. They take no hooks, so they show only their output."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from repdiff.extraction.modes import evaluation_mode, find_device, input_type
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.adapters.exports.ports import Port
from repdiff.models.adapters.exports.wrapping import load_export, require_file, resolve_export
from repdiff.models.model import Model, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import decoding


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if (module := spec.source) is None:
        require_file(spec)
        # This reads tensors and TorchScript's own language, and unpickles no Python object.
        with decoding(spec.file, "TorchScript"):
            module = torch.jit.load(str(spec.file), map_location="cpu")
    arguments = module.forward.schema.arguments[1:]
    ports = [Port(each.name, optional=each.has_default_value()) for each in arguments]
    return resolve_export(spec, Graph(ports, partial(_run, module)))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    return load_export(spec, info, use)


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
