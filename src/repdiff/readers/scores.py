"""Open what a model saved: scores of classes, predicted classes, or other outputs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.columns import is_whole, refuse_ids_among, split_columns, with_ids
from repdiff.readers.ids import is_text
from repdiff.readers.label_sets import are_sets, mark_sets, refuse_ranked_labels, split_sets
from repdiff.readers.location import locate
from repdiff.readers.numerals import mostly_numbers
from repdiff.readers.opening import holds_table, open_table, open_unchecked
from repdiff.readers.ranked_scores import refuse_confidence, refuse_ranked_scores
from repdiff.readers.roles import as_features, from_table, is_numeric, label_values
from repdiff.readers.source import Source, format_names
from repdiff.readers.stray_columns import (
    Stray,
    find_named_outputs,
    find_prediction_beside_truth,
    find_strays,
    find_strays_by_name,
)
from repdiff.readers.table import Table, choices_of, keys_of, table_of
from repdiff.rows import precision

_HARNESS_LOG = {"doc_id", "filtered_resps"}
_ROWS_SEARCHED, _VALUES_SEARCHED = 64, 1 << 17


def open_scores(given: Any, name: str) -> Source:
    """Open scores or predicted classes in any form that `open_input` takes.

    Columns that are no classes are left out where the table proves it, and otherwise refused.
    """
    if (source := _open_table(given, name, _from_table)) is None:
        source = open_unchecked(given, name, "features", None)
        _refuse_unnamed_strays(source)
    return as_features(_with_predictions(source))


def open_outputs(given: Any, name: str) -> Source:
    """Open outputs that are no classes, leaving out or refusing other columns in the same way."""
    source = _open_table(given, name, _outputs_from_table)
    return as_features(source or open_unchecked(given, name, "features", None))


def open_label_scores(given: Any, name: str) -> Source:
    """Open a score for each of several labels, or each sample's predicted set of labels."""
    source = _open_table(given, name, lambda x: _sets_from_table(x) or _outputs_from_table(x))
    if source is None and isinstance(given, list | tuple) and are_sets(given):
        source = mark_sets(name, given)
    source = as_features(source or open_unchecked(given, name, "features", None))
    refuse_ranked_labels(source)
    return source


def _sets_from_table(table: Table) -> Source | None:
    if not table.columns or not len(table.columns[0]):
        return None
    data, ids, index = split_columns(table, "features")
    if len(data) != 1 or (cells := table.columns[data[0]]).dtype != object:
        return None
    sets = cells if are_sets(cells) else split_sets(cells)
    if sets is None and is_text(cells) and not mostly_numbers(list(map(str, cells[:100]))):
        raise InputError(
            f"Column {table.names[data[0]]!r} of {table} holds text that shows no sets of labels. "
            "Names can hold commas and blanks, so join each sample's with |, as in cat|dog, or "
            "save them as lists."
        )
    if sets is None:
        return None
    source = replace(mark_sets(str(table.origin), sets), keys=keys_of(table, data))
    return source if ids is None else with_ids(source, table, ids, index)


def _open_table(given: Any, name: str, read: Callable[[Table], Source]) -> Source | None:
    if hasattr(given, "to_pandas") and {"columns", "column_names"} & set(dir(given)):
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame | pd.Series):
        return read(table_of(pd.DataFrame(given), name, "features"))
    if isinstance(given, str | os.PathLike) and holds_table(where := locate(given)):
        name = name if os.fspath(given) in name else f"{name} ({where})"
        return replace(read(open_table(where, "features")), name=name, from_file=True)
    return None


def _outputs_from_table(table: Table) -> Source:
    empty = not table.columns or not len(table.columns[0])
    if empty or not table.headed or choices_of(table.origin).take:
        return from_table(table, "features")
    numeric = [at for at in split_columns(table, "features")[0] if is_numeric(table, at)]
    names = [table.names[at] for at in numeric]
    strays = find_strays_by_name(names)
    for stray in (stray for stray in strays if not stray.proven):
        raise _unproven(table, numeric, stray, "output", "pred_")
    source = from_table(table, "features", [numeric[at] for at in find_named_outputs(names)])
    return replace(source, left_out=tuple(names[stray.column] for stray in strays))


