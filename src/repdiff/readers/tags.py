"""Open what a tagger saved: the scores of all classes at each position, or the class it chose."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.cells import is_list
from repdiff.readers.columns import split_columns
from repdiff.readers.label_sets import parse_list
from repdiff.readers.location import locate
from repdiff.readers.opening import holds_table, open_table, open_unchecked
from repdiff.readers.roles import as_features, from_table
from repdiff.readers.source import Source, as_text, check_held, format_names
from repdiff.readers.table import Table, table_of
from repdiff.readers.tag_padding import PAD_TAGS, require_closing_pads, with_stated_padding
from repdiff.rows import spans

# transformers' Trainer pads with it.
_PADDING = -100


def open_tags(given: Any, name: str) -> Source:
    """Open scores or predicted classes. Sequences that differ in length are padded, with a mask."""
    if isinstance(given, pd.DataFrame | pd.Series):
        source = _from_table(table_of(pd.DataFrame(given), name, "features"))
    elif isinstance(given, str | os.PathLike) and holds_table(where := locate(given)):
        source = replace(_from_table(open_table(where, "features")), name=name, from_file=True)
    elif isinstance(given, list | tuple) and _are_ragged(given):
        source = _without_pad_tags(_padded(name, given))
    else:
        source = with_stated_padding(open_unchecked(given, name, "features", None))
    if source.mask is None:
        source = _without_pad_tags(source)
    return _with_whole_classes(as_features(_with_named_classes(source)))


def _are_ragged(rows: Any) -> bool:
    return all(map(is_list, rows)) and len(set(map(len, rows))) > 1


def _from_table(table: Table) -> Source:
    if not table.columns or not len(table.columns[0]):
        return from_table(table, "features")
    table = replace(table, columns=list(map(_with_parsed_names, table.columns)))
    lists = [at for at in split_columns(table, "features")[0] if is_list(table.columns[at][0])]
    if len(lists) > 1:
        last = table.names[lists[-1]]
        raise InputError(
            f"{table} has lists in {format_names([table.names[at] for at in lists])}. Pick the "
            f"tagger's outputs, as in {table.how(last, f'frame[{last!r}]')}."
        )
    if not lists or table.columns[at := lists[0]].ndim > 1:
        return from_table(table, "features")
    padded = _with_named_classes(_without_pad_tags(_padded(str(table), table.columns[at])))
    columns = [*table.columns[:at], np.asarray(padded.values), *table.columns[at + 1 :]]
    faults = {other: fault for other, fault in table.faults.items() if other != at}
    source = from_table(replace(table, columns=columns, faults=faults, joined={}), "features")
    return replace(source, mask=padded.mask, predicted=padded.predicted)


def _with_parsed_names(column: np.ndarray) -> np.ndarray:
    """Turn a column of printed lists of names, as a CSV file holds them, into lists."""
    if not all(isinstance(cell, str) and cell.startswith(("['", '["')) for cell in column):
        return column
    try:
        return np.fromiter((tuple(parse_list(cell)) for cell in column), object)
    except (ValueError, SyntaxError):
        return column


def _padded(name: str, cells: Any) -> Source:
    rows: list[np.ndarray] = []
    for cell in cells:
        try:
            row = np.asarray(cell.detach().cpu() if hasattr(cell, "detach") else cell)
        except ValueError:
            row = np.empty(0)
        first = rows[0] if rows else row
        alike = row.shape[1:] == first.shape[1:] and (row.dtype.kind == "U") == (
            first.dtype.kind == "U"
        )
        if not (alike and row.size and row.ndim in (1, 2) and row.dtype.kind in "biufU"):
            raise InputError(
                f"Row {len(rows)} of {name} (from 0) is no list of tokens like the others. Give "
                "each token a tag, or a score for each class. Maps must all have one size."
            )
        rows.append(row)
    lengths, tokens = np.array(list(map(len, rows))), np.concatenate(rows)
    mask = np.arange(lengths.max()) < lengths[:, None]
    check_held(mask.size * tokens[0].size, name)
    values = np.full((*mask.shape, *tokens.shape[1:]), tokens[0], tokens.dtype)
    values[mask] = tokens
    return replace(Source.of(name, values), mask=mask)


def _without_pad_tags(source: Source) -> Source:
    if source.values.dtype.kind not in "SUT" or source.values.ndim != 2:
        return source
    names = as_text(np.asarray(source.values[...]))
    present = ~np.isin(names, ["", str(_PADDING)]) if source.mask is None else source.mask
    if not (marked := np.isin(names, PAD_TAGS) & present).any():
        return source
    require_closing_pads(source.name, (x[kept] for x, kept in zip(marked, present, strict=True)))
    return replace(source, mask=present & ~marked)


def _with_named_classes(source: Source) -> Source:
    """Put each name's place among the sorted ones in its stead."""
    if source.values.dtype.kind not in "SUT":
        return source
    names = as_text(np.asarray(source.values[...]))
    mask = ~np.isin(names, ["", str(_PADDING)]) if source.mask is None else source.mask
    places = np.zeros(names.shape, np.int32)
    places[mask], distinct = pd.factorize(names[mask], sort=True)
    real = mask if names.ndim == 2 and not mask.all() else source.mask
    return replace(source, values=places, mask=real, predicted=tuple(distinct.tolist()))


def _find_real(tags: np.ndarray) -> np.ndarray:
    """Beside classes from 0, −1 is padding too if it only ever closes a row."""
    real, marked = tags != _PADDING, tags == -1
    closing = not (marked[:, :-1] & real[:, 1:] & ~marked[:, 1:]).any()
    return real & ~marked if closing and (tags == 0).any() else real


def _with_whole_classes(source: Source) -> Source:
    """Whole numbers are predicted classes, unless they are one-hot along the axis of classes."""
    values, mask = source.values, source.mask
    if source.predicted or values.ndim < 2:
        return source
    if values.ndim == 2 and mask is None and not (real := _find_real(values[...])).all():
        mask = real
    axis, distinct, one_hot = 2 if values.ndim == 3 else 1, set[float](), values.ndim > 2
    for start, stop in spans(source.count, int(np.prod(values.shape[1:])), least=1):
        block = np.asarray(values[start:stop])
        found = block if mask is None else block[mask[start:stop]]
        if block.dtype.kind == "f" and not (np.isfinite(found) & (found == found.round())).all():
            return source
        distinct.update(map(int, np.unique(found).tolist()))
        one_hot = one_hot and distinct <= {0, 1, _PADDING} and _is_one_hot(block, axis)
    if one_hot:
        return source
    if mask is None and _PADDING in distinct and len(distinct) > 1:
        distinct.remove(_PADDING)
        mask = np.asarray(values[...]) != _PADDING
        mask = mask.reshape(source.count, *(size for size in mask.shape[1:] if size > 1))
    return replace(source, mask=mask, predicted=tuple(sorted(distinct)))


def _is_one_hot(block: np.ndarray, axis: int) -> bool:
    return bool(np.all((block.sum(axis=axis) == 1) | (block == _PADDING).all(axis=axis)))
