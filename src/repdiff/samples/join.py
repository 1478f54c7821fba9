"""Match the rows of several inputs, by their ids, or else their keys, or else by position.

`match_order` joins two inputs that must hold the same samples, and `look_up` finds given samples
in a file about them, which may hold more. `require_one_order` refuses an input without ids that
could follow either of two others. No other code matches rows.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.ids import (
    SHORTER,
    are_row_numbers,
    are_unique,
    counts_rows,
    places_in,
    text_of,
    texts_of,
    with_plain_times,
    without_shared_folders,
)
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.quoting import quote
from repdiff.readers.source import Keys, Source
from repdiff.rows import Rows
from repdiff.samples.keys import is_naming, match_keys, refuse_moved_names


@dataclass(frozen=True, eq=False)
class SampleIndex:
    """All the samples of a file, a folder or a data set, known by `ids` or else by their order.

    Attributes:
        ordered: the user can be taken to know that order.
        other_order: the file that lists them in another order, if that is why they are not.
        sort_keys: what the hold-out orders the samples by, where that is not their `ids`.
        first_number, from_file, positional, keys: as in a `Source`.
    """

    name: str
    count: int
    ids: pd.Index | None = None
    ordered: bool = True
    other_order: str | None = None
    sort_keys: pd.Index | None = None
    first_number: int | None = None
    from_file: bool = False
    positional: bool = False
    keys: Keys = field(default_factory=Keys)

    @classmethod
    def of(cls, source: "Source | SampleIndex") -> "SampleIndex":
        if isinstance(source, SampleIndex):
            return source
        return cls(
            source.name,
            source.count,
            source.ids,
            first_number=source.first_number,
            from_file=source.from_file,
            positional=source.positional,
            keys=source.keys,
        )


@dataclass(frozen=True)
class ReadOptions:
    """How inputs become rows. `pool` and `mask` are one for all inputs, or a mapping by name."""

    pool: str | Mapping[str, str] = "mean"
    mask: Any = None
    subsample: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        if self.subsample is not None:
            check_count("subsample", self.subsample, 2)

    def check_names(self, names: Sequence[str]) -> None:
        for keyword, setting in (("pool", self.pool), ("mask", self.mask)):
            if isinstance(setting, Mapping) and (unknown := set(setting) - set(names)):
                raise InputError(
                    f"{keyword} names {unknown.pop()!r}, but the inputs are "
                    f"{', '.join(map(repr, names))}."
                )

    def chosen(self, count: int) -> np.ndarray | None:
        """Return the samples to keep, or None for all."""
        if self.subsample is None or self.subsample >= count:
            return None
        return np.sort(np.random.default_rng(self.seed).choice(count, self.subsample, False))

    def rows(self, key: str, source: Source, order: np.ndarray | None) -> Rows:
        """Pool the input called `key`, with its samples in this order."""
        pool = self.pool.get(key, "mean") if isinstance(self.pool, Mapping) else self.pool
        mask = self.mask.get(key) if isinstance(self.mask, Mapping) else self.mask
        if mask is not None:
            mask = np.asarray(open_input(mask, f"The mask of {source.name}", "features").values)
        elif source.values.ndim > 2:
            mask = source.mask
        if (chosen := self.chosen(source.count)) is not None:
            order = chosen if order is None else order[chosen]
        rows = pooled_rows(source.name, source.values, source.eps, order, pool, mask)
        return replace(rows, noise=source.noise)


def check_count(keyword: str, value: Any, least: int) -> None:
    """Refuse a keyword argument that is not a large enough whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{keyword} must be a whole number from {least}, not {value!r}.")


def match_order(reference: Source | SampleIndex, source: Source) -> np.ndarray | None:
    """Find the row of `source` for each row of `reference`, or None if they agree already."""
    ours, theirs = SampleIndex.of(reference), SampleIndex.of(source)
    if (keyed := _by_keys(ours, theirs)) is not None:
        return None if np.all(np.diff(keyed) == 1) else keyed
    plain, other = (ours, theirs) if ours.ids is None else (theirs, ours)
    if _shuffles(plain, other):
        by_number = (
            f"add ':id=index' to the path of {plain.name}"
            if plain.from_file and _shuffled_numbers(other, [plain.first_number])
            else f"sort {other.name}, as with sort_index()"
        )
        raise InputError(
            f"The index of {other.name} is that of {plain.name} in another order, so their rows "
            f"may match by number or by position. For numbers, {by_number}. For positions, "
            f"{_how_to_drop_ids(other)}."
        )
    if plain.count == other.count:
        _refuse_shuffled_numbers(plain, other)
    order = _match_all(ours, theirs)
    return None if np.all(np.diff(order) == 1) else order


