"""ResNet-18: pretrained on ImageNet, untrained, or supervised."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import update_bn

from repdiff.devices import choose_device, place, seeded, true_float32
from repdiff.errors import InputError
from repdiff.models.architectures.pixels import as_input
from repdiff.models.architectures.resnet18 import resnet18
from repdiff.models.checkpoints import load_state, read_state, without_prefixes
from repdiff.pipeline.jobs.representations.networks import load_trained, write_outputs
from repdiff.pipeline.jobs.representations.request import EncodeRequest, Facts
from repdiff.store.zarrs import read_rows

_BATCH = 128


class _Normalise(nn.Module):
    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(3, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(deviation).view(3, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        colour = images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        return (colour - self.mean) / self.deviation


def resnet18_imagenet(job: EncodeRequest) -> Facts:
    """Store the features under ImageNet weights, from the hub or from the user's own file."""
    network, path = resnet18(3), job.weights
    assert path is not None
    state = without_prefixes(read_state(path), "conv1.weight")
    # The classifier is not used.
    load_state(network, {k: value for k, value in state.items() if not k.startswith("fc.")}, path)
    whole = nn.Sequential(_Normalise(job.settings["mean"], job.settings["std"]), network)
    write_outputs(job, whole, job.settings["image_size"])
    with path.open("rb") as file:
        return {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def resnet18_supervised(job: EncodeRequest) -> None:
    """Store the pooled features that the supervised network's linear head was trained on."""
    network = load_trained(job, resnet18(job.channels), "resnet18_supervised", "image_size")
    write_outputs(job, network, job.settings["image_size"])


def resnet18_random(job: EncodeRequest) -> None:
    """Store the features of the network from which `resnet18_supervised` starts with this seed.

    A new BatchNorm layer assumes mean 0 and variance 1, so in evaluation mode it does nothing. With
    `calibration_rows` 0 it stays so, and the network has seen no data. Otherwise the statistics are
    measured on that many training images, which gives the network of a first training step.
    """
    side, rows = job.settings["image_size"], job.settings["calibration_rows"]
    if rows == 1:
        raise InputError(f"calibration_rows is {rows}. Give 0, or enough rows for a variance.")
    with seeded(job.seed):
        network = resnet18(job.channels)
    if rows:
        _calibrate(job, network, rows, side)
    write_outputs(job, network, side)


def _calibrate(job: EncodeRequest, network: nn.Module, rows: int, side: int) -> None:
    stored, device = job.train.images, choose_device(job.device)
    # In random order: the store is sorted by factor, so neighbouring rows would vary too little.
    images = read_rows(stored, np.random.RandomState(job.seed).permutation(stored.shape[0])[:rows])
    batches = np.array_split(images, max(1, len(images) // _BATCH))
    place(network, device)
    with true_float32():
        update_bn((as_input(batch, side, device) for batch in batches), network)
