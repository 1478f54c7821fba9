"""Where torch computes, and how exactly."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from repdiff.gpus import device_for


def choose_device(wanted: str) -> torch.device:
    return torch.device(device_for(wanted))


def copy_to_device(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy on `device`. From pinned memory, it does not wait for what a GPU has yet to do."""
    staged = torch.empty_like(values, pin_memory=device.type == "cuda").copy_(values)
    return staged.to(device, non_blocking=True)


def device_name(device: torch.device) -> str:
    """The device as provenance records it."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def place(network: torch.nn.Module, device: torch.device) -> None:
    """Move it to `device`, in the layout in which convolutions are fastest."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on how they are split over threads, so a seed fixes a result only with these."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator inside the block, and leave the caller's stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def true_float32() -> Iterator[None]:
    """Switch off TF32, which CUDA convolutions use by default and which keeps only 10 bits.

    That goes for the CPU too, which may multiply in bfloat16 once a user's code has allowed it.
    """
    with float32_as("ieee"), cpu_float32():
        yield


def cpu_float32() -> AbstractContextManager[None]:
    """True float32 on the CPU, without touching the settings of CUDA."""
    cpu: Any = torch.backends.mkldnn
    return _set([cpu.conv, cpu.matmul, cpu.rnn], "ieee")


def float32_as(precision: str) -> AbstractContextManager[None]:
    """Have CUDA compute in float32 as `ieee` or as `tf32`."""
    cudnn: Any = torch.backends.cudnn
    return _set([cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul], precision)


@contextmanager
def _set(backends: Sequence[Any], precision: str) -> Iterator[None]:
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = precision
    try:
        yield
    finally:
        for backend, earlier in zip(backends, before, strict=True):
            backend.fp32_precision = earlier
