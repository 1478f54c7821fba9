"""ResNet-18, trained from scratch to predict the factors."""

from typing import Any

from repdiff.models.architectures.resnet18 import FEATURES, resnet18
from repdiff.training.regression import train_regressor
from repdiff.training.steps import EncoderJob


def train(job: EncoderJob) -> dict[str, Any]:
    """Write the weights and the log, and return the head's validation R² for each factor."""
    return train_regressor(job, resnet18, FEATURES, job.settings["image_size"])
