"""The samples that models are shown, with all that is known of each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from repdiff.readers.source import Source
from repdiff.samples.batch import Batch
from repdiff.samples.fingerprints import fingerprint_batch
from repdiff.samples.join import SampleIndex, look_up, match_order

_HASHED_AT_ONCE = 64
# Given some rows of a file, it returns a function from a range of them to their inputs.
InputReader = Callable[[np.ndarray], Callable[[int, int], Any]]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Some or all of the samples of a file, a folder or an array.

    A sample's *row* is its number in that file, and its *place* is its number here, from 0 to
    `count`. Every array and categorical below has an entry for each place.

    Attributes:
        index: all the samples of the file, by which other files are joined to it.
        rows: the row of each sample.
        reader: gives the inputs. Saved outputs have none.
        reference: where there are no inputs, the saved outputs whose rows are the samples.
        labels: the labels that the user gave. Those that are missing are masked.
        classes: the data's own classes, such as the names of its folders.
        is_test: whether each sample is a test sample, if the data have a split of their own.
        groups: each sample's patient, video or the like, if samples are not independent.
        slices: by name, the columns by whose values results are broken down.
        texts_are_ids: the texts serve as their own ids, to match the rows of their table.
        listed: the user has listed the inputs in this order, as nobody has those of a folder.
        lengths: each waveform's length. Only those of one length share a batch.
        batch_size: the most samples that a model is shown at once, if the user has set that.
        duplicates: a number that each sample shares with its duplicates, once they were sought.
        fingerprinter: hashes the inputs of some rows, where it is quicker than `reader` or the
            only way.
    """

    index: SampleIndex
    rows: np.ndarray
    reader: InputReader | None = None
    reference: Source | None = None
    labels: np.ndarray | None = None
    classes: np.ndarray | None = None
    is_test: np.ndarray | None = None
    groups: np.ndarray | None = None
    slices: Mapping[str, pd.Categorical] = field(default_factory=dict)
    texts_are_ids: bool = False
    listed: bool = True
    lengths: np.ndarray | None = None
    batch_size: int | None = None
    duplicates: np.ndarray | None = None
    fingerprinter: Callable[[np.ndarray], list[int] | None] | None = None

    @classmethod
    def of(cls, index: SampleIndex, **known: Any) -> "Dataset":
        """Take all the samples of `index`, in its order. `known` are the other attributes."""
        return cls(index, np.arange(index.count), **known)

    @property
    def name(self) -> str:
        return self.index.name

    @property
    def count(self) -> int:
        return len(self.rows)

    @cached_property
    def ids(self) -> np.ndarray:
        """What each sample is called in results: its id, or else its row."""
        if self.index.ids is None or self.texts_are_ids:
            return self.rows
        return self.index.ids.to_numpy()[self.rows]

    def subset(self, places: np.ndarray) -> "Dataset":
        """Keep the samples at these places, in this order."""
        columns: dict[str, Any] = {
            name: values[places]
            for name in ("rows", "labels", "classes", "is_test", "groups", "duplicates", "lengths")
            if (values := getattr(self, name)) is not None
        }
        slices = {name: column[places] for name, column in self.slices.items()}
        return replace(self, slices=slices, **columns)

    def draw(self, most: int | None) -> "Dataset":
        """Keep a fixed random draw of at most so many samples, in their order.

        It is the draw of `datasets.labelled.ImageSubset`, so all studies see the same images.
        """
        return self.subset(np.sort(np.random.RandomState(0).permutation(self.count)[:most]))

    def batches(self, size: int) -> Iterator[Batch]:
        """Read the inputs in order, `size` at a time unless the user has set a `batch_size`.

        A batch numbers its samples by their places.
        """
        assert self.reader is not None
        read, size = self.reader(self.rows), self.batch_size or size
        cuts = np.flatnonzero(np.diff([0] if self.lengths is None else self.lengths)) + 1
        for first, end in pairwise([0, *cuts.tolist(), self.count]):
            for start in range(first, end, size):
                stop = min(start + size, end)
                yield Batch(read(start, stop), np.arange(start, stop))

    def first_inputs(self) -> Any:
        """Read a few inputs, to try a model on."""
        assert self.reader is not None
        return self.reader(self.rows)(0, min(3, self.count))

    def inputs(self, places: Sequence[int]) -> list[Any]:
        """Read single inputs, to be shown. None stands for one that cannot be had."""
        if self.reader is None:
            return [None] * len(places)
        batches = (self.reader(self.rows[[place]])(0, 1) for place in places)
        return list(map(_first_input, batches))

    def fingerprints(self) -> np.ndarray | None:
        """Hash each sample's input. None means that the inputs are not known."""
        if self.fingerprinter is not None:
            parts = [self.fingerprinter(self.rows)]
        elif self.reader is not None:
            parts = [fingerprint_batch(x, len(rows)) for x, rows in self.batches(_HASHED_AT_ONCE)]
        else:
            return None
        return None if None in parts else np.concatenate(list(filter(None, parts)))

    def rows_in(self, source: Source, *, named: bool = True) -> np.ndarray:
        """Find the row of `source` for each sample, by id where both have ids and else by order.

        A source is `named` if people wrote it, as a table of labels that lists files by name. It
        may then have more samples. Saved outputs are not, and must have those of `reference`.
        """
        if self.index.ids is not None and (named or self.reference is None):
            found = look_up(self.index, source, self.rows, named=named)
            if source.ids is not None:
                return found
        order = match_order(self.index, source)
        return self.rows if order is None else order[self.rows]


def _first_input(batch: Any) -> Any:
    if isinstance(batch, pd.DataFrame):
        return ", ".join(f"{name}: {column.iloc[0]}" for name, column in batch.items())
    return batch.get("pixel_values", [None])[0] if isinstance(batch, Mapping) else batch[0]
