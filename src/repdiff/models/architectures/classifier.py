"""A network together with the pixel statistics that it was trained under."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from repdiff.devices import seeded
from repdiff.models.architectures.registry import NETWORKS
from repdiff.models.fingerprint import save_fingerprint
from repdiff.models.weights import WEIGHTS, save_weights


class Classifier(nn.Module):
    """Takes images scaled to 0–1, so that no caller can normalise them with other statistics.

    `about` has the architecture's `entry`, its `arguments`, and `mean` and `std` by channel.
    The entry is a name in the registry, or a `module:function`.
    """

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__()
        self.about = about
        build = resolve_name(NETWORKS.get(about["entry"], about["entry"]))
        self.network = build(**about["arguments"])
        self.mean = nn.Buffer(torch.tensor(about["mean"]).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(about["std"]).view(-1, 1, 1))

    def features(self, images: Tensor) -> Tensor:
        return self.network.features((images - self.mean) / self.std)

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean) / self.std)


def scaled(images: Tensor) -> Tensor:
    """n×C×H×W bytes as a classifier takes them."""
    return images.contiguous(memory_format=torch.channels_last).float().div_(255)


def save_classifier(folder: Path, classifier: Classifier, image_shape: Sequence[int]) -> None:
    save_weights(folder / WEIGHTS, classifier.network, classifier.about)
    # Built anew, since a user's network may resist a copy, or hold on to tensors on a GPU.
    with seeded(0):
        twin = Classifier(classifier.about)
    twin.load_state_dict(classifier.state_dict())
    save_fingerprint(folder, twin, image_shape)
