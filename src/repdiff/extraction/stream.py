"""Samples that come as a user's own batches, which can be read only once."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Subset

from repdiff.errors import InputError, warn
from repdiff.extraction.batches import IDS, TARGETS, BatchCaller
from repdiff.extraction.order import order_loader, peek_first
from repdiff.extraction.parts import first_tensor, parts_of
from repdiff.extraction.samplers import Listing
from repdiff.extraction.texts import are_texts
from repdiff.readers.source import Keys
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.samples.fingerprints import fingerprint_batch, fingerprint_parts
from repdiff.samples.join import SampleIndex

# No model is loaded yet, and one that takes any batch will do to count samples.
_ANY_MODEL = BatchCaller(lambda batch: None, torch.device("cpu"))


class BatchStream:
    """A loader or a list of batches. Its ids and classes are known only once it has been read.

    Attributes:
        count: the number of its samples, if that can be told beforehand.
        index: its samples, if their ids can be told beforehand too.
    """

    def __init__(self, loader: Any) -> None:
        self._caller, order = _ANY_MODEL, order_loader(loader)
        self._first, self._unread = peek_first(order.number_batches(self._caller, whole=True))
        _refuse_two_lists_of_texts(self._first.inputs)
        self._loader = order.batches
        self._starts = [0]
        self._ids: list[np.ndarray] = []
        self._classes: list[Any] = []
        self._fingerprints: list[Any] = []
        self.count = None if order.ids is None else len(order.ids)
        if isinstance(order.batches, Sequence):
            self.count = sum(map(self._caller.count_samples, order.batches))
        self._numbers, self._listing = order.ids, order.listing
        self.index = None
        if order.ids is not None and self._caller.find_ids(self._first.inputs) is None:
            self.index = self._index(order.ids)[0]

    def first_inputs(self) -> Any:
        """Return the inputs of the first batch, to try a model on. That batch stays unread."""
        return self._caller.texts_or_batch(self._first.inputs)

    def batches(self, *, second_is_input: bool = False) -> Iterator[Batch]:
        """Read the batches, which keep their own size and number their samples by place.

        The second item of a pair holds the classes, unless a model takes it as an input.
        """
        for batch, ids in self._unread:
            self._ids.append(ids)
            self._classes.append(_classes_in(batch, len(ids), second_is_input))
            self._fingerprints.append(_fingerprint_inputs(batch, len(ids), second_is_input))
            self._starts.append(self._starts[-1] + len(ids))
            yield Batch(self._caller.texts_or_batch(batch), np.arange(*self._starts[-2:]))

    def finish(self) -> Dataset:
        """Read any batches that are left, and return the samples of all."""
        for _ in self.batches():
            pass
        ids = np.concatenate(self._ids)
        index, rows = self._index(ids)
        places, hashes = np.argsort(rows), self._fingerprints
        return Dataset(
            index,
            rows,
            reader=lambda rows: lambda i, j: [self._read_again(at) for at in places[rows[i:j]]],
            classes=_choose_classes(self._classes),
            texts_are_ids=self._texts_are_ids(ids[0]),
            fingerprinter=lambda rows: (
                None if None in hashes else np.concatenate(hashes)[places[rows]].tolist()
            ),
        )

    def _index(self, ids: np.ndarray) -> tuple[SampleIndex, np.ndarray]:
        """List the samples as the user would, and give the row there of each that is read."""
        order = np.arange(len(ids))
        if self._listing is Listing.AS_IN_DATA_SET and self._numbers is not None:
            order = np.argsort(self._numbers)
        if self._listing is Listing.EITHER:
            index = SampleIndex("data", len(ids), pd.Index(ids), False, "its sampler")
        else:
            numbered = np.array_equal(ids[order], np.arange(len(ids)))
            named = None if numbered else pd.Index(ids[order])
            index = SampleIndex("data", len(ids), named, positional=True)
        rows = self._numbers if self.count == len(ids) else None
        if rows is not None and (files := _list_files(self._loader)) is not None:
            index = replace(index, keys=Keys("data", {"path": files[rows[order]]}))
        return index, np.argsort(order)

    def _texts_are_ids(self, first_id: object) -> bool:
        inputs = self.first_inputs()
        return are_texts(inputs) and inputs[0] == str(first_id).strip()

    def _read_again(self, place: int) -> Any:
        """Return one sample's main input, or None if the loader cannot give it again."""
        at = int(np.searchsorted(self._starts, place, side="right")) - 1
        loader, row = self._loader, place - self._starts[at]
        if isinstance(loader, Sequence):
            batch = loader[at]
        elif isinstance(loader, DataLoader) and isinstance(loader.batch_sampler, list):
            batch, row = loader.collate_fn([loader.dataset[loader.batch_sampler[at][row]]]), 0
        else:
            return None
        inputs = self._caller.texts_or_batch(batch)
        main = (
            inputs
            if are_texts(inputs)
            else first_tensor(parts_of(inputs).get("pixel_values", inputs))
        )
        return main[row] if main is not None and row < len(main) else None


