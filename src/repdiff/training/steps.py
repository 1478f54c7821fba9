"""The training loop of the networks behind the representations: Adam for a number of steps."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from repdiff.atomic import write_text
from repdiff.datasets.factors.store import FactorSplit, image_blocks
from repdiff.devices import true_float32
from repdiff.errors import InputError
from repdiff.models.architectures.pixels import BATCH, as_input
from repdiff.models.fingerprint import save_witness
from repdiff.models.weights import WEIGHTS, save_weights
from repdiff.training.checkpoints import Checkpoint

LOG = "log.csv"
_LOG_LINES = 100
_WARM_UP, _COOL_DOWN = 0.05, 0.3  # shares of the steps
# An epoch can be one step or an hour, so checkpoints go by the clock: this many seconds apart, or
# further where writing them would take more than this share of the time.
_SAVING_SECONDS, _SAVING_SHARE = 10.0, 0.02

# From the step and a batch's row numbers to named scalars, of which `loss` is minimised.
Objective = Callable[[int, np.ndarray], dict[str, Tensor]]


@dataclass(frozen=True)
class EncoderJob:
    """What a training's entry is told. `store` holds the factors, and `out` gets the results."""

    store: Path
    settings: Mapping[str, Any]
    seed: int
    device: torch.device
    out: Path
    checkpoint: Checkpoint


def minimise(
    job: EncoderJob,
    network: nn.Module,
    objective: Objective,
    rows: int,
    goes_on: Callable[[], bool] = lambda: False,
    memory: Callable[[], dict[str, Tensor]] = dict,
) -> None:
    """Train by the settings `steps`, `batch_size` and `learning_rate`, and write the log.

    Another round of as many steps follows for as long as `goes_on` says so. What that remembers
    must be in the tensors of `memory`. On the CPU, going on from the checkpoint changes neither the
    weights nor the log, provided that the objective draws from torch's global generator.
    """
    steps, size, rate = (job.settings[key] for key in ("steps", "batch_size", "learning_rate"))
    if size < 2:
        raise InputError(f"batch_size is {size}. Training needs at least 2 rows in a batch.")
    checkpoint, optimiser = job.checkpoint, Adam(network)

    def state() -> dict[str, Tensor]:
        random = {"random": torch.get_rng_state()}
        return network.state_dict() | optimiser.state() | memory() | random

    restored = state()
    done, notes = checkpoint.restore(restored, notes={"lines": [], "recent": []})
    torch.set_rng_state(restored["random"])
    lines, recent = notes["lines"], list(torch.tensor(notes["recent"], device=job.device))
    batches = islice(shuffled_batches(rows, size, job.seed), done, None)
    every = math.ceil(steps / _LOG_LINES)
    due = time.monotonic() + _SAVING_SECONDS
    network.train()
    for step in count(done + 1):
        at = (step - 1) % steps + 1
        ramp = min(1, at / (_WARM_UP * steps), (steps + 1 - at) / (_COOL_DOWN * steps))
        terms = objective(step, next(batches))
        optimiser.descend(terms["loss"], rate * ramp)
        recent.append(torch.stack(list(terms.values())).detach())
        # Looking at every step's loss would make a GPU wait. A NaN survives the average.
        if at % every == 0 or at == steps:
            means = torch.stack(recent).mean(0).cpu().numpy()
            require_finite(means, cause=f"the loss is NaN or infinite by step {step}")
            lines.append(
                ",".join([str(step), *(f"{value:.6g}" for value in (rate * ramp, *means))])
            )
            recent.clear()
        if at == steps and not goes_on():
            break
        if (now := time.monotonic()) >= due:
            checkpoint.save(state(), step, {"lines": lines, "recent": [r.tolist() for r in recent]})
            due = now + max(_SAVING_SECONDS, (time.monotonic() - now) / _SAVING_SHARE)
    header = ",".join(["step", "learning_rate", *terms])
    write_text(job.out / LOG, "\n".join([header, *lines, ""]))


class Adam:
    """Adam with torch's defaults, whose whole state is a dictionary of tensors.

    It takes the steps of `torch.optim.Adam(fused=True)`, without importing the compiler.
    """

    def __init__(self, model: nn.Module) -> None:
        self.weights = {name: w for name, w in model.named_parameters() if w.requires_grad}
        self.means = {name: torch.zeros_like(w) for name, w in self.weights.items()}
        self.squares = {name: torch.zeros_like(w) for name, w in self.weights.items()}
        self.steps = {name: torch.zeros((), device=w.device) for name, w in self.weights.items()}

    def state(self) -> dict[str, Tensor]:
        kinds = {"mean": self.means, "square": self.squares, "steps": self.steps}
        return {f"{kind}/{name}": kinds[kind][name] for kind in kinds for name in self.weights}

    def descend(self, loss: Tensor, rate: float) -> None:
        loss.backward()
        gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        with torch.no_grad():
            adam(
                params=[self.weights[name] for name in gradients],
                grads=list(gradients.values()),
                exp_avgs=[self.means[name] for name in gradients],
                exp_avg_sqs=[self.squares[name] for name in gradients],
                max_exp_avg_sqs=[],
                state_steps=[self.steps[name] for name in gradients],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
        for weight in self.weights.values():
            weight.grad = None


def shuffled_batches(rows: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Row numbers without end. Each epoch drops its short batch, which would upset BatchNorm."""
    random, size = np.random.RandomState(seed), min(size, rows)
    while True:
        yield from random.permutation(rows)[: rows - rows % size].reshape(-1, size)


@torch.no_grad()
def validate(network: nn.Module, split: FactorSplit, side: int, device: torch.device) -> np.ndarray:
    """What the network gives for the split's images, in evaluation mode."""
    network.eval()
    with true_float32():
        found = [network(as_input(images, side, device)) for images in image_blocks(split, BATCH)]
    return torch.cat(found).cpu().numpy()


def save_encoder(job: EncoderJob, encoder: nn.Module, shape: tuple[int, ...]) -> None:
    """`shape` is that of one image, as the encoder takes it."""
    save_weights(job.out / WEIGHTS, encoder, {"settings": dict(job.settings), "seed": job.seed})
    save_witness(job.out, deepcopy(encoder).cpu(), shape)


def require_finite(values: np.ndarray, *, cause: str) -> None:
    """Refuse to go on with a network that has diverged."""
    if not np.isfinite(values).all():
        raise InputError(f"Training diverged: {cause}. Lower learning_rate.")
