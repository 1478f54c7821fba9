"""The small convolutional encoder for 64×64 images."""

from collections.abc import Sequence
from itertools import pairwise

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