def require_one_order(inputs: Iterable[Source | SampleIndex]) -> None:
    """Refuse an input without ids beside two that list its samples in different orders."""
    given = list(map(SampleIndex.of, inputs))
    if len(given) < 3 or all(each.ids is not None for each in given):
        return
    # Of the inputs that name their rows in one way, the first stands for all.
    firsts = {(x.count, x.ids is None, *x.keys.columns): x for x in reversed(given)}
    agree = cache(_orders_agree)
    for first, second in product([x for x in given if x in firsts.values()], given):
        if first.count != second.count or agree(first, second) is not False:
            continue
        for each in (each for each in given if each.count == first.count):
            if None in (agree(first, each), agree(second, each)):
                _require_order(replace(first, ordered=False, other_order=second.name), each)


def _orders_agree(ours: SampleIndex, theirs: SampleIndex) -> bool | None:
    """Whether they list the samples in one order, or None if only position can match them."""
    if ours is theirs or (ours.keys.columns and ours.keys is theirs.keys):
        return True
    if ours.ids is None or theirs.ids is None:
        found = _by_keys(ours, theirs)
    else:
        found = _by_name(ours.ids, theirs.ids, np.arange(ours.count), subset=False)
    return None if found is None else bool(np.all(np.diff(found[found >= 0]) > 0))


def _by_keys(ours: SampleIndex, theirs: SampleIndex) -> np.ndarray | None:
    """Where ids are lacking, match rows by a key that holds the other's ids, or by shared keys."""
    if ours.count != theirs.count or not ours.count:
        return None
    if ours.ids is not None and theirs.ids is not None:
        if counts_rows(ours.ids) and counts_rows(theirs.ids):
            refuse_moved_names(ours.keys, theirs.keys)
        return None
    for plain, named in ((ours, theirs), (theirs, ours)):
        if named.ids is None:
            continue
        for name, column in plain.keys.columns.items():
            # An index that only counts the rows says nothing of any ids.
            if is_naming(name, column) and not counts_rows(column):
                found = _by_name(pd.Index(column), named.ids, np.arange(plain.count), False)
                if (found >= 0).all():
                    return found if plain is ours else np.argsort(found)
    return match_keys(ours.keys, theirs.keys)


def require_outputs_in_order(
    inputs: SampleIndex,
    listed: bool,
    outputs: Collection[Source | SampleIndex],
    columns: Iterable[Source],
) -> None:
    """Apply `require_one_order` to inputs, saved outputs, and the labels or groups in `columns`.

    Outputs follow inputs that the user has `listed`, however the labels are sorted.
    """
    require_one_order([inputs, *outputs])
    if listed:
        outputs = [each for each in outputs if each.ids is not None]
    require_one_order([inputs, *outputs, *columns])


def _refuse_shuffled_numbers(plain: SampleIndex, other: SampleIndex) -> None:
    shuffled = plain.ids is None and _shuffled_numbers(other)
    if shuffled and not other.positional:
        raise InputError(
            f"The ids of {other.name} are row numbers out of order, and {plain.name} has no ids, "
            "so their rows may match by number or by position. For numbers, give both ids. For "
            f"positions, {_how_to_drop_ids(other)}."
        )


def _how_to_drop_ids(index: SampleIndex) -> str:
    if index.from_file:
        return f"remove the ids of {index.name}, for a table by adding ':id=none' to its path"
    return f"pass {index.name} as an array or a list, or use reset_index(drop=True)"


def _shuffled_numbers(index: SampleIndex, firsts: Sequence[int | None] = (0, 1)) -> bool:
    """Whether the ids are the row numbers from one of `firsts`, out of order."""
    if index.ids is None or index.ids.dtype.kind not in "iu" or not index.count:
        return False
    if (first := int(index.ids.min())) not in firsts:
        return False
    numbers = pd.RangeIndex(first, first + index.count)
    return not index.ids.equals(numbers) and index.ids.sort_values().equals(numbers)


def _shuffles(plain: SampleIndex, other: SampleIndex) -> bool:
    """A frame that was shuffled carries its old row numbers, which match an unshuffled frame's."""
    alike = plain.ids is None and plain.count == other.count
    return alike and plain.first_number is not None and _shuffled_numbers(other)


