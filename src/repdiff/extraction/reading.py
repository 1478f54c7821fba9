"""The encoder for any layers of any torch module."""

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch
from torch import nn

from repdiff.errors import InputError, ReliabilityWarning, check_choice, warn
from repdiff.extraction.batches import Feeder
from repdiff.extraction.dry_run import DryRun, on_a_few
from repdiff.extraction.heads import head_of
from repdiff.extraction.masks import is_decoders
from repdiff.extraction.modes import (
    DTYPES,
    can_widen,
    checked_device,
    evaluating,
    exactly,
    input_type,
    weight_types,
    widened,
    without_trace,
)
from repdiff.extraction.names import OUTPUT, LayerRef, resolve_taps
from repdiff.extraction.padding import Padding
from repdiff.extraction.passes import Pass
from repdiff.extraction.pooling import IN_PLACE, Pool, pools_of
from repdiff.extraction.reader import Reader
from repdiff.extraction.recording import trace
from repdiff.extraction.scores import Scores
from repdiff.extraction.texts import by_length
from repdiff.samples.batch import Batch
from repdiff.store.features import Block


@dataclass
class TorchExtractor:
    """The model is as it was again once the blocks have ended or are closed.

    Attributes:
        prepare: turns a batch's inputs into what the model takes.
        part: the submodule from which layers are named, if not from the whole model.
        whole_output: `output` is the whole model's all the same.
        head: the layer whose input is `penultimate`, where that need not be found.
        feeder: calls the model. Without one, it runs where it is.
        scores: reads the model's own scores from its result, if blocks are to hold them.
        dtype: `float32`, or `own` to leave its weights as they are.
        fixed_padding: the model was trained on inputs of one length, and must see their padding.
        advance: is told how many more samples have been read.
        guard: encloses the work on each batch.
        modes: so does this, since torch's modes would otherwise hold for the caller between blocks.
            Only a caller that is within `exactly` throughout can do without.
    """

    model: nn.Module
    prepare: Callable[[Any], Any] = lambda inputs: inputs
    part: nn.Module | None = None
    head: str | None = None
    scores: Scores | None = None
    pool: Pool | Mapping[str, Pool] = "mean"
    feeder: Feeder | None = None
    guard: Callable[[], AbstractContextManager[Any]] = nullcontext
    modes: Callable[[torch.device], AbstractContextManager[Any]] = exactly
    dtype: str = "float32"
    whole_output: bool = False
    fixed_padding: bool = False
    advance: Callable[[int], Any] = lambda samples: None

    def blocks(self, batches: Iterable[Batch], layers: Sequence[str]) -> Generator[Block]:
        feeder = self._feeder()
        ready: list[tuple[Reader, Callable[[Any], Pass]]] = []

        def read(batch: Batch) -> Block:
            with self.guard(), self.modes(feeder.device):
                inputs = self.prepare(batch.inputs)
                if not ready:
                    needed = self._enough_for(feeder, inputs, layers)
                    ready.append(self._tried(state, needed, inputs, partial(self._named, layers)))
                reader, as_pass = ready[0]
                block = reader.block(as_pass(inputs), batch.rows)
            self.advance(len(batch.rows))
            return block

        pools = self.pool.values() if isinstance(self.pool, Mapping) else [self.pool]
        in_order = any(pool in (*IN_PLACE, "positions") for pool in pools)
        with evaluating(self.model, feeder.device), ExitStack() as state:
            yield from map(read, batches) if in_order else by_length(batches, read)

    def survey(self, inputs: Any) -> list[tuple[LayerRef, tuple[int, ...] | None, dict[str, str]]]:
        """Each call of a module, its shape for one sample, and how it would be read, if at all."""
        feeder, taps = self._feeder(), list[LayerRef]()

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
            evaluating(self.model, feeder.device),
            self.modes(feeder.device),
            warnings.catch_warnings(action="ignore", category=ReliabilityWarning),
            ExitStack() as state,
        ):
            reader, _ = self._tried(state, feeder, self.prepare(inputs), every_call)
        trial = reader.trial
        return [
            (tap, trial.shape_of(tap), reader.taken(tap) if tap in trial.pools else {})
            for tap in taps
        ]

    def _feeder(self) -> Feeder:
        check_choice("dtype", self.dtype, DTYPES)
        return self.feeder or Feeder(self.model, checked_device(self.model))

    def _named(self, layers: Sequence[str], one: Pass) -> DryRun:
        part = self.model if self.part is None else self.part
        head = cache(lambda: self.head or on_a_few(one, partial(head_of, self.model, part)))
        taps = resolve_taps(part, layers, head, self.model if self.whole_output else part)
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
            padding = Padding(trial, trying, self.fixed_padding)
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
            encoder, part = model.get_encoder(), model if self.part is None else self.part
            taps = resolve_taps(part, layers, lambda: None, model)
            if {tap.target for tap in taps} <= set(encoder.modules()):
                return replace(feeder, model=encoder)
            name = next(name for name, module in part.named_modules() if module is encoder)
            raise InputError(
                f"The batch has no input for the decoder, and the model fails ({error}). Name the "
                f"layer {name!r} or layers within it, or put decoder_input_ids into each batch."
            ) from error
        return feeder
