"""Data that come as a user's own batches. They are read once, and both models get each."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader

from repdiff.comparison.diff.data import SPLIT, Data
from repdiff.extraction.batches import TARGETS, Feeder
from repdiff.extraction.order import Order, opened, settle_order
from repdiff.extraction.passes import first_tensor, parts_of
from repdiff.extraction.texts import are_texts
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Samples


class _AnyInput(nn.Module):
    """Stands in for a model that is not loaded yet, to count a batch's samples."""

    def forward(self, batch: Any) -> None:
        raise NotImplementedError


class Loaded(Data):
    def __init__(self, loader: Any) -> None:
        self._feeder, order = Feeder(_AnyInput(), torch.device("cpu")), settle_order(loader)
        self._first, self._batches = opened(order.numbered(self._feeder, whole=True))
        self._order: Order = order
        self._starts = [0]
        count = 0 if order.ids is None else len(order.ids)
        if isinstance(order.batches, Sequence):
            count = sum(map(self._feeder.count_in, order.batches))
        super().__init__(Samples("data", count, rows={SPLIT: np.arange(count)}), settled=False)

    def first(self) -> Any:
        return self._feeder.bare(self._first.inputs)

    def batches(self, size: int) -> Iterator[Batch]:
        """They keep their own size."""
        labels: list[Any] = []
        ids, starts = [], self._starts
        for batch, own in self._batches:
            ids.append(own)
            labels.append(_labels_in(batch, len(own), self.second_is_input))
            starts.append(starts[-1] + len(own))
            yield Batch(self._feeder.bare(batch), np.arange(*starts[-2:]))
        rows, found = np.arange(starts[-1]), np.concatenate(ids)
        self.samples = Samples(
            "data",
            len(rows),
            None if np.array_equal(found, rows) else pd.Index(found),
            labels=None if any(each is None for each in labels) else np.concatenate(labels),
            rows={SPLIT: rows},
        )
        self.settled = True

    def inputs(self, places: Sequence[int]) -> list[Any]:
        return [self._input(place) for place in places]

    def _input(self, place: int) -> Any:
        at = int(np.searchsorted(self._starts, place, side="right")) - 1
        source, row = self._order.batches, place - self._starts[at]
        if isinstance(source, Sequence):
            batch = source[at]
        elif isinstance(source, DataLoader) and isinstance(source.batch_sampler, list):
            batch, row = source.collate_fn([source.dataset[source.batch_sampler[at][row]]]), 0
        else:
            return None
        bare = self._feeder.bare(batch)
        main = bare if are_texts(bare) else first_tensor(parts_of(bare).get("pixel_values", bare))
        return main[row] if main is not None and row < len(main) else None


def _labels_in(batch: Any, count: int, second_is_input: bool) -> np.ndarray | None:
    """Whole numbers that follow the inputs, or that have the name of labels."""
    parts = parts_of(batch)
    pair = isinstance(batch, tuple | list) and len(batch) == 2 and not second_is_input
    keys = [1] if pair else TARGETS
    found: Any = next((parts[key] for key in keys if key in parts), None)
    whole = isinstance(found, torch.Tensor) and not found.is_floating_point()
    return found.cpu().numpy() if whole and found.shape == (count,) else None
