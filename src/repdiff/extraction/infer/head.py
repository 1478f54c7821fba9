"""Which layer of a network is its head, so that `penultimate` is what that layer receives."""

from functools import reduce
from operator import or_
from typing import Any

from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.hooks import ModuleCall, record_calls
from repdiff.extraction.infer.trace import CONVOLUTION, LINEAR, TensorTrace
from repdiff.extraction.parts import dense_tensors, parts_of

_NO_LINEAR_HEAD = (
    "'penultimate' is the input of the model's head, and it does not end in a linear layer. "
    "If it has no head, name 'output'. If it has, name what that receives, as 'head:input'."
)


def infer_head(network: nn.Module, root: nn.Module | None, call: ModelCall) -> str | None:
    """Find the path of the head within `root`, or return None for a backbone.

    The head is the last linear map that leads to the network's result, unless a residual connection
    goes round it: then it is the inside of a block.
    """
    if root is None:
        raise InputError(_NO_LINEAR_HEAD)
    with TensorTrace(network) as trace:
        calls, result = record_calls(root, call.run, lambda: len(trace.steps))
    if (declared := declared_head(root)) in {each.path for each in calls}:
        return declared
    # A result that no step leads to, such as a predicted class, may stem from any.
    leading = _steps_before(trace, result) or -1
    within_root = range(calls[-1].start, calls[-1].end) if calls else range(0)
    last = max((step for step in within_root if leading >> step & 1), default=None)
    in_backbone = _steps_before(trace, parts_of(result).get("last_hidden_state"))
    if last is not None and (trace.bypassed | in_backbone) >> last & 1:
        return None
    operation = None if last is None else trace.steps[last]
    if last is not None and operation == LINEAR:
        return _find_module(trace, calls, last)
    # A classifier that was replaced by nn.Identity leaves a backbone.
    ends = [root.get_submodule(each.path) for each in calls if each.start == calls[-1].end]
    if operation not in (None, CONVOLUTION) or any(isinstance(end, nn.Identity) for end in ends):
        return None
    raise InputError(_NO_LINEAR_HEAD)


def declared_head(network: Any, first: bool = False) -> str | None:
    """Find the classifier that a timm model names, which is an identity if it has no classes.

    A distilled one names two, of which only the `first` is given, if that will do.
    """
    head = network.get_classifier() if hasattr(network, "get_classifier") else None
    head = head[0] if first and isinstance(head, tuple) else head
    return next((path for path, module in network.named_modules() if module is head), None)


def _steps_before(trace: TensorTrace, given: Any) -> int:
    """Return a bit for each step that led to any of these tensors."""
    return reduce(or_, (trace.origin(tensor).after for tensor in dense_tensors(given)), 0)


def _find_module(trace: TensorTrace, calls: list[ModuleCall], step: int) -> str:
    """Find the smallest module that holds the step, and any branch beside it, such as LoRA's."""
    branches = trace.branches.get(step, 1 << step)
    first = (branches & -branches).bit_length() - 1
    around = [call for call in calls if call.start <= step < call.end]
    with_branches = next((call.path for call in around if call.start <= first < step), "")
    if not with_branches and around[0].end - around[0].start > 1:
        raise InputError(
            "'penultimate' is the input of the model's head, which is no module of its own here. "
            "Name the layer before it: repdiff.list_layers(model, loader) lists them."
        )
    return with_branches or around[0].path
