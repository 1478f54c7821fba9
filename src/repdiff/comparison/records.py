"""Records: what a model gives for each sample, whether it runs now or its outputs were saved."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from repdiff.comparison.positions import Positions, reduce_saved
from repdiff.extraction.names import OUTPUT
from repdiff.models.model import ModelInfo
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.rows import Rows
from repdiff.samples.dataset import Dataset
from repdiff.store.blocks import Block, join_blocks


@dataclass(frozen=True)
class RecordedLayer:
    """A layer's row for each sample.

    Attributes:
        taken: says which tensor it is, and how it was read.
        positions: what is kept of its tokens or pixels, if the rows were pooled from any.
    """

    rows: Rows
    taken: Mapping[str, str] = field(default_factory=dict)
    positions: Positions | None = None

    @property
    def pooling(self) -> str:
        return self.taken.get("pooling", "mean")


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
        mask = source.mask if source.values.ndim > 2 else None
        flat = pooled_rows(source.name, source.values, source.eps, order, "flatten", mask)
        if self.pool == "flatten" or source.values.ndim < 3:
            return {OUTPUT: RecordedLayer(flat)}
        rows = pooled_rows(source.name, source.values, source.eps, order, self.pool, mask)
        return {OUTPUT: RecordedLayer(rows, positions=reduce_saved(flat, source.values.shape[1:]))}


def describe_saved_outputs(source: Source) -> ModelInfo:
    """Say what saved outputs tell of their model: their shape, and any names of their columns."""
    return ModelInfo(
        source.name,
        classes=source.columns,
        classes_listed=source.listed,
        predicted=source.predicted,
        output_shape=source.values.shape[1:],
    )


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