def dataset_of_batch(batch: Mapping[str, Any]) -> Dataset:
    """Take the samples of one dictionary with a row for each, such as a tokenizer returns."""
    parts = {key: _as_rows(key, part) for key, part in batch.items() if part is not None}
    counts = {key: len(part) for key, part in parts.items()}
    if len(set(counts.values())) != 1:
        raise InputError(
            f"data is one batch, whose parts need a row for each sample, but have {counts}. Give a "
            "list of batches."
        )
    count, ids = max(counts.values()), _ANY_MODEL.find_ids(parts)

    def take(rows: np.ndarray) -> dict[str, Any]:
        return {
            key: part[rows] if isinstance(part, torch.Tensor) else [part[row] for row in rows]
            for key, part in parts.items()
        }

    return Dataset.of(
        SampleIndex("data", count, None if ids is None else pd.Index(ids), positional=True),
        reader=lambda rows: lambda i, j: take(rows[i:j]),
        classes=_classes_in(parts, count, second_is_input=False),
        fingerprinter=lambda rows: _fingerprint_inputs(take(rows), len(rows), False),
    )


def _list_files(loader: Any) -> np.ndarray | None:
    """Return the file of each sample of the whole data set, if it lists them as torchvision's."""
    dataset = loader.dataset
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    listed = getattr(dataset, "samples", None)
    if (
        not isinstance(listed, list)
        or not isinstance(dataset, Sized)
        or len(listed) != len(dataset)
    ):
        return None
    if not all(isinstance(x, tuple) and x and isinstance(x[0], str | PathLike) for x in listed):
        return None
    return np.array([str(each[0]) for each in listed], object)


def _choose_classes(batches: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Of several whole numbers for each sample, those that all differ are its index."""
    known = [each for each in batches if each is not None]
    if len(known) < len(batches):
        return None
    if (found := np.concatenate(known)).ndim == 1:
        return found
    repeating = [column for column in found.T if len(np.unique(column)) < len(column)]
    if len(repeating) > 1:
        warn(
            "The batches have several parts that may be labels, so none was used. Pass labels=, "
            "or give batches as dictionaries with the key 'label'."
        )
    return repeating[0] if len(repeating) == 1 else None


def _refuse_two_lists_of_texts(batch: Any) -> None:
    if isinstance(batch, tuple | list) and len(batch) > 1 and all(map(are_texts, batch[:2])):
        raise InputError(
            "A batch of data holds two lists of texts, which may be pairs, or texts and their "
            "labels. Give a list of pairs, or a list of texts and labels=."
        )


def _as_rows(key: str, part: Any) -> torch.Tensor | Sequence[str]:
    if are_texts(part):
        return list(part)
    try:
        rows = torch.as_tensor(part)
    except (ValueError, TypeError, RuntimeError):
        rows = None
    if rows is None or not rows.ndim:
        raise InputError(
            f"data is one batch, whose {key!r} needs a row of one length for each sample. Call the "
            'tokenizer with padding=True and return_tensors="pt", or give the texts themselves.'
        )
    return rows


def _fingerprint_inputs(batch: Any, count: int, second_is_input: bool) -> list[int] | None:
    """Hash each sample of a batch, without its id and its label."""
    if isinstance(batch, tuple | list) and not are_texts(batch):
        if second_is_input:
            return fingerprint_parts(list(batch), count)
        batch = batch[0]
    if isinstance(batch, Mapping):
        batch = {key: part for key, part in batch.items() if key not in (*IDS, *TARGETS)}
    return fingerprint_batch(batch, count)


def _classes_in(batch: Any, count: int, second_is_input: bool) -> np.ndarray | None:
    """Find whole numbers that follow the inputs, or that have the name of labels.

    A tuple of more than two parts gives a column for each that may be them.
    """
    parts = parts_of(batch)
    follow = isinstance(batch, tuple | list) and not second_is_input
    named = [parts[key] for key in TARGETS if key in parts][:1]
    found = [
        part.cpu().numpy()
        for part in named or (batch[1:] if follow else [])
        if isinstance(part, torch.Tensor)
        and not part.is_floating_point()
        and part.shape == (count,)
    ]
    if not found:
        return None
    return found[0] if named or len(batch) == 2 else np.column_stack(found)
