"""Zarr arrays and groups, of format 2 or 3: ours, which are checked to be whole, and others'."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.codecs import ShardingCodec
from zarr.core.metadata import ArrayV3Metadata
from zarr.core.sync import sync
from zarr.storage import LocalStore

from repdiff.errors import InputError
from repdiff.readers.location import Location
from repdiff.readers.members import chosen_key, pick
from repdiff.readers.source import LazyArray, Source, as_ids
from repdiff.readers.unfilled_arrays import check_stored_chunks
from repdiff.store import zarrs
from repdiff.store.blocks import PADDED


def node_at(where: Location) -> zarr.Array | zarr.Group:
    """Open the array or group in a folder."""
    try:
        return zarr.open(LocalStore(where.path, read_only=True), mode="r")
    except zarr.errors.NodeNotFoundError as error:
        raise InputError(
            f"{where.path} is a folder, but not a Zarr array or group. Name a file in it."
        ) from error


def from_node(node: zarr.Array | zarr.Group, where: Location | None = None) -> Source:
    """Wrap an open Zarr array, or the array of an open group that `where` picks."""
    on_disk = node.store.root / node.path if isinstance(node.store, LocalStore) else None
    where = where or Location(on_disk or Path(str(node.store_path)))
    if isinstance(node, zarr.Array):
        values, ids = lazy_zarr(where, node), zarrs.sample_ids(node)
        source = pick(where, {"": ()}, lambda _: values)
        return source if ids is None else replace(source, ids=as_ids(ids))
    if finished := zarrs.is_ours(node) and on_disk is not None:
        node = zarrs.open_store(on_disk, str(node.attrs["repdiff"]))
    members = sorted(node.members(max_depth=None), key=lambda item: item[0])
    arrays = {key: member for key, member in members if isinstance(member, zarr.Array)}
    if not finished and any(zarrs.is_ours(arrays[key]) for key in arrays if "/" not in key):
        raise InputError(f"{where.path} is not a finished repdiff store on disk. Make it again.")
    attributes: Mapping[str, Any] = node.attrs
    if finished and "layers" in attributes:
        # A layer's name may hold what the name of its array may not.
        layers = attributes["layers"]
        return from_node(arrays[layers[chosen_key(where, list(layers), ())]], Location(where.path))
    shapes = {key: array.shape for key, array in arrays.items()}
    return pick(where, shapes, lambda key: lazy_zarr(where, arrays[key]))


def lazy_zarr(name: object, array: zarr.Array) -> LazyArray:
    """Wrap a Zarr array. A missing chunk is an error in ours, and may be one in any other."""
    zarrs.check_chunks(array)
    step = array.chunks[0] if array.ndim else 1
    values = LazyArray(array.shape, np.dtype(array.dtype), partial(zarrs.read_rows, array), step)
    if zarrs.is_ours(array):
        return _in_usual_layout(replace(values, padded=PADDED in array.attrs), array.attrs)
    if not array.ndim or not array.size:
        return values
    # Format 2 may have no fill value, and then reads zeros.
    values = replace(values, fill=array.fill_value or values.dtype.type(), chunked=True)
    stored = sync(_chunks_in_shards(array)) if array.shards else array.nchunks_initialized
    return check_stored_chunks(name, values, stored, array.nchunks, step)


def _in_usual_layout(values: LazyArray, attributes: Mapping[str, Any]) -> LazyArray:
    """Move the axes of an unpooled layer to (n, tokens, features) or (n, channels, ...)."""
    axes = attributes.get("taken", {}).get("layout", "").split(" × ")
    if values.ndim < 3 or "channels" not in axes:
        return values
    move = partial(
        np.moveaxis, source=1 + axes.index("channels"), destination=2 if values.ndim == 3 else 1
    )
    shape = move(np.broadcast_to(0, values.shape)).shape
    return replace(values, shape=shape, read=lambda rows: move(values.read(rows)))


async def _chunks_in_shards(array: zarr.Array) -> int:
    """Count the stored chunks from each shard's index. Zarr's own count takes shards for full."""
    assert array.shards
    assert isinstance(array.metadata, ArrayV3Metadata)
    codec = next(each for each in array.metadata.codecs if isinstance(each, ShardingCodec))
    slots = math.prod(grid := np.floor_divide(array.shards, array.chunks))
    # An offset and a length for each chunk, all ones if it is absent, and perhaps a checksum.
    size = 16 * int(slots) + 4 * (len(codec.index_codecs) - 1)
    # It is an enum in zarr 3.1, and text in 3.5.
    first = getattr(codec.index_location, "value", codec.index_location) == "start"
    part = RangeByteRequest(0, size) if first else SuffixByteRequest(size)
    stored = 0
    for shard in np.ndindex(*np.ceil(np.divide(array.shape, array.shards)).astype(int)):
        path = array.store_path / array.metadata.encode_chunk_key(shard)
        if (index := await path.get(byte_range=part)) is not None:
            offsets = np.frombuffer(index.to_bytes(), np.int64, 2 * slots)[::2]
            # A shard at the edge has slots beyond the array.
            inside = map(slice, array.cdata_shape - grid * shard)
            stored += int(np.sum(offsets.reshape(grid)[tuple(inside)] != -1))
    return stored
