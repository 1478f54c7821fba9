"""The encoder for any layers of any torch module."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from repdiff.errors import InputError, ReliabilityWarning, check_choice, warn
from repdiff.extraction.batches import Feeder
from repdiff.extraction.calls import Pass
from repdiff.extraction.executor import Reader
from repdiff.extraction.hooks import trace
from repdiff.extraction.infer.dry_run import DryRun, on_a_few
from repdiff.extraction.infer.head import head_of
from repdiff.extraction.infer.padding import Padding
from repdiff.extraction.masks import is_decoders
from repdiff.extraction.modes import (
    DTYPES,
    can_widen,
    evaluating,
    input_type,
    weight_types,
    widened,
    without_trace,
)
from repdiff.extraction.names import OUTPUT, LayerRef, resolve_taps
from repdiff.extraction.plan import Declaration
from repdiff.extraction.pooling import Pool, pools_of
from repdiff.extraction.scores import Scores
from repdiff.store.features import Block


class Extractor:
    """Reads layers within a `with` block, after which the model is as it was."""

    def __init__(
        self,
        feeder: Feeder,
        declared: Declaration,
        pool: Pool | Mapping[str, Pool] = "mean",
        dtype: str = "float32",
        scores: Scores | None = None,
    ) -> None:
        check_choice("dtype", dtype, DTYPES)
        self.feeder, self.model, self.declared = feeder, feeder.model, declared
        self.pool, self.dtype, self.scores = pool, dtype, scores
        self._ready: dict[tuple[str, ...], tuple[Reader, Callable[[Any], Pass]]] = {}
        self._state = ExitStack()

    def __enter__(self) -> "Extractor":
        self._state.enter_context(evaluating(self.model, self.feeder.device))
        return self

    def __exit__(self, *error: object) -> None:
        self._state.close()

    def extract(self, inputs: Any, ids: np.ndarray, layers: Sequence[str]) -> Block:
        if tuple(layers) not in self._ready:
            needed = self._enough_for(self.feeder, inputs, layers)
            state = self._state.enter_context(ExitStack())
            begin = partial(self._named, layers)
            self._ready[tuple(layers)] = self._tried(state, needed, inputs, begin)
        reader, as_pass = self._ready[tuple(layers)]
        return reader.block(as_pass(inputs), ids)

    def survey(self, inputs: Any) -> list[tuple[LayerRef, tuple[int, ...] | None, dict[str, str]]]:
        """Each call of a module, its shape for one sample, and how it would be read, if at all."""
        feeder, taps = self.feeder, list[LayerRef]()

        def every_call(one: Pass) -> DryRun:
            calls, _ = on_a_few(one, lambda some: trace(self.model, some.run))
            totals, seen = Counter(call.name for call in calls), Counter[str]()
            taps.clear()
            for name, *_ in calls:
                seen[name] += 1
                label = (name or OUTPUT) + f"@{seen[name]}" * (totals[name] > 1)
                taps.append(LayerRef(label, name, self.model.get_submodule(name), seen[name]))
            return DryRun(self.model, dict.fromkeys(taps, "mean"), one, lenient=True)

        with (
            warnings.catch_warnings(action="ignore", category=ReliabilityWarning),
            ExitStack() as state,
        ):
            reader, _ = self._tried(state, feeder, inputs, every_call)
        trial = reader.trial
        return [
            (tap, trial.shape_of(tap), reader.taken(tap) if tap in trial.pools else {})
            for tap in taps
        ]

    def _named(self, layers: Sequence[str], one: Pass) -> DryRun:
        part = self.model if self.declared.root is None else self.declared.root
        head = cache(
            lambda: self.declared.head or on_a_few(one, partial(head_of, self.model, part))
        )
        taps = resolve_taps(part, layers, head, self.model if self.declared.whole_output else part)
        return DryRun(self.model, pools_of(taps, self.pool), one)

    def _tried(
        self, state: ExitStack, feeder: Feeder, inputs: Any, begin: Callable[[Pass], DryRun]
    ) -> tuple[Reader, Callable[[Any], Pass]]:
        """Settle the precision, which then holds until `state` ends, and try the model in it."""
        weights = weight_types(self.model)
        trying = partial(without_trace, self.model, feeder.device)

        def attempt() -> tuple[Reader, Callable[[Any], Pass]]:
            as_pass = partial(feeder.as_pass, dtype=input_type(self.model))
            with trying():
                trial = begin(one := as_pass(inputs))
            padding = Padding(trial, trying, self.declared.fixed_padding)
            return Reader(padding, one, weights, self.scores), as_pass

        halves = {"float16", "bfloat16"} & set(weights)
        if halves and self.dtype == "float32" and not can_widen(self.model):
            warn(
                f"The model runs in {min(halves)}, since offloaded or quantised weights cannot be "
                'cast to float32. Pass dtype="own" to say that this is meant.'
            )
        elif halves and self.dtype == "float32":
            state.enter_context(widened(self.model))
            try:
                return attempt()
            except RuntimeError as error:
                # A model that casts its own inputs runs only with the weights that it has.
                if "type" not in str(error):
                    raise
                state.close()
        return attempt()

    def _enough_for(self, feeder: Feeder, inputs: Any, layers: Sequence[str]) -> Feeder:
        """An encoder-decoder with no input for its decoder can still give its encoder's layers."""
        model: Any = self.model
        two_sided = any(is_decoders(parameter.name) for parameter in feeder.parameters)
        if feeder.forward or self.scores or not (two_sided and hasattr(model, "get_encoder")):
            return feeder
        one = feeder.as_pass(inputs, input_type(model))
        try:
            with without_trace(model, feeder.device):
                if not any(map(is_decoders, one.tensors)):
                    on_a_few(one, Pass.run)
        except ValueError as error:
            encoder, part = (
                model.get_encoder(),
                model if self.declared.root is None else self.declared.root,
            )
            taps = resolve_taps(part, layers, lambda: None, model)
            if {tap.target for tap in taps} <= set(encoder.modules()):
                return replace(feeder, model=encoder)
            name = next(name for name, module in part.named_modules() if module is encoder)
            raise InputError(
                f"The batch has no input for the decoder, and the model fails ({error}). Name the "
                f"layer {name!r} or layers within it, or put decoder_input_ids into each batch."
            ) from error
        return feeder
