"""The representations by name. Plans read this; jobs get the entries and the settings as JSON.

`train` takes a `training.steps.EncoderJob` and `encode` a `request.Request`. Each returns any facts
as a dictionary.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_HERE = "repdiff.pipeline.jobs.representations"


@dataclass(frozen=True)
class RepresentationRecipe:
    """How to make one representation."""

    encode: str
    settings: Mapping[str, Any]
    """The defaults, at the scale of a paper. Both steps get all of them."""
    train: str | None = None
    """What writes the weights that `encode` needs, if it needs any."""
    seeded: bool = True
    """Whether another seed gives other features."""
    network: bool = True
    """Whether it runs a network, and so needs torch and can use a GPU."""
    images: bool = True
    """Whether it is made from the images, and not from the factors."""


def _supervised(module: str, name: str, settings: Mapping[str, Any]) -> RepresentationRecipe:
    train = f"{_HERE}.{name}:train"
    return RepresentationRecipe(f"{_HERE}.{module}:{name}", {**settings, **_SUPERVISED}, train)


def _vae(beta: float) -> RepresentationRecipe:
    train = "repdiff.training.variational:train_vae"
    return RepresentationRecipe(f"{_HERE}.networks:vae", {**_VAE, "beta": beta}, train)


def _of_labels(function: str, settings: Mapping[str, Any]) -> RepresentationRecipe:
    return RepresentationRecipe(f"{_HERE}.plain:{function}", settings, network=False, images=False)


_CONV = {"widths": [32, 32, 64, 64], "features": 256}
_RESNET = {"image_size": 64}
# With a single round these have no effect, so they are no part of a job.
ROUNDS = {"rounds": 1, "tolerance": 0.005}
_SUPERVISED = {"steps": 100_000, "batch_size": 128, "learning_rate": 1e-3, **ROUNDS}
_VAE = {
    **_CONV,
    "latents": 10,
    "beta_warm_up": 0.3,
    "steps": 300_000,
    "batch_size": 64,
    "learning_rate": 5e-4,
}
_IMAGENET = {
    **_RESNET,
    "repository": "timm/resnet18.a1_in1k",
    # A commit, since a branch could move without any setting changing.
    "revision": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}

REPRESENTATIONS: dict[str, RepresentationRecipe] = {
    "noisy_labels": _of_labels("noisy_labels", {"noise": 0.2}),
    "uniform_mix": _of_labels("uniform_mix", {"noise": 0.003}),
    "random_mix": _of_labels("random_mix", {}),
    "raw": RepresentationRecipe(f"{_HERE}.plain:raw", {}, seeded=False, network=False),
    "conv_random": RepresentationRecipe(f"{_HERE}.networks:conv_random", _CONV),
    "conv_supervised": _supervised("networks", "conv_supervised", _CONV),
    "resnet18_random": RepresentationRecipe(
        f"{_HERE}.resnets:resnet18_random", {**_RESNET, "calibration_rows": 0}
    ),
    "resnet18_imagenet": RepresentationRecipe(
        f"{_HERE}.resnets:resnet18_imagenet", _IMAGENET, seeded=False
    ),
    "resnet18_supervised": _supervised("resnets", "resnet18_supervised", _RESNET),
    "vae": _vae(1.0),
    "beta_vae": _vae(4.0),
}
