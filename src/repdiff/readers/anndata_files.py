"""AnnData's matrices and columns, with the names of the cells as ids."""

from dataclasses import replace
from typing import Any

import h5py
import numpy as np
import pandas as pd

from repdiff.readers.file_errors import decoding, require_extra
from repdiff.readers.hdf5 import from_dataset
from repdiff.readers.location import Location
from repdiff.readers.members import chosen_key
from repdiff.readers.roles import from_table
from repdiff.readers.source import Array, Role, Source, check_held
from repdiff.readers.sparse import from_sparse
from repdiff.readers.table import table_of


def open_h5ad(where: Location, role: Role) -> Source:
    """Open a member of an .h5ad file. The file stays open for as long as the result is kept."""
    with decoding(where.path, "AnnData"):
        file = h5py.File(where.path, "r", locking="best-effort")
    return from_group(where, file, role)


def from_group(where: Location, group: Any, role: Role) -> Source:
    """Open the chosen matrix or column of an AnnData group in HDF5 or Zarr, and read no other."""
    require_extra(where.path, "anndata", "anndata")
    from anndata.io import read_elem

    with decoding(where.path, "AnnData"):
        cells = group["obs"]
        names = pd.Index(np.asarray(read_elem(cells[cells.attrs["_index"]]), object))
        keys = [key for key in ("X", "raw/X") if key in group and _encoding(group[key]) != "null"]
        keys += [f"{part}/{key}" for part in ("layers", "obsm") for key in group.get(part, ())]
        columns = [f"obs/{name}" for name in cells.attrs["column-order"]]
        if where.key is not None or role != "features":
            keys = [*columns, "obs", *keys]
        node = group[key := chosen_key(where, keys, ())]
        found = read_elem(node) if key in columns else _open_member(f"{where.path}:{key}", node)
    if key in columns:
        found = pd.DataFrame({key.removeprefix("obs/"): found})
    if isinstance(found, pd.DataFrame):
        return _with_cell_names(from_table(table_of(found, str(where), role), role), names)
    return _with_cell_names(Source.of(where, found), names)


def _with_cell_names(source: Source, names: pd.Index) -> Source:
    """Use the names of the cells as ids, unless they are the numbers that AnnData makes up."""
    if all(name == str(row) for row, name in enumerate(names)):
        return replace(source, ids=None, first_number=0)
    return replace(source, ids=names, first_number=None)


def _encoding(node: Any) -> str:
    return str(node.attrs.get("encoding-type"))


def _open_member(name: str, node: Any) -> Array | pd.DataFrame:
    from anndata.io import read_elem

    # Held as it is stored: anndata 0.12.6 cannot read one by rows with SciPy 1.17.
    if _encoding(node) in ("csr_matrix", "csc_matrix"):
        check_held(node["data"].size, name)
        return from_sparse(read_elem(node), name)
    if _encoding(node) == "dataframe":
        return read_elem(node)
    if isinstance(node, h5py.Dataset):
        return from_dataset(node, name)
    from repdiff.readers.zarr_files import lazy_zarr

    return lazy_zarr(name, node)
