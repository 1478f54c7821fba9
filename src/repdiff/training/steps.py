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

from repdiff.atomic import write_text
from repdiff.datasets.factors.store import FactorSplit, image_blocks
from repdiff.devices import true_float32
from repdiff.errors import InputError
from repdiff.models.architectures.pixels import BATCH, as_input
from repdiff.models.fingerprint import save_fingerprint
from repdiff.models.weights import WEIGHTS, save_weights
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.optimisers import make_adam, optimiser_state, take_step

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
    """An encoder is trained on the factors in `store`, and its files are written to `out`."""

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
    end_round: Callable[[], bool] = lambda: False,
    extra_state: Callable[[], dict[str, Tensor]] = dict,
) -> None:
    """Train by the settings `steps`, `batch_size` and `learning_rate`, and write the log.

    Another round of as many steps follows for as long as `end_round` returns true. What that
    remembers must be in the tensors of `extra_state`. On the CPU, resuming from the checkpoint
    changes neither the weights nor the log, if the objective draws from torch's global generator.
    """
    steps, size, rate = (job.settings[key] for key in ("steps", "batch_size", "learning_rate"))
    if size < 2:
        raise InputError(f"batch_size is {size}. Training needs at least 2 rows in a batch.")
    checkpoint, optimiser = job.checkpoint, make_adam(network)

    def state() -> dict[str, Tensor]:
        random = {"random": torch.get_rng_state()}
        return network.state_dict() | optimiser_state(optimiser) | extra_state() | random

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
        take_step(optimiser, terms["loss"], rate * ramp)
        recent.append(torch.stack(list(terms.values())).detach())
        # Looking at every step's loss would make a GPU wait. A NaN survives the average.
        if at % every == 0 or at == steps:
            means = torch.stack(recent).mean(0).cpu().numpy()
            require_finite(means, cause=f"the loss is NaN or infinite by step {step}")
            lines.append(
                ",".join([str(step), *(f"{value:.6g}" for value in (rate * ramp, *means))])
            )
            recent.clear()
        if at == steps and not end_round():
            break
        if (now := time.monotonic()) >= due:
            checkpoint.save(state(), step, {"lines": lines, "recent": [r.tolist() for r in recent]})
            due = now + max(_SAVING_SECONDS, (time.monotonic() - now) / _SAVING_SHARE)
    header = ",".join(["step", "learning_rate", *terms])
    write_text(job.out / LOG, "\n".join([header, *lines, ""]))


def shuffled_batches(rows: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield row numbers without end. Each epoch drops its short batch, which upsets BatchNorm."""
    random, size = np.random.RandomState(seed), min(size, rows)
    while True:
        yield from random.permutation(rows)[: rows - rows % size].reshape(-1, size)


@torch.no_grad()
def predict_split(
    network: nn.Module, split: FactorSplit, side: int, device: torch.device
) -> np.ndarray:
    """Return the network's outputs for the split's images, in evaluation mode."""
    network.eval()
    with true_float32():
        found = [network(as_input(images, side, device)) for images in image_blocks(split, BATCH)]
    return torch.cat(found).cpu().numpy()


def save_encoder(job: EncoderJob, encoder: nn.Module, shape: tuple[int, ...]) -> None:
    """Write the weights and the fingerprint. `shape` is that of one image, as it is fed."""
    save_weights(job.out / WEIGHTS, encoder, {"settings": dict(job.settings), "seed": job.seed})
    save_fingerprint(job.out, deepcopy(encoder).cpu(), shape)


def require_finite(values: np.ndarray, *, cause: str) -> None:
    """Refuse to continue with a network that has diverged."""
    if not np.isfinite(values).all():
        raise InputError(f"Training diverged: {cause}. Lower learning_rate.")
