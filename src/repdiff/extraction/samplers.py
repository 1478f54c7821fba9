"""Which samples a DataLoader's sampler stands for, once its randomness is taken out."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain
from typing import Any

import numpy as np
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from repdiff.errors import InputError


class Listing(Enum):
    """The order in which a user would list a loader's samples."""

    AS_READ = auto()
    AS_IN_DATA_SET = auto()
    EITHER = auto()


def fix_batches(batch_sampler: Iterable[Any], dataset: Any) -> tuple[list[list[Any]], Listing]:
    """Return batches that hold each sample once. A batch sampler of one's own keeps its batches."""
    if type(batch_sampler) is not BatchSampler:
        batches, shuffled = _draw(batch_sampler)
        listing = Listing.AS_IN_DATA_SET if shuffled else _listing(list(chain(*batches)), dataset)
        return batches, listing
    rows, listing = _rows_of(batch_sampler.sampler, dataset)
    return list(BatchSampler(rows, batch_sampler.batch_size, drop_last=False)), listing


def _rows_of(sampler: Any, dataset: Any) -> tuple[list[Any], Listing]:
    """Torch's random samplers stand for all that they draw from."""
    if type(sampler) is RandomSampler:
        return list(range(len(sampler.data_source))), Listing.AS_READ
    if type(sampler) is DistributedSampler:
        return list(range(len(dataset))), Listing.AS_READ
    if type(sampler) is WeightedRandomSampler:
        return sampler.weights.nonzero().ravel().tolist(), Listing.AS_READ
    if type(sampler) is SubsetRandomSampler:
        (rows,), _ = _draw([sampler.indices])
        return sorted(rows), Listing.AS_READ if rows == sorted(rows) else Listing.EITHER
    (rows,), shuffled = _draw(iter([sampler]) if isinstance(sampler, Iterator) else [sampler])
    return (sorted(rows), Listing.AS_READ) if shuffled else (rows, _listing(rows, dataset))


def _draw(batch_sampler: Iterable[Any]) -> tuple[list[list[Any]], bool]:
    """Draw batches, and tell from a second draw whether they are shuffled."""

    def draw() -> list[list[Any]]:
        return [[x.item() if hasattr(x, "item") else x for x in batch] for batch in batch_sampler]

    batches = draw()
    again = batches if isinstance(batch_sampler, Iterator) else draw()
    rows = list(chain(*batches))
    repeats = len(set(rows)) < len(rows)
    if repeats or set(rows) != set(chain(*again)):
        fault = "a sample more than once" if repeats else "other samples each time"
        raise InputError(
            f"The loader's sampler gives {fault}. Remove it. To choose samples, use a Subset of "
            "the data set."
        )
    return batches, again != batches


def _listing(rows: list[Any], dataset: Any) -> Listing:
    """A list as long as the data set may follow that, or a sampler that reorders all of it."""
    whole = hasattr(dataset, "__len__") and np.array_equal(sorted(rows), range(len(dataset)))
    return Listing.EITHER if whole and rows != sorted(rows) else Listing.AS_READ
