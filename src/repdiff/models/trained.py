"""Loading the networks that the workflow has trained. No training imports this module."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.migration.upgrades import refuse_newer, upgrade_weights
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
    """Return the state and the description that `save_weights` wrote."""
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["repdiff"])
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, KeyError, SafetensorError) as error:
        raise InputError(
            f"{path} holds no readable repdiff weights ({error}). "
            f"Delete {path.parent} to train the model again."
        ) from error
    return state, upgrade_weights(header, weights.FORMAT_VERSION, path)


def restore(network: nn.Module, state: Mapping[str, Tensor], folder: Path, name: str) -> None:
    """Load the `state` from `folder` into a network on the CPU, if it is the one that was trained.

    If the folder has no fingerprint, only the shapes can tell.
    """
    if change := _load_state(network, state) or _compare_outputs(
        network, folder / fingerprint.FILE
    ):
        raise InputError(
            f"{name} is not the network that was trained in {folder}: {change}. If it was edited "
            "and keep_models has kept the weights, undo the edit, or remove keep_models to train "
            "again. Otherwise, register whatever it draws at random as a buffer, so that it is "
            "saved, and delete that folder."
        )


def _load_state(network: nn.Module, state: Mapping[str, Tensor]) -> str | None:
    """Return why the weights do not fit, or None once they are loaded."""
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        # After its heading, torch gives a line to each fault.
        return f"the weights do not fit it ({str(error).splitlines()[1].strip().rstrip('.')})"
    return None


def _compare_outputs(network: nn.Module, path: Path) -> str | None:
    """Return how the network departs from its fingerprint, or None if it does not."""
    if not path.exists():
        return None
    try:
        seen = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete {path.parent} to train the model again."
        ) from error
    refuse_newer(seen, fingerprint.FORMAT_VERSION, path)
    found = fingerprint.observe(network, seen["shape"])
    for name, part in seen["parts"].items():
        if found[name].shape != np.shape(part["values"]):
            return f"its {name} have another shape"
        if (gap := abs(found[name] - part["values"]).max()) > part["tolerance"]:
            return f"with the same weights and images, its {name} differ by up to {gap:.2g}"
    return None
