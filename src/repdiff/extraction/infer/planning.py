"""Makes the plan, from what the adapter declares and what a dry run shows."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial

from repdiff.errors import InputError
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.executor import mark_padding
from repdiff.extraction.hooks import ModuleTable
from repdiff.extraction.infer.dry_run import DryRun
from repdiff.extraction.infer.head import infer_head
from repdiff.extraction.infer.independence import check_independence
from repdiff.extraction.infer.padding import PaddingTests
from repdiff.extraction.infer.tokens import check_class_token, find_registers
from repdiff.extraction.infer.variants import run_on_subset
from repdiff.extraction.masks import Mask
from repdiff.extraction.modes import preserving_state
from repdiff.extraction.names import LayerRef, resolve_layers
from repdiff.extraction.parts import named_tensors
from repdiff.extraction.plan import Declaration, ExtractionPlan, LayerPlan
from repdiff.extraction.pooling import KEEP_PADDING, Pool, assign_pools


class PlanBuilder:
    """Holds the plan, and makes a new one when a batch shows padding that no earlier one had.

    Args:
        call: the first batch, on which the dry run was made.
        weights: the types of the network's own weights.
        self_padded: the layers whose rows depend on padding that the network adds itself.
    """

    def __init__(
        self,
        padding: PaddingTests,
        call: ModelCall,
        weights: Sequence[str],
        self_padded: Collection[LayerRef] = (),
    ) -> None:
        self._padding, self._dry_run = padding, padding.dry_run
        self._weights, self._self_padded = weights, self_padded
        masks = padding.masks_of(call)
        self._registers = {
            layer: find_registers(layer.name, self._dry_run.trace, tensor.positions)
            for layer, tensor in self._dry_run.tensors.items()
            if len(tensor.grid) == 1 and self._dry_run.pools.get(layer) in ("mean", "positions")
        }
        self.plan = self._build()
        self._check_class_tokens([mask.select(self._dry_run.rows) for mask in masks])

    def plan_batch(self, call: ModelCall) -> tuple[ExtractionPlan, list[Mask]]:
        """Return the plan for this batch, and the batch's masks."""
        tests_before = self._padding.count
        masks = self._padding.masks_of(call)
        if self._padding.count != tests_before:
            self.plan = self._build()
        return self.plan, masks

    def _build(self) -> ExtractionPlan:
        dry_run = self._dry_run
        layers = [
            LayerPlan(
                layer,
                dry_run.layouts[layer],
                pool,
                self._padding.layer_masks.get(layer),
                self._registers.get(layer, ()),
                self._describe(layer),
            )
            for layer, pool in dry_run.pools.items()
        ]
        return ExtractionPlan(tuple(layers), tuple(self._padding.trimmed), self._needs_own_passes())

    def _needs_own_passes(self) -> bool:
        """Check for rows that depend on their batch, or on padding that no mask marks."""
        dry_run = self._dry_run
        if dry_run.noise:
            return True
        if not dry_run.divisible or any(pool in KEEP_PADDING for pool in dry_run.pools.values()):
            return False
        takes_texts = not named_tensors(dry_run.call.inputs)
        if takes_texts and any(tensor.grid for tensor in dry_run.tensors.values()):
            return True
        return any(layer not in self._padding.layer_masks for layer in self._self_padded)

    def _check_class_tokens(self, masks: Sequence[Mask]) -> None:
        for each in self.plan.layers:
            tensor = self._dry_run.tensors[each.layer]
            if each.pool == "cls" and len(tensor.grid) == 1:
                marked = tensor if self.plan.trimmed else mark_padding(each, tensor, masks)
                check_class_token(each.layer.name, self._dry_run.trace, marked, masks)

    def _describe(self, layer: LayerRef) -> dict[str, str]:
        tensor, selected = self._dry_run.tensors[layer], self._dry_run.selected[layer]
        side = "input" if "input" in layer.flags else "output"
        path = selected.path
        if side == "input" and layer.item is None:
            path = path.removeprefix("[0]")
        pooling = str(self._dry_run.pools[layer] or "none") if tensor.grid else "none"
        if registers := self._registers.get(layer):
            pooling += f", without {len(registers)} registers"
        precision = str(selected.values.dtype).removeprefix("torch.")
        if self._weights and [*self._weights] != [precision]:
            precision += f", from weights in {' and '.join(self._weights)}"
        return {
            "tensor": f"{side}{path} of {layer.module or 'the model'}",
            "shape": " × ".join(map(str, tensor.values.shape[1:])),
            "layout": " × ".join(tensor.axes),
            "pooling": pooling,
            "mask": self._describe_mask(layer),
            "precision": precision,
        }

    def _describe_mask(self, layer: LayerRef) -> str:
        padding = self._padding
        if self._dry_run.tensors[layer].real is not None:
            nodes = self._dry_run.layouts[layer].nodes
            return "graph of each node" if nodes else "lengths of the packed sequences"
        if padding.trimmed:
            return f"{', '.join(map(str, padding.trimmed))}: padding is cut off"
        if (mask := padding.layer_masks.get(layer)) is None:
            return "none"
        notes = ["true at padding"] * padding.inverted[mask.key] + ["downsampled"] * mask.strided
        return ", ".join([str(mask.key), *notes])


def plan_layers(
    caller: BatchCaller,
    modules: ModuleTable,
    declared: Declaration,
    call: ModelCall,
    names: Sequence[str],
    pool: Pool | Mapping[str, Pool],
    weights: Sequence[str],
) -> PlanBuilder:
    """Plan the named layers on a first batch, and refuse those that would give wrong rows."""
    sandbox = partial(preserving_state, caller.module, caller.device)

    @cache
    def find_head() -> str | None:
        root = modules.by_path[""]
        return declared.head or run_on_subset(call, partial(infer_head, caller.module, root))

    with sandbox():
        pools = assign_pools(resolve_layers(names, modules.paths, find_head), pool)
        dry_run = DryRun(caller.module, modules, pools, call, declared.layouts)
        self_padded = check_independence(dry_run)
    _refuse_if_channels_may_be_last(dry_run)
    takes_mask = any("mask" in each.name for each in caller.parameters)
    padding = PaddingTests(dry_run, declared, sandbox, takes_mask)
    return PlanBuilder(padding, call, weights, self_padded)


def _refuse_if_channels_may_be_last(dry_run: DryRun) -> None:
    for layer, tensor in dry_run.tensors.items():
        unknown = dry_run.layouts[layer].features is None
        if unknown and tensor.values.ndim == 4 and dry_run.pools[layer] in ("mean", "positions"):
            _, first, second, last = tensor.values.shape
            if first == second != last:
                raise InputError(
                    f"{layer.name} has the shape {first} × {second} × {last} for each sample, and "
                    f"nothing shows which axis has its channels. Write '{layer.name}:nhwc' or "
                    f"'{layer.name}:nchw' in layers."
                )
