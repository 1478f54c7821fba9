"""The arguments of `repdiff.diff`, and the samples that they name."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from repdiff.comparison.units import number_groups
from repdiff.errors import InputError
from repdiff.readers.source import Source
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import check_count, choose_reference
from repdiff.samples.metadata import Metadata, open_metadata
from repdiff.samples.opening import choose_samples, holds_batches, open_dataset

if TYPE_CHECKING:
    from repdiff.extraction.stream import BatchStream


@dataclass(frozen=True)
class DiffRequest:
    """The arguments of `repdiff.diff`, which documents them."""

    old: Any
    new: Any
    data: Any = None
    labels: Any = None
    kind: str | None = None
    groups: Any = None
    slices: Any = None
    layers: str | Sequence[str] | None = None
    rows: int | None = None
    device: str | None = None
    image_size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    output: str | int | None = None
    scores: str | None = None
    batch_size: int | None = None
    test_share: float | None = None
    context: int | None = None
    generate: int | None = None
    examples: int | None = None

    @property
    def models(self) -> dict[str, Any]:
        """What was given for each side."""
        return {"old": self.old, "new": self.new}


def title_of(given: Any) -> str:
    """Name a model as the user wrote it, or an object by its class."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else type(given).__name__


@dataclass(frozen=True)
class DiffSamples:
    """The inputs that the models are shown, and the user's files about them."""

    inputs: "Dataset | BatchStream"
    metadata: Metadata

    @property
    def have_labels(self) -> bool:
        """Whether they are known, before any model runs, to have labels or classes."""
        has_classes = isinstance(self.inputs, Dataset) and self.inputs.classes is not None
        return has_classes or self.metadata.labels is not None

    def finish(self) -> Dataset:
        """Join the files to the samples. A loader must have been read by now, or is read here."""
        data = self.inputs if isinstance(self.inputs, Dataset) else self.inputs.finish()
        if data.count < 2:
            raise InputError("data gives a single sample. Give at least two.")
        return _attach(self.metadata, data)


def open_samples(request: DiffRequest, saved: Collection[Source]) -> DiffSamples:
    """Open the data and the files about them, and refuse files whose rows do not match."""
    inputs = _open_inputs(request, saved)
    count = inputs.index.count if isinstance(inputs, Dataset) else inputs.count
    metadata = open_metadata(request.labels, request.groups, request.slices, count)
    if isinstance(inputs, Dataset):
        _check_rows(inputs, metadata, saved)
    elif (preview := inputs.preview()) is not None:
        # A loader's ids show only as it runs, but the number of its samples is known.
        _check_rows(preview, metadata.without_ids(), [x for x in saved if x.ids is None])
    return DiffSamples(inputs, metadata)


def _open_inputs(request: DiffRequest, saved: Collection[Source]) -> "Dataset | BatchStream":
    if request.rows is not None:
        check_count("rows", request.rows, 2)
    if request.data is None:
        if len(saved) < len(request.models):
            raise InputError(
                "A model needs data= to run on: a folder of images, a file of texts, a column such "
                "as reviews.csv:text, or an array."
            )
        return choose_samples(open_dataset(choose_reference(saved)), request.rows)
    if not holds_batches(request.data):
        return choose_samples(open_dataset(request.data), request.rows)
    if request.rows is not None:
        raise InputError("rows= cannot draw from a loader. Give it a Subset of the data set.")
    from repdiff.extraction.stream import BatchStream  # Only a loader needs torch.

    return BatchStream(request.data)


def _check_rows(data: Dataset, metadata: Metadata, saved: Collection[Source]) -> None:
    _attach(metadata, data)
    for source in saved:
        data.rows_in(source, named=False)


def _attach(metadata: Metadata, data: Dataset) -> Dataset:
    data = metadata.attach_to(data)
    return replace(data, groups=number_groups(data.groups))
