"""The state in which a model is read, and from which it returns unchanged."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from repdiff.devices import cpu_float32, true_float32
from repdiff.errors import InputError

DTYPES = ("float32", "own")
_HALVES = (torch.float16, torch.bfloat16)
# Larger buffers hold weights or tables, and not statistics that a pass updates.
_MOST_COPIED = 1 << 20


@contextmanager
def evaluation_mode(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Hold evaluation mode on `device`. A model that is spread over devices stays where it is."""
    with ExitStack() as undo:
        for module in model.modules():
            # A frozen TorchScript module has no mode.
            if hasattr(module, "training"):
                undo.callback(setattr, module, "training", module.training)
        for tensor in () if is_spread(model) else _tensors(model):
            if tensor.device != device:
                _set_until_undone(undo, tensor, "data", tensor.data.to(device))
        model.eval()
        yield


@contextmanager
def widened_to_float32(model: nn.Module) -> Iterator[None]:
    """Hold weights of 16 bits as float32. Those of fewer come with scales, and stay as they are."""
    with ExitStack() as undo:
        for tensor in _tensors(model):
            if tensor.dtype in _HALVES:
                _set_until_undone(undo, tensor, "data", tensor.data.float())
        yield


def can_widen(model: nn.Module) -> bool:
    """Weights that are loaded for each call, or that are quantised as tensors, cannot be cast."""
    return all(type(t.data) is Tensor and not t.is_meta for t in _tensors(model) if not is_lazy(t))


def input_type(model: nn.Module) -> torch.dtype:
    """Find the type of real inputs that the model takes as it is."""
    real = (tensor for tensor in _tensors(model) if tensor.is_floating_point())
    if any(weight.dtype == torch.float64 for weight in model.parameters()):
        return torch.float64
    return next((t.dtype for t in real if t.element_size() in (2, 4)), torch.float32)


def weight_types(model: nn.Module) -> list[str]:
    """List the types of the model's weights, without those of counters and indices."""
    kept = [*model.parameters(), *(t for t in model.buffers() if t.ndim > 1)]
    types = {t.dtype for t in kept if t.is_floating_point() or t.dtype in (torch.int8, torch.uint8)}
    # torch's quantised layers pack their weights, and show them through a method.
    getters = (getattr(module, "weight", None) for module in model.modules())
    types |= {getter().dtype for getter in getters if isinstance(getter, type(model.forward))}
    return sorted(str(dtype).removeprefix("torch.") for dtype in types)


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Compute in true float32 without gradients, so that every submodule runs its hooks."""
    with ExitStack() as undo:
        # The fast path of torch's transformers skips submodules, and passes on nested tensors.
        undo.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        undo.enter_context(_without_tf32() if device.type == "cuda" else cpu_float32())
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield


class LengthsOnCpu(TorchFunctionMode):
    """A context in which sequences can be packed by lengths that are on a GPU.

    torch wants them on the CPU, where a model's own loop leaves them. Other models compare them
    with tensors on the GPU, and nothing in a batch says which kind it is.
    """

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        if getattr(function, "__name__", "") == "_pack_padded_sequence":
            args = (args[0], args[1].cpu(), *args[2:])
        return function(*args, **(kwargs or {}))


@contextmanager
def _without_tf32() -> Iterator[None]:
    """torch has two sets of switches, and refuses to read the older while the two disagree."""
    cudnn, products = False, "highest"
    with suppress(RuntimeError):
        cudnn = torch.backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    # The older switches also move the newer, so those are put back last and set again first.
    with true_float32(), ExitStack() as undo:
        if cudnn:
            undo.callback(setattr, torch.backends.cudnn, "allow_tf32", True)
            torch.backends.cudnn.allow_tf32 = False
        undo.callback(torch.set_float32_matmul_precision, products)
        torch.set_float32_matmul_precision("highest")
        with true_float32():
            yield


@contextmanager
def preserving_state(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Undo what passes within it do to the modules' attributes, and to the random generators."""
    with ExitStack() as undo:
        for module in model.modules():
            own = chain(module._parameters.values(), module._buffers.values())
            if any(tensor is not None and is_lazy(tensor) for tensor in own):
                continue
            for held in (vars(module), *vars(module).values()):
                if isinstance(held, dict | list):
                    undo.callback(_refill, held, held.copy())
            for buffer in module._buffers.values():
                if buffer is not None and buffer.numel() <= _MOST_COPIED and not buffer.is_meta:
                    undo.callback(_restore, buffer, buffer.clone())
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield


def _refill(held: Any, earlier: dict | list) -> None:
    held.clear()
    (held.update if isinstance(held, dict) else held.extend)(earlier)


def _restore(buffer: Tensor, earlier: Tensor) -> None:
    buffer.data = buffer.data if buffer.is_sparse or _are_equal(buffer, earlier) else earlier


def _are_equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and a.equal(b)


def _set_until_undone(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _tensors(model: nn.Module) -> Iterator[Tensor]:
    return chain(model.parameters(), model.buffers())


def is_spread(model: nn.Module) -> bool:
    """Check whether accelerate's `device_map` or the author put weights on several devices."""
    places = {weight.device for weight in model.parameters()}
    return len(places) > 1 or any(hasattr(module, "_hf_hook") for module in model.modules())


def unwrap_model(model: Any) -> nn.Module:
    """Take the model out of wrappers that would copy it, or run it without its hooks."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"model is a {type(model).__name__}, not a torch.nn.Module. Build the network, and "
            "load the weights into it."
        )
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap_model(model.module)
    return unwrap_model(model._orig_mod) if hasattr(model, "_orig_mod") else model


def find_device(model: nn.Module, wanted: str | torch.device | None = None) -> torch.device:
    """Check the device that is wanted, or else find the one where the model takes its inputs."""
    own = next((t.device for t in _tensors(model) if not t.is_meta), torch.device("cpu"))
    if wanted is None:
        return own
    try:
        device = torch.empty(0, device=wanted).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"torch cannot use device={wanted!r} here. Leave it out.") from error
    if device != own and is_spread(model):
        raise InputError(
            f"The model is spread over devices, as by a device_map, and stays so. Leave out "
            f"device={wanted!r}, or load it onto that device."
        )
    return device
