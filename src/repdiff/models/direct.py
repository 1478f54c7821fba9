"""Encoders of n×C×H×W bytes, each of which feeds a network as its training does."""

from collections.abc import Callable

import numpy as np
import torch

from repdiff.devices import place, true_float32
from repdiff.models.architectures.classifier import Classifier, scaled
from repdiff.models.architectures.pixels import as_input
from repdiff.models.model import Computed


def features_of(classifier: Classifier, device: torch.device) -> Computed:
    """The inputs of its last layer."""
    place(classifier.eval(), device)
    return _exact(lambda images: classifier.features(scaled(torch.from_numpy(images).to(device))))


def outputs_of(network: torch.nn.Module, side: int, device: torch.device) -> Computed:
    """What it gives for images at `side` × `side` pixels."""
    place(network.eval(), device)
    return _exact(lambda images: network(as_input(images, side, device)))


def _exact(run: Callable[[np.ndarray], torch.Tensor]) -> Computed:
    def features(images: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), true_float32():
            return run(images).cpu().numpy()

    return Computed(features)
