"""What an array or a table must be to serve as features, labels, factors or regression targets."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.readers.column_names import plain_name
from repdiff.readers.columns import is_distinct, split_columns, with_ids
from repdiff.readers.missing_labels import warn_if_missing_label_marker
from repdiff.readers.numerals import mostly_numbers, printed_rounding
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.quoting import quote
from repdiff.readers.source import ANNOTATIONS, Role, Source, as_text, check_held, format_names
from repdiff.readers.suspect_columns import check_feature_columns
from repdiff.readers.table import Table, choices_of, keys_of
from repdiff.rows import EPS64, load, precision

_CELLS_FOR_ROUNDING = 5000


def as_features(source: Source) -> Source:
    """Check that a source has rows and columns of real numbers, without reading any of them."""
    name, shape, dtype = source.name, source.values.shape, source.values.dtype
    if not shape or dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be an array of real numbers with a row for each sample, but it has "
            f"shape {shape} and type {dtype}."
        )
    if 0 in shape:
        raise InputError(f"{name} has no {'rows' if shape[0] == 0 else 'features'}: {shape}.")
    return source


def as_labels(source: Source) -> Source:
    """Read a class for every row, as a NumPy vector. `open_labels` allows none or several."""
    values, missing = label_values(source)
    if missing.any():
        raise InputError(
            f"{source.name} has no label at row {np.argmax(missing)}. Remove that sample."
        )
    warn_if_missing_label_marker(source.name, values, "remove those samples")
    return replace(source, values=values)


def label_values(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Return labels as a vector of whole numbers or text, and which of its rows hold nothing."""
    name, shape = source.name, source.values.shape
    if not shape or shape[1:] not in ((), (1,)):
        raise InputError(
            f"{name} has shape {shape}, but needs one label for each row. Take the argmax of "
            "one-hot labels. repdiff.transfer takes several tasks as a dictionary, and several "
            'labels for each sample with task="multilabel".'
        )
    check_held(shape[0], name)
    cells = as_text(np.asarray(source.values[...]).ravel())
    missing = pd.isna(cells)
    if cells.dtype.kind in "OU":
        missing[~missing] = [not str(cell).strip() for cell in cells[~missing]]
    found = cells[~missing]
    if found.dtype == object:
        if len({isinstance(label, str) for label in found}) > 1:
            raise InputError(f"{name} mixes text and numbers. Use one type for all labels.")
        found = np.array(found.tolist())
    values = np.zeros(len(cells), found.dtype)
    values[~missing] = found
    if values.dtype.kind == "f" and (odd := np.isinf(values) | (values != np.round(values))).any():
        raise InputError(
            f"{name} holds {values[odd][0]} at row {np.argmax(odd)}, which is no class. For "
            'continuous targets, use repdiff.transfer with task="regression".'
        )
    if values.dtype.kind == "U":
        _warn_if_spellings_differ(name, found)
    return values, missing


def as_factors(source: Source) -> Source:
    """Read a finite matrix with a named column for each factor. Text becomes class numbers."""
    shape = source.values.shape
    if len(shape) == 1 and source.values.dtype.kind in "SUT":
        codes = class_codes(source.name, as_text(np.asarray(source.values[...])))
        source = replace(source, values=codes, coded=("0",), unordered=("0",))
    as_features(source)
    if len(shape) > 2:
        raise InputError(
            f"{source.name} has the shape {shape}. Give one column for each factor or target."
        )
    check_held(math.prod(shape), source.name)
    values = load(pooled_rows(source.name, source.values, source.eps))
    columns = source.columns or tuple(map(str, range(values.shape[1])))
    return replace(source, values=values, columns=columns)


def as_targets(source: Source) -> Source:
    """Read the targets of a regression, in the shape (n,) or (n, k)."""
    source = as_factors(source)
    if source.coded:
        raise InputError(
            f"Column {source.coded[0]!r} of {source.name} holds text, which is no target for "
            'regression. Drop it, or pass task="classification".'
        )
    values = np.asarray(source.values)
    for column in values.T:
        warn_if_missing_label_marker(source.name, column, "remove those samples")
    return replace(source, values=values[:, 0] if values.shape[1] == 1 else values)


