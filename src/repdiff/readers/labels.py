"""The labels of a head's task, in which a sample may have one, several or none."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.readers.missing_labels import (
    missing_label_markers,
    unlabelled,
    warn_if_missing_label_marker,
)
from repdiff.readers.opening import open_unchecked
from repdiff.readers.roles import label_values
from repdiff.readers.source import Role, Source, as_text, check_held


def open_labels(
    parts: Sequence[tuple[Any, str, int | None]], several: bool = False
) -> list[Source]:
    """Open one task's labels for each of its parts, such as training and test rows, in one form.

    A part is what was given, its name, and its number of samples if that is known. The values are
    a vector of classes, or a boolean matrix whose `columns` are the labels that a sample can
    have. Rows without a label are masked. With `several`, a matrix is made of any input.
    """
    sources = [_load_labels(*part) for part in parts]
    if several or any(map(_has_several, sources)):
        sources = _as_indicators(sources)
    else:
        sources = _as_classes(sources)
    for source in sources:
        if lost := np.count_nonzero(unlabelled(source.values)):
            warn(
                f"{source.name} has no label in {lost:,} of its {source.count:,} rows (they are "
                "empty, or marked −1 or −100). Nothing is fitted or scored on those "
                "unlabelled rows. If such a mark is a class, give it another number."
            )
    return sources


def open_label_values(given: Any, name: str, count: int | None, role: Role = "values") -> Source:
    """Open labels that need not be classes, and leave their values as they are.

    They are a vector, an array with more axes, or a vector of lists where those differ in length
    or are sets. A table gives the names of its `columns`. A missing value is NaN or None.
    """
    return _load_labels(given, name, count, role)


def open_groups(given: Any, name: str, count: int | None) -> Source:
    """Open the group of each sample, as whole numbers or text."""
    source = _load_labels(given, name, count)
    if source.values.shape[1:] not in ((), (1,)) or _holds_lists(np.asarray(source.values)):
        raise InputError(f"{source.name} must name one group for each sample. Pick one column.")
    values, missing = label_values(source)
    if missing.any():
        raise InputError(
            f"{source.name} has no group at row {np.argmax(missing)}. Give that sample its own."
        )
    return replace(source, values=values.astype(np.int64) if values.dtype.kind == "f" else values)


def _load_labels(given: Any, name: str, count: int | None, role: Role = "labels") -> Source:
    """Load labels into memory. Lists become a vector of objects, and masked values become None."""
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, pd.Series) and any(map(_is_list, given)):
        ids = open_unchecked(pd.Series(0, given.index), name, "labels", count)
        return replace(ids, values=_load_labels(given.tolist(), name, count).values)
    if isinstance(given, list | tuple) and _are_lists(given):
        cells = (cell.tolist() if hasattr(cell, "detach") else cell for cell in given)
        return Source.of(name, np.fromiter(cells, object))
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        given = np.where(given.mask, np.array(None), as_text(given.data).astype(object))
    source = open_unchecked(given, name, role, count)
    check_held(int(np.prod(source.values.shape)), source.name)
    return replace(source, values=np.asarray(source.values[...]))


def _are_lists(given: Any) -> bool:
    """Return whether the rows are lists of labels. Rows of one length are a matrix, unless sets."""
    lengths = [len(cell) for cell in given if _is_list(cell)]
    ragged = len(lengths) < len(given) or len(set(lengths)) > 1
    sets = any(isinstance(cell, set | frozenset) for cell in given)
    return bool(lengths) and (ragged or sets)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset) or getattr(cell, "ndim", 0) == 1


def _holds_lists(values: np.ndarray) -> bool:
    nested = values.ndim == 1 and values.dtype == object
    return nested and any(map(_is_list, values))


def _has_several(source: Source) -> bool:
    """Return whether a sample can have several labels.

    One-hot rows do not count: they are more often single labels in the wrong form.
    """
    values = np.asarray(source.values)
    if (marks := _indicator(values)) is None:
        return _holds_lists(values)
    return bool((marks.sum(axis=1) != 1)[~unlabelled(marks)].any())


def _indicator(values: np.ndarray) -> np.ndarray | None:
    """Return a matrix of 0 and 1, or of −1 and 1, as booleans. Anything else gives None."""
    if values.ndim != 2 or values.shape[1] < 2:
        return None
    values = np.where(pd.isna(values), np.nan, values) if values.dtype == object else values
    missing = pd.isna(values)
    present, absent, negative, ignored = (values == x for x in (1, 0, -1, -100))
    if not (missing | present | absent | negative | ignored).all():
        return None
    return _mask_rows(present, (missing | ignored | (negative & absent.any())).any(axis=1))


def _mask_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if not rows.any():
        return values
    return np.ma.masked_array(values, np.broadcast_to(rows, values.T.shape).T.copy())


def _as_classes(sources: Sequence[Source]) -> list[Source]:
    """Return each source as a vector of classes, in which rows without a label are masked."""
    found = [label_values(source) for source in sources]
    numbers = [values[~missing] for values, missing in found if values.dtype.kind in "iuf"]
    marks = missing_label_markers(np.unique(np.concatenate(numbers))) if numbers else []
    results = []
    for source, (values, missing) in zip(sources, found, strict=True):
        missing = missing | np.isin(values, marks) if values.dtype.kind in "if" else missing
        warn_if_missing_label_marker(
            source.name, values[~missing], "put None or an empty cell in its place"
        )
        results.append(replace(source, values=_mask_rows(values, missing), columns=None))
    return results


def _as_indicators(sources: Sequence[Source]) -> list[Source]:
    """Return each source as a boolean matrix with a column for each label."""
    matrices = [_indicator(np.asarray(source.values)) for source in sources]
    if all(matrix is not None for matrix in matrices):
        return [
            replace(source, values=np.asanyarray(matrix))
            for source, matrix in zip(sources, matrices, strict=True)
        ]
    for source, matrix in zip(sources, matrices, strict=True):
        # A list of the labels 0 and 1 in each row is possible, but not more than two.
        if matrix is not None and matrix.shape[1] > 2:
            raise InputError(
                f"{source.name} has a column for each label, and the task's other labels are "
                "lists. Give all in one form."
            )
    return _from_lists(sources)


def _from_lists(sources: Sequence[Source]) -> list[Source]:
    """Turn lists of labels into matrices with a column for each label of any part.

    A marker such as −1 in a list is padding.
    """
    lists = [list(map(_as_list, np.asarray(source.values))) for source in sources]
    flat = [
        replace(source, values=np.fromiter(itertools.chain(*filter(None, rows)), object))
        for source, rows in zip(sources, lists, strict=True)
    ]
    labels = [np.asanyarray(each.values) for each in _as_classes(flat)]
    known = [np.ma.compressed(each) for each in labels if np.ma.count(each)]
    if not known:
        raise InputError(f"No sample of {sources[0].name} has any label. Give some of them one.")
    if len({each.dtype.kind == "U" for each in known}) > 1:
        raise InputError(f"{sources[0].name} and {sources[-1].name} mix text and numbers. Use one.")
    names = np.unique(np.concatenate(known))
    results = []
    for source, rows, values in zip(sources, lists, labels, strict=True):
        check_held(len(rows) * len(names), source.name)
        sizes = np.array([len(row or ()) for row in rows])
        owners = np.repeat(np.arange(len(rows)), sizes)[~np.ma.getmaskarray(values)]
        matrix = np.zeros((len(rows), len(names)), bool)
        matrix[owners, np.searchsorted(names, np.ma.compressed(values))] = True
        missing = np.array([row is None for row in rows]) | ((sizes > 0) & ~matrix.any(axis=1))
        columns = tuple(map(str, names.tolist()))
        results.append(replace(source, values=_mask_rows(matrix, missing), columns=columns))
    return results


def _as_list(cell: Any) -> list | None:
    if _is_list(cell):
        return cell.tolist() if hasattr(cell, "tolist") else list(cell)
    return None if pd.isna(cell) else [cell]
