"""A data frame or a file's table, before its columns are told apart."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.cells import PrintedLists, are_printed, is_list, stack_cells
from repdiff.readers.column_names import names_ids
from repdiff.readers.ids import is_text
from repdiff.readers.location import Location
from repdiff.readers.source import ANNOTATIONS, Keys, Role, format_names

SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
_ALLOWED = {"header": ("yes", "no"), "decimal": ("point", "comma"), "sep": tuple(SEPARATORS)}


@dataclass(frozen=True)
class Choices:
    """What follows a file's colon: `t.csv:label`, `t.csv:-label`, `t.csv:f*,id=name,header=no`."""

    take: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    id: str | None = None
    header: str | None = None
    decimal: str | None = None
    sep: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of numbers, of text (as objects, with None for no value) or of arrays (stacked).

    Attributes:
        origin: the file, or the name of a data frame.
        names: the header, or else the positions of the columns.
        faults: by position, the message for a column that has a cell which cannot be read. It
            matters only if the column is used.
        printed: the first numbers of each column, as they were printed.
        joined: by their positions, columns that are one matrix already, and need no copy.
        named_index: the table itself declares its first column to be its index.
        frame: the user's own data frame, whose index is the first column.
    """

    origin: Location | str
    names: list[str]
    columns: list[np.ndarray]
    headed: bool = True
    faults: Mapping[int, str] = field(default_factory=dict)
    printed: Sequence[list[str]] = ()
    joined: Mapping[tuple[int, ...], np.ndarray] = field(default_factory=dict)
    named_index: bool = False
    frame: pd.DataFrame | None = None

    def __str__(self) -> str:
        return str(self.origin.path if isinstance(self.origin, Location) else self.origin)

    def how(self, choice: str, call: str) -> str:
        """Return the advice to give: the `choice` after a file's colon, or a frame's `call`."""
        return self.origin.adding(choice) if isinstance(self.origin, Location) else call

    def picking(self) -> str:
        """Return advice on how to pick a column. It names none, since that may be the wrong one."""
        if not isinstance(self.origin, Location):
            return "frame[column]"
        settings = [item for item in (self.origin.key or "").split(",") if "=" in item]
        return Location(self.origin.path, ",".join(settings) or None).adding("COLUMN")

    def dropping(self, name: str) -> str:
        """Return advice for a message on how to leave out a column."""
        return self.how(f"-{name}", f"drop(columns={name!r})")

    def positions(self, patterns: Sequence[str]) -> list[int]:
        """Return the columns that each name or pattern matches, in the order of the patterns."""
        found, names = [], list(enumerate(self.names))
        for pattern in patterns:
            matches = [at for at, name in names if name == pattern] or [
                at for at, name in names if fnmatchcase(name.casefold(), pattern.casefold())
            ]
            if not matches:
                raise InputError(
                    f"{self} has no column {pattern!r}. Choose from: {format_names(self.names)}."
                )
            found += matches
        return list(dict.fromkeys(found))


def keys_of(table: Table, data: Collection[int]) -> Keys:
    """Take the columns of single values beside the `data`, unless the user has chosen the ids."""
    # A frame's index gives ids, or else only counts the rows.
    used = {*data, *table.faults, *([] if table.frame is None else [0])}
    columns = {
        name: column
        for at, (name, column) in enumerate(zip(table.names, table.columns, strict=True))
        if at not in used and name and column.ndim == 1 and not any(map(is_list, column[:100]))
    }
    unsettled = table.headed and choices_of(table.origin).id is None
    return Keys(table.origin, columns if unsettled else {})


def choices_of(origin: Location | str) -> Choices:
    """Parse what follows a file's colon. A data frame has no choices, as pandas picks columns."""
    take, drop, settings = [], [], {}
    key = origin.key if isinstance(origin, Location) else None
    for item in filter(None, map(str.strip, (key or "").split(","))):
        setting, equals, value = item.partition("=")
        if equals and setting in ("id", "sheet", *_ALLOWED):
            if value not in _ALLOWED.get(setting, [value]):
                allowed = " or ".join(_ALLOWED[setting])
                raise InputError(f"{origin}: {setting} must be {allowed}, not {value!r}.")
            settings[setting] = value
        elif item.startswith("-"):
            drop.append(item[1:])
        else:
            take.append(item)
    return Choices(tuple(take), tuple(drop), **settings)


def table_of(
    frame: pd.DataFrame, origin: Location | str, role: Role, indexed: bool = True
) -> Table:
    """Turn a data frame into a `Table`, with its index as the first column if it is `indexed`."""
    values_of = {"slices": _slice_values, "labels": _label_values}.get(role, _column_values)
    names, columns = list(map(str, frame.columns)), [values_of(each) for _, each in frame.items()]
    index, own = frame.index, None if isinstance(origin, Location) else frame
    if indexed:
        ids = index if index.nlevels == 1 else index.map(lambda levels: "/".join(map(str, levels)))
        # A user's index serves as it is, and making objects of its text would take long.
        first = (
            np.empty(len(ids), object) if own is not None and is_text(ids) else _column_values(ids)
        )
        names, columns = [str(index.name or ""), *names], [first, *columns]
    alike = own is not None and set(frame.dtypes) == {columns[-1].dtype} != {np.dtype(object)}
    joined = {tuple(range(1, len(names))): frame.to_numpy()} if alike else {}
    faults: dict[int, str] = {}
    printed: list[list[str]] = [[] for _ in names]
    table = Table(origin, names, columns, True, faults, printed, joined, any(index.names), own)
    for at, cells in enumerate(columns):
        # Among texts, a list is a chat or a pair.
        if cells.dtype != object or (indexed and at == 0) or role == "texts":
            continue
        if not is_text(cells) and any(map(is_list, cells)):
            columns[at], fault = stack_cells(cells, ragged=role in ANNOTATIONS)
        elif role == "features" and not names_ids(names[at]) and are_printed(cells[:200]):
            lists = PrintedLists()
            lists.extend(cells, range(len(cells)))
            columns[at], fault, printed[at] = lists.matrix(), lists.fault, lists.printed
        else:
            continue
        if fault:
            faults[at] = f"{table}, row {fault[0]} (from 0), column {names[at]!r}, {fault[1]}"
    return table


def _slice_values(series: pd.Series) -> np.ndarray:
    """Keep what floats would lose: times, truth values, and that categories are no measurement."""
    if series.dtype.kind in "mM":
        zoned = isinstance(series.dtype, pd.DatetimeTZDtype)
        return (series.dt.tz_localize(None) if zoned else series).to_numpy()
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.categories.dtype.kind in "iuf":
        series = series.cat.rename_categories(str)
    if series.dtype.kind in "biu" and series.hasnans:
        return series.to_numpy(object, na_value=None)
    return _column_values(series)


def _label_values(series: pd.Series) -> np.ndarray:
    """Booleans with gaps would become numbers, and the label 1 need not name the class True."""
    if series.dtype.kind == "b" and series.hasnans:
        return series.to_numpy(object, na_value=None)
    return _column_values(series)


def _column_values(series: pd.Series | pd.Index) -> np.ndarray:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    if series.dtype.kind in "biufc":
        if not isinstance(series.dtype, np.dtype) and series.hasnans:
            return series.to_numpy(np.float64, na_value=np.nan)
        return series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
    values = series.to_numpy(object, na_value=None)
    # Dictionaries cannot be compared for equality, as ids and classes are.
    nested = not is_text(values) and any(isinstance(cell, dict) for cell in values)
    return np.full(len(values), None) if nested else values
