"""Reading a model as the compare study does, and small samples to show it."""

import numpy as np
import torch
from PIL import Image

from repdiff.models import model
from repdiff.models.loading import load_entry
from repdiff.models.modalities import modality_of
from repdiff.models.registry import ADAPTERS
from repdiff.models.spec import ModelSpec

IMAGES = np.random.default_rng(0).integers(256, size=(3, 3, 32, 32), dtype=np.uint8)
PICTURES = [Image.fromarray(image.transpose(1, 2, 0)) for image in IMAGES]


def read_blocks(kind, inputs, layers, **fields):
    """In batches of two."""
    modality = modality_of(inputs) if len(inputs) else "image"
    spec = ModelSpec("mine", kind, **fields)
    rows = np.arange(len(inputs))
    batches = model.number_batches((inputs[row : row + 2] for row in rows[::2]), rows)
    return list(model.read_blocks(load_entry(spec, "cpu", modality), batches, layers))


def read(kind, inputs, layer=None, **fields):
    """One layer, and the model's own classes."""
    blocks = read_blocks(kind, inputs, [layer or ADAPTERS[kind].layer], **fields)
    own = [label for b in blocks if b.outputs is not None for label in b.outputs.argmax(1)]
    return np.concatenate([rows for block in blocks for rows in block.layers.values()]), own


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def saved(state, path):
    torch.save(state, path)
    return path