def check_pairable(a: Rows, b: Rows) -> None:
    """Refuse rows that pooling has left unequal in number, or too few to vary."""
    if a.count != b.count:
        raise InputError(
            f"With positions as samples, {a.name} has {a.count} rows and {b.name} has {b.count}. "
            'Give them the same positions, or use pool="mean".'
        )
    if a.count < 2:
        raise InputError(f"{a.name} has one row. A comparison needs at least two samples.")


def choose_reference(sources: Collection[Source]) -> Source:
    """Pick the source that lends the others its ids. The first one's rows keep their order."""
    return next((each for each in sources if each.ids is not None), next(iter(sources)))


def join_rows(
    sources: Mapping[str, Source], reading: ReadOptions
) -> tuple[list[Rows], pd.Index | None]:
    """Return the rows of every source in the order of the reference, and their ids."""
    require_one_order(sources.values())
    reference = choose_reference(sources.values())
    rows = [reading.rows(key, each, match_order(reference, each)) for key, each in sources.items()]
    for other in rows[1:]:
        check_pairable(rows[0], other)
    chosen = reading.chosen(reference.count)
    ids = reference.ids if reference.ids is None or chosen is None else reference.ids[chosen]
    return rows, ids if ids is not None and len(ids) == rows[0].count else None


def join_values(reference: Source, column: Source, beside: Iterable[Source]) -> np.ndarray:
    """Return the label, target or group in `column` for each row of `reference`.

    `beside` are all the inputs that are joined with them.
    """
    require_one_order([*beside, column])
    values, order = np.asanyarray(column.values), match_order(reference, column)
    return values if order is None else values[order]


def index_labelled_features(features: Source, labels: Source) -> SampleIndex:
    """Describe the samples of a file of labels, for more files of features than this first one.

    They are held out by the features' ids, as where the features are the reference. If the two
    files list them in different orders, a further file without ids could follow either.
    """
    index = SampleIndex.of(labels)
    _refuse_shuffled_numbers(index, SampleIndex.of(features))
    _refuse_shuffled_numbers(SampleIndex.of(features), index)
    if features.ids is None:
        return replace(index, sort_keys=pd.RangeIndex(index.count))
    if labels.ids is None and features.count == labels.count and not are_row_numbers(features.ids):
        return SampleIndex.of(features)
    rows = look_up(index, features)
    if labels.ids is not None and np.any(np.diff(rows) < 0):
        index = replace(index, ordered=False, other_order=features.name)
    return replace(index, sort_keys=features.ids[rows])


def look_up(
    index: SampleIndex, source: Source, rows: np.ndarray | None = None, *, named: bool = False
) -> np.ndarray:
    """Find the row of `source` for each of the samples `rows`, or for all.

    The source is a file about these samples, which may have more, or only those that are asked
    for. An id that is a path may be shortened, down to its stem. Without ids, order decides.

    If the samples have no ids, the source's ids are their row numbers. So are the ids 0 to n − 1
    that `repdiff.extract` gives to files, unless the source is `named`: a table in which people
    list the files by name.
    """
    rows = np.arange(index.count) if rows is None else rows
    if (keyed := _by_keys(index, SampleIndex.of(source))) is not None:
        return keyed[rows]
    if source.ids is None:
        _require_order(index, source)
        if source.count != index.count:
            raise InputError(
                f"{source.name} has {source.count:,} rows and no ids, and {index.name} has "
                f"{index.count:,}. Give it one row for each, in order, or give it ids."
            )
        return rows
    _check_ids(index.name, index.ids)
    _check_ids(source.name, source.ids)
    if index.ids is None:
        found = _by_number(index, source, rows)
    else:
        found = _by_name(index.ids, source.ids, rows, subset=True)
        if not named and source.count == index.count and are_row_numbers(source.ids):
            found = _by_name_or_number(index, source, rows, found)
    if len(missing := rows[found < 0]):
        raise InputError(
            f"{source.name} has no row for {len(missing):,} of the samples of {index.name}, "
            f"such as {quote(text_of(_id(index, missing[0])))}. Its own ids look like "
            f"{quote(text_of(_id(source, 0)))}. Give it every sample."
        )
    return found


