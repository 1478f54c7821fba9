"""ResNet-18 without its classifier."""

import timm
from torch import nn

FEATURES = 512


def resnet18(channels: int) -> nn.Module:
    """A newly initialised network that gives the 512 pooled features."""
    # timm's default starts every residual branch at zero. Untrained, that network would be one
    # convolution and three 1×1 shortcuts.
    return timm.create_model("resnet18", in_chans=channels, num_classes=0, zero_init_last=False)
