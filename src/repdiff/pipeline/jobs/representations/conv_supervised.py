"""The small convolutional network, trained to predict the factors."""

from functools import partial
from typing import Any

from repdiff.models.architectures.convnet import SIDE, convnet
from repdiff.training.regression import train_regressor
from repdiff.training.steps import EncoderJob


def train(job: EncoderJob) -> dict[str, Any]:
    """Write the weights and the log, and return the head's validation R² for each factor."""
    widths, features = job.settings["widths"], job.settings["features"]
    return train_regressor(job, partial(convnet, widths=widths, features=features), features, SIDE)
