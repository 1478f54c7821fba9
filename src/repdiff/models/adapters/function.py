"""A user's `module:function` that builds a model."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch import nn

from repdiff.devices import seeded
from repdiff.errors import InputError
from repdiff.models.checkpoints import load_checkpoint
from repdiff.models.copies import clone_parameters, copy_structure
from repdiff.models.model import Model, ModelInfo
from repdiff.models.naming import adapter_for_object
from repdiff.models.network import wrap_network
from repdiff.models.preprocessing import preprocessing_from_spec
from repdiff.models.registry import ADAPTERS
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.user_modules import importing_from


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """Only the model itself can say what it is, so it is built now."""
    # Two models that come without a checkpoint get the same random weights.
    with importing_from(spec.folder or Path()), seeded(0):
        built = _build(spec)
    if (adapter := adapter_for_object(built)) is None:
        raise _not_a_module(spec, built)
    spec = replace(spec, adapter=adapter, source=built, folder=None)
    return import_module(ADAPTERS[adapter].module).resolve(spec, scratch)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    if not isinstance(network := _build(spec), nn.Module):
        raise _not_a_module(spec, network)
    return wrap_network(network, spec, info, use, preprocessing_from_spec(spec))


def _build(spec: ModelSpec) -> Any:
    """The function may return a global or cached model, or build on one. So we use a copy."""
    network = resolve_name(spec.source)(**spec.arguments)
    if not isinstance(network, nn.Module):
        if spec.file is not None:
            raise _not_a_module(spec, network)
        return network
    if (copied := copy_structure(network)) is not None:
        network = copied
        clone_parameters(network)
    load_checkpoint(network, spec)
    return network


def _not_a_module(spec: ModelSpec, built: Any) -> InputError:
    return InputError(f"{spec.source} returns a {type(built).__name__}. Return a torch module.")
