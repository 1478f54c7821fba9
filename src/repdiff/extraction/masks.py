"""Which parts of a batch mark its padding, and the same batch without that padding."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import Name, Pass, tensors_in

ATTENTION_MASK = "attention_mask"
# The names under which transformers and torch take masks. Only torch's are true at the padding.
_KNOWN = re.compile(r"(decoder_)?attention_mask|pixel_mask|(?P<torch>(src_|tgt_)?key_padding_mask)")
_LENGTHS = re.compile(r"(\w+_)?(lengths?|lens)")
_DECODER = ("decoder_", "tgt")
# A mask that is added to attention scores has at least this much less at the padding.
_ADDED = -1e4


class MaskEvidence(Enum):
    KNOWN = auto()  # Its name fixes its sense.
    NAMED = auto()  # The user chose it.
    LIKELY = auto()  # It looks like a mask.
    LENGTHS = auto()
    FILLER = auto()  # There is no mask, and rows of the input end in a run of one value.


@dataclass(frozen=True)
class Mask:
    """`real` has a row for each sample, which is false at its padding."""

    name: Name
    kind: MaskEvidence
    real: Tensor
    inverted: bool = False

    def __str__(self) -> str:
        return repr(self.name)

    @property
    def of_decoder(self) -> bool:
        return is_decoders(self.name)

    @property
    def is_certain(self) -> bool:
        return self.kind in (MaskEvidence.KNOWN, MaskEvidence.NAMED)

    @property
    def lengths(self) -> Tensor:
        return self.real.flatten(1).sum(1)

    @property
    def sides(self) -> set[str]:
        """Where some sample has padding."""
        flat = self.real.flatten(1)
        mixed = flat[flat.any(1) & ~flat.all(1)]
        return {"right" if first else "left" for first in mixed[:, 0].tolist()}

    def opposite(self) -> "Mask":
        return replace(self, real=~self.real, inverted=not self.inverted)

    def select(self, rows: Sequence[int]) -> "Mask":
        return replace(self, real=self.real[list(rows)])

    def halved(self) -> "Mask":
        """That of one sample, whose last axis keeps the first half of its real positions."""
        real = self.real & (2 * self.real.cumsum(-1) <= self.real.sum(-1, keepdim=True) + 1)
        return replace(self, real=real)

    def span(self, row: int) -> tuple[tuple[int, int], ...] | None:
        """Where a sample's real positions start and stop on each axis, if they have no holes."""
        places = self.real[row].nonzero()
        if not len(places):
            return None
        span = tuple(zip(places.amin(0).tolist(), (places.amax(0) + 1).tolist(), strict=True))
        return span if math.prod(stop - start for start, stop in span) == len(places) else None

    def on(self, grid: tuple[int, ...], strided: bool) -> Tensor | None:
        """The mask for a layer's positions, as samples × positions.

        A layer may lack padding that all samples have. If `strided`, it keeps every k-th position.
        """
        real, own = self.real, tuple(self.real.shape[1:])
        if strided:
            step = round((math.prod(own) / math.prod(grid)) ** (1 / len(own))) or 1
            real = real[:, *[slice(None, None, step)] * len(own)]
        elif len(own) == len(grid) == 1 and not real[:, grid[0] :].any():
            real = real[:, : grid[0]]
        fits = real.shape[1:] == grid or (math.prod(real.shape[1:]),) == grid
        return real.flatten(1) if fits else None


def is_decoders(name: Name) -> bool:
    return str(name).startswith(_DECODER)


def masks_of(one: Pass) -> list[Mask]:
    """The masks that surely are such, or else whatever may mark the padding."""
    if one.mask is not None:
        return [_checked(one.mask, MaskEvidence.NAMED, one.beside[one.mask], one.count)]
    known = [name for name in one.tensors if _KNOWN.fullmatch(str(name))]
    if known:
        return [_checked(name, MaskEvidence.KNOWN, one.tensors[name], one.count) for name in known]
    inputs = [part for part in tensors_in(one.given).values() if part.ndim > 1]
    if not inputs or len(inputs[0]) != one.count:
        return []
    return [*_likely(one, inputs[0])][:1] or [*_filler(one, inputs[0])][:1]


def trimmed(one: Pass, masks: Sequence[Mask], mask: Mask, row: int) -> Pass:
    """The samples cut to the real positions that `mask` gives to sample `row`."""
    span, grid = mask.span(row), mask.real.shape[1:]
    assert span is not None

    def cut(name: Name, part: Any) -> Any:
        if not isinstance(part, Tensor) or _owner(name, part, masks) != mask.name:
            return part
        first = _first_axis(part, grid) or 0
        cuts = dict(zip(range(first, first + len(grid)), span, strict=True))
        if "mask" in str(name) and len(grid) == 1:
            # A mask of attention has the positions twice, and may have no axis of samples.
            axes = range(int(len(part) == one.count), part.ndim)
            cuts = {axis: span[0] for axis in axes if part.shape[axis] == grid[0]}
        return part[tuple(slice(*cuts.get(axis, (None,))) for axis in range(part.ndim))]

    return one.changed(cut)


