"""Columns of numbers among the features that are more likely labels, groups or other notes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.readers.column_names import LABEL, METADATA, plain_name
from repdiff.readers.columns import is_distinct, is_whole
from repdiff.readers.table import Table

_FEWEST_ROWS, _FEWEST_MEASURED, _DOMINANT = 30, 3, 10


def warn_if_label_column(table: Table, data: Sequence[int]) -> None:
    """Warn of each column among the features that is more likely labels, groups or ids.

    A file is refused instead if the column's name leaves little room for error, as "label" does.
    """
    plain = {at: plain_name(table.names[at]) for at in data}
    whole = [at for at in data if is_whole(table.columns[at])]
    reasons = _suspects_by_value(table, data, whole)
    for at, name in plain.items():
        if LABEL.fullmatch(name) or (name == "y" and "x" not in plain.values()):
            reasons[at] = "looks like labels"
            if table.frame is None:
                raise InputError(
                    f"Column {table.names[at]!r} of {table} looks like labels, not like a "
                    f"feature. Drop it with {table.dropping(table.names[at])}, or keep every "
                    f"column with {table.how('*', '')}."
                )
    # Whole numbers that all differ were already checked as possible ids.
    for at in (at for at in whole if not is_distinct(table.columns[at])):
        if METADATA.fullmatch(plain[at]):
            reasons.setdefault(at, "is named like labels or ids")
        elif table.frame is not None and table.frame.dtypes.iloc[at - 1] == "category":
            reasons[at] = "holds categories"
    for at, reason in list(reasons.items())[:5]:
        name = table.names[at]
        warn(
            f"Column {name!r} of {table} {reason}, and was taken for a feature. Drop it with "
            f"{table.dropping(name)}. If it is one, say so with {table.how('*', 'to_numpy()')}."
        )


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
