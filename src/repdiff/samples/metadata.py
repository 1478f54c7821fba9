"""What the user says of each sample: its label, its group, and the slices that it belongs to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.columns import split_columns, with_ids
from repdiff.readers.labels import open_groups, open_labels
from repdiff.readers.location import locate
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.opening import holds_table, open_table, open_unchecked
from repdiff.readers.source import Source, as_text
from repdiff.readers.table import Table, keys_of, table_of
from repdiff.samples.dataset import Dataset
from repdiff.samples.slices import categorise


@dataclass(frozen=True)
class Metadata:
    """The user's files or arrays, opened but not yet joined to the samples."""

    labels: Source | None
    groups: Source | None
    slices: Mapping[str, Source]

    @property
    def sources(self) -> list[Source]:
        return [*filter(None, [self.labels, self.groups]), *self.slices.values()]

    def attach_to(self, data: Dataset) -> Dataset:
        """Give each sample its label, its group and its slices."""

        def values(source: Source) -> np.ndarray:
            return np.asanyarray(source.values)[data.rows_in(source)]

        return replace(
            data,
            labels=None if self.labels is None else values(self.labels),
            groups=None if self.groups is None else values(self.groups),
            slices={name: categorise(name, values(x)) for name, x in self.slices.items()},
        )

    def without_ids(self) -> "Metadata":
        """Keep what is joined by position, and so can be checked before the ids are known."""
        labels, groups = (x if x and x.ids is None else None for x in (self.labels, self.groups))
        return Metadata(labels, groups, {k: x for k, x in self.slices.items() if x.ids is None})


def open_metadata(groups: Any, slices: Any, count: int | None) -> Metadata:
    """Open those that are not None. `count` is the number of samples in all, if it is known."""
    return Metadata(
        None,
        None if groups is None else open_groups(groups, "groups", count),
        {} if slices is None else _open_slices(slices, count),
    )


def open_classes(given: Any, name: str, count: int | None) -> Source:
    """Open labels that give each sample one class, or none."""
    (source,) = open_labels([(given, name, count)])
    if source.values.ndim > 1:
        raise InputError(
            f"{source.name} has several labels for each sample. Give one class each, or in a diff "
            'pass kind="multilabel" or kind="tagging".'
        )
    if unlabelled(source.values).all():
        raise InputError(f"No sample of {source.name} has a label. Leave it out.")
    return source


def _open_slices(given: Any, count: int | None) -> dict[str, Source]:
    if isinstance(given, Mapping):
        return {str(name): _column(values, str(name), count) for name, values in given.items()}
    if isinstance(given, pd.DataFrame):
        return _columns(table_of(given, "slices", "slices"))
    if isinstance(given, str | os.PathLike) and holds_table(where := locate(given)):
        return _columns(open_table(where, "slices", count))
    return {str(getattr(given, "name", None) or "slice"): _column(given, "slices", count)}


def _column(given: Any, name: str, count: int | None) -> Source:
    source = open_unchecked(given, name, "slices", count)
    return replace(source, values=as_text(np.asarray(source.values[...])))


def _columns(table: Table) -> dict[str, Source]:
    data, ids, index = split_columns(table, "slices")
    if not data:
        raise InputError(f"{table} has only ids. Name a column by whose values to slice.")
    for at in (at for at in (ids, *data) if at is not None and at in table.faults):
        raise InputError(table.faults[at])
    whole = replace(Source.of(table, table.columns[data[0]]), from_file=table.frame is None)
    whole = replace(whole, keys=keys_of(table, data))
    whole = whole if ids is None else with_ids(whole, table, ids, index)
    return {table.names[at]: replace(whole, values=table.columns[at]) for at in data}
