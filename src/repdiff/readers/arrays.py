"""Tensors, and files of NumPy, torch and safetensors. Files are memory-mapped and run no code."""

import json
import math
import pickle
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from repdiff.errors import InputError
from repdiff.readers.location import Location
from repdiff.readers.members import pick
from repdiff.readers.source import Array, LazyArray, Source, check_held
from repdiff.readers.sparse import from_sparse, from_sparse_tensor

# A compressed member is unpacked in memory up to the first size, and on disk up to the second.
IN_MEMORY_BYTES = 64 << 20
MOST_UNPACKED_BYTES = 64 << 30
# torch cannot map the format that it wrote before version 1.6.
MOST_LEGACY_BYTES = 4 << 30
_DEEPEST = 8
_SAFETENSORS_TYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}

Order = Literal["C", "F"]


def open_npy(where: Location) -> Source:
    """Open the array of a .npy file."""
    with where.path.open("rb") as file:
        return pick(
            where, {"": ()}, lambda _: _memory_map(file, where.path.stat().st_size, str(where))
        )


def open_npz(where: Location) -> Source:
    """Open a member of a .npz file, or the sparse matrix that SciPy saved as one."""
    with zipfile.ZipFile(where.path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if where.key is None and {"format", "shape", "data"} <= set(keys):
            return Source.of(where, _load_sparse(where, archive))
        shapes, pickled = {}, dict[str, int]()
        for key in keys:
            with archive.open(entry := archive.getinfo(f"{key}.npy")) as stream:
                shapes[key], _, dtype = _parse_header(stream)
            pickled |= {key: entry.CRC} if dtype.hasobject else {}
        return pick(where, shapes, lambda key: _open_member(where, archive, key), pickled)


def _load_sparse(where: Location, archive: zipfile.ZipFile) -> LazyArray:
    from scipy.sparse import load_npz

    check_held(sum(entry.file_size for entry in archive.infolist()) // 8, where)
    return from_sparse(load_npz(where.path), str(where))


def _open_member(where: Location, archive: zipfile.ZipFile, key: str) -> np.ndarray:
    """Read a small member of a .npz file into memory, and memory-map a large one."""
    entry, name = archive.getinfo(f"{key}.npy"), f"{where.path}:{key}"
    if entry.file_size <= IN_MEMORY_BYTES:
        with archive.open(entry) as stream:
            shape, order, dtype = _read_header(stream, entry.file_size, name)
            return np.frombuffer(stream.read(), dtype, math.prod(shape)).reshape(shape, order=order)
    if entry.compress_type == zipfile.ZIP_STORED:
        with where.path.open("rb") as file:
            # The member's own header ends with the lengths of the two fields that follow it.
            file.seek(entry.header_offset + 26)
            start = file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            return _memory_map(file, start + entry.file_size, name)
    room = min(MOST_UNPACKED_BYTES, shutil.disk_usage(tempfile.gettempdir()).free)
    if entry.file_size > room:
        raise InputError(
            f"{name} unpacks to {entry.file_size / 2**30:.1f} GiB, and there is room for "
            f"{room / 2**30:.1f} GiB in {tempfile.gettempdir()}. Save it uncompressed, with "
            "numpy.save or numpy.savez."
        )
    with archive.open(entry) as stream, tempfile.TemporaryFile() as unpacked:
        shutil.copyfileobj(stream, unpacked)
        unpacked.seek(0)
        return _memory_map(unpacked, entry.file_size, name)


def _memory_map(file: IO[bytes], end: int, name: str) -> np.ndarray:
    """Memory-map the array that starts at the file's position. The map outlives the open file."""
    shape, order, dtype = _read_header(file, end, name)
    if not math.prod(shape) * dtype.itemsize:
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, order))


def _parse_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)


