"""Open what was given, and refuse every mistake that can be seen before the long work starts."""

from pathlib import Path

import numpy as np

from repdiff.comparison.diff import embeddings
from repdiff.comparison.diff.annotations import Annotations
from repdiff.comparison.diff.classes import Outputs, classes_of
from repdiff.comparison.diff.data import Data, of_outputs, open_data
from repdiff.comparison.diff.plan import KINDS, SIDES, DiffPlan, DiffRequest, check_kind
from repdiff.comparison.diff.saved import saved_outputs
from repdiff.errors import InputError, check_choice
from repdiff.readers.source import Source
from repdiff.samples.join import check_count, choose_reference


def planned(request: DiffRequest, scratch: Path) -> DiffPlan:
    if request.kind is not None:
        check_choice("kind", request.kind, KINDS)
    if request.rows is not None:
        check_count("rows", request.rows, 2)
    found = {side: saved_outputs(request.given(side), side) for side in SIDES}
    saved = {side: source for side, source in found.items() if source is not None}
    data = _data(request, saved)
    count = data.samples.count or None
    annotations = Annotations.of(request.labels, request.groups, request.slices, count)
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
        embeddings.check_count(data.count)
        if data.settled and (known := annotations.of_samples(data)).labels is not None:
            embeddings.held_out(known.labels, known.groups, data)
    return plan


def _data(request: DiffRequest, saved: dict[str, Source]) -> Data:
    if request.data is None:
        if len(saved) < 2:
            raise InputError(
                "A model needs data= to run on: a folder of images, a file of texts, a column such "
                "as reviews.csv:text, or an array."
            )
        return of_outputs(choose_reference(saved.values()), request.rows)
    if (data := open_data(request.data, request.rows)) is not None:
        return data
    if request.rows is not None:
        raise InputError("rows= cannot draw from a loader. Give it a Subset of the data set.")
    from repdiff.comparison.diff.loaders import Loaded

    return Loaded(request.data)


def _check_rows(plan: DiffPlan) -> None:
    """A loader's ids show only as it runs, but the number of its samples may be known."""
    data, annotations = plan.data, plan.annotations
    if data.count:
        (annotations if data.settled else annotations.by_position()).of_samples(data)
        for source in plan.saved.values():
            if data.settled or source.ids is None:
                data.rows_in(source, by_people=False)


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
    if not plan.data.settled:
        plan.batches = lambda: plan.data.batches(0)


def _outputs(plan: DiffPlan, side: str) -> Outputs:
    if source := plan.saved.get(side):
        return Outputs(source.name, source.values.shape[1:], source.columns, False)
    named = plan.models[side].named
    if named.independent:
        raise InputError(
            f"{named.spec.name} gives a score or a label of its own in each output, and does not "
            'choose among classes. Compare its features, with kind="embedding".'
        )
    return Outputs(named.spec.name, plan.models[side].outline.shape, named.classes, True)
