"""Records: what a model gives for each sample, whether it runs now or its outputs were saved."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from repdiff.extraction.names import OUTPUT
from repdiff.models.layers import layers_to_read
from repdiff.models.model import Model, ModelInfo, read_blocks
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.rows import Rows
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.store.features import Block, join_blocks, open_layers, open_writer


@dataclass(frozen=True)
class RecordedLayer:
    """A layer's row for each sample. `taken` says which tensor it is, and how it was read."""

    rows: Rows
    taken: Mapping[str, str] = field(default_factory=dict)


class Record(Protocol):
    """One model's side of a comparison. First its blocks are read, and then its layers."""

    @property
    def compared(self) -> Sequence[str]:
        """The names of the layers to compare, in the order in which they run."""

    def stream(self) -> AbstractContextManager[Iterator[Block]]:
        """Give the model's blocks once, for outputs that are too large to store."""

    def open_layers(self, data: Dataset) -> dict[str, RecordedLayer]:
        """Open the compared layers and `output`, with their rows in the order of `data`."""


@dataclass(frozen=True)
class SavedRecord:
    """Outputs that a user saved. `pool` turns those with more than two axes into rows."""

    source: Source
    pool: str
    compared: Sequence[str] = (OUTPUT,)

    def stream(self) -> AbstractContextManager[Iterator[Block]]:
        return nullcontext(iter(()))

    def open_layers(self, data: Dataset) -> dict[str, RecordedLayer]:
        source, order = self.source, data.rows_in(self.source, named=False)
        rows = pooled_rows(source.name, source.values, source.eps, order, self.pool)
        return {OUTPUT: RecordedLayer(rows)}


@dataclass(frozen=True)
class LiveRecord:
    """A model that runs while its stream is read, and keeps its pooled layers in `store`.

    `advance` is told how many more samples it has read.
    """

    model: Model
    compared: Sequence[str]
    batches: Iterable[Batch]
    store: Path
    advance: Callable[[int], Any]

    @contextmanager
    def stream(self) -> Iterator[Iterator[Block]]:
        layers = list(layers_to_read(self.model.info, self.compared).values())
        with (
            open_writer(self.store, {}) as writer,
            # Two models may share modules, so each is held from before either runs.
            self.model.evaluating(),
            closing(read_blocks(self.model, self.batches, layers, self.advance)) as blocks,
        ):

            def store(block: Block) -> Block:
                writer.append(block)
                return block

            yield map(store, blocks)

    def open_layers(self, data: Dataset) -> dict[str, RecordedLayer]:
        arrays, layers = open_layers(self.store), {}
        for name, stored_as in layers_to_read(self.model.info, self.compared).items():
            source = open_input(arrays[stored_as], f"{name} of {self.model.info.name}", "features")
            rows = pooled_rows(f"{name} of {self.model.info.name}", source.values, source.eps)
            attributes: Mapping[str, Any] = arrays[stored_as].attrs
            layers[name] = RecordedLayer(rows, attributes.get("taken", {}))
        return layers


def describe_saved_outputs(source: Source) -> ModelInfo:
    """Say what saved outputs tell of their model: their shape, and any names of their columns."""
    return ModelInfo(source.name, classes=source.columns, output_shape=source.values.shape[1:])


def share_batches(batches: Iterable[Batch], readers: int) -> list[Iterator[Batch]]:
    """Read batches once for several models. `itertools.tee` would hold on to dozens of them."""
    source, queues = iter(batches), [deque[Batch]() for _ in range(readers)]

    def read(own: deque[Batch]) -> Iterator[Batch]:
        while True:
            if not own:
                if (batch := next(source, None)) is None:
                    return
                for queue in queues:
                    queue.append(batch)
            yield own.popleft()

    return list(map(read, queues))


def read_in_step(records: Sequence[Record], visit: Callable[..., None]) -> None:
    """Read all records' streams to their end, and call `visit` with blocks of the same samples.

    Streams may cut their blocks in different places. A record with an empty stream is left out.
    """
    with ExitStack() as opened:
        streams = [opened.enter_context(record.stream()) for record in records]
        held: list[Block | None] = [None] * len(streams)
        while True:
            ahead = (rest or next(stream, None) for rest, stream in zip(held, streams, strict=True))
            if not any(blocks := list(ahead)):
                return
            count = min(len(block.ids) for block in blocks if block)
            visit(*(join_blocks([block], np.arange(count)) for block in blocks if block))
            held = [_rest_of(block, count) for block in blocks]
            # They may hold a language model's logits, which must go before the next pass.
            del blocks


def _rest_of(block: Block | None, count: int) -> Block | None:
    return join_blocks([block], slice(count, None)) if block and len(block.ids) > count else None
