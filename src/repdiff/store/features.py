"""Feature stores: an array for each layer, with one row for each of `sample_ids`."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import zarr

from repdiff.atomic import atomic
from repdiff.errors import InputError
from repdiff.overwriting import check_folder, check_replaceable
from repdiff.store.blocks import Block, check_shapes
from repdiff.store.zarrs import (
    CHUNK_BYTES,
    SAMPLE_IDS,
    array_of,
    is_ours,
    new_rows,
    new_store,
    open_store,
    put_rows,
    read_rows,
)

FEATURES = "features"
_NOT_OUR_STORE = "What is not a store of repdiff's stays. Choose another path."


class FeatureWriter:
    """Appends blocks to a store, and holds about one chunk of each layer. See `open_writer`."""

    def __init__(
        self, group: zarr.Group, rows: int | None, named: bool, scores: str | None
    ) -> None:
        self._group, self._rows, self._named, self._scores = group, rows, named, scores
        self._layers: dict[str, _LayerWriter] = {}
        self._ids: list[np.ndarray] = []

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each layer's array, once the store is finished."""
        return {name: layer.array.shape for name, layer in self._layers.items()}

    def append(self, block: Block) -> None:
        """Add the block's layers. Its `outputs` are not stored, and not held on to."""
        self._ids.append(block.ids)
        for name in block.layers if self._named else [*block.layers][-1:]:
            if name not in self._layers:
                stored_as = _array_name(name) if self._named else FEATURES
                self._layers[name] = _LayerWriter(self._group, name, stored_as, self._rows)
            layer = self._layers[name]
            layer.add(block.layers[name], block.ids, name == self._scores)
            if block.taken and name in block.taken:
                layer.attributes["taken"] = dict(block.taken[name])
            layer.attributes.update((block.attributes or {}).get(name, {}))

    def _finish(self) -> None:
        _put_ids(self._group, self._ids, self._rows)
        for layer in self._layers.values():
            layer.write(layer.count)
            if layer.attributes:
                layer.array.attrs.update(layer.attributes)
        if self._named:
            self._group.attrs["layers"] = {n: layer.stored_as for n, layer in self._layers.items()}


@contextmanager
def open_writer(
    path: Path,
    provenance: Mapping[str, Any],
    rows: int | None = None,
    *,
    named: bool = True,
    scores: str | None = None,
) -> Iterator[FeatureWriter]:
    """Yield the writer of a new store, which appears at `path` if the block ends without an error.

    Args:
        rows: how many will come. A large store then gets larger chunks instead of more files.
        named: store each layer under its name, and not only the last one as `features`.
        scores: a layer of scores of classes, in which −inf masks a class and is no fault.
    """
    with new_store(path, FEATURES, provenance) as group:
        writer = FeatureWriter(group, rows, named, scores)
        yield writer
        writer._finish()


def write_blocks(
    path: Path,
    blocks: Iterable[Block],
    provenance: Mapping[str, Any],
    rows: int | None = None,
    *,
    named: bool = True,
) -> dict[str, tuple[int, ...]]:
    """Stream blocks into a new store as `open_writer` does, and return the layers' shapes."""
    with open_writer(path, provenance, rows, named=named) as writer:
        for block in blocks:
            writer.append(block)
    return writer.shapes


def read_features(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read the features and the sample ids of a store into memory."""
    store = open_store(path, FEATURES)
    return read_rows(array_of(store, FEATURES)), read_rows(array_of(store, SAMPLE_IDS))


def open_layers(path: Path) -> dict[str, zarr.Array]:
    """Open the array of each layer of a whole store, in the order in which they were asked for."""
    store = open_store(path, FEATURES)
    attributes: Mapping[str, Any] = store.attrs
    return {layer: array_of(store, name) for layer, name in attributes["layers"].items()}


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield where to write a store for `path`. An older one goes only once the new one is whole."""

    def check() -> None:
        check_folder(path.parent)
        check_replaceable([path], _is_our_store, remedy=_NOT_OUR_STORE)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another path, or pass overwrite=True.")

    check()
    with atomic(path) as partial:
        yield partial
        check()
        if path.exists():
            shutil.rmtree(path)


@dataclass
class _LayerWriter:
    """Holds the rows of one layer until they fill a chunk of its array."""

    group: zarr.Group
    name: str
    stored_as: str
    rows: int | None
    count: int = 0
    written: int = 0
    held: list[np.ndarray] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def array(self) -> zarr.Array:
        shape = (self.rows or self.count, *self.held[0].shape[1:])
        return new_rows(self.group, self.stored_as, shape, self.held[0].dtype)

    def add(self, block: np.ndarray, ids: np.ndarray, masked: bool) -> None:
        self._check(np.where(block == -np.inf, 0, block) if masked else block, ids)
        self.held.append(block)
        self.count += len(block)
        # In a stream of unknown length, the size of a chunk is open until there is a whole one.
        if self.rows or self.count >= CHUNK_BYTES // block[0].nbytes:
            self.write(self.count - self.count % self.array.chunks[0])

    def write(self, end: int) -> None:
        if end > self.array.shape[0]:
            self.array.resize((end, *self.array.shape[1:]))
        if due := end - self.written:
            rows = np.concatenate(self.held)
            self.array[self.written : end] = rows[:due]
            self.held, self.written = [rows[due:].copy()], end

    def _check(self, block: np.ndarray, ids: np.ndarray) -> None:
        if len(block) != len(ids) or not block.size:
            raise InputError(
                f"{self.name} gave {len(block)} rows of shape {block.shape[1:]} for {len(ids)} "
                "sample ids. Check the ids, and that all layers have the same positions."
            )
        if self.held:
            check_shapes(self.name, self.held[0], block)
        if not np.isfinite(block).all():
            sample = ids[np.argwhere(~np.isfinite(block))[0, 0]].item()
            raise InputError(
                f"{self.name} gives NaN or infinity for sample {sample!r}. Check that sample, the "
                "preprocessing and the weights."
            )


def _put_ids(group: zarr.Group, parts: list[np.ndarray], rows: int | None) -> None:
    if not parts:
        raise InputError("The loader gave no samples. A generator can be read only once.")
    ids = np.concatenate(parts)
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < len(ids):
        raise InputError(
            f"The sample id {distinct[counts > 1][0].item()!r} came more than once. Give each "
            "sample once, without a sampler that draws with replacement."
        )
    if rows not in (None, len(ids)):
        raise InputError(f"{len(ids)} rows of features came for {rows} samples. Check the model.")
    # Zarr has a standard for text of any length, and none for NumPy's padded kind.
    put_rows(group, SAMPLE_IDS, ids.astype("T") if ids.dtype.kind == "U" else ids)


def _array_name(layer: str) -> str:
    """Keep the layer's own name, as far as a folder within a Zarr group can have it."""
    name = quote(layer, safe="@[]" if os.name == "nt" else "@[]:")
    reserved = name in (SAMPLE_IDS, "zarr.json") or name.startswith(("__", "."))
    return f"%{ord(name[0]):02X}{name[1:]}" if reserved else name


def _is_our_store(path: Path) -> bool:
    """Whether it is a store of ours, to which nobody has added a file or an array."""
    try:
        group = zarr.open_group(str(path), mode="r")
    except (OSError, ValueError):
        return False
    attributes: Mapping[str, Any] = group.attrs
    written = {"zarr.json", *(name.partition("/")[0] for name in attributes.get("arrays", ()))}
    return is_ours(group) and {member.name for member in path.iterdir()} <= written
