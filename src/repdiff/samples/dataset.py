"""The samples that models are shown, and which row of another input belongs to each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.ids import SHORTER, are_row_numbers, are_unique, places_in, text_of, texts_of
from repdiff.readers.source import Source
from repdiff.samples.batch import Batch

# Gives a function from a range of places among these rows to their inputs.
Reader = Callable[[np.ndarray], Callable[[int, int], Any]]


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows of a file, a folder or a data set, known by their `ids` or else by their order.

    Attributes:
        ordered: the user can be taken to know that order.
        labels: the data's own classes, if it has any.
        rows: the ascending row numbers of each split.
        groups: each sample's group, if they are not independent.
    """

    name: str
    count: int
    ids: pd.Index | None = None
    ordered: bool = True
    labels: np.ndarray | None = None
    rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    reader: Reader | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, source: Source, reader: Reader | None = None) -> "Samples":
        return cls(source.name, source.count, source.ids, reader=reader)

    def batches(self, split: str, size: int) -> Iterator[Batch]:
        assert self.reader is not None
        read = self.reader(rows := self.rows[split])
        for start in range(0, len(rows), size):
            yield Batch(read(start, min(start + size, len(rows))), rows[start : start + size])

    def input(self, row: int) -> Any:
        assert self.reader is not None
        return self.reader(np.array([row]))(0, 1)[0]

    def rows_in(
        self, source: Source, *, subset: bool, split: str | None = None, named: bool = False
    ) -> np.ndarray:
        """The row of `source` for each sample of the `split`, or for all.

        An id that is a path may be shortened, down to its stem. Without ids, order decides.

        With `subset`, the source is a file about these samples, which may have more or only those
        of the split. If the samples have no ids, its ids are their row numbers. So are the ids 0
        to n − 1 that `repdiff.extract` gives to files, unless the source is `named`: a table in
        which people list the files by name.
        """
        rows = np.arange(self.count) if split is None else self.rows[split]
        if source.ids is not None or not subset:
            _check_ids(self.name, self.ids)
            _check_ids(source.name, source.ids)
        if source.ids is None or (self.ids is None and not subset):
            self._require_order(source)
            self._require_count(source, subset)
            return rows
        if self.ids is None:
            found = self._by_number(source, rows)
        else:
            found = _by_name(self.ids, source.ids, rows, subset)
            if subset and not named and source.count == self.count and are_row_numbers(source.ids):
                found = self._by_name_or_number(source, rows, found)
        self._require_all(source, rows, found, subset)
        return found

    def _by_number(self, source: Source, rows: np.ndarray) -> np.ndarray:
        self._require_order(source)
        numbers = list(texts_of(source.ids))
        for text in numbers:
            if not (text.isdecimal() and int(text) < self.count):
                raise InputError(
                    f"{source.name} has the id {text!r}, and the samples of {self.name} are known "
                    f"by their rows, from 0 to {self.count - 1}. Use those, or remove the ids."
                )
        places = np.full(self.count, -1)
        places[list(map(int, numbers))] = range(source.count)
        return places[rows]

    def _by_name_or_number(self, source: Source, rows: np.ndarray, found: np.ndarray) -> np.ndarray:
        names = texts_of(self.ids)
        if all(map(str.isdigit, names)):
            return found
        numbered = self._by_number(source, rows)
        if (found >= 0).all() and not np.array_equal(found, numbered):
            raise InputError(
                f"The ids of {source.name} may be row numbers, or the numbers in names such as "
                f"{names[0]!r}. Give it those whole names as ids."
            )
        return numbered

    def _require_order(self, source: Source) -> None:
        if not self.ordered:
            example = "" if self.ids is None else f", such as {self.ids[0]}"
            raise InputError(
                f"{source.name} does not name its rows, and the order of {self.name} is open to "
                f"doubt. Give it an `id` for each row{example}."
            )

    def _require_count(self, source: Source, subset: bool) -> None:
        if source.count != self.count and subset:
            raise InputError(
                f"{source.name} has {source.count:,} rows and no ids, and {self.name} has "
                f"{self.count:,}. Give it one row for each, in order, or give it ids."
            )
        if source.count != self.count:
            raise InputError(
                f"{self.name} has {self.count} rows and {source.name} has {source.count}. Both "
                "need one row for each of the same samples."
            )

    def _require_all(
        self, source: Source, rows: np.ndarray, found: np.ndarray, subset: bool
    ) -> None:
        missing = rows[found < 0]
        if len(missing) and subset:
            raise InputError(
                f"{source.name} has no row for {len(missing):,} of the samples of {self.name}, "
                f"such as {text_of(_id(self, missing[0]))!r}. Its own ids look like "
                f"{text_of(_id(source, 0))!r}. Give it every sample."
            )
        if not subset and (len(missing) or source.count > len(rows)):
            has, lacks = (self, source) if len(missing) else (source, self)
            lost = missing if len(missing) else np.setdiff1d(np.arange(source.count), found)
            raise InputError(
                f"The sample id {_id(has, lost[0])!r} of {has.name} is missing from {lacks.name}, "
                f"whose first is {_id(lacks, 0)!r} ({self.name} has {self.count} rows and "
                f"{source.name} has {source.count}). Give both the same samples."
            )


def _id(owner: Samples | Source, row: int) -> object:
    return row if owner.ids is None else owner.ids[row : row + 1].tolist()[0]


def _check_ids(name: str, ids: pd.Index | None) -> None:
    if ids is not None and ids.nlevels == 1 and ids.hasnans:
        raise InputError(f"Row {np.argmax(ids.isna())} of {name} has no sample id. Give it one.")
    if ids is not None and not are_unique(ids):
        repeated = ids[ids.duplicated()].tolist()[0]
        raise InputError(f"{name} repeats the sample id {repeated!r}. Make ids unique.")


def _by_name(ours: pd.Index, theirs: pd.Index, rows: np.ndarray, subset: bool) -> np.ndarray:
    """Under the spelling that finds the most, the row of each name, or −1."""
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
    # Between equals, nothing tells row numbers from the numbers in names.
    if subset or not (are_row_numbers(ours) or are_row_numbers(theirs)):
        for shorten in SHORTER:
            yield [texts_of(ours, shorten), theirs]
            yield [ours, texts_of(theirs, shorten)]
