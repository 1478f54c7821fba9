"""Loading the networks that the workflow has trained. No training imports this module."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.models import fingerprint, weights
from repdiff.models.architectures.classifier import Classifier


def load_classifier(folder: Path) -> Classifier:
    state, about = load_weights(folder / weights.WEIGHTS)
    classifier = Classifier(about)
    state = {f"network.{name}": value for name, value in state.items()}
    statistics = {"mean": classifier.mean, "std": classifier.std}
    architecture = about["arguments"].get("architecture", "resnet")
    restore(classifier, state | statistics, folder, architecture)
    return classifier


def load_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The state and the description that `save_weights` wrote."""
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["repdiff"])
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, KeyError, SafetensorError) as error:
        raise InputError(
            f"{path} holds no readable repdiff weights ({error}). "
            f"Delete {path.parent} to train the model again."
        ) from error
    _check_version(path, header["format_version"], weights.FORMAT_VERSION)
    return state, header["about"]


def restore(network: nn.Module, state: Mapping[str, Tensor], folder: Path, name: str) -> None:
    """Load the `state` from `folder` into a network on the CPU, if it is the one that was trained.

    Without a witness, which the first release did not write, only the shapes can tell.
    """
    if change := _misfit(network, state) or _drift(network, folder / fingerprint.WITNESS):
        raise InputError(
            f"{name} is not the network that was trained in {folder}: {change}. If it was edited "
            "and keep_models has kept the weights, undo the edit, or remove keep_models to train "
            "again. Otherwise, register whatever it draws at random as a buffer, so that it is "
            "saved, and delete that folder."
        )


def _misfit(network: nn.Module, state: Mapping[str, Tensor]) -> str | None:
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        # After its heading, torch gives a line to each fault.
        return f"the weights do not fit it ({str(error).splitlines()[1].strip().rstrip('.')})"
    return None


def _drift(network: nn.Module, path: Path) -> str | None:
    if not path.exists():
        return None
    try:
        seen = json.loads(path.read_bytes())
        version = seen["format_version"]
    except (ValueError, KeyError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete {path.parent} to train the model again."
        ) from error
    _check_version(path, version, fingerprint.FORMAT_VERSION)
    found = fingerprint.observe(network, seen["shape"])
    for name, part in seen["parts"].items():
        if found[name].shape != np.shape(part["values"]):
            return f"its {name} have another shape"
        if (gap := abs(found[name] - part["values"]).max()) > part["tolerance"]:
            return f"with the same weights and images, its {name} differ by up to {gap:.2g}"
    return None


def _check_version(path: Path, version: int, known: int) -> None:
    if version != known:
        raise InputError(
            f"{path} has format version {version}, and this repdiff reads version {known}. "
            "Upgrade repdiff."
        )
