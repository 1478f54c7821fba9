"""What every reader gives: an array with a row for each sample, picked with its ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
import pandas as pd

from repdiff.errors import InputError, suggest, warn
from repdiff.readers.location import Location
from repdiff.rows import precision

# An array that a format makes us hold in memory: 4 GiB as float64.
MOST_HELD_VALUES = 1 << 29

# "values" are labels that need not be classes, and may fill several columns.
Role = Literal["features", "labels", "values", "slices", "factors", "targets", "texts"]
# What people say of samples may have gaps, and lists of any length.
ANNOTATIONS = ("labels", "values", "slices")
# A column of slices with more values than this may be a measurement.
FEW_VALUES = 20
ID_ARRAYS = ("sample_ids", "sample_id", "ids", "id", "index")
_LISTED = 20


@dataclass(frozen=True, eq=False)
class LazyArray:
    """An array whose rows are read when they are asked for, most cheaply `step` at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[slice | np.ndarray], np.ndarray]
    step: int = 256
    eps: float | None = None  # Where they were stored in a coarser type than `dtype`.
    fill: Any = None  # What values read as that were never written, if there can be such.
    chunked: bool = False
    padded: bool = False  # It is known to have zeros in the place of padding.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.read(slice(None) if rows is Ellipsis else rows)


Array = np.ndarray | LazyArray


@dataclass(frozen=True, eq=False)
class Source:
    """An array whose first axis is samples.

    Attributes:
        eps: the relative rounding of the type that the values were computed in.
        first_number: where the rows came with an index that only counts them, its first value.
        noise: for numbers that were read as text, the rounding error of each column (its root
            mean square), where that is more than `eps` accounts for.
        columns: the names of the columns, if they have any.
        coded: the factors that were text, and are now the positions of their sorted values.
        unordered: those of `coded` whose classes have no declared order.
        from_file: it was named by a path.
        listed: the user named each of its columns, and so stated their order.
        left_out: the columns beside a classifier's scores that are no classes.
        predicted: the sorted, distinct values of a classifier's one column of names or whole
            numbers. Names have become their places among these.
        positional: beside an input without ids, its order counts whatever its ids are. So it is
            with a data frame in memory, from whose rows people take lists and arrays.
    """

    name: str
    values: Array
    eps: float
    ids: pd.Index | None = None
    first_number: int | None = None
    noise: np.ndarray | None = None
    columns: tuple[str, ...] | None = None
    coded: tuple[str, ...] = ()
    from_file: bool = False
    listed: bool = False
    left_out: tuple[str, ...] = ()
    predicted: tuple[Any, ...] | None = None
    positional: bool = False
    unordered: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: object, values: Array) -> "Source":
        return cls(str(name), values, getattr(values, "eps", None) or precision(values.dtype))

    @property
    def count(self) -> int:
        return self.values.shape[0]


def check_held(values: int, name: object) -> None:
    """Refuse to load more values than the limit for formats that cannot be read by rows."""
    if values > MOST_HELD_VALUES:
        raise InputError(
            f"{name} has {values:,} values, and at most {MOST_HELD_VALUES:,} are read into memory. "
            "Save features as .npy, Zarr or HDF5, which are read a block at a time."
        )


def pick(where: Location, keys: Sequence[str], read: Callable[[str], Array]) -> Source:
    """Open the array that `where` names, or else the only one, with the ids stored beside it.

    Keys nest by slashes, and that of a file which is a single array is empty.
    """
    if "" in keys and where.key is not None:
        raise InputError(f"{where.path} holds a single array. Leave out ':{where.key}'.")
    key = "" if "" in keys else chosen_key(where, keys, ID_ARRAYS)
    source = Source.of(where, read(key))
    folders = PurePosixPath(key).parents
    beside = (str(folder / name) for folder in folders for name in ID_ARRAYS)
    for other in (name for name in beside if name in keys and name != key):
        ids = read(other)
        if not source.values.ndim or not (ids.ndim == 1 or ids.shape[1:] == (1,)):
            continue
        if ids.shape[0] == source.count:
            check_held(source.count, f"{where.path}:{other}")
            return replace(source, ids=as_ids(np.asarray(ids[...]).ravel()))
        mismatch = (
            f"{where.path} has {ids.shape[0]} ids in {other!r}, but {key!r} has the shape "
            f"{source.values.shape}"
        )
        if source.values.shape[1:] == ids.shape[:1]:
            raise InputError(
                f"{mismatch}, with a column for each id. Rows must be samples: save its "
                f"transpose, or rename {other!r} if those are not the samples' ids."
            )
        warn(f"{mismatch}, so the ids were not used.")
    return source


def as_text(values: np.ndarray) -> np.ndarray:
    """Convert bytes and NumPy's variable-width strings to ordinary strings, and leave the rest."""
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "backslashreplace")
    return np.array(values.tolist(), dtype=str) if values.dtype.kind == "T" else values


def as_ids(values: np.ndarray) -> pd.Index:
    """Return ids as text or as integers. MATLAB and spreadsheets keep integers as floats."""
    if values.dtype.kind == "f" and np.all((np.abs(values) < 2**53) & (values == values.round())):
        values = values.astype(np.int64)
    if values.dtype.kind in "iuf":
        values = values.astype(np.promote_types(values.dtype, np.int32), copy=False)
    return pd.Index(as_text(values))


def format_names(names: Sequence[str]) -> str:
    """Join names for a message, leaving out all after the first twenty."""
    return ", ".join([*names[:_LISTED], *["…"] * (len(names) > _LISTED)])


def chosen_key(where: Location, keys: Sequence[str], ids: Sequence[str]) -> str:
    """Return the key that `where` names, or else the only one that is not a name of `ids`."""
    if where.key is not None:
        if (key := where.key if where.key in keys else where.key.strip("/")) in keys:
            return key
        remedy = suggest(key, keys) if keys else "It has no arrays."
        remedy = remedy if len(remedy) < 200 else f"Choose from: {format_names(keys)}."
        raise InputError(f"{where.path} has no array {where.key!r}. {remedy}")
    candidates = [key for key in keys if key.rpartition("/")[2] not in ids]
    if not candidates:
        raise InputError(f"{where.path} holds no array of data. Check that it is the right file.")
    if len(candidates) > 1:
        raise InputError(
            f"{where.path} has {len(candidates)} arrays ({format_names(candidates)}). Pick "
            f"one, as in {where.adding(candidates[0])}."
        )
    return candidates[0]