def _match_all(index: SampleIndex, source: SampleIndex) -> np.ndarray:
    """Find the row of `source` for each sample, and refuse a sample that either side lacks."""
    rows = np.arange(index.count)
    _check_ids(index.name, index.ids)
    _check_ids(source.name, source.ids)
    if index.ids is None or source.ids is None:
        if source.count != index.count:
            raise InputError(
                f"{index.name} has {index.count} rows and {source.name} has {source.count}. Both "
                "need one row for each of the same samples."
            )
        return rows
    found = _by_name(index.ids, source.ids, rows, subset=False)
    if len(missing := rows[found < 0]) or source.count > index.count:
        has, lacks = (index, source) if len(missing) else (source, index)
        lost = missing if len(missing) else np.setdiff1d(np.arange(source.count), found)
        raise InputError(
            f"The sample id {quote(_id(has, lost[0]))} of {has.name} is missing from "
            f"{lacks.name}, whose first is {quote(_id(lacks, 0))} ({index.name} has {index.count} "
            f"rows and {source.name} has {source.count}). Give both the same samples."
        )
    return found


def _by_number(index: SampleIndex, source: Source, rows: np.ndarray) -> np.ndarray:
    _require_order(index, source)
    numbers = list(texts_of(source.ids))
    for text in numbers:
        if not (text.isdecimal() and int(text) < index.count):
            raise InputError(
                f"{source.name} has the id {quote(text)}, and the samples of {index.name} are "
                f"known by their rows, from 0 to {index.count - 1}. Use those, or remove the ids."
            )
    places = np.full(index.count, -1)
    places[list(map(int, numbers))] = range(source.count)
    return places[rows]


def _by_name_or_number(
    index: SampleIndex, source: Source, rows: np.ndarray, by_name: np.ndarray
) -> np.ndarray:
    names = texts_of(index.ids)
    if all(map(str.isdigit, names)):
        return by_name
    by_number = _by_number(index, source, rows)
    if (by_name >= 0).all() and not np.array_equal(by_name, by_number):
        raise InputError(
            f"The ids of {source.name} may be row numbers, or the numbers in names such as "
            f"{quote(names[0])}. Give it those whole names as ids."
        )
    return by_number


def _require_order(index: SampleIndex, source: Source | SampleIndex) -> None:
    if not index.ordered:
        example = "" if index.ids is None else f", such as {quote(_id(index, 0))}"
        why = f"differs from that of {index.other_order}" if index.other_order else "is ambiguous"
        raise InputError(
            f"{source.name} does not name its rows, and the order of {index.name} {why}. Give it "
            f"an `id` for each row{example}, or put all in one order."
        )


def _id(owner: SampleIndex | Source, row: int) -> object:
    return row if owner.ids is None else owner.ids[row : row + 1].tolist()[0]


def _check_ids(name: str, ids: pd.Index | None) -> None:
    if ids is not None and ids.nlevels == 1 and ids.hasnans:
        raise InputError(f"Row {np.argmax(ids.isna())} of {name} has no sample id. Give it one.")
    if ids is not None and not are_unique(ids):
        repeated = ids[ids.duplicated()].tolist()[0]
        raise InputError(f"{name} repeats the sample id {quote(repeated)}. Make ids unique.")


def _by_name(ours: pd.Index, theirs: pd.Index, rows: np.ndarray, subset: bool) -> np.ndarray:
    """Find the row of each name, or −1, under the spelling that finds the most."""
    best = np.full(len(rows), -1)
    for names, known in _spellings(ours, theirs, subset):
        if are_unique(names) and are_unique(known):
            best = min(best, places_in(known, names)[rows], key=lambda found: np.sum(found < 0))
            if (best >= 0).all():
                break
    return best


def _spellings(ours: pd.Index, theirs: pd.Index, subset: bool) -> Iterator[list[pd.Index]]:
    """Only one side is shortened at a time, or `cat/1.png` would pass for `dog/1.png`."""
    yield [ours, theirs]
    # Text files cannot tell the id 7 from the id "7".
    yield [ours := texts_of(ours), theirs := texts_of(theirs)]
    yield [texts_of(ours, with_plain_times), texts_of(theirs, with_plain_times)]
    # Between equals, nothing tells row numbers from the numbers in names.
    if subset or not (are_row_numbers(ours) or are_row_numbers(theirs)):
        for shorten in SHORTER:
            yield [texts_of(ours, shorten), theirs]
            yield [ours, texts_of(theirs, shorten)]
        yield from ([shorter, theirs] for shorter in without_shared_folders(ours))
        yield from ([ours, shorter] for shorter in without_shared_folders(theirs))
