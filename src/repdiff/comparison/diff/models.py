"""Models that are ready to run: their layers, and their pass over the data."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.diff.drift import Layer
from repdiff.errors import InputError, suggest
from repdiff.extraction.blocks import Outline
from repdiff.extraction.modes import evaluating
from repdiff.extraction.names import OUTPUT, PENULTIMATE
from repdiff.extraction.reading import TorchExtractor
from repdiff.models.preprocessing import final_layer
from repdiff.models.resolve import ResolvedModel
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.samples.batch import Batch
from repdiff.store.features import Block, joined, open_layers, write_blocks


@dataclass(frozen=True)
class Model:
    """`layers` are compared. `final` is read in any case, and is known as `output`."""

    named: ResolvedModel
    encoder: TorchExtractor
    outline: Outline
    final: str
    layers: Sequence[str] = ()

    @property
    def read(self) -> dict[str, str]:
        """The layer behind each name."""
        return {name: name for name in self.layers} | {OUTPUT: self.final}


def outlined(named: ResolvedModel, encoder: TorchExtractor, kind: str, inputs: Any) -> Model:
    outline = Outline.of(encoder, inputs)
    if kind == "embedding":
        # A transformer's pooler stands beside its embedding, and is often not saved.
        ran = {k: layer for k, layer in outline.ran.items() if "pooler" not in k.split(".")}
        outline = replace(outline, ran=ran)
    return Model(named, encoder, outline, final_layer(named, encoder, kind))


def with_layers(models: Sequence[Model], patterns: Sequence[str] | None) -> list[Model]:
    """Each gets those of the layers that it has, or else its blocks and its output."""
    outlines = [model.outline for model in models]
    if patterns is None:
        blocks = [model.outline.up_to(model.final) for model in models]
        if outlines[-1].is_like(outlines[0]):
            blocks[-1] = blocks[0]
        return [
            replace(model, layers=[*(str(model.outline.ran[name]) for name in own), OUTPUT])
            for model, own in zip(models, blocks, strict=True)
        ]
    for pattern in patterns:
        if not any(outline.layers(pattern) for outline in outlines):
            known = {name: None for outline in outlines for name in outline.blocks}
            remedy = suggest(pattern, [*known, PENULTIMATE, OUTPUT])
            raise InputError(f"layers: neither model has a layer {pattern!r}. {remedy}")
    found = [[name for each in patterns for name in outline.layers(each)] for outline in outlines]
    for model, own in zip(models, found, strict=True):
        if not own:
            raise InputError(
                f"layers: {model.named.spec.name} has none of them. Add some of its own, such as "
                f"{', '.join([*model.outline.blocks[-2:], OUTPUT])}."
            )
    return [
        replace(m, layers=m.outline.in_order(own)) for m, own in zip(models, found, strict=True)
    ]


def run(
    models: Mapping[str, Model],
    batches: Iterable[Batch],
    scratch: Path,
    advance: Callable[[int], Any],
    see: Callable[[Block, Block], None] | None,
) -> dict[str, dict[str, Layer]]:
    """Show each batch to every model, and keep their pooled layers on disk."""

    def together(streams: Sequence[Iterator[Block]]) -> Iterator[Block]:
        for blocks in _in_step(streams):
            if see:
                see(*blocks)
            layers: dict[str, np.ndarray] = {}
            taken: dict[str, Mapping[str, str]] = {}
            for side, block in zip(models, blocks, strict=True):
                layers |= {_stored(name, side): x for name, x in block.layers.items()}
                taken |= {_stored(name, side): x for name, x in (block.taken or {}).items()}
            ids = blocks[0].ids
            # They hold a language model's logits.
            blocks.clear()
            del block
            yield Block(ids, layers, None, taken)

    with ExitStack() as state:
        streams = []
        for model, own in zip(models.values(), _for_each(batches, len(models)), strict=True):
            encoder = replace(model.encoder, advance=advance)
            assert encoder.feeder
            # The two may share modules, which must return to how they were before either ran.
            state.enter_context(evaluating(encoder.model, encoder.feeder.device))
            streams.append(encoder.blocks(own, list(model.read.values())))
        for stream in streams:
            state.enter_context(closing(stream))
        write_blocks(store := scratch / "layers.zarr", together(streams), {})
    arrays = open_layers(store)

    def layer(key: str, name: str) -> Layer:
        source = open_input(arrays[key], name, "features")
        about: Mapping[str, Any] = arrays[key].attrs
        return Layer(pooled_rows(name, source.values, source.eps), about["taken"])

    return {
        side: {
            name: layer(_stored(read, side), f"{name} of {model.named.spec.name}")
            for name, read in model.read.items()
        }
        for side, model in models.items()
    }


def _stored(layer: str, side: str) -> str:
    return f"{layer} of the {side} model"


def _for_each(batches: Iterable[Batch], readers: int) -> list[Iterator[Batch]]:
    """Like `itertools.tee`, which would hold on to dozens of batches that all have read."""
    source, queues = iter(batches), [deque[Batch]() for _ in range(readers)]

    def read(own: deque[Batch]) -> Iterator[Batch]:
        while True:
            if not own:
                if (batch := next(source, None)) is None:
                    return
                for queue in queues:
                    queue.append(batch)
            yield own.popleft()

    return [*map(read, queues)]


def _in_step(streams: Sequence[Iterator[Block]]) -> Iterator[list[Block]]:
    """Blocks of the same samples, from streams that may cut them in different places."""
    held: list[Block | None] = [None] * len(streams)
    while True:
        blocks = [*filter(None, (b or next(s, None) for b, s in zip(held, streams, strict=True)))]
        if not blocks:
            return
        n = min(len(block.ids) for block in blocks)
        held = [joined([b], slice(n, None)) if len(b.ids) > n else None for b in blocks]
        blocks = [joined([block], np.arange(n)) for block in blocks]
        yield blocks
