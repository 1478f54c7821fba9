"""The small convolutional encoder for 64×64 images, and the variational autoencoder around it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

SIDE = 64


def convnet(channels: int, widths: Sequence[int], features: int) -> nn.Sequential:
    """Four 4×4 convolutions that each halve the image, then one over the 4×4 pixels left."""
    halving = [nn.Conv2d(a, b, 4, stride=2, padding=1) for a, b in pairwise([channels, *widths])]
    network = nn.Sequential()
    for layer in (*halving, nn.Conv2d(widths[-1], features, 4)):
        # Under torch's default the signal shrinks at each layer until the biases drown it, and
        # many units of the untrained network never switch on.
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)
        network.extend([layer, nn.ReLU(inplace=True)])
    return network.append(nn.Flatten())


class VAE(nn.Module):
    """A diagonal Gaussian posterior, and a mirrored decoder that gives a logit for each pixel."""

    def __init__(self, channels: int, widths: Sequence[int], features: int, latents: int) -> None:
        super().__init__()
        self.encoder = convnet(channels, widths, features)
        self.moments = nn.Linear(features, 2 * latents)
        self.expand = nn.Sequential(
            nn.Linear(latents, features),
            nn.ReLU(),
            nn.Linear(features, widths[-1] * 4 * 4),
            nn.Unflatten(1, (widths[-1], 4, 4)),
        )
        self.upsample = nn.Sequential()
        for wide, narrow in pairwise([*reversed(widths), channels]):
            self.upsample.extend([nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, padding=1)])

    def posterior(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean and the log variance of each latent."""
        mean, log_variance = self.moments(self.encoder(images)).chunk(2, dim=1)
        return mean, log_variance

    def decode(self, latents: torch.Tensor) -> torch.Tensor:
        """The logits of the images that the latents stand for."""
        return self.upsample(self.expand(latents).contiguous(memory_format=torch.channels_last))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """The representation: the posterior mean."""
        return self.posterior(images)[0]
