"""How many seconds one piece of each kind of work takes here, on synthetic data."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from torch import Tensor, nn

from repdiff.devices import place
from repdiff.models.architectures.classifier import Classifier
from repdiff.models.architectures.convnet import SIDE, VAE, convnet
from repdiff.models.architectures.pixels import as_input
from repdiff.models.direct import features_of, outputs_of
from repdiff.probes.batches import PreparedSplits, Scaling
from repdiff.probes.problem import ProbeTask, make_problem
from repdiff.probes.stack import Stack, StackedNetwork, parameter_count
from repdiff.training.classifier import train_epoch, training_arithmetic
from repdiff.training.optimisers import make_adam, make_sgd, take_step
from repdiff.training.recipe import Recipe
from repdiff.training.variational import negative_elbo
from repdiff.user_modules import importing_from

# Each piece is repeated for about this long.
SECONDS = 0.4
# A core takes about as long for an image in a batch of this size as in any larger one.
_CPU_BATCH = 32


@dataclass(frozen=True)
class NetworkTiming:
    """Times are in seconds for one image. `parameters` and `features` count values."""

    training: float
    inference: float
    parameters: int
    features: int
    # What each step of an attack adds to `training`.
    attack: float = 0.0


class Throughput:
    """Each kind of work is timed on `device` when it is first asked for."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.classifiers: dict[str, NetworkTiming] = {}
        self._encoder = cache(self._time_encoder)

    def classifier(
        self, network: Mapping[str, Any], recipe: Recipe, shape: tuple[int, ...]
    ) -> NetworkTiming:
        """Time it once for each shape: a config has one architecture, and classes hardly matter."""
        name = f"{' × '.join(map(str, shape))} images, {recipe.precision}"
        name += f", batches of {recipe.batch_size}" * (self.device.type == "cuda")
        if name not in self.classifiers:
            self.classifiers[name] = self._time_classifier(network, recipe, shape)
        return self.classifiers[name]

    def encoder(self, settings: Mapping[str, Any], channels: int) -> NetworkTiming:
        """Time the network of the built-in representation that has these settings."""
        own = {
            k: settings[k] for k in ("widths", "features", "latents", "image_size") if k in settings
        }
        return self._encoder(json.dumps(own), channels, self._batch(settings.get("batch_size", 64)))

    @cached_property
    def probe_step(self) -> tuple[float, float]:
        """Time a stack's step: its fixed cost, and what each parameter adds for each row."""
        wide = 512 if self.device.type == "cpu" else 4096
        rng, found = np.random.default_rng(0), []
        for width in (4, wide):
            split = rng.random((256, width), np.float32), rng.random((256, 1))
            problem = make_problem(split, split, split, "a")
            prepared = PreparedSplits.of(problem, Scaling(split[0], "scalar", self.device))
            stack = Stack([StackedNetwork(0, 1e-4, ProbeTask((0,)))], (width, width), prepared, 128)
            found.append(self._time(partial(_take_twenty_steps, stack)) / 20)
        return found[0], max(0, found[1] - found[0]) / 128 / parameter_count((wide, wide, wide, 1))

    @cached_property
    def feeding(self) -> float:
        """Time the scaling of one value, for rows that are prepared anew at every step."""
        x = np.random.default_rng(0).integers(256, size=(128, 4096), dtype=np.uint8)
        scaling = Scaling(x, "scalar", self.device)
        return self._time(lambda: scaling(x)) / x.size

    @cached_property
    def product(self) -> float:
        """Time one multiplication within a float64 matrix product on the CPU."""
        x = np.ones((512, 512))
        return self._time(lambda: x @ x) / 512**3

    @cached_property
    def tree(self) -> float:
        """Time the fitting of a tree, for each value that one of its levels looks at."""
        x, forest = (
            np.random.default_rng(0).random((2000, 32)),
            RandomForestRegressor(1, max_depth=6),
        )
        return self._time(lambda: forest.fit(x, x[:, 0] * x[:, 1])) / (6 * x.size)

    def _batch(self, size: int) -> int:
        return size if self.device.type == "cuda" else min(size, _CPU_BATCH)

    def _time(self, work: Callable[[], object]) -> float:
        """Return the seconds of one call. The first is left out, since it warms up."""
        ends: list[float] = []
        while len(ends) < 2 or ends[-1] - ends[0] < SECONDS:
            work()
            if self.device.type == "cuda":
                torch.cuda.synchronize()
            ends.append(time.perf_counter())
        return (ends[-1] - ends[0]) / (len(ends) - 1)

    def _time_classifier(
        self, network: Mapping[str, Any], recipe: Recipe, shape: tuple[int, ...]
    ) -> NetworkTiming:
        with importing_from(Path.cwd()):
            model = Classifier({**network, "mean": [0.5] * shape[0], "std": [0.3] * shape[0]})
        place(model, self.device)
        size = self._batch(recipe.batch_size)
        count = size * (20 if self.device.type == "cuda" else 1)
        images = torch.randint(256, (count, *shape), dtype=torch.uint8, device=self.device)
        labels, optimiser = images.new_zeros(count).long(), make_sgd(model, 0, 0)
        plain = replace(recipe, batch_size=size, learning_rate=0, pgd_epsilon=0)
        epoch = partial(
            train_epoch, model, optimiser, images=images, labels=labels, epoch=0, seed=0
        )
        with training_arithmetic(recipe.precision, self.device):
            training = self._time(partial(epoch, plain))
            attacked = self._time(partial(epoch, replace(plain, pgd_epsilon=0.03, pgd_steps=2)))
        compute, batch = features_of(model, self.device).function, images[:size].cpu().numpy()
        inference, attack = self._time(lambda: compute(batch)), max(0, attacked - training) / 2
        sizes = _count_values(model), compute(batch).shape[1]
        return NetworkTiming(training / count, inference / size, *sizes, attack / count)

    def _time_encoder(self, described: str, channels: int, size: int) -> NetworkTiming:
        settings = json.loads(described)
        side, network = settings.pop("image_size", SIDE), _build_encoder(settings, channels)
        place(network, self.device)
        images = np.random.default_rng(0).integers(
            256, size=(size, channels, SIDE, SIDE), dtype="u1"
        )
        optimiser = make_adam(network)

        def loss() -> Tensor:
            batch = as_input(images, side, self.device)
            return (
                negative_elbo(network, batch)[0]
                if isinstance(network, VAE)
                else network(batch).mean()
            )

        training = self._time(lambda: take_step(optimiser, loss(), 0))
        compute = outputs_of(network, side, self.device).function
        inference = self._time(lambda: compute(images))
        return NetworkTiming(
            training / size, inference / size, _count_values(network), compute(images).shape[1]
        )


def _build_encoder(settings: Mapping[str, Any], channels: int) -> nn.Module:
    if "widths" in settings:
        return (VAE if "latents" in settings else convnet)(channels, **settings)
    from repdiff.models.architectures.resnet18 import resnet18  # timm takes seconds to import.

    return resnet18(channels)


def _take_twenty_steps(stack: Stack) -> None:
    stack.advance_to(stack.step + 20)


def _count_values(network: nn.Module) -> int:
    return sum(tensor.numel() for tensor in network.state_dict().values())
