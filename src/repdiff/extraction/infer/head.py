"""Which layer of a model is its head, so that `penultimate` is what that layer receives."""

from functools import reduce
from operator import or_
from typing import Any

from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.calls import Pass, parts_of
from repdiff.extraction.hooks import Call, trace
from repdiff.extraction.infer.trace import CONVOLUTION, LINEAR, Flow, tensors_of


def head_of(model: nn.Module, part: nn.Module, one: Pass) -> str | None:
    """The name of the head within `part`, or None for a backbone.

    That is the last linear map that leads to the model's result, unless a residual connection
    goes round it: then it is the inside of a block.
    """
    with Flow(model) as flow:
        calls, result = trace(part, one.run, lambda: len(flow.steps))
    if (declared := declared_head(part)) in {call.name for call in calls}:
        return declared
    leading = _after(flow, result) or -1
    within = range(calls[-1].start, calls[-1].end) if calls else range(0)
    last = max((step for step in within if leading >> step & 1), default=None)
    hidden = _after(flow, parts_of(result).get("last_hidden_state"))
    if last is not None and (flow.bypassed | hidden) >> last & 1:
        return None
    kind = None if last is None else flow.steps[last]
    if last is not None and kind == LINEAR:
        return _module_of(flow, calls, last)
    # A classifier that was replaced by nn.Identity leaves a backbone.
    ends = [part.get_submodule(call.name) for call in calls if call.start == calls[-1].end]
    if kind not in (None, CONVOLUTION) or any(isinstance(end, nn.Identity) for end in ends):
        return None
    raise InputError(
        "'penultimate' is the input of the model's head, and it does not end in a linear layer. "
        "If it has no head, name 'output'. If it has, name what that receives, as 'head:input'."
    )


def declared_head(model: Any, first: bool = False) -> str | None:
    """timm's models name their classifier, which is an identity where they have no classes.

    A distilled one names two, of which only the `first` is given, if that will do.
    """
    head = model.get_classifier() if hasattr(model, "get_classifier") else None
    head = head[0] if first and isinstance(head, tuple) else head
    return next((name for name, module in model.named_modules() if module is head), None)


def _after(flow: Flow, given: Any) -> int:
    return reduce(or_, (flow.origin(tensor).after for tensor in tensors_of(given)), 0)


def _module_of(flow: Flow, calls: list[Call], step: int) -> str:
    """The smallest module that holds the step, and any branch beside it, such as LoRA's."""
    beside = flow.branches.get(step, 1 << step)
    first = (beside & -beside).bit_length() - 1
    around = [call for call in calls if call.start <= step < call.end]
    both = next((call.name for call in around if call.start <= first < step), "")
    if not both and around[0].end - around[0].start > 1:
        raise InputError(
            "'penultimate' is the input of the model's head, which is no module of its own here. "
            "Name the layer before it: repdiff.list_layers(model, loader) lists them."
        )
    return both or around[0].name
