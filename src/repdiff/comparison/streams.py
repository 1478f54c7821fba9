"""Saved outputs and labels, made to meet the samples of models that are compared as they run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from repdiff.comparison.records import RecordedLayer
from repdiff.errors import InputError
from repdiff.extraction.names import OUTPUT
from repdiff.extraction.sample_output import SampleOutput
from repdiff.outputs.kind import OutputKind, Targets
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.rows import spans
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.store.blocks import Block

# Saved scores of all classes have one of these at padding. The second is transformers' Trainer's.
_PADDING = (np.nan, -100, 0)
_MASK = "attention_mask"


def find_rows(inputs: Any, source: Source, *, named: bool) -> np.ndarray:
    """Find the row of `source` for each sample, before any model has run on the `inputs`."""
    if isinstance(inputs, Dataset):
        return inputs.rows_in(source, named=named)
    if source.ids is not None:
        raise InputError(
            f"{source.name} has ids, and a loader shows its own only as it runs. Give an array in "
            "the loader's order, or give the data as a file, a list or a tensor."
        )
    return np.arange(source.count)


@dataclass(frozen=True, eq=False)
class SavedStream:
    """The `Record` of saved outputs whose kind is streamed. `order` has the row of each sample.

    Attributes:
        has_classes: they are a tagger's scores.
    """

    source: Source
    order: np.ndarray
    has_classes: bool
    compared: Sequence[str] = (OUTPUT,)

    def stream(self) -> AbstractContextManager[Iterator[Block]]:
        return nullcontext(self._read_blocks())

    def open_layers(self, data: Dataset) -> dict[str, RecordedLayer]:
        """It has none but its outputs. Only now can it be checked against a loader's samples."""
        if not np.array_equal(data.rows_in(self.source, named=False), self.order):
            raise InputError(
                f"{self.source.name} has its rows in another order than the loader reads them. "
                "Save them in that order, or give the data as a file, a list or a tensor."
            )
        return {}

    def _read_blocks(self) -> Iterator[Block]:
        source, shape = self.source, self.source.values.shape[1:] or (1,)
        # "flatten" keeps the order of the axes.
        rows = pooled_rows(source.name, source.values, source.eps, self.order, "flatten")
        for start, stop in spans(rows.count, rows.width, least=1):
            samples = rows.read(start, stop).reshape(-1, *shape)
            outputs = np.fromiter(map(self._as_output, samples, self.order[start:stop]), object)
            yield Block(np.arange(start, stop), {}, outputs)

    def _as_output(self, values: np.ndarray, row: int) -> SampleOutput:
        if self.has_classes and self.source.predicted:
            values = (values.squeeze() if values.ndim > 2 else values)[..., None]
        if self.source.mask is not None:
            if not (real := self.source.mask[row]).any():
                raise InputError(f"Row {row} of {self.source.name} is all padding. Remove it.")
            return SampleOutput({"": values[real]}, real)
        has_scores = self.has_classes and not self.source.predicted
        return SampleOutput({"": self._as_scores(values) if has_scores else values})

    def _as_scores(self, values: np.ndarray) -> np.ndarray:
        """Put the classes last, and cut off the padding at the end of a sequence."""
        if values.ndim > 2:
            if values.shape[0] == values.shape[1] != values.shape[2] and values.ndim == 3:
                raise InputError(
                    f"{self.source.name} has the shape {values.shape} for each sample, and its "
                    "classes must come first. Move them there with np.moveaxis(scores, -1, 1)."
                )
            return np.moveaxis(values, 0, -1)
        # A single score can well be 0.
        marks = _PADDING if values.shape[1] > 1 else _PADDING[:2]
        padding = np.isnan(values).all(axis=1)
        for mark in marks[1:]:
            padding |= (values == mark).all(axis=1)
        return values[: max(1, len(np.trim_zeros(~padding, "b")))]


@dataclass(frozen=True, eq=False)
class LabelFeed:
    """Gives the labels of the samples at some places: the user's, or else those of their batches.

    Attributes:
        given: the user's targets, with an entry for each place.
    """

    kind: OutputKind
    given: np.ndarray | None = None
    _held: dict[int, np.ndarray] = field(default_factory=dict)
    _real: dict[int, np.ndarray] = field(default_factory=dict)

    def watch(self, batches: Iterable[Batch], second_is_input: bool) -> Iterator[Batch]:
        """Pass the batches on, and hold their labels and padding until those are taken."""
        for batch in batches:
            rows, inputs = batch.rows.tolist(), batch.inputs
            if self.given is None and (labels := self._find_labels(inputs, second_is_input)):
                self._held.update(zip(rows, labels, strict=True))
            # A model may run without the padding, and then cannot say where it was.
            if self.kind.streamed and isinstance(inputs, Mapping) and _MASK in inputs:
                mask = inputs[_MASK].cpu() if hasattr(inputs[_MASK], "cpu") else inputs[_MASK]
                self._real.update(zip(rows, np.asarray(mask).astype(bool), strict=True))
            yield batch

    def take(self, places: np.ndarray) -> Targets | None:
        """Return these samples' targets, or None unless all have some."""
        masks = [self._real.pop(place, None) for place in places.tolist()]
        held = [self._held.pop(place) for place in places.tolist() if place in self._held]
        if self.given is not None and places.max() < len(self.given):
            labels = self.given[places]
        elif len(held) == len(places):
            alike = len({each.shape for each in held}) == 1
            raw = np.array(held) if alike else np.fromiter(held, object)
            labels = self.kind.read_labels("A batch", raw).values
        else:
            return None
        if all(mask is None for mask in masks):
            return Targets(labels)
        return Targets(np.fromiter(map(_at_real_positions, labels, masks), object))

    def _find_labels(self, inputs: Any, second_is_input: bool) -> list[np.ndarray] | None:
        # Only models that run have batches, and saved outputs need no torch.
        from repdiff.extraction.batches import TARGETS
        from repdiff.extraction.masks import is_tokenizers_mask
        from repdiff.extraction.parts import first_tensor, parts_of

        parts = parts_of(inputs)
        is_pair = isinstance(inputs, tuple | list) and len(inputs) == 2 and not second_is_input
        key = next((key for key in ([1] if is_pair else TARGETS) if key in parts), None)
        found: Any = parts.get(key)
        main = first_tensor({name: part for name, part in parts.items() if name != key})
        if main is None or not hasattr(found, "detach") or found.shape[:1] != main.shape[:1]:
            return None
        if is_pair and is_tokenizers_mask(found, main):
            return None
        values = found.detach().cpu()
        values = values.double() if values.is_floating_point() else values.long()
        labels = self.kind.labels_in_batch(values.numpy(), tuple(main.shape))
        return None if labels is None else list(labels)


def _at_real_positions(labels: Any, mask: np.ndarray | None) -> Any:
    return labels[mask] if mask is not None and np.shape(labels) == mask.shape else labels
