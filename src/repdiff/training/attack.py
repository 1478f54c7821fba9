"""Projected gradient descent in the ℓ∞ norm (Madry et al. 2018)."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from repdiff.datasets.labelled import LabelledSplit
from repdiff.devices import one_thread, place, true_float32
from repdiff.models.architectures.classifier import Classifier, scaled

BATCH = 128


def pgd(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    random: torch.Generator,
    epsilon: float,
    steps: int,
    step_size: float,
) -> Tensor:
    """Return images in 0–1 and within `epsilon` of the given ones, perturbed to raise the loss.

    It starts from a random point of the ball. The model runs in evaluation mode, so the attack's
    own passes leave the batch-norm statistics alone.
    """
    low, high = (images - epsilon).clamp_(min=0), (images + epsilon).clamp_(max=1)
    perturbed = torch.empty_like(images).uniform_(-epsilon, epsilon, generator=random)
    perturbed = perturbed.add_(images).clamp_(low, high)
    was_training = model.training
    model.eval()
    for _ in range(steps):
        loss = cross_entropy(model(perturbed.requires_grad_()), labels, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, perturbed)
        perturbed = perturbed.detach().add_(gradient.sign_(), alpha=step_size).clamp_(low, high)
    model.train(was_training)
    return perturbed


def measure_robust_accuracy(
    classifier: Classifier, test: LabelledSplit, attack: Mapping[str, Any], device: torch.device
) -> dict[str, float]:
    """Return the classifier's accuracy on clean images, and on those that `pgd` has perturbed.

    An attacker may also leave an image alone, so it counts only if it is right both ways.
    """
    place(classifier.eval().requires_grad_(False), device)
    random = torch.Generator(device).manual_seed(0)
    batches = (torch.from_numpy(array).split(BATCH) for array in (test.images, test.labels))
    clean = attacked = 0
    with one_thread(), true_float32():
        for pixels, classes in zip(*batches, strict=True):
            images, labels = scaled(pixels.to(device)), classes.to(device)
            right = classifier(images).argmax(1) == labels
            perturbed = pgd(classifier, images, labels, random, **attack)
            clean += int(right.sum())
            attacked += int((right & (classifier(perturbed).argmax(1) == labels)).sum())
    rows = len(test.labels)
    return {"clean_accuracy": clean / rows, "attacked_accuracy": attacked / rows}
