"""Every call of a module in a forward pass, and how each would be read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.hooks import ModuleCall, ModuleTable, record_calls
from repdiff.extraction.infer.dry_run import DryRun
from repdiff.extraction.infer.padding import PaddingTests
from repdiff.extraction.infer.planning import PlanBuilder
from repdiff.extraction.infer.variants import run_on_subset
from repdiff.extraction.modes import preserving_state
from repdiff.extraction.names import OUTPUT, LayerRef
from repdiff.extraction.plan import Declaration


class SurveyedLayer(NamedTuple):
    """A layer's `shape` for one sample. Its `description` is empty if it cannot be pooled."""

    layer: LayerRef
    shape: tuple[int, ...] | None
    description: Mapping[str, str]


def survey_layers(
    caller: BatchCaller,
    inputs: Any,
    declared: Declaration,
    weights: Sequence[str],
    brief: bool = False,
) -> list[SurveyedLayer]:
    """List the layers in the order in which they end, named from the whole network.

    A `brief` survey describes no more than their pooling. It holds none of their values, which for
    all modules of a detector take tens of gigabytes.
    """
    network, call = caller.network, caller.make_call(inputs)
    sandbox = partial(preserving_state, caller.module, caller.device)
    with sandbox():
        calls, _ = run_on_subset(call, lambda subset: record_calls(network, subset.run))
        layers = _name_calls(calls)
        pools, modules = dict.fromkeys(layers, "mean"), ModuleTable.of(network, network)
        # The adapter names its layouts from the root.
        layouts = declared.layouts if declared.root is None else {}
        dry_run = DryRun(
            caller.module, modules, pools, call, layouts, skip_unreadable=True, shapes_only=brief
        )
    described: dict[LayerRef, Mapping[str, str]]
    if brief:
        described = {layer: {"pooling": "mean"} for layer in dry_run.pools}
    else:
        plan = PlanBuilder(PaddingTests(dry_run, declared, sandbox), call, weights).plan
        described = {each.layer: each.description for each in plan.layers}
    return [SurveyedLayer(x, dry_run.sample_shape(x), described.get(x, {})) for x in layers]


def _name_calls(calls: Sequence[ModuleCall]) -> list[LayerRef]:
    totals, seen, layers = Counter(call.path for call in calls), Counter[str](), []
    for path in (call.path for call in calls):
        seen[path] += 1
        number = f"@{seen[path]}" if totals[path] > 1 else ""
        layers.append(LayerRef((path or OUTPUT) + number, path, seen[path]))
    return layers
