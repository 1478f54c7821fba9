"""Reads a network's layers batch by batch, with a plan that is made on the first."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from repdiff.errors import ReliabilityWarning, check_choice, warn
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.executor import PositionObserver, run_plan
from repdiff.extraction.hooks import ModuleTable
from repdiff.extraction.infer.blocks import outline_network
from repdiff.extraction.infer.encoders import choose_part_to_run
from repdiff.extraction.infer.planning import PlanBuilder, plan_layers
from repdiff.extraction.infer.survey import SurveyedLayer, survey_layers
from repdiff.extraction.modes import (
    DTYPES,
    can_widen,
    evaluation_mode,
    input_type,
    weight_types,
    widened_to_float32,
)
from repdiff.extraction.outline import Outline
from repdiff.extraction.plan import Declaration, ExtractionPlan
from repdiff.extraction.pooling import Pool
from repdiff.extraction.scores import Scores
from repdiff.store.blocks import Block

Result = TypeVar("Result")


class Extractor:
    """A context in which the network is in evaluation mode, on its device and in its precision.

    Use it within `modes.exact_float32`. Once it ends, the network is as it was.

    Args:
        dtype: "float32" widens weights of 16 bits, and "own" leaves them as they are.
        scores: reads the network's own scores from its result, if blocks are to hold them.
        observer: sees the positions of each layer before they are pooled, but not in the dry run.
    """

    def __init__(
        self,
        caller: BatchCaller,
        declared: Declaration,
        pool: Pool | Mapping[str, Pool] = "mean",
        dtype: str = "float32",
        scores: Scores | None = None,
        observer: PositionObserver | None = None,
    ) -> None:
        check_choice("dtype", dtype, DTYPES)
        self._caller, self._declared, self._observer = caller, declared, observer
        self._pool, self._dtype, self._scores = pool, dtype, scores
        root = caller.network if declared.root is None else declared.root
        self._modules = ModuleTable.of(root, caller.network if declared.whole_output else root)
        self._weights = weight_types(caller.module)
        self._planned: dict[tuple[str, ...], tuple[BatchCaller, PlanBuilder]] = {}
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        self._undo.enter_context(evaluation_mode(self._caller.module, self._caller.device))
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def plan(self, inputs: Any, layers: Sequence[str]) -> ExtractionPlan:
        """Make the dry run for these layers on these inputs, unless it has been made."""
        if tuple(layers) not in self._planned:
            self._planned[tuple(layers)] = self._plan(inputs, layers)
        return self._planned[tuple(layers)][1].plan

    def extract(self, inputs: Any, ids: np.ndarray, layers: Sequence[str]) -> Block:
        """Read these layers for a batch of preprocessed inputs."""
        self.plan(inputs, layers)
        caller, builder = self._planned[tuple(layers)]
        call = caller.make_call(inputs)
        plan, masks = builder.plan_batch(call)
        return run_plan(plan, self._modules, call, masks, ids, self._scores, self._observer)

    def survey(self, inputs: Any, brief: bool = False) -> list[SurveyedLayer]:
        """List each call of a module on these inputs, and how it would be read."""
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            return self._in_precision(
                lambda caller: survey_layers(caller, inputs, self._declared, self._weights, brief),
            )

    def outline(self, inputs: Any, leave_out: str | None = None) -> Outline:
        """Note which modules run on these inputs, and which of them are the network's blocks."""
        root = self._modules.by_path[""]
        return outline_network(
            self._caller.network, root, self.survey(inputs, brief=True), leave_out
        )

    def _plan(self, inputs: Any, layers: Sequence[str]) -> tuple[BatchCaller, PlanBuilder]:
        whole, modules = self._caller, self._modules
        # Scores come from the whole network's result.
        part = whole.network if self._scores else choose_part_to_run(whole, modules, inputs, layers)

        def plan(typed: BatchCaller) -> tuple[BatchCaller, PlanBuilder]:
            caller = replace(typed, network=part)
            call, declared = caller.make_call(inputs), self._declared
            builder = plan_layers(whole, modules, declared, call, layers, self._pool, self._weights)
            return caller, builder

        return self._in_precision(plan)

    def _in_precision(self, first_run: Callable[[BatchCaller], Result]) -> Result:
        """Set the precision, which holds until the context ends, and make the first run in it."""
        module = self._caller.module

        def run() -> Result:
            return first_run(replace(self._caller, dtype=input_type(module)))

        halves = {"float16", "bfloat16"} & set(self._weights)
        if not halves or self._dtype == "own":
            return run()
        if not can_widen(module):
            warn(
                f"The model runs in {min(halves)}, since offloaded or quantised weights cannot be "
                'cast to float32. Pass dtype="own" to say that this is meant.'
            )
            return run()
        widening = self._undo.enter_context(ExitStack())
        widening.enter_context(widened_to_float32(module))
        try:
            return run()
        except RuntimeError as error:
            # A network that casts its own inputs runs only with the weights that it has.
            if "type" not in str(error):
                raise
        widening.close()
        return run()
