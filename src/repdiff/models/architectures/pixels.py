"""Stored images as the input of a network."""

import numpy as np
import torch
from torch.nn import functional

from repdiff.devices import copy_to_device

# The last bits of a network's outputs can depend on it.
BATCH = 64


def as_input(images: np.ndarray, side: int, device: torch.device) -> torch.Tensor:
    """uint8 (n, C, H, W) as float32 (n, C, side, side) from 0 to 1, channels last in memory."""
    pixels = copy_to_device(torch.from_numpy(images), device).float() / 255
    if pixels.shape[2:] != (side, side):
        pixels = functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)
    return pixels.contiguous(memory_format=torch.channels_last)
