"""A trained classifier's own probabilities, and its last layers."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from repdiff.extraction.blocks import Outline
from repdiff.extraction.names import OUTPUT, PENULTIMATE
from repdiff.extraction.reading import TorchExtractor
from repdiff.models.architectures.classifier import scaled
from repdiff.models.model import batches_of
from repdiff.models.trained import load_classifier

_BATCH, _MOST_LAYERS = 128, 6


def outputs_and_layers(model: Path, images: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Run a stored classifier, and return its probabilities and the features of its last blocks.

    The blocks are in order of depth. Maps are averaged over their positions.
    """
    encoder, pixels = TorchExtractor(load_classifier(model).eval()), torch.from_numpy(images)
    names = Outline.of(encoder, scaled(pixels[:2])).up_to(PENULTIMATE)[-_MOST_LAYERS:]
    parts: Any = map(scaled, pixels.split(_BATCH))
    batches = batches_of(parts, np.arange(len(images)))
    blocks = [block.layers for block in encoder.blocks(batches, [*names, OUTPUT])]
    *layers, logits = (
        np.concatenate([block[name] for block in blocks]) for name in (*names, OUTPUT)
    )
    return softmax(logits.astype(np.float64), axis=1), dict(zip(names, layers, strict=True))
