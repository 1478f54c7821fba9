"""Arrays in .npz files, read a block at a time.

A compressed member cannot be memory-mapped, and `np.load` would hold all of it: 12.7 GB for MPI3D.
"""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from repdiff.errors import InputError
from repdiff.readers.file_errors import unreadable

_BLOCK_BYTES = 1 << 20
_AGAIN = "Replace it, or remove it to have it downloaded."


@dataclass(frozen=True)
class NpzArray:
    """A numeric array inside a .npz file, known so far only by its header."""

    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    column_major: bool


def find_member(path: Path, key: str, row_shape: tuple[int, ...]) -> NpzArray:
    """Read the header of the array `key`, and check that its rows have the given shape."""
    with _open_member(path, key) as (member, _):
        if member.shape[1:] != row_shape:
            expected = "×".join(map(str, ("n", *row_shape)))
            raise InputError(
                f"{path}: {key!r} has the shape {member.shape}, where this data set has "
                f"{expected}. Check that this is the publisher's file."
            )
        return member


def read_member(member: NpzArray) -> np.ndarray:
    """Read a whole array into memory."""
    with _open_member(member.path, member.key) as (_, stream):
        values = np.frombuffer(stream.read(), member.dtype)
    return values.reshape(member.shape, order="F" if member.column_major else "C")


def stream_rows(member: NpzArray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the given ascending rows, in blocks.

    This goes on to the member's end after the last wanted row, since only there is its CRC checked.
    """
    if member.column_major:
        raise InputError(
            f"{member.path}: {member.key!r} is in Fortran order, so it cannot be read by rows. "
            "Save it again after np.ascontiguousarray."
        )
    total, *row_shape = member.shape
    row_bytes = math.prod(row_shape) * member.dtype.itemsize
    step = max(1, _BLOCK_BYTES // row_bytes)
    with _open_member(member.path, member.key) as (_, stream):
        for start in range(0, total, step):
            block = np.frombuffer(stream.read(step * row_bytes), member.dtype)
            first, last = np.searchsorted(rows, (start, start + step))
            if first < last:
                yield block.reshape(-1, *row_shape)[rows[first:last] - start]


@contextmanager
def _open_member(path: Path, key: str) -> Iterator[tuple[NpzArray, IO[bytes]]]:
    """Yield a member's header, and a stream that stands at its first value."""
    with _archive(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if key not in keys:
            raise InputError(
                f"{path} has no array {key!r}; it has {', '.join(map(repr, keys)) or 'none'}. "
                "Check that this is the publisher's file."
            )
        entry = archive.getinfo(f"{key}.npy")
        try:
            with archive.open(entry) as stream:
                yield _header(path, key, stream, entry.file_size), stream
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is damaged in {key!r} ({error}). {_AGAIN}") from error


def _header(path: Path, key: str, stream: IO[bytes], length: int) -> NpzArray:
    try:
        short = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, column_major, dtype = read(stream)
    except ValueError as error:
        raise InputError(f"{path}: {key!r} is not a NumPy array ({error}). {_AGAIN}") from error
    if dtype.kind not in "biuf":
        raise InputError(
            f"{path}: {key!r} holds {dtype} values, not numbers, and repdiff never unpickles. "
            "Save it as a numeric array."
        )
    held, needed = length - stream.tell(), math.prod(shape) * dtype.itemsize
    if held != needed:
        raise InputError(
            f"{path}: {key!r} holds {held:,} bytes, where its shape {shape} needs {needed:,}. "
            f"{_AGAIN}"
        )
    return NpzArray(path, key, shape, dtype, column_major)


def _archive(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check data_dir.") from error
    except zipfile.BadZipFile as error:
        raise InputError(unreadable(path, "a .npz archive", error)) from error
