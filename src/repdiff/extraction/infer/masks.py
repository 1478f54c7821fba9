"""Which parts of a batch mark its padding."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.masks import Mask, MaskEvidence, find_grid_axis
from repdiff.extraction.parts import Key, named_tensors

# The names under which transformers and torch take masks. Only torch's are true at the padding.
_KNOWN = re.compile(r"(decoder_)?attention_mask|pixel_mask|(?P<torch>(src_|tgt_)?key_padding_mask)")
_LENGTHS = re.compile(r"(\w+_)?(lengths?|lens)")
# A mask that is added to attention scores has at least this much less at the padding.
_ADDED = -1e4


def find_masks(call: ModelCall, declared: Sequence[str] | None) -> list[Mask]:
    """Take the user's mask, or the adapter's, or those with a usual name, or else a likely one."""
    if call.mask is not None:
        return [
            _require_mask(call.mask, MaskEvidence.NAMED, call.batch_masks[call.mask], call.count)
        ]
    usual = (key for key in call.tensors if _KNOWN.fullmatch(str(key)))
    known = list(usual if declared is None else declared)
    if known or declared is not None:
        return [
            _require_mask(key, MaskEvidence.KNOWN, call.tensors[key], call.count) for key in known
        ]
    inputs = [part for part in named_tensors(call.inputs).values() if part.ndim > 1]
    if not inputs or len(inputs[0]) != call.count:
        return []
    return [*_likely_masks(call, inputs[0])][:1] or [*_filler_masks(call, inputs[0])][:1]


def fits_an_input(call: ModelCall, mask: Mask) -> bool:
    inputs = (part for key, part in call.tensors.items() if "mask" not in str(key))
    others = (part for part in inputs if part is not call.tensors.get(mask.key))
    return any(find_grid_axis(part, mask.real.shape[1:]) for part in others)


def marks_filler(call: ModelCall, mask: Mask) -> bool:
    """Check whether the main input has one value wherever the mask is 0, or wherever it is 1."""
    main = next(part for part in named_tensors(call.inputs).values() if part.ndim > 1)
    if (axis := find_grid_axis(main, mask.real.shape[1:])) is None:
        return False
    sides = (main.movedim(axis, 1)[side.to(main.device)] for side in (mask.real, ~mask.real))
    return any(side.numel() > 1 and bool(side.min() == side.max()) for side in sides)


def fill_mask(call: ModelCall, mask: Mask) -> ModelCall:
    """Put a mask of one value throughout wherever the inputs hold this one."""
    given = call.tensors[mask.key]
    real = given.flatten()[0].item()

    def fill(key: Key, part: Any) -> Any:
        same = isinstance(part, Tensor) and part.dtype == given.dtype and part.equal(given)
        return torch.full_like(part, real) if same else part

    return call.map(fill)


def _read_marks(part: Tensor, count: int) -> Tensor | None:
    """Mark where it is not zero, or return None if it is no mask of these samples."""
    if part.ndim < 2 or len(part) != count:
        return None
    return part != 0 if ((part == 0) | (part == 1)).all() or _is_additive(part) else None


def _is_additive(part: Tensor) -> bool:
    low = part <= _ADDED if part.is_floating_point() else None
    return low is not None and bool(low.any() and (low | (part == 0)).all())


def _make_mask(key: Key, evidence: MaskEvidence, part: Tensor, marks: Tensor) -> Mask:
    """It is taken for 1 at the real positions, unless its name or its values say otherwise."""
    mask, known = Mask(key, evidence, marks), _KNOWN.fullmatch(str(key))
    unmarked = "pad" in str(key) and not mask.lengths.all() and mask.opposite().lengths.all()
    return mask.opposite() if (known and known["torch"]) or unmarked or _is_additive(part) else mask


def _require_mask(key: Key, evidence: MaskEvidence, part: Tensor, count: int) -> Mask:
    if (marks := _read_marks(part, count)) is None:
        raise InputError(
            f"The mask {key!r} of a batch of {count} has the shape {tuple(part.shape)}. It needs "
            "a row for each sample, with 1 for real positions and 0 for padding."
        )
    return _make_mask(key, evidence, part, marks)


def _likely_masks(call: ModelCall, main: Tensor) -> Iterator[Mask]:
    given = named_tensors(call.inputs)
    for key, part in call.tensors.items():
        if part is main or (key not in given and call.passes_on(key)):
            continue
        if key in given and _LENGTHS.fullmatch(str(key)) and part.shape == (call.count,):
            if not part.is_floating_point() and (count := _count_steps(main, part)):
                steps = torch.arange(count, device=part.device)
                yield Mask(key, MaskEvidence.LENGTHS, steps < part[:, None])
        elif "mask" in str(key) or isinstance(key, int) or part.dtype is torch.bool:
            # Several labels for each row of a table have the look of a mask too.
            sequences = main.ndim > 2 or not main.is_floating_point() or "mask" in str(key)
            marks = _read_marks(part, call.count) if part.ndim == 2 and sequences else None
            if marks is not None and find_grid_axis(main, part.shape[1:]):
                yield _make_mask(key, MaskEvidence.LIKELY, part, marks)


def _count_steps(main: Tensor, lengths: Tensor) -> int | None:
    """Return the size of the axis that the lengths are about, or None if none is long enough.

    It is the axis on which one value fills all that lies beyond the lengths. Without such
    padding, it is one that the longest sample fills, or else the first.
    """
    longest = int(lengths.max())
    sizes = {axis: size for axis, size in enumerate(main.shape) if axis and size >= longest}
    filled = set()
    for axis, size in sizes.items() if len(sizes) > 1 else ():
        beyond = torch.arange(size, device=main.device) >= lengths.to(main.device)[:, None]
        padding = main.movedim(axis, 1)[beyond]
        if padding.numel() and padding.min() == padding.max():
            filled.add(size)
    if len(filled) == 1:
        return filled.pop()
    return longest if longest in sizes.values() else next(iter(sizes.values()), None)


def _filler_masks(call: ModelCall, main: Tensor) -> Iterator[Mask]:
    """Look for runs of one id or of zeros, at one end of the rows and nowhere else."""
    if main.ndim != 2 + main.is_floating_point() or call.graph_index is not None:
        return
    key = next(key for key, part in call.tensors.items() if part is main)
    for end in (-1, 0):
        value = 0 if main.is_floating_point() else main[:, end].mode().values
        if not (main[:, end] == value).reshape(call.count, -1).all(1).any():
            continue
        real = (main != value).reshape(*main.shape[:2], -1).any(2)
        runs, steps = (~real).sum(1), real.int().diff(dim=1)
        at_that_end = (steps <= 0 if end else steps >= 0).all()
        if at_that_end and real.any(1).all() and runs.max() >= 2 and runs.sum() >= 4:
            yield Mask(key, MaskEvidence.FILLER, real)