def _from_table(table: Table) -> Source:
    if set(table.names) >= _HARNESS_LOG:
        raise InputError(
            f"{table} is a log of lm-evaluation-harness, which cannot be read yet: its scores are "
            "text, paired with flags. Save the log-likelihood of each choice as a column of "
            "numbers, with doc_id as the id."
        )
    if not table.columns or not len(table.columns[0]):
        return from_table(table, "features")
    # A single column of a frame was picked by hand, as labels are.
    alone = table.frame is not None and len(table.names) == 2
    data, ids, index = split_columns(table, "labels" if alone else "features", defer=True)
    if not data or any(table.columns[at].ndim > 1 for at in data):
        source = from_table(table, "features")
        refuse_ranked_scores(table, data)
        _refuse_unnamed_strays(source)
        return source
    for at in (at for at in (ids, *data) if at is not None and at in table.faults):
        if _is_fault(table.columns[at]):
            raise InputError(table.faults[at])
    kept = _score_columns(table, data) if len(data) > 1 else data
    if len(kept) == 1:
        refuse_confidence(table, kept[0])
    refuse_ranked_scores(table, kept)
    if not alone:
        refuse_ids_among(table, kept)
    columns, names = [table.columns[at] for at in kept], [table.names[at] for at in kept]
    values = table.joined.get(tuple(kept))
    source = Source(
        str(table.origin),
        np.column_stack(columns) if values is None else values,
        max(precision(column.dtype) for column in columns),
        columns=tuple(names) if table.headed else None,
        left_out=tuple(table.names[at] for at in sorted({*data} - {*kept})),
        listed=list(choices_of(table.origin).take) == names,
        keys=keys_of(table, kept),
    )
    return source if ids is None else with_ids(source, table, ids, index)


def _is_fault(column: np.ndarray) -> bool:
    """A text file's cells must be finite, but −inf is the logit of a masked class."""
    return column.dtype.kind != "f" or not (column < np.inf).all()


def _score_columns(table: Table, data: list[int]) -> list[int]:
    """Leave out text and the proven strays, unless the user has named them in full."""
    chosen = choices_of(table.origin).take
    alone = find_prediction_beside_truth([table.names[at] for at in data])
    if alone is not None and not chosen:
        return [data[alone]]
    numeric = [at for at in data if table.columns[at].dtype != object]
    if table.frame is not None:
        for at in (at for at in data if at not in numeric):
            if not all(isinstance(cell, str | None) for cell in table.columns[at][:100]):
                raise InputError(
                    f"Column {table.names[at]!r} of {table} holds Python objects. Convert scores "
                    f"with astype(float), or drop it with {table.dropping(table.names[at])}."
                )
    kept = numeric
    if len(numeric) > 1 and not {table.names[at] for at in numeric} <= set(chosen):
        rows = _searched_rows(len(table.columns[0]), len(numeric))
        sample = np.column_stack([table.columns[at][rows] for at in numeric]).astype(np.float64)
        strays = find_strays(sample, [table.names[at] for at in numeric] if table.headed else None)
        for stray in strays:
            if not (stray.proven and table.headed) and not chosen:
                raise _unproven(table, numeric, stray, "class", "logit_")
        proven = {numeric[stray.column] for stray in strays if stray.proven}
        kept = [at for at in numeric if at not in proven]
    if len(kept) < 2:
        raise InputError(
            f"{table} has no column for each class, only "
            f"{format_names([table.names[at] for at in data])}. Pick the predicted classes, or the "
            f"score of the second of two classes, as in {table.picking()}. A confidence in the "
            "predicted class, as the score of a transformers pipeline is, is neither."
        )
    return kept


def _unproven(table: Table, among: Sequence[int], stray: Stray, what: str, mark: str) -> InputError:
    name, keep = table.names[among[stray.column]], table.how("*", f"add_prefix({mark!r})")
    return InputError(
        f"Column {name!r} of {table} {stray.reason}, so it may be no {what}. Drop it with "
        f"{table.dropping(name)}, keep every column with {keep}, or pick from "
        f"{format_names([table.names[at] for at in among])}, as in {table.picking()}."
    )


def _refuse_unnamed_strays(source: Source) -> None:
    """Without names, leaving out a column would renumber the classes after it."""
    values = source.values
    if values.ndim != 2 or values.dtype.kind != "f" or values.shape[1] < 2 or not source.count:
        return
    rows = min(source.count, max(_ROWS_SEARCHED, _VALUES_SEARCHED // values.shape[1]))
    for stray in find_strays(np.asarray(values[:rows], np.float64), None)[:1]:
        raise InputError(
            f"Column {stray.column} of {source.name} (from 0) {stray.reason}, so it seems to be no "
            "class. Save the scores of the classes alone."
        )


def _searched_rows(count: int, width: int) -> slice:
    """Spread them over the table, which may be sorted by one of its columns."""
    return slice(None, None, max(1, count // max(_ROWS_SEARCHED, _VALUES_SEARCHED // width)))


def _with_predictions(source: Source) -> Source:
    """Note the distinct values of a single column of names or of whole numbers."""
    if source.values.shape[1:] not in ((), (1,)) or not source.values.ndim or not source.count:
        return source
    column = np.asarray(source.values[...]).ravel()
    if column.dtype.kind in "fc" and not is_whole(column[~np.isnan(column)]):
        return source
    values, missing = label_values(replace(source, values=column))
    if missing.any():
        raise InputError(
            f"{source.name} has no predicted class at row {np.argmax(missing)}. Give it a class "
            'such as "none", or remove that sample from every input.'
        )
    places, distinct = pd.factorize(values, sort=True)
    values = places if values.dtype.kind == "U" else values
    return replace(source, values=values, predicted=tuple(distinct.tolist()))
