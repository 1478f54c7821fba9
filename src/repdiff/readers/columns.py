"""Tell a table's ids from its data. A column of ids or of row numbers is never data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.column_names import ID, INDEX, MAYBE_ID, MAYBE_INDEX, plain_name
from repdiff.readers.ids import are_unique, counts_rows, join_ids
from repdiff.readers.numerals import FRACTION
from repdiff.readers.quoting import quote
from repdiff.readers.source import Role, Source, as_ids
from repdiff.readers.table import Table, choices_of

# The reasons to take a column for the ids, from the strongest.
_CHOSEN, _DECLARED, _NAMED, _LIKELY, _TEXT, _INDEX = range(6)
# In fewer rows, values are all different by chance.
_FEWEST_ROWS = 8
_EXACT = np.int64(2**53)


def split_columns(
    table: Table, role: Role, defer: bool = False
) -> tuple[list[int], int | None, bool]:
    """Tell the data columns of a table from its column of ids.

    Return the positions of the data, the position of the ids or None, and whether those ids are
    only an index that some program has added. A caller that may leave out more columns can
    `defer` the refusal of a frame's possible ids to `refuse_ids_among`.
    """
    names, choices = table.names, choices_of(table.origin)
    if table.frame is not None and len(names) == 2 and role != "features":
        return [1], 0, True  # A series was picked by hand, like a column that is spelled out.
    dropped = set(table.positions(choices.drop))
    taken = table.positions(choices.take) if choices.take else range(len(names))
    spelled_out = {name.casefold() for name in choices.take if role != "texts"}
    free = [
        at
        for at, name in enumerate(names)
        if at not in dropped and name.casefold() not in spelled_out
    ]
    ranks = {at: own_rank for at in free if (own_rank := _id_rank(table, at, role)) is not None}
    counting = {0: _INDEX} if 0 in free and _is_index(table) else {}
    if choices.id is None:
        rest = [at for at in free if at not in ranks and at not in counting]
        if not defer or table.frame is None:
            ranks |= _id_ranks_by_value(table, ranks, rest, taken, role)
    elif choices.id == "index" and "index" not in names and (ranks | counting).get(0) == _INDEX:
        ranks[0] = _CHOSEN
    elif choices.id != "none":
        ranks |= dict.fromkeys(_chosen_ids(table), _CHOSEN)
    ranks = counting | ranks
    data = [at for at in taken if at not in dropped and at not in ranks]
    if not ranks or choices.id == "none":
        return data, None, False
    rank = min(ranks.values())
    best = [at for at, own_rank in ranks.items() if own_rank == rank]
    if rank == _INDEX:
        # A table that was saved, read and saved again has its own order beside a new count.
        best = [at for at in best if _first_number(table.columns[at]) is None] or best[:1]
    if len(best) > 1 and rank != _CHOSEN:
        chosen = [names[at] for at in best]
        chosen = chosen[-1:] if is_distinct(table.columns[best[-1]]) else chosen
        how = f"set_index({chosen if len(chosen) > 1 else chosen[0]!r})"
        raise InputError(
            f"{table} has several columns that may be its sample ids: "
            f"{', '.join(repr(names[at]) for at in best)}. Name them, as in "
            f"{table.how('id=' + '+'.join(chosen), how)}, or match rows by position with "
            f"{table.how('id=none', 'an array of its data')}."
        )
    return data, best[0], rank == _INDEX


def _chosen_ids(table: Table) -> list[int]:
    """Find the column that `id=` names, or the several that it joins with plus signs."""
    chosen = choices_of(table.origin).id or ""
    return [
        table.positions([x])[0] for x in ([chosen] if chosen in table.names else chosen.split("+"))
    ]


def refuse_ids_among(table: Table, features: Sequence[int]) -> None:
    """Refuse a frame's column that was kept as a feature, and may be sample ids."""
    if table.frame is not None:
        _id_ranks_by_value(table, {}, features, features, "features")


def with_ids(source: Source, table: Table, at: int, index: bool) -> Source:
    """Return the source with the ids in column `at`.

    If `index` is set and the column only counts the rows, the source gets its first number and no
    ids.
    """
    source = replace(source, positional=table.frame is not None)
    if table.frame is not None and at == 0:
        # In memory, the index that pandas makes up can be told from one that was set.
        ids = table.frame.index
        made_up = isinstance(ids, pd.RangeIndex) and (ids.start, ids.step, ids.name) == (0, 1, None)
        return replace(source, first_number=0) if made_up else replace(source, ids=ids)
    if index and (first := _first_number(table.columns[at])) is not None:
        return replace(source, first_number=first)
    parts = _chosen_ids(table) if "+" in (choices_of(table.origin).id or "") else [at]
    ids = join_ids([as_ids(table.columns[part]) for part in parts])
    name = "+".join(table.names[part] for part in parts)
    if not are_unique(ids) and not ids.hasnans:
        raise InputError(
            f"{table} repeats the sample id {quote(ids[ids.duplicated()].tolist()[0])} in column "
            f"{name!r}. Make ids unique, name several columns that are so together, as in "
            f"{table.how(f'id={name}+other', f'set_index([{name!r}, other])')}, or match rows by "
            "position with "
            f"{table.how('id=none', f'drop(columns={name!r})')}."
        )
    return replace(source, ids=ids)


