"""The record of a model that runs now. Only this kind of record needs Zarr."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.live_positions import PositionLog
from repdiff.comparison.records import RecordedLayer
from repdiff.errors import error_context
from repdiff.extraction.names import OUTPUT
from repdiff.models.layers import layers_to_read
from repdiff.models.model import Model, ShowsPositions, read_blocks
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.store.blocks import Block
from repdiff.store.features import open_layers, open_writer


@dataclass(frozen=True)
class LiveRecord:
    """A model that runs while its stream is read, and keeps its pooled layers in `store`.

    `advance` is told how many more samples it has read. If it runs `with_head`, its logits may
    mask a class with −inf. That stays in the output if it `gives_scores`, and elsewhere is 0.
    """

    model: Model
    compared: Sequence[str]
    batches: Iterable[Batch]
    store: Path
    advance: Callable[[int], Any]
    gives_scores: bool = False
    with_head: bool = False

    @cached_property
    def _positions(self) -> PositionLog:
        return PositionLog(self.store.with_suffix(".sketches"))

    @contextmanager
    def stream(self) -> Iterator[Iterator[Block]]:
        layers = list(layers_to_read(self.model.info, self.compared).values())
        model = self.model
        scores = model.info.final_layer if self.gives_scores else None
        if isinstance(model, ShowsPositions):
            model = model.observed_by(self._positions)
        with (
            open_writer(self.store, {}, scores=scores) as writer,
            # Two models may share modules, so each is held from before either runs.
            model.evaluating(),
            closing(read_blocks(model, self.batches, layers, self.advance)) as blocks,
        ):

            def store(block: Block) -> Block:
                with error_context(self.model.info.name):
                    writer.append(self._without_masks(block, scores) if self.with_head else block)
                return block

            yield map(store, blocks)

    def _without_masks(self, block: Block, scores: str | None) -> Block:
        """A layer of another width than the output holds no logits, and its −inf is a fault."""
        info = self.model.info
        widths = (info.output_shape or ())[-1:]
        unmasked = {
            name: np.where(rows == -np.inf, 0, rows)
            for name, rows in block.layers.items()
            if name != scores and (name == OUTPUT or rows.shape[1:] == widths)
        }
        return block._replace(layers={**block.layers, **unmasked})

    def open_layers(self, data: Dataset) -> dict[str, RecordedLayer]:
        arrays, layers = open_layers(self.store), {}
        for name, stored_as in layers_to_read(self.model.info, self.compared).items():
            source = open_input(arrays[stored_as], f"{name} of {self.model.info.name}", "features")
            rows = pooled_rows(f"{name} of {self.model.info.name}", source.values, source.eps)
            attributes: Mapping[str, Any] = arrays[stored_as].attrs
            positions = self._positions.open(stored_as)
            layers[name] = RecordedLayer(rows, attributes.get("taken", {}), positions)
        return layers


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
