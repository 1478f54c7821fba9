"""The arguments of `repdiff.diff`, and the samples that they name."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from repdiff.comparison.units import number_groups
from repdiff.errors import InputError
from repdiff.readers.location import locate
from repdiff.readers.source import Source
from repdiff.samples.dataset import Dataset
from repdiff.samples.frames import open_frame
from repdiff.samples.join import (
    SampleIndex,
    check_count,
    choose_reference,
    require_outputs_in_order,
)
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
    pixels: str | Sequence[str] | None = None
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
    saved: Sequence[Source] = ()

    def with_labels(self, given: Any, read: Callable[[Any, int | None], Source]) -> "DiffSamples":
        """Add any labels, as `read` opens them given the number of samples."""
        if given is None:
            return self
        labels = read(given, _count_all(self.inputs))
        return _checked(replace(self, metadata=replace(self.metadata, labels=labels)))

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
        _require_one_order(data, self.metadata, self.saved)
        return _attach(self.metadata, data)


def open_samples(
    request: DiffRequest, saved: Collection[Source], columns: Sequence[Sequence[str]] = ()
) -> DiffSamples:
    """Open the data, the groups and the slices, and refuse files whose rows do not match.

    What the labels may be depends on the kind of output, so they are added by `with_labels`.
    `columns` has those of a table that each model takes by name.
    """
    if isinstance(request.labels, str | os.PathLike):
        locate(request.labels)  # A mistyped path is refused before any model is fetched.
    inputs = _open_inputs(request, saved, columns)
    metadata = open_metadata(request.groups, request.slices, _count_all(inputs))
    return _checked(DiffSamples(inputs, metadata, tuple(saved)))


def _open_inputs(
    request: DiffRequest, saved: Collection[Source], columns: Sequence[Sequence[str]]
) -> "Dataset | BatchStream":
    for name, least in (("rows", 2), ("batch_size", 1)):
        if getattr(request, name) is not None:
            check_count(name, getattr(request, name), least)
    given = request.data
    if given is None:
        data = open_dataset(choose_reference(saved))
    elif isinstance(given, Mapping):
        from repdiff.extraction.stream import dataset_of_batch  # Only batches need torch.

        data = dataset_of_batch(given)
    elif (frame := open_frame(given, columns)) is not None:
        data = frame
    elif holds_batches(given):
        return _open_stream(request)
    else:
        data = open_dataset(given, count=next((source.count for source in saved), None))
    return replace(choose_samples(data, request.rows), batch_size=request.batch_size)


def _open_stream(request: DiffRequest) -> "BatchStream":
    from repdiff.extraction.stream import BatchStream

    if request.rows is not None:
        raise InputError("rows= cannot draw from a loader. Give it a Subset of the data set.")
    if request.batch_size is not None:
        raise InputError("batch_size= cannot change a loader's batches. Set the loader's own.")
    return BatchStream(request.data)


def _count_all(inputs: "Dataset | BatchStream") -> int | None:
    """Count the samples that files about them must have, whether or not all are drawn."""
    return inputs.index.count if isinstance(inputs, Dataset) else inputs.count


def _checked(samples: DiffSamples) -> DiffSamples:
    inputs, metadata, saved = samples.inputs, samples.metadata, samples.saved
    if isinstance(inputs, Dataset):
        _check_rows(inputs, metadata, saved)
    elif inputs.index is not None:
        _check_rows(Dataset.of(inputs.index), metadata, saved)
    elif inputs.count:
        # Ids in a loader's batches show only as it runs, but the number of its samples is known.
        preview = Dataset.of(SampleIndex("data", inputs.count))
        _check_rows(preview, metadata.without_ids(), [x for x in saved if x.ids is None])
    return samples


def _check_rows(data: Dataset, metadata: Metadata, saved: Collection[Source]) -> None:
    _require_one_order(data, metadata, saved)
    _attach(metadata, data)
    for source in saved:
        data.rows_in(source, named=False)


def _require_one_order(data: Dataset, metadata: Metadata, saved: Collection[Source]) -> None:
    listed = data.reader is not None and data.listed
    require_outputs_in_order(data.index, listed, saved, metadata.sources)


def _attach(metadata: Metadata, data: Dataset) -> Dataset:
    data = metadata.attach_to(data)
    return replace(data, groups=number_groups(data.groups))