def class_codes(name: str, classes: np.ndarray | pd.Series) -> np.ndarray:
    """Return the position of each value among the sorted ones, and NaN where it is missing."""
    _warn_if_spellings_differ(name, classes)
    warn_if_missing_label_marker(name, classes, "remove those samples")
    codes = pd.Categorical(classes).codes
    return np.where(codes < 0, np.nan, codes)


def _warn_if_spellings_differ(name: str, classes: np.ndarray | pd.Series) -> None:
    """Warn of a rare "Cat" or "cat." beside "cat", which is more often a typo than a class."""
    commonest: dict[str, tuple[str, int]] = {}
    for spelling, count in pd.Series(classes).value_counts().items():
        plain = unicodedata.normalize("NFKC", str(spelling)).casefold().strip(" .,;*_'\"")
        usual, most = commonest.setdefault(" ".join(plain.split()), (spelling, count))
        if usual != spelling and 0 < 4 * count <= most:
            warn(
                f"{name} has {spelling!r} in {count} row(s) and {usual!r} in {most}, which count "
                "as different classes. If they are one, spell them alike."
            )


def from_table(table: Table, role: Role, outputs: Sequence[int] = ()) -> Source:
    """Take the columns that are chosen after a file's colon, or else all but the ids.

    If a model's `outputs` are known among them, no other column of numbers is taken.
    """
    if not table.columns or not len(table.columns[0]):
        raise InputError(f"{table} has no rows. Give it one for each sample.")
    data, ids, index = split_columns(table, role)
    if not data:
        raise InputError(
            f"{table.origin} has no {role}, only ids ({format_names(table.names)}). If one "
            f"column holds the {role}, pick it, as in "
            f"{table.how('COLUMN', 'frame[column].to_numpy()')}."
        )
    if role in ANNOTATIONS and len(data) > 1:
        data = _label_columns(table, data, role)
    if role == "features":
        data = [at for at in data if not outputs or at in outputs or not is_numeric(table, at)]
        data = _beside_text(table, data)
    for at in (at for at in (ids, *data) if at is not None and at in table.faults):
        raise InputError(table.faults[at])
    if role in ANNOTATIONS and len(data) > 1:
        columns = [table.columns[at] for at in data]
        source = _join_columns(table, data, columns, [table.names[at] for at in data])
    elif role in ANNOTATIONS:
        source = Source(str(table.origin), table.columns[data[0]], EPS64)
    elif role == "features":
        source = _features(table, data, known=bool(outputs))
    else:
        source = _factors(table, data)
    source = replace(source, keys=keys_of(table, data))
    return source if ids is None else with_ids(source, table, ids, index)


def is_numeric(table: Table, at: int) -> bool:
    """Return whether a column has one number for each sample."""
    return table.columns[at].ndim == 1 and table.columns[at].dtype != object


def _label_columns(table: Table, data: Sequence[int], role: Role) -> list[int]:
    """Choose the column named "label", or else all: of classes, only if each holds 0 and 1."""
    names = [table.names[at] for at in data]
    named = [name for name in names if plain_name(name) in ("label", "labels")]
    if len(named) == 1:
        return [data[names.index(named[0])]]
    columns = [table.columns[at] for at in data]
    if role == "values" and all(column.ndim == 1 and column.dtype != object for column in columns):
        return list(data)
    if all(np.isin(column[~pd.isna(column)], (0, 1, -1, -100)).all() for column in columns):
        return list(data)
    raise InputError(
        f"{table.origin} has {len(names)} columns that may be the labels "
        f"({format_names(names)}). Pick one, as in {table.picking()}."
    )


def _beside_text(table: Table, data: list[int]) -> list[int]:
    """Choose the one column of lists if all others are text, as in a file of embedded documents."""
    lists = [at for at in data if table.columns[at].ndim > 1]
    texts = [at for at in data if _is_prose(table.columns[at])]
    return lists if len(lists) == 1 and len(texts) == len(data) - 1 else data


