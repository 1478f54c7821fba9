"""Columns that are no outputs whatever their names, as two models' tables together show."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from repdiff.errors import InputError
from repdiff.readers.class_names import plain_spellings, whole_numbers
from repdiff.readers.location import Location
from repdiff.readers.opening import holds_table
from repdiff.readers.score_sums import find_total
from repdiff.readers.source import Source
from repdiff.readers.stray_columns import is_one_series
from repdiff.readers.table import choices_of

# In fewer rows, an output can stay the same or always be the highest by chance.
_FEWEST_ROWS, _ROWS_SEARCHED = 8, 256


def refuse_shared_strays(old: Source, new: Source, *, classes: bool) -> None:
    """Refuse a column that behaves like a note on the sample, unless the user has chosen it.

    With `classes`, the highest column of each row is a decision.
    """
    if not (_is_open(old) and _is_open(new)) or old.count != new.count:
        return
    ours, theirs = old.columns or (), new.columns or ()
    places = {name: at for at, name in enumerate(theirs)}
    if not (names := [name for name in ours if name in places]):
        return
    a, b = np.asarray(old.values), np.asarray(new.values)
    if classes and any(find_total(x[:_ROWS_SEARCHED].astype(float)) for x in (a, b)):
        return
    pairs = {name: (at, places[name]) for at, name in enumerate(ours) if name in places}
    found = dict.fromkeys(_unchanged(a, b, pairs, classes), "is the same in both")
    if classes and not is_one_series(names):
        outweighing = (x for x, (i, j) in pairs.items() if _outweighs(a, i) and _outweighs(b, j))
        found |= dict.fromkeys(outweighing, "is far above all others in every row of both")
    if not classes:
        highest = _repeats_highest(a), _repeats_highest(b)
        repeating = (x for x, (i, j) in pairs.items() if i in highest[0] and j in highest[1])
        found |= dict.fromkeys(repeating, "repeats the highest of the others in both")
    if len(found) > len(names) / 2 and (rest := [x for x in names if x not in found]):
        # It is one model twice, with a note on each run.
        found = dict.fromkeys(rest, "is among the few that differ between")
    for name, reason in found.items():
        drop, keep = f"drop(columns={name!r})", "to_numpy()"
        if isinstance(origin := new.keys.origin, Location):
            drop, keep = origin.adding(f"-{name}"), origin.adding("*")
        raise InputError(
            f"Column {name!r} {reason} {old.name} and {new.name}, so it may be no output. Drop it "
            f"from both, as with {drop}, or keep every column with {keep}."
        )


def _is_open(source: Source) -> bool:
    """Whether it is a table of several columns, which are neither numbered nor chosen by hand."""
    origin, names = source.keys.origin, source.columns or ()
    if not origin or (isinstance(origin, Location) and not holds_table(origin)):
        return False
    if len(names) < 2 or source.predicted or source.count < _FEWEST_ROWS:
        return False
    numbered = whole_numbers(plain_spellings(names, in_columns=True)[-1])
    return not (numbered or choices_of(origin).take)


def _unchanged(
    a: np.ndarray, b: np.ndarray, pairs: dict[str, tuple[int, int]], classes: bool
) -> Iterator[str]:
    """Yield the columns with the same values in any order of rows, if others have changed."""
    same = [x for x, (i, j) in pairs.items() if _same_values(a[:, i], b[:, j])]
    if len(same) == a.shape[1] == b.shape[1]:
        return
    decided = all(np.isin(x[:_ROWS_SEARCHED], (0, 1)).mean() >= 0.5 for x in (a, b))
    for name in same:
        column = a[:, pairs[name][0]]
        # So it is with a reference class, a masked one, and a label whose decisions all stay.
        constant = column.min() == column.max() and (classes or column[0] == 0)
        if not (constant or (decided and np.isin(column, (0, 1)).all())):
            yield name


def _same_values(a: np.ndarray, b: np.ndarray) -> bool:
    """One table may have been saved in single precision, and the other as text."""
    ends = np.isclose(float(a.max()), float(b.max()), rtol=1e-6, atol=0)
    return bool(ends) and np.array_equal(np.sort(a.astype("f4")), np.sort(b.astype("f4")))


def _outweighs(values: np.ndarray, at: int) -> bool:
    """Of two classes, or among log-probabilities, a common class does so too."""
    if values.shape[1] < 3 or values[0].argmax() != at:
        return False
    return bool(values[:, at].min() > max(0, np.delete(values.max(axis=0), at).max()))


def _repeats_highest(values: np.ndarray) -> list[int]:
    """Find the columns that hold the highest of the others, or its probability."""
    rows = values[:_ROWS_SEARCHED].astype(float)
    if rows.shape[1] < 3 or np.isin(rows, (0, 1)).all():
        return []
    second, first = np.sort(rows, axis=1)[:, -2:].T[:, :, None]
    others = np.where(rows == first, second, first)
    repeats = (rows == others).all(axis=0) | np.isclose(rows, expit(others), 1e-5, 0).all(axis=0)
    return np.flatnonzero(repeats & (np.ptp(rows, axis=0) > 0)).tolist()
