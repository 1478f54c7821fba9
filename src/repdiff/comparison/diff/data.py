"""The samples that both models are shown, and which row of a user's file belongs to each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.ids import are_row_numbers
from repdiff.readers.location import locate
from repdiff.readers.opening import FORMATS, holds_table, open_input, open_table
from repdiff.readers.source import Source
from repdiff.readers.table import choices_of
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Samples
from repdiff.samples.join import match_order
from repdiff.samples.opening import array_reader, drawn, image_samples, text_samples

SPLIT = "test"


@dataclass
class Data:
    """Batches number their samples by place, from 0 to `count`.

    Attributes:
        leader: without inputs, the saved outputs whose rows are the samples.
        settled: the samples and their ids are known, which a loader's are only once it has run.
        second_is_input: a model takes the second item of a batch, which is then no label.
    """

    samples: Samples
    reference: Source | None = None
    settled: bool = True
    second_is_input: bool = False

    @property
    def rows(self) -> np.ndarray:
        return self.samples.rows[SPLIT]

    @property
    def count(self) -> int:
        """It is 0 while that is unknown."""
        return len(self.rows)

    @cached_property
    def ids(self) -> np.ndarray:
        """Texts that serve as their own ids, to match a table's rows, go by their numbers."""
        if self.samples.ids is None:
            return self.rows
        ids = self.samples.ids.to_numpy()[self.rows]
        first = self.inputs([0])[0]
        return self.rows if isinstance(first, str) and first == str(ids[0]).strip() else ids

    @property
    def own_labels(self) -> np.ndarray | None:
        return None if self.samples.labels is None else self.samples.labels[self.rows]

    def first(self) -> Any:
        """Some inputs to try the models on."""
        return next(self.batches(3)).inputs

    def batches(self, size: int) -> Iterator[Batch]:
        for at, batch in enumerate(self.samples.batches(SPLIT, size)):
            yield Batch(batch.inputs, at * size + np.arange(len(batch.rows)))

    def inputs(self, places: Sequence[int]) -> list[Any]:
        """Single samples, to be shown. None stands for one that cannot be had."""
        if self.samples.reader is None:
            return [None] * len(places)
        return [self.samples.input(self.rows[place]) for place in places]

    def rows_in(self, source: Source, by_people: bool = True) -> np.ndarray:
        """The row of each sample. A table `by_people` may have more samples, listed by name."""
        samples = self.samples
        numbered = source.ids is not None and self.reference is None and are_row_numbers(source.ids)
        if numbered or (samples.ids is not None and (by_people or self.reference is None)):
            return samples.rows_in(source, subset=True, split=SPLIT, named=by_people)
        reference = self.reference or Source.of(samples.name, np.empty((samples.count, 0)))
        order = match_order(reference, source)
        return self.rows if order is None else order[self.rows]


def open_data(given: Any, most: int | None) -> Data | None:
    """At `most` that many of the samples. None if `given` can only be a loader."""
    if isinstance(given, str | os.PathLike):
        samples = _from_path(os.fspath(given))
    elif isinstance(given, pd.DataFrame) or (
        isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    ):
        samples = _from_array(open_input(given, "data", "features"))
    elif hasattr(given, "detach"):
        samples = Samples("data", len(given), reader=lambda rows: lambda i, j: given[rows[i:j]])
    elif (items := _texts_or_images(given)) is not None:
        ids = given.index if isinstance(given, pd.Series) else None
        samples = Samples(
            "data", len(items), ids, reader=lambda rows: lambda i, j: [items[n] for n in rows[i:j]]
        )
    else:
        return None
    return Data(_limited(samples, most))


def of_outputs(reference: Source, most: int | None) -> Data:
    return Data(_limited(Samples.of(reference), most), reference)


def _limited(samples: Samples, most: int | None) -> Samples:
    """Of a folder with train/ and test/, only the second counts."""
    rows = drawn(samples.rows.get(SPLIT, np.arange(samples.count)), most)
    if len(rows) < 2:
        raise InputError(f"{samples.name} gives {len(rows)} sample(s). Give at least two.")
    return replace(samples, rows={SPLIT: rows})


def _from_path(given: str) -> Samples:
    where = locate(given)
    suffix = where.path.suffix.lower()
    if where.path.is_dir() and not is_zarr_folder(where.path):
        return image_samples(str(where.path))
    if where.path.is_dir() or (suffix in FORMATS and not holds_table(where)):
        return _from_array(open_input(given, given, "features"))
    if where.key is None and (suffix == ".txt" or suffix not in FORMATS):
        return text_samples(given)
    table = open_table(where, "texts")
    named = table.positions(choices_of(where).take)
    if len(named) == 1 and isinstance(table.columns[named[0]][0], str | None):
        return text_samples(given)
    if not named and any(isinstance(x[0], str) and " " in x[0].strip() for x in table.columns):
        raise InputError(f"Name the column that holds the texts, as in {where.adding('text')}.")
    return _from_array(open_input(given, given, "features"))


def is_zarr_folder(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ("zarr.json", ".zgroup", ".zarray"))


def _from_array(source: Source) -> Samples:
    return Samples.of(source, partial(array_reader, source.values))


def _texts_or_images(given: Any) -> list[Any] | None:
    if not isinstance(given, list | tuple | np.ndarray | pd.Series):
        return None
    items = given.tolist() if isinstance(given, np.ndarray | pd.Series) else list(given)
    if all(hasattr(item, "getbands") for item in items):
        return items
    if not any(isinstance(item, str) for item in items):
        return None
    for row, text in enumerate(items):
        if not (isinstance(text, str) and text.strip()):
            raise InputError(f"Row {row} of data is no text, but {text!r}. Remove that sample.")
    return items
