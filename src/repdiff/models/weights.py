"""Trained weights as safetensors files, with a format version and a description."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from repdiff.atomic import atomic

WEIGHTS = "weights.safetensors"
FORMAT_VERSION = 2


def save_weights(path: Path, network: torch.nn.Module, about: Mapping[str, Any]) -> None:
    """Write the network's state. `about` is JSON that says how to rebuild and feed it."""
    # One entry, since safetensors writes several in an order that changes from run to run.
    header = json.dumps({"format_version": FORMAT_VERSION, "about": about}, sort_keys=True)
    with atomic(path) as partial:
        partial.write_bytes(save(copy_to_cpu(network.state_dict()), metadata={"repdiff": header}))


def copy_to_cpu(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Copy tensors to the CPU for safetensors, which refuses any that share memory."""
    return {
        name: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in tensors.items()
    }
