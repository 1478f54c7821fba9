"""What a batch's padding means for each layer, found by running a sample without it."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from repdiff.errors import InputError, rough_percent, warn
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.infer.dry_run import DryRun
from repdiff.extraction.infer.masks import fill_mask, find_masks, fits_an_input, marks_filler
from repdiff.extraction.infer.variants import run_variant
from repdiff.extraction.masks import Mask, MaskEvidence, belongs_to_decoder, trim_padding
from repdiff.extraction.names import LayerRef
from repdiff.extraction.parts import Key, dense_tensors
from repdiff.extraction.plan import Declaration, LayerMask
from repdiff.extraction.pooling import KEEP_PADDING

# A strided layer that has as many positions for half its input has at most this many on that axis.
_TOO_FEW_TO_TELL = 3


@dataclass
class _TrimEffect:
    """What cutting off a sample's padding did to the layers.

    Attributes:
        exact: those that then have just the sample's real positions.
        resampled: those that have fewer positions than before, and other ones than the mask's.
        changed: by how much the row changed, where that is more than rounding.
        valid_up_to: the size of the largest mask that this holds for. It is finite if the batch
            was too short to show whether some layer is resampled.
    """

    exact: list[LayerRef] = field(default_factory=list)
    resampled: list[LayerRef] = field(default_factory=list)
    changed: dict[LayerRef, float] = field(default_factory=dict)
    valid_up_to: float = math.inf


@dataclass
class PaddingTests:
    """Tests each mask on the first batch in which it pads on the right, and again on the left.

    Attributes:
        sandbox: encloses each test, and undoes what it does to the network's state.
        takes_mask: the network has an argument for a mask, and so is not meant to see padding.
        layer_masks: the mask of each layer that has one.
        trimmed: the masks whose padding has to be cut off.
        inverted: the masks that are in use, and whether each is true at the padding.
        count: how many tests have run. The three above change only when it does.
    """

    dry_run: DryRun
    declared: Declaration
    sandbox: Callable[[], AbstractContextManager[None]]
    takes_mask: bool = False
    layer_masks: dict[LayerRef, LayerMask] = field(default_factory=dict)
    trimmed: list[Key] = field(default_factory=list)
    inverted: dict[Key, bool] = field(default_factory=dict)
    count: int = 0
    # For each mask and side that has been tested, the `valid_up_to` of that test.
    _tested: dict[tuple[Key, str], float] = field(default_factory=dict)
    _warned: set[tuple[Key, str]] = field(default_factory=set)
    _ignored: set[Key] = field(default_factory=set)

    def masks_of(self, call: ModelCall) -> list[Mask]:
        """Run any test that this batch makes possible, and return its masks that are in use."""
        found = [x for x in find_masks(call, self.declared.masks) if x.key not in self._ignored]
        for mask in found:
            self._test_open_sides(call, found, mask)
            if not mask.padded_sides and mask.key not in self.inverted:
                self._check_unpadded(call, mask)
        in_use = [self._oriented(mask) for mask in found if mask.key in self.inverted]
        untested = [mask for mask in found if mask.key not in self.inverted and mask.is_certain]
        for mask in [*in_use, *untested]:
            if not mask.lengths.all():
                raise InputError(
                    f"A sample is all padding by the mask {mask}. Remove that sample, or fix the "
                    "mask: it needs 1 for real positions and 0 for padding."
                )
        return in_use

    def _oriented(self, mask: Mask) -> Mask:
        inverted = self.inverted.get(mask.key, mask.inverted)
        return mask if inverted == mask.inverted else mask.opposite()

    def _test_open_sides(self, call: ModelCall, masks: Sequence[Mask], found: Mask) -> None:
        for side in ("right", "left"):
            mask = self._oriented(found)
            is_open = side in mask.padded_sides and (
                mask.real[0].numel() > self._tested.get((mask.key, side), 0)
            )
            if is_open and mask.key not in self._ignored:
                with self.sandbox():
                    self._tested[mask.key, side] = self._test(call, masks, mask, side)
                self.count += 1

    def _check_unpadded(self, call: ModelCall, mask: Mask) -> None:
        """Check what can be checked of a mask that marks no padding in this batch."""
        if mask.evidence is MaskEvidence.NAMED and not fits_an_input(call, mask):
            for layer, tensor in self.dry_run.tensors.items():
                if tensor.grid:
                    mask.require_on(layer.name, tensor.grid, strided=False)

    def _test(self, call: ModelCall, masks: Sequence[Mask], mask: Mask, side: str) -> float:
        """Return the size of the largest mask that the test holds for. A larger one repeats it."""
        effect = self._trim_one_sample(call, masks, mask, side)
        if effect is None and (mask.key, side) in self._tested:
            # An earlier batch has shown that the network takes other sizes, and this shows no more.
            return self._tested[mask.key, side]
        if mask.evidence is MaskEvidence.FILLER:
            self._ignored.add(mask.key)
            if effect and not self.declared.fixed_padding:
                self._report_missing_mask(mask, effect)
            return math.inf
        unoriented = mask.evidence in (MaskEvidence.NAMED, MaskEvidence.LIKELY)
        if unoriented and mask.key not in self.inverted:
            mask, effect = self._find_orientation(call, masks, mask, effect)
            if mask.key in self._ignored:
                return math.inf
        self.inverted[mask.key] = mask.inverted
        if effect is None:
            self._assign_by_shape(call, mask)
            return math.inf
        fixed = self.declared.fixed_padding
        self.layer_masks |= dict.fromkeys(effect.exact, LayerMask(mask.key))
        self.layer_masks |= dict.fromkeys(effect.resampled, LayerMask(mask.key, strided=fixed))
        if not fixed:
            self._trim_if_needed(call, mask, side, effect)
        return effect.valid_up_to

    def _trim_if_needed(self, call: ModelCall, mask: Mask, side: str, effect: _TrimEffect) -> None:
        can_trim = not any(pool in KEEP_PADDING for pool in self.dry_run.pools.values())
        # A mask of the user's that the network does not use may only choose what to pool.
        padding_counts = bool(effect.changed or self.dry_run.noise) and (
            mask.evidence is MaskEvidence.KNOWN or self._uses_mask(call, mask)
        )
        if can_trim and (effect.resampled or padding_counts) and mask.key not in self.trimmed:
            self.trimmed.append(mask.key)
        if not effect.changed or (mask.key, side) in self._warned:
            return
        self._warned.add((mask.key, side))
        layer, change = next(iter(effect.changed.items()))
        cause = (
            f"The padding on the {side} that the mask {mask} marks changes {layer.name} by "
            f"{rough_percent(change)}."
        )
        if mask.key in self.trimmed:
            warn(
                f"{cause} So each sample was run without it, which is slower and differs from a "
                "padded batch. If the model was trained on padding of a fixed length, leave the "
                "mask out."
            )
        elif padding_counts:
            raise InputError(
                f"{cause} It cannot be cut off from rows that keep every position. Use "
                'pool="mean" or "positions", or pad on the right if the model ignores that. If it '
                "was trained on this padding, give a mask of ones."
            )
        else:
            warn(
                f"{cause} The model does not use that mask, which only chooses what is pooled. If "
                "the model should not see those positions, have it use the mask."
            )

    def _find_orientation(
        self, call: ModelCall, masks: Sequence[Mask], mask: Mask, effect: _TrimEffect | None
    ) -> tuple[Mask, _TrimEffect | None]:
        """Turn the mask the right way: cutting off what it calls padding then changes nothing."""
        fits = effect is not None and not effect.changed
        if fits and mask.evidence is MaskEvidence.NAMED:
            return mask, effect
        opposite, its_effect = mask.opposite(), None
        if opposite.lengths.all():
            its_effect = self._trim_one_sample(call, masks, opposite, min(opposite.padded_sides))
        opposite_fits = its_effect is not None and not its_effect.changed
        if opposite_fits and (not fits or not mask.lengths.all()) and self._uses_mask(call, mask):
            return opposite, its_effect
        # Where both ways fit, or the network does not use it, nothing shows that it is a mask.
        clear = not opposite_fits and (fits or not opposite.lengths.all())
        if mask.evidence is MaskEvidence.LIKELY and not (clear and self._uses_mask(call, mask)):
            self._ignore(call, mask)
        return mask, effect

    def _ignore(self, call: ModelCall, mask: Mask) -> None:
        """Leave out a part that may be no mask, such as labels. Refuse one that marks padding."""
        self._ignored.add(mask.key)
        if self.dry_run.skip_unreadable or not any(x.grid for x in self.dry_run.tensors.values()):
            return
        if "pad" in str(mask.key) or marks_filler(call, mask):
            raise InputError(
                f"Part {mask} of each batch marks padding, and the model does not show that it "
                f"reads it so. Give it 1 for real positions, and call it attention_mask or pass "
                f"mask={mask}. If it is no mask, leave it out of the batches."
            )
        warn(
            f"Part {mask} of each batch looks like a mask, but marks no run of one value, so "
            f"all positions are pooled. To pool only those where it is 1, pass mask={mask}."
        )

    def _report_missing_mask(self, mask: Mask, effect: _TrimEffect) -> None:
        for layer, change in effect.changed.items():
            cause = (
                f"The input {mask} looks padded and has no mask, and that padding changes "
                f"{layer.name} by {rough_percent(change)}."
            )
            if self.takes_mask:
                raise InputError(
                    f"{cause} Put an attention_mask into each batch: of ones, if all is real."
                )
            warn(
                f"{cause} The model takes no mask, so all of it counts as input. To leave the "
                "padding out, put an attention_mask into each batch."
            )
            return

    def _trim_one_sample(
        self, call: ModelCall, masks: Sequence[Mask], mask: Mask, side: str
    ) -> _TrimEffect | None:
        """Try the shortest padded sample, and the longest if the network rejects that one.

        Return None if it rejects both, or if no sample's real positions are in one piece.
        """
        if not self.dry_run.divisible:
            return None
        padded = [row for row in range(call.count) if mask.select([row]).padded_sides == {side}]
        rows = sorted(filter(mask.span, padded), key=lambda row: int(mask.lengths[row]))
        for row in dict.fromkeys(rows[:1] + rows[-1:]):
            if (effect := self._trim_sample(call, masks, mask, row)) is not None:
                return effect
        return None

    def _trim_sample(
        self, call: ModelCall, masks: Sequence[Mask], mask: Mask, row: int
    ) -> _TrimEffect | None:
        dry_run, sample, own = self.dry_run, call.select([row]), mask.select([row])
        # Beside the longest sample, since a network may itself cut padding that all samples have.
        pair = sorted({row, int(mask.lengths.argmax())})
        padded = run_variant(lambda: dry_run.run(call.select(pair)))
        if padded is None:
            return None
        alone = run_variant(lambda: dry_run.run(trim_padding(sample, masks, own)))
        if alone is None:
            return None
        effect, halved = _TrimEffect(), None
        if any(alone[layer].grid == padded[layer].grid != () for layer in alone):
            # A little padding need not show in a layer that keeps every k-th position.
            halved = run_variant(lambda: dry_run.run(trim_padding(sample, masks, own.halved())))
            effect.valid_up_to = 0 if halved is None else math.inf
        for layer in [layer for layer in alone if layer in dry_run.pools]:
            bare, tensor = alone[layer], padded[layer]
            real = mask.select(pair).on(tensor.grid, strided=False) if tensor.grid else None
            grids = {tensor.grid, bare.grid, (halved or alone).get(layer, bare).grid}
            needs_mask = mask.evidence is not MaskEvidence.FILLER and tensor.real is None
            if needs_mask and len(grids) > 1:
                if real is not None and bare.positions == int(own.lengths):
                    effect.exact.append(layer)
                    tensor = tensor._replace(real=real)
                else:
                    effect.resampled.append(layer)
                    tensor = tensor.corner(bare.grid)
            elif needs_mask and tensor.grid and min(tensor.grid) <= _TOO_FEW_TO_TELL:
                effect.valid_up_to = min(effect.valid_up_to, own.real[0].numel())
            change = dry_run.distance(layer, bare, 0, tensor, pair.index(row))
            if change > dry_run.tolerance(layer):
                effect.changed[layer] = change
        return effect

    def _uses_mask(self, call: ModelCall, mask: Mask) -> bool:
        """Check whether the network's result depends on the mask."""
        if mask.evidence is MaskEvidence.LENGTHS:
            return True
        row = next(row for row in range(call.count) if mask.select([row]).padded_sides)
        sample = call.select([row]) if self.dry_run.divisible else None
        usual = None if sample is None else run_variant(lambda: _real_results(sample.copy()))
        tested = call if sample is None or usual is None else sample
        usual = _real_results(call.copy()) if usual is None else usual
        filled = run_variant(lambda: _real_results(fill_mask(tested.copy(), mask)))
        # A network that fails when nothing but the mask has changed has read that mask.
        return filled is None or not all(map(torch.equal, usual, filled))

    def _assign_by_shape(self, call: ModelCall, mask: Mask) -> None:
        """Mask the layers of a network that takes only one size of input, or by a mask with holes.

        The executor refuses a layer whose positions the mask does not fit.
        """
        has_decoder = any(map(belongs_to_decoder, call.tensors))
        for layer, tensor in self.dry_run.tensors.items():
            decodes = has_decoder and "encoder" not in f"{layer.module}{layer.item}"
            own_side = mask.evidence is MaskEvidence.NAMED or decodes == belongs_to_decoder(
                mask.key
            )
            if tensor.grid and own_side:
                strided = tensor.positions < mask.real[0].numel()
                self.layer_masks[layer] = LayerMask(mask.key, strided)


def _real_results(call: ModelCall) -> list[Tensor]:
    return [tensor for tensor in dense_tensors(call.run()) if tensor.is_floating_point()]
