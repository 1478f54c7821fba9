"""Running the models in step over the data."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.layers import Layer
from repdiff.models.layers import layers_to_read
from repdiff.models.model import Model, read_blocks
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.samples.batch import Batch
from repdiff.store.features import Block, join_blocks, open_layers, open_writer


@dataclass(frozen=True)
class ComparedModel:
    """`layers` are compared. The model's final layer is read in any case."""

    model: Model
    layers: Sequence[str]


def run(
    models: Mapping[str, ComparedModel],
    batches: Iterable[Batch],
    scratch: Path,
    advance: Callable[[int], Any],
    see: Callable[[Block, Block], None] | None,
) -> dict[str, dict[str, Layer]]:
    """Show each batch to every model, and keep their pooled layers on disk."""
    reads = {side: layers_to_read(x.model.info, x.layers) for side, x in models.items()}
    stores = {side: scratch / f"{side}.zarr" for side in models}
    with ExitStack() as state:
        writers = [state.enter_context(open_writer(path, {})) for path in stores.values()]
        # The models may share modules, which must return to how they were before any ran.
        for each in models.values():
            state.enter_context(each.model.evaluating())
        streams = [
            state.enter_context(
                closing(read_blocks(x.model, own, [*reads[side].values()], advance))
            )
            for (side, x), own in zip(models.items(), _for_each(batches, len(models)), strict=True)
        ]
        for blocks in _in_step(streams):
            for at, writer in enumerate(writers):
                writer.append(blocks[at])
            if see:
                see(*blocks)
            # They hold a language model's logits.
            blocks.clear()

    def layer(array: Any, name: str) -> Layer:
        source = open_input(array, name, "features")
        return Layer(pooled_rows(name, source.values, source.eps), array.attrs.get("taken", {}))

    arrays = {side: open_layers(path) for side, path in stores.items()}
    return {
        side: {
            name: layer(arrays[side][read], f"{name} of {each.model.info.name}")
            for name, read in reads[side].items()
        }
        for side, each in models.items()
    }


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
        held = [join_blocks([b], slice(n, None)) if len(b.ids) > n else None for b in blocks]
        blocks = [join_blocks([block], np.arange(n)) for block in blocks]
        yield blocks
