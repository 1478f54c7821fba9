"""Models that need no library: our own ResNet, our trained classifiers, and a user's function."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import nn

from repdiff.devices import place
from repdiff.errors import InputError
from repdiff.extraction.reading import TorchExtractor
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.models.checkpoints import load_checkpoint, read_state, without_prefixes
from repdiff.models.images import Inputs, Pixels, are_images, pillow_images
from repdiff.models.spec import ModelSpec
from repdiff.models.trained import load_classifier


def load_cifar_resnet(spec: ModelSpec) -> TorchExtractor:
    """The checkpoint says how many channels and classes there are."""
    assert spec.file is not None
    state = without_prefixes(read_state(spec.file), "conv1.weight")
    channels = state["conv1.weight"].shape[1] if "conv1.weight" in state else 3
    model = CifarResNet(spec.source, channels, len(state.get("linear.weight", range(10))))
    load_checkpoint(model, spec, state)
    model.to(memory_format=torch.channels_last)
    pixels = Pixels(spec.image_size or (32, 32), spec.mean, spec.std, channels)
    return TorchExtractor(model, pixels, head="linear")


def load_trained(spec: ModelSpec) -> TorchExtractor:
    """A classifier normalises its images itself, and `image_size` is that of its training."""
    assert spec.folder is not None
    classifier = load_classifier(spec.folder)
    place(classifier, torch.device("cpu"))
    pixels = Pixels(spec.image_size, channels=len(classifier.mean))
    # A user's architecture sits within an adapter, which should not show in its layers' names.
    return TorchExtractor(
        classifier, pixels, getattr(classifier.network, "network", classifier.network)
    )


def load_function(spec: ModelSpec) -> TorchExtractor:
    model = resolve_name(spec.source)(**spec.arguments)
    if not isinstance(model, nn.Module):
        raise InputError(f"{spec.source} returns a {type(model).__name__}. Return a torch module.")
    load_checkpoint(model, spec)
    return TorchExtractor(model, partial(as_given, spec))


def as_given(spec: ModelSpec, inputs: Inputs) -> Any:
    """For a model that has no preprocessing but what the user gives it."""
    images = are_images(inputs)
    if spec.preprocess is not None:
        return resolve_name(spec.preprocess)(pillow_images(inputs, None) if images else inputs)
    if images or spec.image_size or spec.mean:
        channels = len(spec.mean) if spec.mean else None
        return Pixels(spec.image_size, spec.mean, spec.std, channels)(inputs)
    return inputs if isinstance(inputs, np.ndarray) else list(inputs)