def _is_prose(column: np.ndarray) -> bool:
    cells = column[:100] if column.dtype == object else [0]
    return all(isinstance(x, str | None) for x in cells) and not mostly_numbers(
        list(map(str, cells))
    )


def _features(table: Table, data: Sequence[int], known: bool) -> Source:
    names, columns = [table.names[at] for at in data], [table.columns[at] for at in data]
    chosen = choices_of(table.origin).take
    vectors = [name for name, column in zip(names, columns, strict=True) if column.ndim > 1]
    if vectors and len(columns) > 1 and (not chosen or max(x.ndim for x in columns) > 2):
        raise InputError(
            f"{table} has vectors in {vectors[0]!r}, and other columns too "
            f"({format_names(names)}). Pick the features, as in {table.picking()}."
        )
    for name, column in zip(names, columns, strict=True):
        if column.dtype == object:
            first = quote(str(column[0])[:40])
            held = "no numbers" if column[0] is None else f"text such as {first}"
            texts = [x for x, cells in zip(names, columns, strict=True) if cells.dtype == object]
            raise InputError(
                f"Column {name!r} of {table} holds {held}. Drop it with {table.dropping(name)}, or "
                f"{_how_to_make_ids(table, texts)}."
            )
    if not (chosen or vectors or known):
        check_feature_columns(table, data)
    source = _join_columns(table, data, columns, names if table.headed and not vectors else None)
    rows = max(2, _CELLS_FOR_ROUNDING // len(data))
    if not (
        cells := [x for at in data for x in (table.printed[at] if table.printed else [])[:rows]]
    ):
        return source
    values = np.asarray(source.values)
    eps, noise = printed_rounding(cells, values.reshape(-1, values.shape[-1]))
    return replace(source, eps=eps, noise=noise if values.ndim == 2 else None)


def _how_to_make_ids(table: Table, texts: list[str]) -> str:
    """Advise on ids from the first column of text, or from all, if they tell the rows apart."""
    first, *_ = columns = [table.columns[table.names.index(name)] for name in texts]
    if is_distinct(first):
        how = table.how(f"id={texts[0]}", f"set_index({texts[0]!r})")
        return f"make it the sample ids with {how}"
    if pd.MultiIndex.from_arrays(columns).is_unique:
        return (
            f"name the sample ids with {table.how('id=' + '+'.join(texts), f'set_index({texts})')}"
        )
    return f"pick the columns of numbers, as in {table.picking()}"


def _factors(table: Table, data: Sequence[int]) -> Source:
    names: list[str] = []
    columns, coded, unordered = [], [], []
    for place, at in enumerate(data):
        name, column = table.names[at] if table.headed else str(place), table.columns[at]
        # A frame's categories may have an order of their own.
        classes = column if table.frame is None else table.frame.iloc[:, at - 1]
        if column.ndim == 1 and classes.dtype.kind not in "biufc":
            column = class_codes(f"Column {name!r} of {table}", classes)
            coded.append(name)
            unordered += [] if _has_order(classes.dtype) else [name]
        names += [name] if column.ndim == 1 else [f"{name}_{i}" for i in range(column.shape[1])]
        columns.append(column)
    source = _join_columns(table, data, columns, names)
    return replace(source, coded=tuple(coded), unordered=tuple(unordered))


def _has_order(dtype: Any) -> bool:
    """Times, numbers and ordered categories have one. That of text is only its spelling."""
    if isinstance(dtype, pd.CategoricalDtype):
        return bool(dtype.ordered) or dtype.categories.dtype.kind in "biufmM"
    return dtype.kind in "mM"


def _join_columns(
    table: Table, data: Sequence[int], columns: Sequence[np.ndarray], names: Sequence[str] | None
) -> Source:
    values = table.joined.get(tuple(data))
    if values is None:
        values = (
            columns[0] if len(columns) == 1 and columns[0].ndim > 1 else np.column_stack(columns)
        )
    eps = max(precision(column.dtype) for column in columns)
    source = Source(str(table.origin), values, eps, columns=None if names is None else tuple(names))
    return replace(source, listed=choices_of(table.origin).take == source.columns)
