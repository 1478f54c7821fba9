"""Open what was given, and refuse every mistake that can be seen before the long work starts."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from repdiff.comparison.diff.plan import KINDS, SIDES, DiffPlan, DiffRequest, check_kind
from repdiff.comparison.heads import split_for_heads
from repdiff.errors import InputError, check_choice
from repdiff.models.naming import open_saved_outputs
from repdiff.outputs import embedding
from repdiff.outputs.classes import Outputs, classes_of
from repdiff.readers.source import Source
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import check_count, choose_reference
from repdiff.samples.metadata import open_metadata
from repdiff.samples.opening import choose_samples, holds_batches, open_dataset

if TYPE_CHECKING:
    from repdiff.extraction.stream import BatchStream


def planned(request: DiffRequest, scratch: Path) -> DiffPlan:
    if request.kind is not None:
        check_choice("kind", request.kind, KINDS)
    if request.rows is not None:
        check_count("rows", request.rows, 2)
    found = {side: open_saved_outputs(request.given(side), side) for side in SIDES}
    saved = {side: source for side, source in found.items() if source is not None}
    data = _data(request, saved)
    count = data.index.count if isinstance(data, Dataset) else data.count
    annotations = open_metadata(request.labels, request.groups, request.slices, count)
    plan = DiffPlan(request, request.kind or "", data, annotations, saved)
    _check_rows(plan)
    if len(saved) < 2:
        # Imported here, since saved outputs need no torch.
        from repdiff.comparison.diff.loading import with_models

        plan = with_models(plan, scratch)
    else:
        _check_saved(plan)
    if plan.kind == "classifier":
        plan.classes = classes_of(*(_outputs(plan, side) for side in SIDES))
        if labels := annotations.labels:
            plan.classes.columns(labels.name, np.asanyarray(labels.values))
    if plan.kind == "embedding" and data.count:
        embedding.check_count(data.count)
        if isinstance(data, Dataset) and annotations.labels is not None:
            split_for_heads(plan.annotate(data))
    return plan


def _data(request: DiffRequest, saved: dict[str, Source]) -> "Dataset | BatchStream":
    if request.data is None:
        if len(saved) < 2:
            raise InputError(
                "A model needs data= to run on: a folder of images, a file of texts, a column such "
                "as reviews.csv:text, or an array."
            )
        return choose_samples(open_dataset(choose_reference(saved.values())), request.rows)
    if not holds_batches(request.data):
        return choose_samples(open_dataset(request.data), request.rows)
    if request.rows is not None:
        raise InputError("rows= cannot draw from a loader. Give it a Subset of the data set.")
    from repdiff.extraction.stream import BatchStream

    return BatchStream(request.data)


def _check_rows(plan: DiffPlan) -> None:
    """A loader's ids show only as it runs, but the number of its samples may be known."""
    data, saved = plan.data, list(plan.saved.values())
    if not isinstance(data, Dataset):
        if (preview := data.preview()) is None:
            return
        data, saved = preview, [source for source in saved if source.ids is None]
        plan = replace(plan, annotations=plan.annotations.without_ids())
    plan.annotate(data)
    for source in saved:
        data.rows_in(source, named=False)


def _check_saved(plan: DiffPlan) -> None:
    check_kind(plan)
    for name in ("layers", "device", "image_size", "mean", "std"):
        if getattr(plan.request, name) is not None:
            raise InputError(
                f"{name}= applies to models that run, not to saved outputs. Remove it."
            )
    old, new = (source.columns or () for source in plan.saved.values())
    if plan.kind == "embedding" and old != new and set(old) == set(new):
        raise InputError(
            "The two tables have their columns in different orders, so features would meet the "
            "wrong ones. Give both the same order."
        )


def _outputs(plan: DiffPlan, side: str) -> Outputs:
    if source := plan.saved.get(side):
        return Outputs(source.name, source.values.shape[1:], source.columns, False)
    info = plan.models[side].model.info
    if info.independent:
        raise InputError(
            f"{info.name} gives a score or a label of its own in each output, and does not "
            'choose among classes. Compare its features, with kind="embedding".'
        )
    return Outputs(info.name, info.output_shape, info.classes, True)
