"""The check that a sample's row depends on neither its place, its neighbours nor chance.

It runs for every network, whatever its adapter declares.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from repdiff.errors import InputError, rough_percent, warn
from repdiff.extraction.infer.dry_run import PAIR, DryRun
from repdiff.extraction.infer.variants import run_variant
from repdiff.extraction.layouts import LayerTensor
from repdiff.extraction.names import LayerRef
from repdiff.extraction.parts import named_tensors

# From this share of a layer's typical value on, a row that changes with its batch is refused.
_WRONG = 0.05
_RANDOM = (
    "when the same samples run twice. The model is random even in evaluation mode, or keeps a "
    "state. Switch that off, such as dropout that ignores self.training, sampling, or a mask_ratio."
)
_ONE_SCALE = (
    "with the other samples of its batch. Its activations are quantised with one scale for each "
    "batch. So each sample was run alone, which is slower."
)
_SLIGHT = "with the other samples of its batch. So each sample was run alone, which is slower."
_MIXED = (
    "with the other samples of its batch. The model mixes samples: it may expect its tokens first "
    "(batch_first=False), or normalise by the batch. Put the samples on the first axis of a batch, "
    "and transpose them in forward= if need be, or use batches of one."
)


class _Rerun(NamedTuple):
    """The layers of another pass, whose samples are these `rows` of the dry run's."""

    tensors: Mapping[LayerRef, LayerTensor]
    rows: Sequence[int]


def check_independence(dry_run: DryRun) -> set[LayerRef]:
    """Refuse rows that change when they are computed again, or that change much in other batches.

    Those that change a little are noted in the dry run's `noise`, and their samples must run alone.

    Returns:
        The layers that change because the network pads its batches itself. That is no fault, as
        long as they get a mask or each sample runs alone.
    """
    reruns = _run_smaller_batches(dry_run)
    self_padded = {
        layer
        for rerun in reruns
        for layer, tensor in rerun.tensors.items()
        if tensor.real is None and tensor.grid != dry_run.tensors[layer].grid
    }
    changes = _measure_changes(dry_run, reruns, self_padded)
    if reruns and not changes:
        return self_padded
    again = _Rerun(dry_run.run(dry_run.call.copy()), range(min(3, dry_run.call.count)))
    for layer, change in _measure_changes(dry_run, [again], self_padded).items():
        raise InputError(_describe(layer, change, _RANDOM))
    if not named_tensors(dry_run.call.inputs):
        # The network takes texts, pads them itself, and lets that count.
        return self_padded | set(changes)
    if changes:
        _run_alone(dry_run, changes, any(len(rerun.rows) == 1 for rerun in reruns))
    return self_padded


def _run_smaller_batches(dry_run: DryRun) -> list[_Rerun]:
    if not dry_run.divisible:
        return []
    reruns = [_Rerun(dry_run.pair_tensors, PAIR)]
    # Some networks cannot run on one sample. If a real batch has only one, that error is raised.
    if (alone := run_variant(lambda: dry_run.run(dry_run.call.select([1])))) is not None:
        reruns.append(_Rerun(alone, [1]))
    return reruns


def _measure_changes(
    dry_run: DryRun, reruns: Sequence[_Rerun], skipped: Collection[LayerRef]
) -> dict[LayerRef, float]:
    """Find the largest change of a row of each layer, where that is more than rounding."""
    changes = {}
    for layer, first in dry_run.tensors.items():
        distances = [
            dry_run.distance(layer, first, row, rerun.tensors[layer], place)
            for rerun in reruns
            for place, row in enumerate(rerun.rows)
            if layer not in skipped
        ]
        if max(distances, default=0) > dry_run.tolerance(layer):
            changes[layer] = max(distances)
    return changes


def _run_alone(dry_run: DryRun, changes: Mapping[LayerRef, float], can_run_alone: bool) -> None:
    """Give each sample a pass of its own, unless the model is plainly not meant for such input."""
    quantised = dry_run.trace.quantised
    for layer, change in changes.items():
        mixes = change > max(_WRONG, 2 * dry_run.tolerance(layer)) and not quantised
        if mixes or not can_run_alone:
            raise InputError(_describe(layer, change, _MIXED))
    # Later layers inherit it from the first, so one warning is enough.
    warn(_describe(*next(iter(changes.items())), _ONE_SCALE if quantised else _SLIGHT))
    dry_run.noise.update(changes)


def _describe(layer: LayerRef, change: float, when: str) -> str:
    return f"A row of {layer.name} changes by {rough_percent(change)} of its typical value {when}"
