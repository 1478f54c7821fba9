"""HDF5 files, read by rows, and MATLAB's, whose version 7.3 is HDF5 with the axes reversed.

A MATLAB matrix has the rows that MATLAB shows, and a row vector counts as a column.
"""

import math
from typing import Any

import h5py
import numpy as np

from repdiff.errors import InputError
from repdiff.readers.location import Location
from repdiff.readers.members import pick
from repdiff.readers.source import Array, LazyArray, Source, check_held
from repdiff.readers.sparse import from_sparse
from repdiff.readers.unfilled_arrays import check_stored_chunks


def open_hdf5(where: Location) -> Source:
    """Open a data set of an HDF5 file. The file stays open for as long as the result is kept."""
    file = h5py.File(where.path, "r", locking="best-effort")
    shapes: dict[str, tuple[int, ...]] = {}

    def note(key: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise InputError(
                f"{where.path} was written by pandas, which pickles part of a table. Save the "
                "table with to_parquet."
            )
        # MATLAB keeps the contents of its cells under "#refs#".
        if isinstance(node, h5py.Dataset) and node.shape and not key.startswith("#"):
            shapes[key] = node.shape

    file.visititems(note)
    return pick(where, shapes, lambda key: from_dataset(file[key], f"{where.path}:{key}"))


def from_dataset(data: Any, name: str) -> Array:
    """Wrap an open h5py data set as an array. Only text is read at once."""
    if "MATLAB_class" in data.attrs:
        return _matlab_array(data, name)
    if h5py.check_string_dtype(data.dtype):
        check_held(data.size, name)
        return np.array(data.asstr("utf-8", "backslashreplace")[...], dtype=str)
    return _lazy_rows(data, name, reverse=False)


def _matlab_array(data: Any, name: str) -> Array:
    kind = np.asarray(data.attrs["MATLAB_class"]).astype(str).item()
    if data.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if data.attrs.get("MATLAB_object_decode"):
        raise InputError(f"{name} is a MATLAB {kind}. Save a matrix, or a cellstr for text.")
    vector = data.ndim == 2 and 1 in data.shape
    if kind not in ("char", "cell") and not vector:
        return _lazy_rows(data, name, reverse=True)
    check_held(data.size, name)
    if kind == "char":
        return np.array([_characters(row) for row in data[...].T])
    if kind != "cell":
        return data[...].ravel()
    cells = [data.file[reference] for reference in data[...].ravel()]
    if not vector or any(cell.attrs.get("MATLAB_class") not in ("char", b"char") for cell in cells):
        raise InputError(f"{name} is a cell array, but not a list of text. Save a matrix.")
    return np.array([_characters(cell[...]) for cell in cells])


def _characters(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip(" \0")


def _lazy_rows(data: Any, name: str, reverse: bool) -> LazyArray:
    """Wrap a data set so that rows are read on demand. With `reverse`, its axes are reversed."""

    def block(rows: slice | np.ndarray) -> np.ndarray:
        try:
            return data[..., rows].T if reverse else data[rows]
        except OSError as error:
            raise InputError(
                f"{name} is damaged, or needs an HDF5 filter that is not installed ({error}). "
                "Save it again, with gzip or no compression."
            ) from error

    def read(rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            return block(rows)
        # HDF5 takes ascending rows only, and is slow on a long list of them. Slices are quick.
        order = np.argsort(rows)
        result = np.empty((len(rows), *shape[1:]), data.dtype)
        for group in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
            first, last = rows[group[0]], rows[group[-1]]
            result[group] = block(slice(first, last + 1))[rows[group] - first]
        return result

    shape = data.shape[::-1] if reverse else data.shape
    chunked = data.chunks is not None
    chunk = data.chunks[-1 if reverse else 0] if chunked else 1
    row_bytes = max(1, data.nbytes // max(1, shape[0]))
    step = max(1, min(chunk * max(1, (4 << 20) // (chunk * row_bytes)), (256 << 20) // row_bytes))
    values = LazyArray(shape, data.dtype, read, step, fill=data.fillvalue, chunked=chunked)
    if not chunked:
        return values
    chunks = math.prod(map(math.ceil, np.divide(data.shape, data.chunks)))
    return check_stored_chunks(name, values, data.id.get_num_chunks(), chunks, chunk)


def open_matlab(where: Location) -> Source:
    """Open a variable of a .mat file of any version."""
    from scipy.io.matlab import matfile_version, whosmat

    if matfile_version(str(where.path))[0] == 2:
        return open_hdf5(where)
    found = {key: about for key, *about in whosmat(str(where.path)) if key[:2] != "__"}
    shapes = {key: shape for key, (shape, _) in found.items()}
    return pick(where, shapes, lambda key: _load(where, key, *found[key]))


def _load(where: Location, key: str, shape: tuple[int, ...], kind: str) -> Array:
    from scipy.io import loadmat

    name = f"{where.path}:{key}"
    if kind != "sparse":
        check_held(math.prod(shape), name)
    values = loadmat(str(where.path), variable_names=[key])[key]
    if not isinstance(values, np.ndarray):
        return from_sparse(values, name)
    values = values.ravel() if values.ndim == 2 and 1 in values.shape else values
    if values.dtype == object and all(map(_is_text, values.flat)):
        values = np.array(["".join(cell) for cell in values.flat]).reshape(values.shape)
    if values.dtype.kind in "OV":
        raise InputError(
            f"{name} is a struct, a cell array or an object. Save the matrix as a variable of its "
            "own, and text as a cellstr."
        )
    return np.char.rstrip(values) if values.dtype.kind == "U" else values


def _is_text(cell: object) -> bool:
    return isinstance(cell, np.ndarray) and cell.dtype.kind == "U" and cell.size <= 1