def fits_an_input(one: Pass, mask: Mask) -> bool:
    inputs = (part for name, part in one.tensors.items() if "mask" not in str(name))
    others = (part for part in inputs if part is not one.tensors.get(mask.name))
    return any(_first_axis(part, mask.real.shape[1:]) for part in others)


def with_mask_filled(one: Pass, mask: Mask) -> Pass:
    """The same inputs with a mask of one value throughout, wherever they hold this one."""
    given = one.tensors[mask.name]
    real = given.flatten()[0].item()

    def fill(name: Name, part: Any) -> Any:
        same = isinstance(part, Tensor) and part.dtype == given.dtype and part.equal(given)
        return torch.full_like(part, real) if same else part

    return one.changed(fill)


def is_tokenizers_mask(part: Any, ids: Any) -> bool:
    """Whether it is 0 only where the ids hold one value, as types of tokens and labels are not."""
    if not (isinstance(part, Tensor) and isinstance(ids, Tensor) and part.shape == ids.shape):
        return False
    if part.ndim != 2 or not ((part == 0) | (part == 1)).all() or not part.any(1).all():
        return False
    return (
        len(ids[part == 0].unique()) <= 1 and not torch.isin(ids[part == 1], ids[part == 0]).all()
    )


def _marks(part: Tensor, count: int) -> Tensor | None:
    """Where it is not zero, if it is a mask of these samples."""
    if part.ndim < 2 or len(part) != count:
        return None
    return part != 0 if ((part == 0) | (part == 1)).all() or _is_added(part) else None


def _is_added(part: Tensor) -> bool:
    low = part <= _ADDED if part.is_floating_point() else None
    return low is not None and bool(low.any() and (low | (part == 0)).all())


def _as_mask(name: Name, kind: MaskEvidence, part: Tensor, marks: Tensor) -> Mask:
    """It is taken for 1 at the real positions, unless its name or its values say otherwise."""
    mask, known = Mask(name, kind, marks), _KNOWN.fullmatch(str(name))
    unmarked = "pad" in str(name) and not mask.lengths.all() and mask.opposite().lengths.all()
    return mask.opposite() if (known and known["torch"]) or unmarked or _is_added(part) else mask


def _checked(name: Name, kind: MaskEvidence, part: Tensor, count: int) -> Mask:
    if (marks := _marks(part, count)) is None:
        raise InputError(
            f"The mask {name!r} of a batch of {count} has the shape {tuple(part.shape)}. It needs "
            "a row for each sample, with 1 for real positions and 0 for padding."
        )
    return _as_mask(name, kind, part, marks)


def _likely(one: Pass, main: Tensor) -> Iterator[Mask]:
    given = tensors_in(one.given)
    for name, part in one.tensors.items():
        if part is main or (name not in given and one.gives(name)):
            continue
        if name in given and _LENGTHS.fullmatch(str(name)) and part.shape == (one.count,):
            longest = int(part.max())
            sizes = [size for size in main.shape[1:] if size >= longest]
            if sizes and not part.is_floating_point():
                steps = torch.arange(longest if longest in sizes else sizes[0], device=part.device)
                yield Mask(name, MaskEvidence.LENGTHS, steps < part[:, None])
        elif "mask" in str(name) or isinstance(name, int) or part.dtype is torch.bool:
            # Several labels for each row of a table have the look of a mask too.
            sequences = main.ndim > 2 or not main.is_floating_point() or "mask" in str(name)
            marks = _marks(part, one.count) if part.ndim == 2 and sequences else None
            if marks is not None and _first_axis(main, part.shape[1:]):
                yield _as_mask(name, MaskEvidence.LIKELY, part, marks)


def _filler(one: Pass, main: Tensor) -> Iterator[Mask]:
    """Runs of one id or of zeros, at one end of the rows and nowhere else."""
    if main.ndim != 2 + main.is_floating_point() or one.graphs is not None:
        return
    name = next(name for name, part in one.tensors.items() if part is main)
    for end in (-1, 0):
        value = 0 if main.is_floating_point() else main[:, end].mode().values
        if not (main[:, end] == value).reshape(one.count, -1).all(1).any():
            continue
        real = (main != value).reshape(*main.shape[:2], -1).any(2)
        runs, steps = (~real).sum(1), real.int().diff(dim=1)
        at_that_end = (steps <= 0 if end else steps >= 0).all()
        if at_that_end and real.any(1).all() and runs.max() >= 2 and runs.sum() >= 4:
            yield Mask(name, MaskEvidence.FILLER, real)


def _first_axis(part: Tensor, grid: Sequence[int]) -> int | None:
    """Where a mask's axes begin in a tensor: after the samples, or else at its end."""
    starts = (1, part.ndim - len(grid)) if len(grid) == 1 else (part.ndim - len(grid), 1)
    return next((at for at in starts if at > 0 and part.shape[at : at + len(grid)] == grid), None)


def _owner(name: Name, part: Tensor, masks: Sequence[Mask]) -> Name | None:
    """The mask of this part: the first of its shape, and of its side in an encoder-decoder."""
    fitting = [
        mask.name
        for mask in masks
        if _first_axis(part, mask.real.shape[1:]) and mask.of_decoder == is_decoders(name)
    ]
    return next(iter(fitting), None)
