"""Small pieces of each kind of work, done on a device and held against the CPU."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from repdiff.datasets.labelled import LabelledSplit
from repdiff.devices import choose_device, one_thread, seeded
from repdiff.errors import InputError
from repdiff.gpus import gpus
from repdiff.measures.streaming import View, computing_on, product
from repdiff.models.architectures.classifier import Classifier
from repdiff.models.architectures.config import Network
from repdiff.models.direct import features_of
from repdiff.pipeline.cache.locks import holding
from repdiff.pipeline.cache.machine import keep_freed_memory
from repdiff.pipeline.plan.claim import nearest_existing, require_writable
from repdiff.probes.networks import mlp
from repdiff.probes.problem import make_problem
from repdiff.probes.settings import ProbeSettings
from repdiff.rows import as_rows
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.classifier import train_classifier
from repdiff.training.recipe import Recipe

CPU = torch.device("cpu")
_SHAPE = (3, 16, 16)
_NETWORK = Network(depth=8).built_for(_SHAPE, 4)
_ASK_IF_HELD = (
    "import sys; from repdiff.pipeline.cache.locks import Path, is_held; "
    "print(is_held(Path(sys.argv[1])))"
)


@dataclass(frozen=True)
class DeviceChoice:
    """The device to check. It is not `healthy` if a GPU is asked for or there, and unusable."""

    device: torch.device
    healthy: bool
    explanation: str


def check_device(wanted: str) -> DeviceChoice:
    """Find out which device the config's `device` leads to on this machine, and why."""
    if wanted == "cpu":
        return DeviceChoice(CPU, True, "Device: the CPU, as the config says.")
    if (found := gpus()).names:
        names = ", ".join(found.names)
        return DeviceChoice(choose_device(wanted), True, f"Device: CUDA, with {names}.")
    if wanted == "cuda":
        why = f"The config asks for cuda, but: {found.why}."
        return DeviceChoice(CPU, False, f"Device: none. {why} The CPU is checked.")
    if found.waste:
        return DeviceChoice(CPU, False, found.warning)
    return DeviceChoice(CPU, True, f"Device: the CPU. {found.why[0].upper()}{found.why[1:]}.")


@contextmanager
def as_in_a_job() -> Iterator[None]:
    """Compute on one thread and keep freed memory, so that times are those of a job."""
    keep_freed_memory()
    with one_thread(), threadpool_limits(1):
        yield


def _make_images() -> LabelledSplit:
    rng = np.random.default_rng(0)
    return LabelledSplit(rng.integers(256, size=(32, *_SHAPE), dtype=np.uint8), np.arange(32) % 4)


def _train(device: torch.device) -> np.ndarray:
    """Train on one batch without augmentation, as devices draw other random numbers."""
    recipe, data = Recipe(4, 32, 0.02, 0.9, 5e-4, (), 1, flip=False, crop_padding=0), _make_images()
    _, history = train_classifier(_NETWORK, recipe, data, data, 0, device, Checkpoint())
    return np.array([[row["train_loss"], row["test_loss"]] for row in history])


def _extract(device: torch.device) -> np.ndarray:
    with seeded(0):
        classifier = Classifier(_NETWORK | {"mean": [0.5] * 3, "std": [0.3] * 3})
    return features_of(classifier, device).function(_make_images().images)


def _fit_probes(device: torch.device) -> np.ndarray:
    x = np.random.default_rng(0).random((3, 300, 4))
    train, validation, test = ((rows, np.sin(3 * rows[:, :2])) for rows in x)
    settings = ProbeSettings(steps=100, checks=4, learning_rates=(0.01,), width_multipliers=(8,))
    found = mlp(make_problem(train, validation, test, "ab"), [0], settings.read_by("mlp"), device)
    return found.query("measure == 'r2'")["value"].to_numpy()


def _sum_moments(device: torch.device) -> np.ndarray:
    x = np.random.default_rng(0).standard_normal((5000, 32), dtype=np.float32) + 100
    view = View(as_rows(x), x[0].astype(np.float64))
    with computing_on(None if device == CPU else device):
        return product(view, view)


# Each with the largest difference that rounding explains, as a share of the largest value.
CHECKS: dict[str, tuple[Callable[[torch.device], np.ndarray], float]] = {
    "training": (_train, 2e-3),
    "extraction": (_extract, 1e-4),
    "probes": (_fit_probes, 5e-3),
    "moments": (_sum_moments, 1e-10),
}


def compare_with_cpu(name: str, device: torch.device) -> float:
    """Run a check, and return how far the device is from the CPU. The CPU must repeat exactly."""
    work, allowed = CHECKS[name]
    expected, found = work(CPU), work(device)
    gap = float(np.abs(found - expected).max() / np.abs(expected).max())
    if not gap <= (0 if device == CPU else allowed):
        raise InputError(
            f"It differs from a run on the CPU by {gap:.1e} of its size, which is more than "
            "rounding. Publish no number from here until another driver or torch fixes that."
        )
    return gap


def check_cache(cache: Path) -> int:
    """Require that it can be written and locked against another process. Return its free bytes."""
    require_writable([cache])
    there = nearest_existing(cache)
    with tempfile.TemporaryDirectory(dir=there) as folder, holding(lock := Path(folder, "a.lock")):
        asked = subprocess.run(
            [sys.executable, "-c", _ASK_IF_HELD, lock], capture_output=True, check=False
        )
    if asked.stdout.split() != [b"True"]:
        raise InputError(
            f"A lock in {there} does not keep another process out, so two jobs could write one "
            "model. Put cache_dir on another file system."
        )
    return shutil.disk_usage(there).free
