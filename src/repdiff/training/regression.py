"""Supervised training: predict the factors from the images, through a linear head."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from repdiff.datasets.factors.store import load_split
from repdiff.devices import copy_to_device, place, seeded
from repdiff.models.architectures.pixels import as_input
from repdiff.store.zarrs import read_rows
from repdiff.training.plateau import Plateau
from repdiff.training.steps import EncoderJob, minimise, predict_split, require_finite, save_encoder


def train_regressor(
    job: EncoderJob, build: Callable[[int], nn.Module], features: int, side: int
) -> dict[str, Any]:
    """Train the encoder `build(channels)` and save it. Return its head's R² on validation rows."""
    train = load_split(job.store, "train")
    images, targets = read_rows(train.images), torch.from_numpy(train.targets).float()
    with seeded(job.seed):
        encoder, head = build(images.shape[1]), nn.Linear(features, targets.shape[1])
    # Starting at the mean spares a short run its first steps, which would only find it.
    with torch.no_grad():
        head.weight.zero_()
        head.bias.copy_(targets.mean(0))
    network = nn.Sequential(encoder, head)
    place(network, job.device)

    def objective(step: int, rows: np.ndarray) -> dict[str, torch.Tensor]:
        predictions = network(as_input(images[rows], side, job.device))
        return {
            "loss": nn.functional.mse_loss(predictions, copy_to_device(targets[rows], job.device))
        }

    held_out = load_split(job.store, "validation")

    def r2() -> np.ndarray:
        errors = predict_split(network, held_out, side, job.device) - held_out.targets
        require_finite(errors, cause="the predictions are NaN or infinite")
        return 1 - np.mean(errors**2, axis=0) / held_out.targets.var(axis=0)

    plateau = Plateau(network, r2, len(held_out.names), job.settings)
    minimise(job, network, objective, len(images), plateau.end_round, plateau.state)
    best = dict(zip(held_out.names, plateau.restore_best(), strict=True))
    save_encoder(job, encoder, (images.shape[1], side, side))
    return {"validation_r2": best, "r2_by_round": plateau.means}
