"""Match the rows of several inputs, by id where they have ids and otherwise by position."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.readers.opening import open_input
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.rows import Rows
from repdiff.samples.dataset import Samples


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
        """The samples to keep, or None for all."""
        if self.subsample is None or self.subsample >= count:
            return None
        return np.sort(np.random.default_rng(self.seed).choice(count, self.subsample, False))

    def rows(self, key: str, source: Source, order: np.ndarray | None) -> Rows:
        pool = self.pool.get(key, "mean") if isinstance(self.pool, Mapping) else self.pool
        mask = self.mask.get(key) if isinstance(self.mask, Mapping) else self.mask
        if mask is not None:
            mask = np.asarray(open_input(mask, f"The mask of {source.name}", "features").values)
        if (chosen := self.chosen(source.count)) is not None:
            order = chosen if order is None else order[chosen]
        rows = pooled_rows(source.name, source.values, source.eps, order, pool, mask)
        return replace(rows, noise=source.noise)


def check_count(keyword: str, value: Any, least: int) -> None:
    """Refuse a keyword argument that is not a large enough whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{keyword} must be a whole number from {least}, not {value!r}.")


def match_order(reference: Source, source: Source) -> np.ndarray | None:
    """Which row of `source` belongs to each row of `leader`, or None if they agree already."""
    plain, other = (reference, source) if reference.ids is None else (source, reference)
    if _shuffles(plain, other):
        warn(
            f"The index of {other.name} is that of {plain.name} in another order, so rows were "
            "aligned by it. To match rows by position, pass arrays or "
            + ("add ':id=none' to the path." if other.from_file else "use reset_index(drop=True).")
        )
        counted = replace(plain, ids=pd.RangeIndex(plain.count) + plain.first_number)
        reference, source = (counted, source) if plain is reference else (reference, counted)
    order = Samples.of(reference).rows_in(source, subset=False)
    by_position = reference.ids is None or source.ids is None
    if by_position and other.from_file and any(_shuffled_numbers(other, n) for n in (0, 1)):
        warn(
            f"The ids of {other.name} are row numbers out of order, but {plain.name} has no "
            "ids, so rows were matched by position. If that is wrong, give it ids too."
        )
    return None if np.all(np.diff(order) == 1) else order


def _shuffled_numbers(source: Source, first: int) -> bool:
    """Whether the ids are the row numbers from `first`, out of order."""
    if source.ids is None or source.ids.dtype.kind not in "iu":
        return False
    numbers = pd.RangeIndex(first, first + source.count)
    return not source.ids.equals(numbers) and source.ids.sort_values().equals(numbers)


def _shuffles(plain: Source, other: Source) -> bool:
    """A frame that was shuffled carries its old row numbers, which match an unshuffled frame's."""
    first, alike = plain.first_number, plain.ids is None and plain.count == other.count
    return alike and first is not None and _shuffled_numbers(other, first)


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
    """The source that lends the others its ids. The first one's rows keep their order."""
    first = next(iter(sources))
    reference = next((each for each in sources if each.ids is not None), first)
    return first if _shuffles(first, reference) else reference


def join_rows(
    sources: Mapping[str, Source], reading: ReadOptions
) -> tuple[list[Rows], pd.Index | None]:
    """The rows of every source in the order of the first, and their ids."""
    reference = choose_reference(sources.values())
    rows = [reading.rows(key, each, match_order(reference, each)) for key, each in sources.items()]
    for other in rows[1:]:
        check_pairable(rows[0], other)
    chosen = reading.chosen(reference.count)
    ids = reference.ids if reference.ids is None or chosen is None else reference.ids[chosen]
    return rows, ids if ids is not None and len(ids) == rows[0].count else None
