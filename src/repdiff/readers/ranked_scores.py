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
_CONFIDENCE = re.compile(
    r"(prediction_|pred_|max_|top_?1?_)?(score|conf|confidence|prob|probability)"
)
_CLASS = re.compile(r"(y_)?pred(icted|iction)?(_class|_label)?|label|class")
_ROWS_SEARCHED, _FEWEST_ROWS, _ROWS_WITH_A_LOW_SCORE = 2000, 8, 30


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


def refuse_confidence(table: Table, at: int) -> None:
    """Refuse a single score that is never below chance for the classes in a column beside it."""
    scores = table.columns[at]
    if scores.dtype.kind != "f" or not _CONFIDENCE.fullmatch(plain_name(table.names[at])):
        return
    if len(scores) < _ROWS_WITH_A_LOW_SCORE or scores.max() > 1:
        return
    for name, column in zip(table.names, table.columns, strict=True):
        if column.ndim > 1 or not (column.dtype == object or is_whole(column)):
            continue
        if _CLASS.fullmatch(plain_name(name)) and scores.min() * len(pd.unique(column)) >= 1:
            raise InputError(
                f"Column {table.names[at]!r} of {table} is never below chance, like the confidence "
                f"in the class in {name!r}. Pick the predicted classes, as in {table.picking()}. "
                "If it is the score of one class, name it after that, as in prob_cat."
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
