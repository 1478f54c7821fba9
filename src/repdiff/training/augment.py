"""Random flips, crops and noise for a whole batch, on the device that holds it."""

import torch
from torch import Tensor
from torch.nn import functional


def augment(images: Tensor, flip: bool, crop_padding: int, random: torch.Generator) -> Tensor:
    """Mirror half of the n×C×H×W images, and crop each from a copy padded with black."""
    if not flip and not crop_padding:
        return images
    count, _, height, width = images.shape
    with images.device:
        top, left = torch.randint(2 * crop_padding + 1, (2, count, 1), generator=random)
        rows, columns = top + torch.arange(height), left + torch.arange(width)
        if flip:
            mirrored = torch.rand(count, 1, generator=random) < 0.5
            columns = torch.where(mirrored, columns.flip(1), columns)
        each = torch.arange(count)
    padded = functional.pad(images, (crop_padding,) * 4).permute(0, 2, 3, 1)
    return padded[each[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def add_noise(images: Tensor, deviation: float, random: torch.Generator) -> Tensor:
    """Add Gaussian noise on the scale 0–1. Clipping it would bias dark and light pixels."""
    if not deviation:
        return images
    return torch.empty_like(images).normal_(0, deviation, generator=random).add_(images)
