"""The one route from a model to its features. A new kind of model is one more `Encoder`.

    Computed                           a function, such as our own networks in `direct.py`
    hooks.reading.Hooked               any layers of any torch module; `loaders` make these
    loaders.feature_files.FeatureFile  features that were saved

`store.features.write_blocks` stores what any of them gives.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from repdiff.samples.batch import Batch
from repdiff.store.features import Block


class Encoder(Protocol):
    def blocks(self, batches: Iterable[Batch], layers: Sequence[str]) -> Iterator[Block]:
        """The layers of these samples, in order. The last bits can depend on the batches' size."""


@dataclass(frozen=True)
class Computed:
    """A function of a batch's inputs. That is its only layer, by whatever name it is asked for."""

    function: Callable[[Any], np.ndarray]

    def blocks(self, batches: Iterable[Batch], layers: Sequence[str]) -> Iterator[Block]:
        (layer,) = layers
        return (Block(rows, {layer: self.function(inputs)}) for inputs, rows in batches)


def batches_of(parts: Iterable[np.ndarray], rows: np.ndarray) -> Iterator[Batch]:
    """Consecutive parts of the inputs of these `rows`."""
    for inputs in parts:
        yield Batch(inputs, rows[: len(inputs)])
        rows = rows[len(inputs) :]
