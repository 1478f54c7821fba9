"""The torch device to compute on, and the threads, seeds and precision that fix a result."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from repdiff.gpus import device_for


def choose_device(wanted: str) -> torch.device:
    """Return the torch device for the setting `auto`, `cpu` or `cuda`."""
    return torch.device(device_for(wanted))


def copy_to_device(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to `device` through pinned memory, so as not to wait for the GPU's queue."""
    staged = torch.empty_like(values, pin_memory=device.type == "cuda").copy_(values)
    return staged.to(device, non_blocking=True)


def device_name(device: torch.device) -> str:
    """Return the name under which a job's record lists the device."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def place(network: torch.nn.Module, device: torch.device) -> None:
    """Move a network to `device`, in the memory layout in which convolutions are fastest."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread within the block.

    Sums depend on how they are split over threads, so a seed alone does not fix a result.
    """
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
    """Have the CPU compute in true float32 within the block, and leave CUDA's settings alone."""
    cpu: Any = torch.backends.mkldnn
    return _set_precision([cpu.conv, cpu.matmul, cpu.rnn], "ieee")


def float32_as(precision: str) -> AbstractContextManager[None]:
    """Have CUDA's float32 arithmetic use the precision `ieee` or `tf32` within the block."""
    cudnn: Any = torch.backends.cudnn
    return _set_precision([cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul], precision)


@contextmanager
def _set_precision(backends: Sequence[Any], precision: str) -> Iterator[None]:
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = precision
    try:
        yield
    finally:
        for backend, earlier in zip(backends, before, strict=True):
            backend.fp32_precision = earlier
