"""Check the order of rows that lack ids, by the columns or arrays that two files have beside them.

One that has the same values in both files in different orders, or that names other samples in the
same rows, shows that position is wrong.
"""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.column_names import LABEL, names_ids, plain_name, singular
from repdiff.readers.columns import is_whole
from repdiff.readers.ids import DAY, counts_rows, is_text, stem_of, with_plain_times
from repdiff.readers.location import Location
from repdiff.readers.source import Keys, format_names

# A model's answers can change places between two files whose rows do not.
_ANSWER = re.compile(r"(.+_)?(pred(icted|iction)?|y_?hat|argmax|top_?\d*|correct)(_.+)?")


def match_keys(ours: Keys, theirs: Keys) -> np.ndarray | None:
    """Find their row for each of ours, or None if no shared key shows it and none has moved.

    Only text and what is named like ids can match rows. Other numbers may be a model's ranks.
    """
    _refuse_pickled(ours, theirs)
    shared = _shared_codes(ours, theirs)
    naming = [name for name in shared if is_naming(name, ours.columns[name])]
    if naming and (order := _order_by([shared[name] for name in naming])) is not None:
        return order
    if not (moved := [name for name, (a, b) in shared.items() if not np.array_equal(a, b)]):
        _refuse_other_samples(ours, theirs)
        return None
    if _order_by(list(shared.values())) is None:
        remedy = "Those do not tell all rows apart, so give both an `id` for each row."
    else:
        remedy = f"To match rows by them, give both as {_with_id(theirs, list(shared))}."
    raise InputError(
        f"{ours.origin} and {theirs.origin} have the same values of {format_names(moved)} in "
        f"different orders, so their rows may not match by position. {remedy} If the rows are in "
        f"one order all the same, give one as {_with_id(theirs, ['none'])}."
    )


def refuse_moved_names(ours: Keys, theirs: Keys) -> None:
    """Refuse ids that only count the rows, where keys name the same rows in another order."""
    shared = _shared_codes(ours, theirs)
    naming = [name for name in shared if is_naming(name, ours.columns[name])]
    if any(not np.array_equal(*shared[name]) for name in naming):
        raise InputError(
            f"The ids of {ours.origin} and {theirs.origin} only count the rows, and their values "
            f"of {format_names(naming)} are in different orders. To match rows by those, give both "
            f"as {_with_id(theirs, naming)}. Otherwise give one as {_with_id(theirs, ['none'])}."
        )


def is_naming(name: str, column: np.ndarray) -> bool:
    """Return whether a key can name samples, as text and times do and what is named like ids."""
    return names_ids(singular(name)) or is_text(column) or _are_times(column)


def _are_times(column: np.ndarray) -> bool:
    return column.dtype.kind == "M" or any(isinstance(x, datetime.date) for x in column[:1])


def _is_varied(column: np.ndarray) -> bool:
    """Whether most rows have a value of their own, which a column of classes does not give them."""
    return 2 * len(pd.unique(column)) > len(column)


def _pair_keys(ours: Keys, theirs: Keys) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Pair the keys of one name, and texts of any names if most of them are in both files."""
    others = {singular(name): x for name, x in theirs.columns.items()}
    for name, column in ours.columns.items():
        if _ANSWER.fullmatch(plain_name(name)):
            continue
        other = theirs.columns.get(name, others.get(singular(name)))
        if other is None and is_text(column) and _is_varied(column):
            texts = (x for x in theirs.columns.values() if is_text(x))
            other = next((x for x in texts if pd.Series(column).isin(x).mean() > 0.5), None)
        if other is None or len(other) != len(column):
            continue
        if counts_rows(column) and counts_rows(other):
            continue
        # A text file cannot tell a day or a number from its spelling.
        if _are_times(column) or _are_times(other) or is_text(column) != is_text(other):
            column, other = (_spell(x, with_plain_times) for x in (column, other))
        yield name, column, other


def _spell(column: np.ndarray, spell: Callable[[Any], str]) -> np.ndarray:
    codes, distinct = pd.factorize(pd.Series(column), use_na_sentinel=False)
    return np.array(list(map(spell, distinct)), object)[codes]


def _refuse_other_samples(ours: Keys, theirs: Keys) -> None:
    for name, column, other in _pair_keys(ours, theirs):
        if (
            not LABEL.fullmatch(plain_name(name))
            and (rows := _rows_apart(name, column, other)).any()
        ):
            raise InputError(
                f"{ours.origin} and {theirs.origin} differ in {name!r}, first in row "
                f"{rows.argmax()} (from 0), so their rows may not match by position. Give both the "
                "same samples, with an `id` for each. If the rows are in one order all the same, "
                f"give one as {_with_id(theirs, ['none'])}."
            )


def _rows_apart(name: str, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Mark the rows in which a key names different samples.

    Ids and days must agree. Other values may be notes on each run, such as the time or an answer,
    so they count only if each file has them once, and in different rows.
    """
    if not (is_naming(name, ours) or is_whole(ours)) or np.array_equal(ours, theirs):
        return np.zeros(len(ours), bool)
    a, b = pd.Series(ours), pd.Series(theirs)
    if DAY.fullmatch(str(ours[0])) and a.nunique() > 2:
        return _spell(ours, with_plain_times) != _spell(theirs, with_plain_times)
    if names_ids(singular(name)) and _is_varied(ours):
        return _spell(ours, stem_of) != _spell(theirs, stem_of)
    if not (_is_varied(ours) if is_naming(name, ours) else a.is_unique):
        return np.zeros(len(ours), bool)
    once = a.isin(b.drop_duplicates(keep=False)) & ~a.duplicated(keep=False) & a.notna()
    return (once & (a != b)).to_numpy(bool)


def _shared_codes(ours: Keys, theirs: Keys) -> Mapping[str, np.ndarray]:
    """Number the values of each key that has the same in both, with a row for each file."""
    shared = {}
    for name, column, other in _pair_keys(ours, theirs):
        both = pd.concat([pd.Series(column), pd.Series(other)])
        codes = pd.factorize(both, use_na_sentinel=False)[0].reshape(2, -1)
        if codes.any() and np.array_equal(np.bincount(codes[0]), np.bincount(codes[1])):
            shared[name] = codes
    return shared


def _order_by(keys: Sequence[np.ndarray]) -> np.ndarray | None:
    """Match the rows, if the keys together name each once in both files."""
    ours, theirs = (pd.MultiIndex.from_arrays(list(side)) for side in zip(*keys, strict=True))
    if not (ours.is_unique and theirs.is_unique):
        return None
    order = theirs.get_indexer(ours)
    return order if (order >= 0).all() else None


def _refuse_pickled(ours: Keys, theirs: Keys) -> None:
    for name, checksum in ours.pickled.items():
        if names_ids(singular(name)) and theirs.pickled.get(name, checksum) != checksum:
            raise InputError(
                f"{ours.origin} and {theirs.origin} differ in {name!r}, which holds pickled "
                "objects that repdiff never loads. Save it as np.asarray(x, str). If the rows are "
                f"in one order, give one as {_with_id(theirs, ['none'])}."
            )


def _with_id(keys: Keys, names: Sequence[str]) -> str:
    if isinstance(keys.origin, Location):
        return keys.origin.adding(f"id={'+'.join(names)}")
    return "an array" if names == ["none"] else f"frame.set_index({names})"
