"""A trained classifier's own probabilities, and its last layers."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from repdiff.extraction.names import OUTPUT, PENULTIMATE
from repdiff.models.architectures.classifier import scaled
from repdiff.models.model import number_batches, read_blocks
from repdiff.models.network import wrap_module
from repdiff.models.trained import load_classifier

_BATCH, _MOST_LAYERS = 128, 6


def outputs_and_layers(model: Path, images: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Run a stored classifier, and return its probabilities and the features of its last blocks.

    The blocks are in order of depth. Maps are averaged over their positions.
    """
    network, pixels = wrap_module(load_classifier(model).eval()), torch.from_numpy(images)
    names = network.outline(scaled(pixels[:2])).blocks_before(PENULTIMATE)[-_MOST_LAYERS:]
    parts: Any = map(scaled, pixels.split(_BATCH))
    batches = number_batches(parts, np.arange(len(images)))
    blocks = [block.layers for block in read_blocks(network, batches, [*names, OUTPUT])]
    *layers, logits = (
        np.concatenate([block[name] for block in blocks]) for name in (*names, OUTPUT)
    )
    return softmax(logits.astype(np.float64), axis=1), dict(zip(names, layers, strict=True))
