"""What every reader gives: an array with a row for each sample, and what is known of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from repdiff.errors import InputError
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
class Keys:
    """The columns or arrays that a file has beside its values, by which its order can be checked.

    Attributes:
        origin: the file, or the name of a data frame.
        pickled: the checksum of each that cannot be read.
    """

    origin: Location | str = ""
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    pickled: Mapping[str, int] = field(default_factory=dict)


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
        left_out: the columns that were saved beside a model's outputs, and are none.
        predicted: the sorted, distinct values of a classifier's one column of names or whole
            numbers. Names have become their places among these. Of predicted sets, their labels.
        positional: beside an input without ids, its order counts whatever its ids are. So it is
            with a data frame in memory, from whose rows people take lists and arrays.
        mask: which tokens of each row are no padding, if the file says so.
        possible_masks: without that, the masks and lengths beside it that may say so, by name.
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
    keys: Keys = field(default_factory=Keys)
    mask: np.ndarray | None = None
    possible_masks: Mapping[str, np.ndarray] = field(default_factory=dict)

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
