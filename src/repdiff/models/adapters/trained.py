"""The classifiers that the workflow has trained."""

import torch

from repdiff.devices import place
from repdiff.extraction.plan import Declaration
from repdiff.models.images import Pixels, image_preprocessing
from repdiff.models.model import Model, ModelInfo
from repdiff.models.network import wrap_network
from repdiff.models.spec import ModelSpec, ModelUse
from repdiff.models.trained import load_classifier


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """A classifier normalises its images itself, and `image_size` is that of its training."""
    assert spec.folder is not None
    classifier = load_classifier(spec.folder)
    place(classifier, torch.device("cpu"))
    pixels = Pixels(spec.image_size, channels=len(classifier.mean))
    # A user's architecture sits within a wrapper, which should not show in its layers' names.
    declared = Declaration(root=getattr(classifier.network, "network", classifier.network))
    return wrap_network(classifier, spec, info, use, image_preprocessing(pixels), declared)
