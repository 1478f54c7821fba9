"""Programs of `torch.export`, their `.module()` and their files. They show only their output."""

import os
import zipfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_unflatten

from repdiff.errors import InputError
from repdiff.extraction.modes import find_device
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.adapters.exports.ports import Port
from repdiff.models.adapters.exports.wrapping import load_export, require_file, resolve_export
from repdiff.models.model import Model, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import decoding

# Members of an archive that torch would unpickle freely, or load as machine code.
_CODE = ("/opaque_obj_", "/aotinductor/")


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if (program := spec.source) is None:
        require_file(spec)
        assert spec.file is not None
        program = _read(spec.file)
    module = program.module() if isinstance(program, torch.export.ExportedProgram) else program
    # An example for each input: a tensor without data, or else the constant that was exported.
    examples = {x.name: x.meta["val"] for x in module.graph.find_nodes(op="placeholder")}
    tensors = {name: x for name, x in examples.items() if isinstance(x, torch.Tensor)}
    ports = [Port(name, x.dtype, tuple(map(_size, x.shape))) for name, x in tensors.items()]
    most = _most_samples(module, next(iter(tensors.values())))
    return resolve_export(spec, Graph(ports, partial(_run, module, examples), most_samples=most))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    return load_export(spec, info, use)


def _read(file: Path) -> Any:
    with decoding(file, "a program of torch.export"):
        with zipfile.ZipFile(file) as archive:
            members = archive.namelist()
            graphs = [archive.read(name) for name in members if "/models/" in name]
        if any(mark in name for mark in _CODE for name in members):
            raise InputError(
                f"{file} holds pickled objects or compiled code, and loading those would run "
                "them. If you trust it, load it in Python, and give that object."
            )
        if any(b"transformers.modeling_outputs" in graph for graph in graphs):
            import_module("transformers.modeling_outputs")  # It tells torch of those classes.
        # Without this, torch unpickles whatever it cannot read as plain tensors.
        with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
            return torch.export.load(file)


def _size(size: Any) -> int | str:
    """A free axis has a symbol. One that the export found to be fixed has a symbol for a number."""
    return int(str(size)) if str(size).isdecimal() else str(size)


def _most_samples(module: Any, example: torch.Tensor) -> int | None:
    """A deep copy of a module has lost its limits."""
    limits = {
        str(symbol): str(x.upper)
        for symbol, x in dict(getattr(module, "range_constraints", ())).items()
    }
    most = limits.get(str(example.shape[0]), "")
    return int(most) if most.isdecimal() else None


def _run(module: Any, examples: dict[str, Any], feed: dict[str, Any]) -> Any:
    """It runs where it was exported, and in the mode in which it was."""
    device = find_device(module)
    flat = [feed[name].to(device) if name in feed else x for name, x in examples.items()]
    unnamed, named = tree_unflatten(flat, module._in_spec)
    return module(*unnamed, **named)
