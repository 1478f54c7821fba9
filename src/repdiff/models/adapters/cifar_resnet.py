"""Checkpoints of the built-in CIFAR ResNet."""

from pathlib import Path

import torch

from repdiff.errors import InputError
from repdiff.extraction.plan import Declaration
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.models.checkpoints import load_checkpoint, read_state, without_prefixes
from repdiff.models.images import Pixels, image_preprocessing
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.network import wrap_network
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if not (spec.source in range(8, 1203, 6) and spec.file and spec.mean):
        raise InputError(
            "give a depth of 8, 14, 20, …, a checkpoint, and the mean and std that it was trained "
            "on, as in cifar_resnet:20@model.pt --mean 0.5,0.5,0.5 --std 0.25,0.25,0.25."
        )
    return ResolvedModel(
        spec, ModelInfo(spec.title, "classifier", ModelHead.CLASSES, scores="logits")
    )


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """The checkpoint says how many channels and classes there are."""
    assert spec.file is not None
    state = without_prefixes(read_state(spec.file), "conv1.weight")
    channels = state["conv1.weight"].shape[1] if "conv1.weight" in state else 3
    network = CifarResNet(spec.source, channels, len(state.get("linear.weight", range(10))))
    load_checkpoint(network, spec, state)
    network.to(memory_format=torch.channels_last)
    pixels = Pixels(spec.image_size or (32, 32), spec.mean, spec.std, channels)
    declared = Declaration(head="linear", layouts={"*": "nchw"})
    return wrap_network(network, spec, info, use, image_preprocessing(pixels), declared)
