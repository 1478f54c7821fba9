"""A user's `module:function` that builds a torch module."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from torch import nn

from repdiff.devices import seeded
from repdiff.errors import InputError
from repdiff.models.adapters import module
from repdiff.models.checkpoints import load_checkpoint
from repdiff.models.model import Model, ModelInfo
from repdiff.models.network import wrap_network
from repdiff.models.preprocessing import preprocessing_from_spec
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.user_modules import importing_from


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """Only the module itself can say what it is, so it is built now."""
    # Two models that come without a checkpoint get the same random weights.
    with importing_from(spec.folder or Path()), seeded(0):
        network = _build(spec)
    return module.resolve(replace(spec, adapter="module", source=network), scratch)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    return wrap_network(_build(spec), spec, info, use, preprocessing_from_spec(spec))


def _build(spec: ModelSpec) -> nn.Module:
    network = resolve_name(spec.source)(**spec.arguments)
    if not isinstance(network, nn.Module):
        kind = type(network).__name__
        raise InputError(f"{spec.source} returns a {kind}. Return a torch module.")
    load_checkpoint(network, spec)
    return network
