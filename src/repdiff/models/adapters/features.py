"""A file of features in the place of a model."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.models.model import Model, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.rows import Rows, check_finite
from repdiff.samples.batch import Batch
from repdiff.samples.join import SampleIndex, look_up
from repdiff.store.blocks import Block

_BLOCK_ROWS = 256


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """The spec's `source` has the name of each layer's array, under "arrays"."""
    assert use.samples is not None
    return _FeatureFile(spec, replace(info, largest_batch=_BLOCK_ROWS), use.samples, use.splits)


def names_arrays(layers: Sequence[str], file: str) -> bool:
    """Decide whether `compare.layers` names arrays of this file, or is meant for networks only.

    It names arrays if the file has them all, or cannot be read without a name.
    """
    if (whole := _try_to_open(file)) is None:
        return True
    # After the name of a table, a colon would pick a column.
    return not whole.columns and all(_try_to_open(f"{file}:{layer}") for layer in layers)


class _FeatureFile:
    """Looks up the rows of a batch among the samples, so a batch needs no inputs."""

    def __init__(
        self, spec: ModelSpec, info: ModelInfo, samples: SampleIndex, splits: Sequence[np.ndarray]
    ) -> None:
        self.info, self._spec, self._samples = info, spec, samples
        self._splits = [pd.Index(rows) for rows in splits]
        self._source = cache(self._open)
        # A reader of a whole split decodes each of the file's chunks about once, in any order.
        self._split_reader = lru_cache(len(spec.source["arrays"]))(self._read_split)

    def evaluating(self) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, batch: Batch, layers: Sequence[str] = ()) -> Block:
        values = {layer: self._read(layer, batch.rows) for layer in layers}
        taken = {layer: self._describe(layer) for layer in layers}
        rounding = {layer: self._rounding(layer) for layer in layers}
        return Block(batch.rows, values, None, taken, rounding)

    def _open(self, layer: str) -> Source:
        spec, array = self._spec, self._spec.source["arrays"][layer]
        return open_input(f"{spec.file}:{array}" if array else spec.file, spec.title, "features")

    def _read(self, layer: str, rows: np.ndarray) -> np.ndarray:
        split, start = self._find_run(rows)
        reader = self._reader(layer, rows) if split is None else self._split_reader(layer, split)
        block = reader.read(start, start + len(rows))
        check_finite(reader, block, start)
        # The stored type tells later steps how finely the numbers were rounded.
        stored = self._source(layer).values.dtype
        return block.astype(stored if stored.kind == "f" else np.float64, copy=False)

    def _find_run(self, rows: np.ndarray) -> tuple[int | None, int]:
        """Find the split in which these rows follow each other, and the place of the first."""
        for split, index in enumerate(self._splits):
            places = index.get_indexer(pd.Index(rows))
            if places[0] >= 0 and (np.diff(places) == 1).all():
                return split, int(places[0])
        return None, 0

    def _read_split(self, layer: str, split: int) -> Rows:
        return self._reader(layer, self._splits[split].to_numpy())

    def _reader(self, layer: str, rows: np.ndarray) -> Rows:
        source = self._source(layer)
        order = look_up(self._samples, source, rows)
        return pooled_rows(source.name, source.values, source.eps, order, self._spec.pool)

    def _describe(self, layer: str) -> dict[str, str]:
        """Say what was taken, in the words that are used for a network's layers."""
        values = self._source(layer).values
        shape = values.shape[1:] or (1,)
        return {
            "tensor": self._spec.source["arrays"][layer] or "the file's features",
            "shape": " × ".join(map(str, shape)),
            "layout": {1: "features", 2: "tokens × features"}.get(len(shape), "channels first"),
            "pooling": self._spec.pool if len(shape) > 1 else "none",
            "mask": "none",
            "precision": str(values.dtype),
        }

    def _rounding(self, layer: str) -> dict[str, object]:
        source = self._source(layer)
        return {"eps": source.eps, "noise": None if source.noise is None else source.noise.tolist()}


def _try_to_open(given: str) -> Source | None:
    """Whatever is wrong with the file is reported when it is opened for its features."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return open_input(given, given, "features")
    except InputError:
        return None
