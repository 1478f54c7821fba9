"""What a trained network gives on seeded images, by which it is known again when it is loaded.

Weights do not say what is done with them: a network whose ReLU has become a Tanh loads them all.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from repdiff.atomic import write_text
from repdiff.devices import seeded, true_float32

FILE = "witness.json"
FORMAT_VERSION = 1
# Other processors and versions of torch round otherwise. They are allowed this share of the largest
# value, and this many times the effect of a nudge to the images, which renews all rounding errors.
_SHARE, _TIMES, _NUDGE = 1e-4, 10, 1e-6


def observe(network: nn.Module, shape: Sequence[int], nudge: float = 0) -> dict[str, np.ndarray]:
    """Return the outputs, and any `features`, for four noisy images from dark to bright."""
    gammas = np.array([16, 4, 1, 0.25]).reshape(4, 1, 1, 1)
    # RandomState, because NumPy promises that its stream will never change.
    images = torch.from_numpy(np.random.RandomState(0).rand(4, *shape) ** gammas + nudge).float()
    parts = {"outputs": network.eval(), "features": getattr(network, "features", None)}
    with seeded(0), torch.no_grad(), true_float32():
        found = {name: part(images).double() for name, part in parts.items() if part is not None}
    return {name: values.nan_to_num(0, 0, 0).numpy() for name, values in found.items()}


def save_fingerprint(folder: Path, twin: nn.Module, shape: Sequence[int]) -> None:
    """Record what `twin`, a copy of the trained network on the CPU, gives for that `shape`."""
    found, nudged = observe(twin, shape), observe(twin, shape, _NUDGE)
    parts = {
        name: {
            "tolerance": _SHARE * abs(values).max() + _TIMES * abs(values - nudged[name]).max(),
            "values": values.tolist(),
        }
        for name, values in found.items()
    }
    fingerprint = {"format_version": FORMAT_VERSION, "shape": shape, "parts": parts}
    write_text(folder / FILE, json.dumps(fingerprint))
