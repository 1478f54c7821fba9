"""Scores that were saved by rank, as from top-k, so that a column is no single class."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.column_names import plain_name
from repdiff.readers.columns import is_whole
from repdiff.readers.table import Table

_RANK = re.compile(r"(.+_)?(top_?k?|rank|best|first|second|third)_?\d*(_.+)?")
_ROWS_SEARCHED, _FEWEST_ROWS = 2000, 8


def refuse_ranked_scores(table: Table, scores: Sequence[int]) -> None:
    """Refuse scores that fall in every row, if their names or other columns show a ranking.

    The order alone shows none, since a common class can always come first.
    """
    rows = slice(None, None, max(1, len(table.columns[0]) // _ROWS_SEARCHED))
    values = np.column_stack([table.columns[at][rows] for at in scores])
    if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind not in "iuf":
        return
    if (values[:, 1:] > values[:, :-1]).any():
        return
    others = [column[rows] for at, column in enumerate(table.columns) if at not in scores]
    named = all(_RANK.fullmatch(plain_name(table.names[at])) for at in scores)
    if named or _hold_ranked_classes(others, values.shape[1]):
        raise InputError(
            f"The scores of {table} are sorted in each row, so a column is a rank and no class. "
            f"Pick the column of the most likely class, as in {table.picking()}, or save a score "
            "for each class, in one order."
        )


def _hold_ranked_classes(columns: Sequence[np.ndarray], ranks: int) -> bool:
    """Look for two columns, or places in lists, that share classes but never within a row."""
    classes = []
    for column in columns:
        if column.dtype == object and all(isinstance(cell, tuple) for cell in column):
            column = pd.DataFrame(column.tolist()).to_numpy(object)
        if column.shape[1:] in ((), (ranks,)):
            places = column.reshape(len(column), -1).T[:2]
            classes += [x for x in places if x.dtype == object or is_whole(x)]
    return any(
        len(a) >= _FEWEST_ROWS and (a != b).all() and bool(set(a) & set(b))
        for a, b in combinations([x for x in classes if not pd.Series(x).is_unique], 2)
    )
