"""Columns of numbers among the features that are more likely labels, groups or other notes."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.readers.column_names import LABEL, METADATA, plain_name
from repdiff.readers.columns import is_distinct, is_whole
from repdiff.readers.stray_columns import find_strays_by_name
from repdiff.readers.table import Table

_FEWEST_ROWS, _FEWEST_MEASURED, _DOMINANT = 30, 3, 10


def check_feature_columns(table: Table, data: Sequence[int]) -> None:
    """Refuse a column among the features whose name or type says that it is labels, groups or ids.

    Values alone declare nothing, since counts and flags are features too. They get a warning.
    """
    whole = [at for at in data if is_whole(table.columns[at])]
    keep = table.how("*", "to_numpy()")
    for at, reason in _declared_suspects(table, data, set(whole)):
        name = table.names[at]
        raise InputError(
            f"Column {name!r} of {table} {reason}, not like a feature. Drop it with "
            f"{table.dropping(name)}, or keep every column with {keep}."
        )
    for at, reason in list(_suspects_by_value(table, data, whole).items())[:5]:
        name = table.names[at]
        warn(
            f"Column {name!r} of {table} {reason}, and was taken for a feature. Drop it with "
            f"{table.dropping(name)}. If it is one, say so with {keep}."
        )


def _declared_suspects(
    table: Table, data: Sequence[int], whole: Collection[int]
) -> Iterator[tuple[int, str]]:
    """Yield the position of each column that is named or typed like labels, with the reason."""
    plain = {at: plain_name(table.names[at]) for at in data}
    types = [] if table.frame is None else table.frame.dtypes.tolist()
    for at, name in plain.items():
        if LABEL.fullmatch(name) or (name == "y" and "x" not in plain.values()):
            yield at, "looks like labels"
        # Whole numbers that all differ were already checked as possible ids.
        elif at in whole and METADATA.fullmatch(name) and not is_distinct(table.columns[at]):
            yield at, "is named like labels or ids"
        elif types and isinstance(types[at - 1], pd.CategoricalDtype):
            yield at, "holds categories, like labels"
    for stray in find_strays_by_name([table.names[at] for at in data]):
        if stray.proven:
            yield data[stray.column], "is named like a note on the sample"


def _suspects_by_value(table: Table, data: Sequence[int], whole: Sequence[int]) -> dict[int, str]:
    """Find the few columns of whole numbers, among real ones, that look like classes or ids.

    Return the reason for each, by its position.
    """
    count, measured = len(table.columns[0]), len(data) - len(whole)
    if not whole or count < _FEWEST_ROWS or measured < max(_FEWEST_MEASURED, len(whole)):
        return {}
    step = max(1, count // 2000)
    with np.errstate(all="ignore"):
        spread = {at: np.var(table.columns[at][::step], dtype=np.complex128).real for at in data}
    rest = sum(spread[at] for at in set(data) - set(whole))
    reasons = {}
    for at in whole:
        sizes = pd.Series(table.columns[at]).value_counts()
        outer = at in (*data[: len(whole)], *data[-len(whole) :])
        # Counts have rare values, and classes are of similar sizes.
        if outer and 1 < len(sizes) <= count / 4 and 8 * sizes.min() >= sizes.max():
            reasons[at] = f"holds only {len(sizes)} whole numbers, as labels do"
        elif len(sizes) < count and spread[at] > _DOMINANT * rest:
            reasons[at] = "holds whole numbers that outweigh all other columns, as ids do"
    return reasons
