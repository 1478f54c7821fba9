"""Training an image classifier by SGD, with the data resident on the device."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from repdiff.datasets.labelled import LabelledSplit
from repdiff.devices import float32_as, one_thread, place, true_float32
from repdiff.errors import InputError
from repdiff.models.architectures.classifier import Classifier, scaled
from repdiff.training.attack import pgd
from repdiff.training.augment import add_noise, augment
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.optimisers import make_sgd, optimiser_state, take_step
from repdiff.training.recipe import Recipe

# Before the last epoch, only this many test images are scored for the log.
MONITORED_ROWS = 1_000
log = logging.getLogger("repdiff")


def train_classifier(
    network: Mapping[str, Any],
    recipe: Recipe,
    train: LabelledSplit,
    test: LabelledSplit,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint,
    compiled: bool | str = False,
) -> tuple[Classifier, list[dict[str, float]]]:
    """Return a trained classifier, and a row of losses and accuracies for each epoch.

    `network` has the architecture's `entry` and `arguments`. The test split is only scored: nothing
    is chosen by it. On the CPU, the weights depend on the arguments alone, however often the
    training was resumed from its `checkpoint`.
    """
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        classifier = Classifier({**network, **pixel_statistics(train.images)})
        place(classifier, device)
        model = compile_classifier(classifier, compiled)
        optimiser = make_sgd(classifier, recipe.momentum, recipe.weight_decay)

        def state() -> dict[str, Tensor]:
            return classifier.state_dict() | optimiser_state(optimiser)

        done, history = checkpoint.restore(state(), notes=[])
        images, labels = _to_device(train, device)
        test_images, test_labels = _to_device(test, device)
        for epoch in range(done, recipe.epochs):
            with training_arithmetic(recipe.precision, device):
                row = train_epoch(model, optimiser, recipe, images, labels, epoch, seed)
            scored = slice(None if epoch == recipe.epochs - 1 else MONITORED_ROWS)
            row |= _evaluate(classifier, test_images[scored], test_labels[scored])
            if not math.isfinite(row["train_loss"] + row["test_loss"]):
                raise InputError(
                    f"Training diverged: the loss became NaN or infinite in epoch {epoch + 1}. "
                    f"Lower training.learning_rate, which is {recipe.learning_rate:g}."
                )
            history.append(row)
            checkpoint.save(state(), epoch + 1, history)
            log.info(", ".join(f"{name} {value:.5g}" for name, value in row.items()))
    return classifier, history


def compile_classifier(classifier: Classifier, compiled: bool | str) -> nn.Module:
    """Wrap a classifier for training as the setting `compile` says: False, True or cuda_graphs."""
    mode = "reduce-overhead" if compiled == "cuda_graphs" else None
    return cast(nn.Module, torch.compile(classifier, mode=mode)) if compiled else classifier


def pixel_statistics(images: np.ndarray) -> dict[str, list[float]]:
    """Return each channel's mean and deviation on the scale 0–1. Counting spares a float copy."""
    levels = np.arange(256) / 255
    means, deviations = [], []
    for channel in torch.from_numpy(images).unbind(1):
        shares = torch.bincount(channel.flatten(), minlength=256).numpy() / channel.numel()
        means.append(float(shares @ levels))
        deviations.append(math.sqrt(shares @ (levels - means[-1]) ** 2) or 1.0)
    return {"mean": means, "std": deviations}


def _to_device(split: LabelledSplit, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(split.images).to(device), torch.from_numpy(split.labels).to(device)


def train_epoch(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    recipe: Recipe,
    images: Tensor,
    labels: Tensor,
    epoch: int,
    seed: int,
) -> dict[str, float]:
    """Make one pass over the images. Nothing waits for the device until the pass is over."""
    device = images.device
    # Each epoch has streams of its own, so it needs no random state from the one before.
    for_data, for_dropout = np.random.SeedSequence([seed, epoch]).generate_state(2).tolist()
    random = torch.Generator(device).manual_seed(for_data)
    torch.manual_seed(for_dropout)
    # A short last batch would leave noise in the batch-norm statistics, so its rows sit out.
    size = min(recipe.batch_size, len(labels))
    steps = len(labels) // size
    order = torch.randperm(len(labels), generator=random, device=device)
    attack = (recipe.pgd_epsilon, recipe.pgd_steps, recipe.pgd_step_size)
    totals = torch.zeros(2, dtype=torch.float64, device=device)
    model.train()
    for step, rows in enumerate(order[: steps * size].view(steps, size)):
        batch = scaled(augment(images[rows], recipe.flip, recipe.crop_padding, random))
        targets = labels[rows]
        with mixed_precision(recipe.precision, device):
            if recipe.pgd_epsilon:
                batch = pgd(model, batch, targets, random, *attack)
            logits = model(add_noise(batch, recipe.noise, random))
            loss = cross_entropy(logits, targets)
        rate = recipe.learning_rate_at((epoch * steps + step) / (recipe.epochs * steps))
        take_step(optimiser, loss, rate)
        totals += torch.stack([loss.detach(), (logits.argmax(1) == targets).float().mean()])
    mean_loss, accuracy = (totals / steps).tolist()
    return {
        "epoch": epoch + 1,
        "learning_rate": rate,
        "train_loss": mean_loss,
        "train_accuracy": accuracy,
    }


@torch.inference_mode()
def _evaluate(classifier: Classifier, images: Tensor, labels: Tensor) -> dict[str, float]:
    classifier.eval()
    with true_float32():
        logits = torch.cat([classifier(scaled(batch)) for batch in images.split(128)])
    return {
        "test_loss": cross_entropy(logits, labels).item(),
        "test_accuracy": (logits.argmax(1) == labels).double().mean().item(),
        "test_rows": len(labels),
    }


@contextmanager
def training_arithmetic(precision: str, device: torch.device) -> Iterator[None]:
    """Allow TF32 unless `precision` is float32, and let cuDNN time its algorithms once."""
    emulated = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    if precision == "bfloat16" and emulated:
        raise InputError(
            f"training.precision: {torch.cuda.get_device_name(device)} has no bfloat16. "
            "Set precision to float32."
        )
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        with float32_as("ieee" if precision == "float32" else "tf32"):
            yield
    finally:
        torch.backends.cudnn.benchmark = before


def mixed_precision(precision: str, device: torch.device) -> torch.autocast:
    """Run a forward pass in bfloat16, if `precision` says so. Weights and updates stay float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")
