"""Weights as people save them. No file is unpickled freely."""

import argparse
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.models.spec import ModelSpec

# The first is the moving average in a checkpoint of timm's, which its loader prefers.
_HOLDERS = ("state_dict_ema", "state_dict", "model_state_dict", "model", "net", "network")
_TIMMS_HOLDERS = ("state_dict_ema", "model_ema")
# What DataParallel, torch.compile and training frameworks put before each name.
_PREFIXES = ("module.", "_orig_mod.", "model.", "net.", "network.", "timm_model.")
_REMEDY = "Save it with torch.save(model.state_dict(), path), or as safetensors."


def read_state(path: Path, preferred: Sequence[str] = ()) -> dict[str, Tensor]:
    """Read the tensors of a checkpoint onto the CPU, wherever in the file they are.

    `preferred` are further keys under which to look, before the usual ones.
    """
    state, holders = _read(path), (*preferred, *_HOLDERS)
    while isinstance(state, Mapping):
        inner = next((state[key] for key in holders if isinstance(state.get(key), Mapping)), None)
        if inner is None:
            # torch's AveragedModel keeps its count of steps beside the weights.
            tensors = ((str(k), v) for k, v in state.items() if isinstance(v, Tensor))
            if found := {name: values for name, values in tensors if name != "n_averaged"}:
                return found
            keys = ", ".join(map(str, state)) or "none"
            raise InputError(f"{path} has no weights under the keys it holds ({keys}). {_REMEDY}")
        state = inner
    raise InputError(f"{path} holds a {type(state).__name__}, not a state dict. {_REMEDY}")


def without_prefixes(state: dict[str, Tensor], known: str) -> dict[str, Tensor]:
    """Take off what wrappers put before all names, until the model's `known` name is there."""
    while known not in state:
        prefix = next((p for p in _PREFIXES if all(name.startswith(p) for name in state)), None)
        if prefix is None:
            break
        state = {name.removeprefix(prefix): value for name, value in state.items()}
    return state


def load_state(model: nn.Module, state: dict[str, Tensor], path: Path) -> None:
    """Load every weight or none: one left at its random start would spoil all numbers unseen."""
    own = model.state_dict()
    found = without_prefixes(state, next(iter(own), ""))
    # Older files have no batch counters.
    needed = [name for name in own if not name.endswith("num_batches_tracked")]
    # Safetensors files hold a tied weight under only one of its names.
    tied = {own[name].data_ptr(): found[name] for name in needed if name in found}
    found = {n: tied[own[n].data_ptr()] for n in needed if own[n].data_ptr() in tied} | found
    faults = {
        "missing": [name for name in needed if name not in found],
        "unknown to the model": [name for name in found if name not in own],
        "of another shape": [
            f"{name} ({_size(found[name])} for {_size(own[name])})"
            for name in needed
            if name in found and found[name].shape != own[name].shape
        ],
    }
    if said := [f"{len(n)} {fault}, such as {n[0]}" for fault, n in faults.items() if n]:
        raise InputError(
            f"{path} does not fit the architecture. Of its weights, {'; '.join(said)}. Name the "
            "architecture that it was saved from, with the same arguments and classes."
        )
    model.load_state_dict(own | {name: found[name] for name in needed})


def load_checkpoint(
    model: nn.Module, spec: ModelSpec, state: dict[str, Tensor] | None = None
) -> None:
    """Load the spec's file, if it has one. Weights saved in 16 bits make that the model's own."""
    if spec.file is None:
        return
    if state is None:
        state = read_state(spec.file, _TIMMS_HOLDERS if hasattr(model, "pretrained_cfg") else ())
    saved = {value.dtype for value in state.values() if value.is_floating_point()}
    if spec.dtype == "own" and saved in ({torch.float16}, {torch.bfloat16}):
        model.to(saved.pop())
    load_state(model, state, spec.file)


def count_saved_classes(usual: nn.Module, file: Path) -> int | None:
    """Count a checkpoint's classes, if its head has another size than that of the `usual` model."""
    own = usual.state_dict()
    saved = without_prefixes(read_state(file), next(iter(own)))
    other = [saved[n] for n, values in own.items() if saved.get(n, values).shape != values.shape]
    return len(other[-1]) if other and other[-1].ndim else None


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path} is no file of weights. {_REMEDY}")
    with path.open("rb") as file:
        # A safetensors file opens with its header's length in 8 bytes, and then that JSON.
        safetensors = file.read(9)[8:] == b"{"
    try:
        # Training scripts often save their command line beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return load_file(path) if safetensors else torch.load(path, "cpu", weights_only=True)
    # On a foreign or truncated file, torch's unpickler raises whatever it happens to run into.
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            cause = "holds pickled objects beside weights, and loading those could run code"
        else:
            cause = "is truncated, or is no checkpoint"
        raise InputError(f"{path} {cause}. {_REMEDY}") from error


def _size(tensor: Tensor) -> str:
    return "×".join(map(str, tensor.shape))
