"""Our own networks as models of n×C×H×W bytes. Each is fed as it was in its training."""

from collections.abc import Callable

import numpy as np
import torch

from repdiff.devices import place, true_float32
from repdiff.models.architectures.classifier import Classifier, scaled
from repdiff.models.architectures.pixels import as_input
from repdiff.models.model import FunctionModel


def features_of(classifier: Classifier, device: torch.device) -> FunctionModel:
    """Make the model that gives the inputs of the classifier's last layer."""
    place(classifier.eval(), device)
    return _exact(lambda images: classifier.features(scaled(torch.from_numpy(images).to(device))))


def outputs_of(network: torch.nn.Module, side: int, device: torch.device) -> FunctionModel:
    """Make the model that gives the network's outputs for images at `side` × `side` pixels."""
    place(network.eval(), device)
    return _exact(lambda images: network(as_input(images, side, device)))


def _exact(run: Callable[[np.ndarray], torch.Tensor]) -> FunctionModel:
    def features(images: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), true_float32():
            return run(images).cpu().numpy()

    return FunctionModel(features)