def _first_number(column: np.ndarray) -> int | None:
    """Return 0 or 1 if the column counts the rows from there, and else None."""
    return int(column[0]) if counts_rows(column) else None


def _id_rank(table: Table, at: int, role: Role) -> int | None:
    """Rank how surely a column holds the ids, from its name and type.

    None means that it is data.
    """
    name, column = plain_name(table.names[at]), table.columns[at]
    text = column.dtype == object
    discrete = text or is_whole(column)
    if at == 0 and table.named_index:
        return _DECLARED
    if column.ndim > 1 or (text and not ID.fullmatch(name) and _holds_lists(column)):
        return None
    if ID.fullmatch(name):
        return _NAMED
    if INDEX.fullmatch(name) and (name or at == 0 or (discrete and is_distinct(column))):
        return _LIKELY if text else _INDEX
    if not (discrete and is_distinct(column)):
        # A `class_id` is no feature, but it is a label or a factor.
        return _INDEX if discrete and role == "features" and name.endswith("_id") else None
    if MAYBE_ID.fullmatch(name):
        return _LIKELY
    if MAYBE_INDEX.fullmatch(name):
        return _INDEX
    at_an_end = at in (0, len(table.names) - 1) or (at == 1 and not table.names[0])
    # Measurements all differ too, and pandas may hold them as text or as objects.
    measured = at in table.faults or all(FRACTION.fullmatch(str(cell)) for cell in column[:3])
    return _TEXT if text and at_an_end and len(table.names) > 1 and not measured else None


def _holds_lists(column: np.ndarray) -> bool:
    return any(isinstance(cell, tuple) for cell in column[:100])


def _is_index(table: Table) -> bool:
    """Return whether only the first, unnamed column holds the row numbers, in any order."""
    if table.headed or len(table.names) < 2 or len(table.columns[0]) < 3:
        return False
    numbering = (is_whole(c) and _first_number(np.sort(c)) is not None for c in table.columns)
    return bool(next(numbering)) and not any(numbering)


def _id_ranks_by_value(
    table: Table, ranks: dict[int, int], rest: Sequence[int], taken: Sequence[int], role: Role
) -> dict[int, int]:
    """Decide about columns of whole numbers that all differ, whatever their names.

    Beside labels or texts, they are ids. Among other data they could be either, so the table is
    refused.
    """
    if len(table.columns[0]) < _FEWEST_ROWS or len(table.names) < 2:
        return {}
    whole = [at for at in rest if is_whole(table.columns[at])]
    suspects = [at for at in whole if is_distinct(table.columns[at])]
    if role in ("labels", "slices", "texts"):
        return dict.fromkeys(suspects, _TEXT) if not ranks else {}
    if len(whole) > max(1, len(rest) // 2):
        # Where whole numbers are the rule, only a run or a rising column stands out.
        suspects = [at for at in suspects if _is_run_or_rising(table.columns[at])]
    for name in [table.names[at] for at in suspects if at in taken or not ranks][:1]:
        if_ids = table.how(f"id={name}", f"set_index({name!r}) or {table.dropping(name)}")
        other_ids = table.names[min(ranks)] if ranks else "none"
        if_data = f"id={other_ids}" if table.frame is None else "to_numpy()"
        raise InputError(
            f"Column {name!r} of {table} holds whole numbers that all differ, so it may be "
            f"sample ids. If it is, pass {if_ids}. If it is one of the {role}, pass {if_data}."
        )
    return {}


def is_whole(column: np.ndarray) -> bool:
    """Return whether the column is a vector of whole numbers, of any type."""
    if column.ndim > 1 or column.dtype.kind != "f":
        return column.ndim == 1 and column.dtype.kind in "iu"
    return all(np.all((x == x.round()) & (np.abs(x) < _EXACT)) for x in (column[:8], column))


def is_distinct(column: np.ndarray) -> bool:
    """Return whether all values differ. The first few are tried alone, which is quicker."""
    return all(len(pd.unique(x)) == len(x) for x in (column[:300], column))


def _is_run_or_rising(column: np.ndarray) -> bool:
    values = column.astype(np.float64)
    return bool(np.ptp(values) == len(values) - 1 or np.all(np.diff(values) > 0))
