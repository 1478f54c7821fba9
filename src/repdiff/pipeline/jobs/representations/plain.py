"""Representations without a network: the pixels, and the targets with noise or linearly mixed."""

import numpy as np

from repdiff.models.model import FunctionModel
from repdiff.pipeline.jobs.representations.request import EncodeRequest, Facts

# Each has a stream of its own, apart from the others' and from that of the bare seed.
_NOISE, _UNIFORM_MIX, _RANDOM_MIX = 1, 2, 3


def raw(job: EncodeRequest) -> None:
    """Store each image as one row of uint8, which takes a quarter of the room of float32."""
    job.write(FunctionModel(lambda images: images.reshape(len(images), -1)), images=1024)


def noisy_labels(job: EncodeRequest) -> None:
    """Store y + N(0, noise²). One random stream serves all splits, so no two rows share noise."""
    random, deviation = np.random.RandomState([job.seed, _NOISE]), job.settings["noise"]
    job.write(FunctionModel(lambda targets: random.normal(targets, deviation).astype(np.float32)))


def uniform_mix(job: EncodeRequest) -> Facts:
    """Store My, with Mᵢⱼ = 1/K + N(0, noise²). That matrix is invertible, but nearly singular."""
    count, random = len(job.train.names), np.random.RandomState([job.seed, _UNIFORM_MIX])
    return _mix(job, random.normal(1 / count, job.settings["noise"], (count, count)))


def random_mix(job: EncodeRequest) -> Facts:
    """Store My, with Mᵢⱼ = N(0, 1)."""
    count, random = len(job.train.names), np.random.RandomState([job.seed, _RANDOM_MIX])
    return _mix(job, random.standard_normal((count, count)))


def _mix(job: EncodeRequest, matrix: np.ndarray) -> Facts:
    job.write(FunctionModel(lambda targets: (targets @ matrix.T).astype(np.float32)))
    return {"matrix": matrix.tolist(), "matrix_condition": float(np.linalg.cond(matrix))}
