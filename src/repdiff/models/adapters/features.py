"""A file of features in the place of a model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from repdiff.models.spec import ModelSpec
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.rows import check_finite
from repdiff.samples.batch import Batch
from repdiff.samples.join import SampleIndex, look_up
from repdiff.store.features import Block

# The same for every width, so that the blocks of several layers hold the same samples.
_BLOCK_ROWS = 256


class FeatureFile:
    """It looks up the rows of a batch among `samples`, so a batch needs no inputs."""

    def __init__(self, spec: ModelSpec, samples: SampleIndex) -> None:
        self.spec, self.samples, self.source = spec, samples, cache(self._open)

    def blocks(self, batches: Iterable[Batch], layers: Sequence[str]) -> Iterator[Block]:
        # All at once, which lets the file's reader decode each of its chunks about once.
        rows = np.concatenate([batch.rows for batch in batches])
        streams = {layer: self._pooled(self.source(layer), rows) for layer in layers}
        for ids in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS)):
            yield Block(ids, {layer: next(stream) for layer, stream in streams.items()})

    def _open(self, layer: str) -> Source:
        spec, array = self.spec, self.spec.source["arrays"][layer]
        return open_input(f"{spec.file}:{array}" if array else spec.file, spec.key, "features")

    def _pooled(self, source: Source, rows: np.ndarray) -> Iterator[np.ndarray]:
        order = look_up(self.samples, source, rows)
        pooled = pooled_rows(source.name, source.values, source.eps, order, self.spec.pool)
        # The stored type tells later steps how finely the numbers were rounded.
        stored = source.values.dtype if source.values.dtype.kind == "f" else np.float64
        for start in range(0, pooled.count, _BLOCK_ROWS):
            block = pooled.read(start, min(start + _BLOCK_ROWS, pooled.count))
            check_finite(pooled, block, start)
            yield block.astype(stored, copy=False)
