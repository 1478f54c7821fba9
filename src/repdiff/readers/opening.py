"""Opening whatever users pass as data.

The library of a format is imported only when it is needed.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.arrays import from_tensor, open_npy, open_npz, open_safetensors, open_torch
from repdiff.readers.csv.reader import read_text
from repdiff.readers.file_errors import decoding, describe_failed_download, require_extra
from repdiff.readers.location import Location, locate
from repdiff.readers.roles import as_factors, as_features, as_labels, as_targets, from_table
from repdiff.readers.source import Role, Source
from repdiff.readers.sparse import from_sparse
from repdiff.readers.table import Table, table_of
from repdiff.readers.table_formats import read_excel, read_feather, read_json_lines, read_parquet
from repdiff.readers.unfilled_arrays import refuse_blank_rows, split_blank_choice
from repdiff.readers.word_vectors import read_binary_vectors

FORMATS = {
    ".npy": "NumPy",
    ".npz": "zipped NumPy",
    **dict.fromkeys((".pt", ".pth"), "torch"),
    ".safetensors": "safetensors",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "HDF5"),
    ".h5ad": "AnnData",
    ".mat": "MATLAB",
    **dict.fromkeys((".csv", ".tsv", ".txt", ".vec"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".feather", ".arrow"), "Feather"),
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    **dict.fromkeys((".xlsx", ".xlsm"), "Excel"),
    ".bin": "word2vec",
}
_AS = {"features": as_features, "labels": as_labels, "factors": as_factors, "targets": as_targets}
_MAPPED = {
    "NumPy": open_npy,
    "zipped NumPy": open_npz,
    "torch": open_torch,
    "safetensors": open_safetensors,
}
_TABLES = {
    "text": read_text,
    "Parquet": read_parquet,
    "Feather": read_feather,
    "JSON Lines": read_json_lines,
    "Excel": read_excel,
    "word2vec": read_binary_vectors,
}


def open_input(given: Any, name: str, role: Role, count: int | None = None) -> Source:
    """Open an array, a tensor, a data frame, a Zarr array or group, `path` or `path:key`.

    Features are checked in type and shape, and read no further than that takes. `count`, the
    number of samples if it is known, resolves an ambiguous header. docs/files.md has the rules.
    """
    return _AS[role](open_unchecked(given, name, role, count))


def is_zarr(given: Any) -> bool:
    """Return whether this is a Zarr array or group, without the time that importing Zarr takes."""
    return type(given).__module__.startswith("zarr.")


def open_unchecked(given: Any, name: str, role: Role, count: int | None) -> Source:
    """Open an input as `open_input` does, but without checking that it suits its role."""
    if isinstance(given, Source):
        return given
    if isinstance(given, str | os.PathLike):
        where = locate(given)
        name = name if os.fspath(given) in name else f"{name} ({where})"
        return replace(_from_file(where, role, count), name=name, from_file=True)
    if is_zarr(given):
        from repdiff.readers.zarr_files import from_node

        return _unless_unfilled(replace(from_node(given), name=name), role)
    if type(given).__module__ == "h5py._hl.dataset":
        from repdiff.readers.hdf5 import from_dataset

        return _unless_unfilled(Source.of(name, from_dataset(given, name)), role)
    if isinstance(given, np.memmap):
        return _unless_unfilled(Source.of(name, np.asarray(given)), role)
    if hasattr(given, "obsm") and hasattr(given, "obs_names"):
        raise InputError(
            f"{name} is an AnnData object. Pass one of its matrices, such as .X or .obsm['X_pca']."
        )
    # The tables of Arrow, Polars and their kin, whose ids NumPy would take for numbers.
    if hasattr(given, "to_pandas") and {"columns", "column_names"} & set(dir(given)):
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame | pd.Series):
        return from_table(table_of(pd.DataFrame(given), name, role), role)
    if hasattr(given, "detach"):
        return Source.of(name, from_tensor(given, name))
    if isinstance(given, pd.api.extensions.ExtensionArray):
        return replace(open_unchecked(pd.Series(given), name, role, count), first_number=None)
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked values. Fill them, or pass padding as mask=.")
    if hasattr(given, "tocsr"):
        return Source.of(name, from_sparse(given, name))
    if isinstance(given, list | tuple) and given and all(hasattr(x, "detach") for x in given):
        return _from_tensors(given, name)
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Pad them, with mask=.") from error
    if values.dtype.kind == "U" and pd.isna(np.asarray(given, dtype=object)).any():
        values = np.asarray(given, dtype=object)  # Or a NaN among text would be the text "nan".
    return Source.of(name, values)


def _from_tensors(tensors: Sequence[Any], name: str) -> Source:
    """Stack a tensor for each sample. NumPy cannot take those on a GPU or with a gradient."""
    rows = [Source.of(name, from_tensor(tensor, name)) for tensor in tensors]
    if len({row.values.shape for row in rows}) > 1:
        raise InputError(f"The rows of {name} differ in length. Pad them, with mask=.")
    return replace(rows[0], values=np.stack([np.asarray(row.values) for row in rows]))


def _unless_unfilled(source: Source, role: Role, where: Location | None = None) -> Source:
    """Return an array that is on disk, unless a job seems to have left it half filled."""
    if role == "features":
        refuse_blank_rows(source.name, source.values, where)
    return source


def holds_table(where: Location) -> bool:
    """Return whether the file's suffix is that of a table."""
    return FORMATS.get(where.path.suffix.lower()) in _TABLES


