"""Check the order of rows that lack ids, by the columns or arrays that two files have beside them.

One that has the same values in both files, in different orders, shows that position is wrong.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.column_names import names_ids, plain_name, singular
from repdiff.readers.ids import counts_rows, is_text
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
    """Return whether a key can name samples, as text does and what is named like ids."""
    return names_ids(singular(name)) or is_text(column)


def _shared_codes(ours: Keys, theirs: Keys) -> Mapping[str, np.ndarray]:
    """Number the values of each key that has the same in both, with a row for each file."""
    shared, others = {}, {singular(name): x for name, x in theirs.columns.items()}
    for name, column in ours.columns.items():
        other = theirs.columns.get(name, others.get(singular(name)))
        if other is None or len(other) != len(column) or _ANSWER.fullmatch(plain_name(name)):
            continue
        if counts_rows(column) and counts_rows(other):
            continue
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
