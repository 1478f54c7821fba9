"""An adapter for a perceptron whose weights are in an .npz file. It knows nothing of torch."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from repdiff.models.model import ModelHead, ModelInfo
from repdiff.models.spec import ResolvedModel
from repdiff.store.blocks import Block


@dataclass(frozen=True)
class Perceptron:
    info: ModelInfo
    weights: dict
    classifies: bool

    def evaluating(self):
        return nullcontext()

    def forward(self, batch, layers=()):
        hidden = np.tanh(batch.inputs @ self.weights["hidden"])
        values = {"hidden": hidden, "output": hidden @ self.weights["head"]}
        scores = values["output"] if self.classifies else None
        return Block(batch.rows, {layer: values[layer] for layer in layers}, scores)


def resolve(spec, scratch):
    with np.load(spec.file) as saved:
        classes = saved["classes"].tolist()
    return ResolvedModel(spec, ModelInfo(spec.title, "classifier", ModelHead.CLASSES, classes))


def load(spec, info, use):
    with np.load(spec.file) as saved:
        weights = dict(saved)
    info = replace(info, output_shape=weights["head"].shape[1:], default_layers=["hidden"])
    return Perceptron(info, weights, use.head is ModelHead.CLASSES)
