"""What a batch's padding means for each layer, found by running a sample without it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from repdiff.errors import InputError, warn
from repdiff.extraction.calls import Name, Pass
from repdiff.extraction.infer.dry_run import DryRun
from repdiff.extraction.infer.trace import tensors_of
from repdiff.extraction.layouts import Arranged
from repdiff.extraction.masks import (
    Mask,
    MaskEvidence,
    fits_an_input,
    is_decoders,
    masks_of,
    trimmed,
    with_mask_filled,
)
from repdiff.extraction.names import LayerRef
from repdiff.extraction.pooling import IN_PLACE


class _Cut(NamedTuple):
    """What cutting off a sample's padding did to the layers.

    Attributes:
        exact: those that then have just the sample's real positions.
        resampled: those that have fewer positions than before, and other ones than the mask's.
        changed: by how much the row changed, where that is more than rounding.
    """

    exact: list[LayerRef]
    resampled: list[LayerRef]
    changed: dict[LayerRef, float]


@dataclass
class Padding:
    """Each mask is tried on the first batch in which it pads on the right, and again on the left.

    Attributes:
        trying: encloses each such trial.
        follows: the mask of each layer that has one, and whether it keeps every k-th position.
        apart: the masks whose padding is cut off, so that only samples of one size share a pass.
        fixed: the model must see its padding, so only the trial cuts any off.
    """

    trial: DryRun
    trying: Callable[[], AbstractContextManager[None]]
    fixed: bool = False
    follows: dict[LayerRef, tuple[Name, bool]] = field(default_factory=dict)
    apart: list[Name] = field(default_factory=list)
    _inverted: dict[Name, bool] = field(default_factory=dict)
    _tried: set[tuple[Name, str]] = field(default_factory=set)
    _unused: set[Name] = field(default_factory=set)

    def masks(self, one: Pass) -> list[Mask]:
        """The batch's masks, in their right sense."""
        found = [mask for mask in masks_of(one) if mask.name not in self._unused]
        for given in found:
            for side in ("right", "left"):
                mask = self._in_sense(given)
                due = side in mask.sides and (mask.name, side) not in self._tried
                if due and mask.name not in self._unused:
                    with self.trying():
                        self._try(one, found, mask, side)
                    self._tried.add((mask.name, side))
            if not given.sides and given.name not in self._inverted:
                self._without_padding(one, given)
        masks = [self._in_sense(mask) for mask in found if mask.name in self._inverted]
        for mask in [*masks, *(m for m in found if m.name not in self._inverted and m.is_certain)]:
            if not mask.lengths.all():
                raise InputError(
                    f"A sample is all padding by the mask {mask}. Remove that sample, or mend the "
                    "mask: it needs 1 for real positions and 0 for padding."
                )
        return masks

    def masked(self, tap: LayerRef, layer: Arranged, masks: Sequence[Mask]) -> Arranged:
        name, strided = self.follows.get(tap, (None, False))
        mask = next((mask for mask in masks if mask.name == name), None)
        if mask is None or layer.real is not None or mask.real.all():
            return layer
        if (real := mask.on(layer.grid, strided)) is None:
            raise _unknown(tap, layer, mask)
        return layer._replace(real=real)

    def describe(self, tap: LayerRef) -> str | None:
        name, strided = self.follows.get(tap, (None, False))
        if self.apart:
            return f"{', '.join(map(str, self.apart))}: padding is cut off"
        if name is None:
            return None
        notes = ["true at padding"] * self._inverted[name] + ["downsampled"] * strided
        return ", ".join([str(name), *notes])

    def _in_sense(self, mask: Mask) -> Mask:
        inverted = self._inverted.get(mask.name, mask.inverted)
        return mask if inverted == mask.inverted else mask.opposite()

    def _without_padding(self, one: Pass, mask: Mask) -> None:
        if mask.kind is MaskEvidence.LIKELY and not one.gives(mask.name):
            self._leave(mask)
        elif mask.kind is MaskEvidence.NAMED and not fits_an_input(one, mask):
            for tap, layer in self.trial.layers.items():
                if layer.grid and mask.on(layer.grid, False) is None:
                    raise _unknown(tap, layer, mask)

    def _try(self, one: Pass, masks: Sequence[Mask], mask: Mask, side: str) -> None:
        cut = self._cut(one, masks, mask, side)
        if mask.kind is MaskEvidence.FILLER:
            self._unused.add(mask.name)
            for tap, gap in cut.changed.items() if cut and not self.fixed else ():
                warn(
                    f"The input {mask.name!r} looks padded and has no mask, and that padding "
                    f"changes {tap.name} by {100 * gap:.2g} %. Put an attention_mask into each "
                    "batch, or name one with mask=."
                )
            return
        if (
            mask.kind in (MaskEvidence.NAMED, MaskEvidence.LIKELY)
            and mask.name not in self._inverted
        ):
            mask, cut = self._in_right_sense(one, masks, mask, cut)
            if mask.name in self._unused:
                return
        self._inverted[mask.name] = mask.inverted
        if cut is None:
            self._by_shape(one, mask)
            return
        self.follows |= dict.fromkeys(cut.exact, (mask.name, False))
        self.follows |= dict.fromkeys(cut.resampled, (mask.name, self.fixed))
        if self.fixed:
            return
        movable = not any(pool in IN_PLACE for pool in self.trial.pools.values())
        # A mask of the user's that the model does not get may only choose which positions to pool.
        pads = cut.changed and (mask.kind is MaskEvidence.KNOWN or self._heeded(one, mask))
        if movable and (cut.resampled or pads):
            self.apart += {mask.name} - set(self.apart)
        for tap, gap in list(cut.changed.items())[:1]:
            outcome = (
                "So each sample was run without it, which is slower and differs from a padded "
                "batch. If the model was trained on padding of a fixed length, leave the mask out."
                if mask.name in self.apart
                else "So its rows depend on how each batch is padded. Have the model use the "
                "mask, pad on the right, or use batches of one without padding."
            )
            warn(
                f"The padding on the {side} that the mask {mask} marks changes {tap.name} by "
                f"{100 * gap:.2g} %. {outcome}"
            )

    def _in_right_sense(
        self, one: Pass, masks: Sequence[Mask], mask: Mask, cut: _Cut | None
    ) -> tuple[Mask, _Cut | None]:
        """In its right sense, cutting off what a mask calls padding changes nothing."""
        agrees = cut is not None and not cut.changed
        if agrees and mask.kind is MaskEvidence.NAMED:
            return mask, cut
        opposite, other = mask.opposite(), None
        if opposite.lengths.all():
            other = self._cut(one, masks, opposite, min(opposite.sides))
        also = other is not None and not other.changed
        if also and (not agrees or not mask.lengths.all()) and self._heeded(one, mask):
            return opposite, other
        # Where both senses fit, or the model does not use it, nothing shows that it is a mask.
        clear = not also and (agrees or not opposite.lengths.all())
        if mask.kind is MaskEvidence.LIKELY and not (clear and self._heeded(one, mask)):
            self._leave(mask)
        return mask, cut

    def _leave(self, mask: Mask) -> None:
        self._unused.add(mask.name)
        warn(
            f"Part {mask.name!r} of each batch looks like a mask, and pooling does not use it. If "
            f"it has 1 for real positions and 0 for padding, pass mask={mask.name!r}."
        )

    def _cut(self, one: Pass, masks: Sequence[Mask], mask: Mask, side: str) -> _Cut | None:
        """None if the model cannot run so. The shortest sample may be too short for it."""
        padded = [row for row in range(one.count) if mask.select([row]).sides == {side}]
        rows = sorted(filter(mask.span, padded), key=lambda row: int(mask.lengths[row]))
        for row in dict.fromkeys(rows[:1] + rows[-1:]) if self.trial.sliceable else ():
            with suppress(Exception):
                return self._without(one, masks, mask, row)
        return None

    def _without(self, one: Pass, masks: Sequence[Mask], mask: Mask, row: int) -> _Cut:
        # Beside the longest sample, since a model may itself cut padding that all samples have.
        pair = sorted({row, int(mask.lengths.argmax())})
        padded = self.trial.run(one.select(pair))
        sample, own = one.select([row]), mask.select([row])
        alone = self.trial.run(trimmed(sample, masks, own, 0))
        if any(alone[tap].grid == padded[tap].grid != () for tap in alone):
            # A little padding need not show in a layer that keeps every k-th position.
            shorter = self._grids(trimmed(sample, masks, own.halved(), 0))
        else:
            shorter = {}
        cut = _Cut([], [], {})
        for tap, bare in alone.items():
            layer = padded[tap]
            real = mask.select(pair).on(layer.grid, False) if layer.grid else None
            grids = {layer.grid, bare.grid, shorter.get(tap, bare.grid)}
            if mask.kind is MaskEvidence.FILLER or layer.real is not None or len(grids) == 1:
                pass
            elif real is not None and bare.positions == int(own.lengths):
                cut.exact.append(tap)
                layer = layer._replace(real=real)
            else:
                cut.resampled.append(tap)
                layer = layer.corner(bare.grid)
            gap = self.trial.gap(tap, bare, 0, layer, pair.index(row))
            if gap > self.trial.tolerance(tap):
                cut.changed[tap] = gap
        return cut

    def _grids(self, one: Pass) -> dict[LayerRef, tuple[int, ...]]:
        with suppress(Exception):
            return {tap: layer.grid for tap, layer in self.trial.run(one).items()}
        return {}

    def _heeded(self, one: Pass, mask: Mask) -> bool:
        """Whether the model's result depends on the mask."""
        if mask.kind is MaskEvidence.LENGTHS:
            return True
        row = next(row for row in range(one.count) if mask.select([row]).sides)
        sample = one.select([row]) if self.trial.sliceable else one
        with suppress(Exception):
            results = [
                [tensor for tensor in tensors_of(each.run()) if tensor.is_floating_point()]
                for each in (sample.copy(), with_mask_filled(sample.copy(), mask))
            ]
            return not all(map(torch.equal, *results))
        return True

    def _by_shape(self, one: Pass, mask: Mask) -> None:
        """For a model that takes inputs of only one size, and for masks with holes."""
        two_sided = any(map(is_decoders, one.tensors))
        for tap, layer in self.trial.layers.items():
            decodes = two_sided and "encoder" not in f"{tap.module}{tap.item}"
            if layer.grid and (mask.kind is MaskEvidence.NAMED or decodes == mask.of_decoder):
                self.follows[tap] = mask.name, layer.positions < mask.real[0].numel()


def _unknown(tap: LayerRef, layer: Arranged, mask: Mask) -> InputError:
    return InputError(
        f"{tap.name} has {' × '.join(map(str, layer.grid))} positions, and the mask {mask} has the "
        f"shape {tuple(mask.real.shape)}, so its padding is unknown. Choose a layer that keeps the "
        'input\'s positions, use pool="mean", or use batches without padding.'
    )
