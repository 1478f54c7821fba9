"""The masks that mark a batch's padding, and the same batch without that padding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.parts import Key

ATTENTION_MASK = "attention_mask"
_DECODER = ("decoder_", "tgt")


class MaskEvidence(Enum):
    """Why a part of a batch is taken for a mask."""

    KNOWN = auto()  # The adapter declares it, or its name says which of its values is padding.
    NAMED = auto()  # The user chose it.
    LIKELY = auto()  # It looks like a mask.
    LENGTHS = auto()  # It is made from the samples' lengths, which the network gets.
    FILLER = auto()  # There is no mask, and rows of the input end in a run of one value.


@dataclass(frozen=True)
class Mask:
    """`real` has a row for each sample, which is false at its padding.

    It is `inverted` if the batch's own tensor is true there.
    """

    key: Key
    evidence: MaskEvidence
    real: Tensor
    inverted: bool = False

    def __str__(self) -> str:
        return repr(self.key)

    @property
    def is_certain(self) -> bool:
        return self.evidence in (MaskEvidence.KNOWN, MaskEvidence.NAMED)

    @property
    def lengths(self) -> Tensor:
        return self.real.flatten(1).sum(1)

    @property
    def padded_sides(self) -> set[str]:
        """The sides on which some sample has padding."""
        flat = self.real.flatten(1)
        mixed = flat[flat.any(1) & ~flat.all(1)]
        return {"right" if first else "left" for first in mixed[:, 0].tolist()}

    def opposite(self) -> "Mask":
        return replace(self, real=~self.real, inverted=not self.inverted)

    def select(self, rows: Sequence[int]) -> "Mask":
        return replace(self, real=self.real[list(rows)])

    def halved(self) -> "Mask":
        """Keep the first half of the real positions on the last axis."""
        real = self.real & (2 * self.real.cumsum(-1) <= self.real.sum(-1, keepdim=True) + 1)
        return replace(self, real=real)

    def span(self, row: int) -> tuple[tuple[int, int], ...] | None:
        """Find where a sample's real positions start and stop on each axis. None if in pieces."""
        places = self.real[row].nonzero()
        if not len(places):
            return None
        span = tuple(zip(places.amin(0).tolist(), (places.amax(0) + 1).tolist(), strict=True))
        return span if math.prod(stop - start for start, stop in span) == len(places) else None

    def on(self, grid: tuple[int, ...], strided: bool) -> Tensor | None:
        """Fit the mask to a layer's grid, as samples × positions. Return None if it does not fit.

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

    def require_on(self, layer: str, grid: tuple[int, ...], strided: bool) -> Tensor:
        if (real := self.on(grid, strided)) is None:
            raise InputError(
                f"{layer} has {' × '.join(map(str, grid))} positions, and the mask {self} has the "
                f"shape {tuple(self.real.shape)}, so its padding is unknown. Choose a layer that "
                'keeps the input\'s positions, use pool="mean", or use batches without padding.'
            )
        return real


def belongs_to_decoder(key: Key) -> bool:
    return str(key).startswith(_DECODER)


def trim_padding(call: ModelCall, masks: Sequence[Mask], mask: Mask) -> ModelCall:
    """Cut all samples to the real positions that `mask`, one of `masks`, gives to the first."""
    span, grid = mask.span(0), mask.real.shape[1:]
    assert span is not None

    def cut(key: Key, part: Any) -> Any:
        if not isinstance(part, Tensor) or _find_own_mask(key, part, masks) != mask.key:
            return part
        first = _find_padded_axis(part, grid)
        cuts = dict(zip(range(first, first + len(grid)), span, strict=True))
        if "mask" in str(key) and len(grid) == 1:
            # A mask of attention has the positions twice, and may have no axis of samples.
            axes = range(int(len(part) == call.count), part.ndim)
            cuts = {axis: span[0] for axis in axes if part.shape[axis] == grid[0]}
        return part[tuple(slice(*cuts.get(axis, (None,))) for axis in range(part.ndim))]

    return call.map(cut)


def is_tokenizers_mask(part: Any, ids: Any) -> bool:
    """Check that it is 0 only where the ids hold one value, as token types and labels are not."""
    if not (isinstance(part, Tensor) and isinstance(ids, Tensor) and part.shape == ids.shape):
        return False
    if part.ndim != 2 or not ((part == 0) | (part == 1)).all() or not part.any(1).all():
        return False
    return (
        len(ids[part == 0].unique()) <= 1 and not torch.isin(ids[part == 1], ids[part == 0]).all()
    )


def may_be_token_types(part: Any, ids: Any, mask: Tensor | None) -> bool:
    """Check that it is 0 for a first text, and 1 from there to the end of any second one."""
    if not (isinstance(part, Tensor) and isinstance(ids, Tensor) and part.shape == ids.shape):
        return False
    if part.ndim != 2 or not ((part == 0) | (part == 1)).all() or part[:, 0].any():
        return False
    steps = part.long().diff(dim=1)
    ends_early = mask is not None and bool(((steps < 0) & (mask[:, 1:] != 0)).any())
    return bool((steps > 0).sum(1).max() == 1) and not ends_early


def find_grid_axis(part: Tensor, grid: Sequence[int]) -> int | None:
    """Find where a mask's axes begin in a tensor: after the samples, or else at its end."""
    starts = (1, part.ndim - len(grid)) if len(grid) == 1 else (part.ndim - len(grid), 1)
    return next((at for at in starts if at > 0 and part.shape[at : at + len(grid)] == grid), None)


def _find_padded_axis(part: Tensor, grid: Sequence[int]) -> int:
    """Find where a mask's axes begin, in samples that all have the same padding.

    There may be as many channels as positions. The padded axis then has one value at an end.
    """
    usual, last = find_grid_axis(part, grid) or 0, part.ndim - 1
    if len(grid) > 1 or usual == last or part.shape[last] != grid[0]:
        return usual

    def has_filled_end(axis: int) -> bool:
        ends = part.select(axis, 0), part.select(axis, -1)
        return any(bool((end == end.flatten()[0]).all()) for end in ends)

    return last if has_filled_end(last) and not has_filled_end(usual) else usual


def _find_own_mask(key: Key, part: Tensor, masks: Sequence[Mask]) -> Key | None:
    """Find the first mask of this part's shape, and of its side in an encoder-decoder."""
    fitting = [
        mask.key
        for mask in masks
        if find_grid_axis(part, mask.real.shape[1:])
        and belongs_to_decoder(mask.key) == belongs_to_decoder(key)
    ]
    return next(iter(fitting), None)