def open_table(where: Location, role: Role, count: int | None = None) -> Table:
    """Read the table in a file, without telling its ids from its data."""
    with _reading(where) as kind:
        if kind not in _TABLES:
            raise InputError(f"{where.path} is no table. Save it as CSV, JSON Lines or Parquet.")
        return _TABLES[kind](where, role, count)


def _from_file(where: Location, role: Role, count: int | None) -> Source:
    with _reading(where) as kind:
        if kind in _TABLES:
            return from_table(_TABLES[kind](where, role, count), role)
        where, keep_blank = split_blank_choice(where)
        source = _open_array(where, kind, role)
        return source if keep_blank else _unless_unfilled(source, role, where)


@contextmanager
def _reading(where: Location) -> Iterator[str]:
    """Check a file, yield the name of its format, and explain errors of access within the block."""
    kind = "Zarr" if where.path.is_dir() else FORMATS.get(where.path.suffix.lower())
    if kind is None:
        raise InputError(
            f"{where.path} is of no format that repdiff reads. Save it as Zarr, or as one of "
            f"{', '.join(FORMATS)}."
        )
    try:
        if kind != "Zarr":
            _check_file(where, kind)
        yield kind
    except PermissionError as error:
        raise InputError(f"{where.path} may not be read. Check its permissions.") from error
    except BlockingIOError as error:
        raise InputError(
            f"{where.path} is locked by a program that has it open for writing. Close it there."
        ) from error


def _check_file(where: Location, kind: str) -> None:
    if not where.path.is_file():
        raise InputError(f"{where.path} is a pipe or a device. Save its contents to a file.")
    if cause := describe_failed_download(where.path):
        raise InputError(
            f"{where.path} is {cause}, not a {kind} file of data. Download or save it again. In a "
            "clone, run git lfs pull."
        )


def _open_array(where: Location, kind: str, role: Role) -> Source:
    if kind == "AnnData":
        from repdiff.readers.anndata_files import open_h5ad

        return open_h5ad(where, role)
    if kind == "Zarr":
        return _from_zarr(where, role)
    if (read := _MAPPED.get(kind)) is None:
        from repdiff.readers.hdf5 import open_hdf5, open_matlab

        read = open_hdf5 if kind == "HDF5" else open_matlab
    with decoding(where.path, kind):
        return read(where)


def _from_zarr(where: Location, role: Role) -> Source:
    from repdiff.readers.zarr_files import from_node, node_at

    with decoding(where.path, "Zarr"):
        node = node_at(where)
        if node.attrs.get("encoding-type") != "anndata":
            return from_node(node, where)
    # Without it, rows would be matched by position and not by the cells' names.
    require_extra(where.path, "anndata", "anndata")
    from repdiff.readers.anndata_files import from_group

    return from_group(where, node, role)
