"""The tokens that a model adds to those of its input: a class token, and registers."""

import re
from collections.abc import Sequence

import torch

from repdiff.errors import InputError, warn
from repdiff.extraction.infer.trace import CONVOLUTION, TensorTrace
from repdiff.extraction.layouts import LayerTensor
from repdiff.extraction.masks import Mask

_REGISTERS = re.compile(r"(^|[._])(reg|regs|registers?|storage)(_|$)")


def find_registers(name: str, trace: TensorTrace, tokens: int) -> list[int]:
    """Find the registers' places among this many tokens. They describe no part of the input."""
    places, start = list[int](), 0
    for weight, length in trace.joins.get(tokens, [[]])[0]:
        if weight and _REGISTERS.search(weight):
            places += range(start, start + length)
        elif weight and length > 1:
            warn(
                f"{name} is pooled with the {length} learnt tokens of {weight!r}, which may be "
                'registers. To leave them out, keep the tokens with pool=None, or use pool="cls".'
            )
        start += length
    return places


def check_class_token(
    name: str, trace: TensorTrace, tensor: LayerTensor, masks: Sequence[Mask]
) -> None:
    """A class token is the same for all samples where it comes in, and then reads the others."""
    ids = trace.ids if trace.ids is not None and len(trace.ids) == len(tensor.values) else None
    if ids is not None:
        own = (mask.real.byte().argmax(dim=1) for mask in masks if mask.real.shape == ids.shape)
        ids = ids[torch.arange(len(ids)), next(own, 0)]
    first = tensor.values.movedim(tensor.features, -1)
    places = 0 if tensor.real is None else tensor.real.byte().argmax(dim=1)
    rows = first[torch.arange(len(first)), places].float()
    differ = not torch.allclose(first.float().mean(1), first[:1].float().mean(1))
    if differ and torch.allclose(rows, rows[:1], rtol=1e-4, atol=1e-6):
        warn(
            f"The first token of {name} is the same for every sample, so it is no class token "
            'there: in a decoder it sees no other token. Use pool="mean", or "last" for a decoder.'
        )
    elif not _has_learnt_first_token(trace, tensor.grid[0]) and (
        ids is None or (ids != ids[:1]).any()
    ):
        # The model has made its tokens itself, of words or of patches, and has added none.
        if ids is not None or trace.steps[:1] == [CONVOLUTION]:
            raise InputError(
                f'{name} has no class token, so pool="cls" would take its first word or patch. Use '
                'pool="mean", or "last" for a decoder.'
            )
        warn(
            f'The model adds no class token to {name}, so pool="cls" takes the first token of your '
            'input. If that is none either, use pool="mean".'
        )


def _has_learnt_first_token(trace: TensorTrace, tokens: int) -> bool:
    """A model may split its class token off and join it on again, with other neighbours."""
    firsts = [join[0] for joins in trace.joins.values() for join in joins]
    exists = any(weight and not _REGISTERS.search(weight) for weight, _ in firsts)
    here = (join[0] for join in trace.joins.get(tokens, ()))
    return exists and any(weight or length == 1 for weight, length in here)
