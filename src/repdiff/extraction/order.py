"""Which samples a loader's batches hold, so that rows match across models even if it shuffles."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from torch import Generator, Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    SequentialSampler,
    Subset,
)

from repdiff.errors import InputError
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.parts import first_tensor
from repdiff.extraction.samplers import Listing, fix_batches
from repdiff.extraction.texts import are_texts
from repdiff.samples.batch import Batch

# The size of the batches that a plain list of texts is read in.
_TEXT_BATCH_SIZE = 32
_LOADER_SETTINGS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
)


@dataclass(frozen=True)
class OrderedLoader:
    """Batches, and what is known of their order.

    Attributes:
        ids: the numbers of their samples in the data set, if known.
        hidden: they may be shuffled in a way that cannot be seen.
        listing: the order in which the user would list the samples, as in labels without ids.
    """

    batches: Iterable[Any]
    ids: np.ndarray | None = None
    hidden: bool = False
    listing: Listing = Listing.AS_READ

    def number_batches(self, caller: BatchCaller, whole: bool = False) -> Iterator[Batch]:
        """Yield each batch with the ids that it holds, or else those of its places in the loader.

        Unless it is wanted `whole`, a batch of which the model gets only the texts is just those.
        """
        first, batches = peek_first(self.batches)
        by_place = caller.find_ids(first) is None
        if by_place and self.ids is None and not isinstance(self.batches, Iterator | Sequence):
            # What cannot be looked into may still give itself away by starting otherwise next time.
            again, batches = peek_first(self.batches)
            if self.hidden or not _are_equal(first, again):
                raise InputError(
                    "This loader may shuffle, and repdiff cannot see in what order, so rows would "
                    "not match across models. Switch shuffling off, or name the batches' ids with "
                    "ids=. If its order is fixed all the same, pass iter(loader)."
                )
        seen = 0
        for batch in batches:
            count, ids = caller.count_samples(batch), caller.find_ids(batch)
            if ids is None:
                places = np.arange(seen, seen + count)
                ids = places if self.ids is None else self.ids[seen : seen + count]
            yield Batch(batch if whole else caller.texts_or_batch(batch), ids)
            seen += count
        if by_place and self.ids is not None and seen != len(self.ids):
            raise InputError(
                f"The loader's batches hold {seen} samples for {len(self.ids)} indices, so rows "
                "have no ids. Keep each sample as one row of a batch. If a row packs several, "
                "switch shuffling off and pass list(loader), whose rows are numbered by place."
            )


def order_loader(loader: Any) -> OrderedLoader:
    """Read a DataLoader's samples in the data set's order, with none dropped."""
    if (tqdm := sys.modules.get("tqdm")) and isinstance(loader, tqdm.tqdm):
        loader = loader.iterable
    if are_texts(loader):
        return OrderedLoader(
            [loader[at : at + _TEXT_BATCH_SIZE] for at in range(0, len(loader), _TEXT_BATCH_SIZE)]
        )
    single = isinstance(loader, Dataset) and not isinstance(loader, IterableDataset)
    if single or isinstance(loader, Tensor | np.ndarray | str) or not isinstance(loader, Iterable):
        raise InputError(
            f"loader is a {type(loader).__name__}, and must give batches. Wrap a data set in a "
            "DataLoader, or split a tensor, as in x.split(64)."
        )
    if not isinstance(loader, DataLoader):
        return OrderedLoader(loader)
    sampler, streams = loader.batch_sampler, isinstance(loader.dataset, IterableDataset)
    if sampler is None or type(loader).__iter__ is not DataLoader.__iter__:
        return _as_it_comes(loader, streams)
    settings = {name: getattr(loader, name) for name in _LOADER_SETTINGS}
    if streams:
        whole = DataLoader(loader.dataset, loader.batch_size, **settings)
        return OrderedLoader(whole if loader.drop_last else loader)
    batches, listing = fix_batches(sampler, loader.dataset)
    # A loader draws its workers' seed, and would move torch's own generator for that.
    fixed = DataLoader(loader.dataset, batch_sampler=batches, generator=Generator(), **settings)
    ids = _rows_in_whole_set(loader.dataset, np.array(list(chain(*batches))))
    return OrderedLoader(fixed, ids, listing=listing)


def _as_it_comes(loader: DataLoader, streams: bool) -> OrderedLoader:
    """Take a loader that makes its batches in its own way, which cannot be done over."""
    own: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if isinstance(own, BatchSampler):
        if own.drop_last and (streams or sum(1 for _ in own.sampler) % own.batch_size):
            raise InputError("This loader leaves out its last samples. Give it drop_last=False.")
        own = own.sampler
    in_order = streams or (isinstance(own, SequentialSampler) and loader.in_order)
    return OrderedLoader(loader, hidden=not in_order)


def peek_first(loader: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """Return the first batch, and an iterator over all of them."""
    batches = iter(loader)
    for first in batches:
        return first, chain([first], batches)
    raise InputError("The loader gave no batch. A generator can be read only once.")


def _are_equal(first: Any, second: Any) -> bool:
    a, b = first_tensor(first), first_tensor(second)
    if a is None or b is None:
        return repr(first) == repr(second)
    return a.shape == b.shape and bool(((a == b) | a.isnan()).all())


def _rows_in_whole_set(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Two random splits of one data set must not pass for the same samples."""
    while isinstance(dataset, Subset) and len(rows):
        rows = np.asarray(dataset.indices)[rows]
        dataset = dataset.dataset
    return rows
