"""Architectures, loaders of pretrained models, and hooks on their layers."""