def _read_header(file: IO[bytes], end: int, name: str) -> tuple[tuple[int, ...], Order, np.dtype]:
    """Read a .npy header, and check that the array ends exactly at the byte `end`."""
    shape, column_major, dtype = _parse_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which repdiff never loads. Save numbers as "
            "np.asarray(x, float), and text as np.asarray(x, str)."
        )
    held, needed = end - file.tell(), math.prod(shape) * dtype.itemsize
    if held < needed:
        raise InputError(
            f"{name} is truncated: it has {held:,} of the {needed:,} bytes that its shape {shape} "
            "needs. Download or save it again."
        )
    if held > needed:
        raise InputError(
            f"{name} goes on after its array of shape {shape}, as when numpy.save is called "
            "several times on one file. Concatenate the parts, and save them once."
        )
    return shape, "F" if column_major else "C", dtype


def from_tensor(tensor: Any, name: str) -> Array:
    """Return a torch tensor as an array. One that is on the CPU is not copied."""
    import torch

    try:
        tensor = tensor.detach().cpu()
        if tensor.layout != torch.strided and not tensor.is_nested:
            return from_sparse_tensor(tensor)
        if tensor.dtype == torch.bfloat16:
            return _from_bfloat16(tensor.view(torch.int16).numpy())
        return tensor.numpy()
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"{name} is a tensor that NumPy cannot read ({error}). Make it dense float32."
        ) from error


def open_torch(where: Location) -> Source:
    """Open a saved tensor, or one of those in nested dictionaries and lists."""
    import torch

    mapped = zipfile.is_zipfile(where.path)
    if not mapped and where.path.stat().st_size > MOST_LEGACY_BYTES:
        raise InputError(
            f"{where.path} is truncated, or is in torch's old format and larger than "
            f"{MOST_LEGACY_BYTES >> 30} GiB. Save it again with torch.save."
        )
    try:
        saved = torch.load(where.path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{where.path} holds more than tensors, lists and dictionaries, or is no torch file, "
            "and repdiff unpickles nothing else. Save the features alone: "
            "torch.save(torch.as_tensor(features), path)."
        ) from error
    leaves = dict(_leaves(saved, ()))

    def read(key: str) -> Array:
        leaf = leaves[key]
        return from_tensor(leaf, str(where)) if torch.is_tensor(leaf) else np.asarray(leaf)

    shapes = {key: x.shape if torch.is_tensor(x) else (len(x),) for key, x in leaves.items()}
    return pick(where, shapes, read)


def open_safetensors(where: Location) -> Source:
    """Memory-map a tensor of a .safetensors file. Even bfloat16 is read without torch."""
    from safetensors import safe_open

    with safe_open(where.path, framework="numpy") as checked:
        keys = checked.keys()
    with where.path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()

    def read(key: str) -> Array:
        kind, shape = header[key]["dtype"], tuple(header[key]["shape"])
        if kind not in _SAFETENSORS_TYPES:
            raise InputError(f"{where.path}:{key} is of type {kind}. Save it as float32.")
        dtype, offset = _SAFETENSORS_TYPES[kind], start + header[key]["data_offsets"][0]
        if not math.prod(shape):
            return np.empty(shape, dtype)
        values = np.asarray(np.memmap(where.path, dtype, "r", offset, shape))
        return _from_bfloat16(values) if kind == "BF16" else values

    return pick(where, {key: header[key]["shape"] for key in keys}, read)


def _from_bfloat16(bits: np.ndarray) -> LazyArray:
    """Read 16-bit integers as bfloat16, which NumPy lacks: it is the upper half of a float32."""

    def read(rows: slice | np.ndarray) -> np.ndarray:
        return (np.asarray(bits[rows]).astype(np.uint32) << 16).view(np.float32)

    return LazyArray(bits.shape, np.dtype(np.float32), read, eps=2.0**-7, fill=0)


def _leaves(saved: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Yield every tensor, and every list of numbers or of text, with its keys joined by slashes."""
    listing = isinstance(saved, list | tuple) and len(saved) > 0
    if hasattr(saved, "detach") or (listing and isinstance(saved[0], str | int | float)):
        yield "/".join(keys), saved
    elif (listing or isinstance(saved, Mapping)) and len(keys) < _DEEPEST:
        for key, inner in enumerate(saved) if listing else saved.items():
            yield from _leaves(inner, (*keys, str(key)))
