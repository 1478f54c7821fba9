"""The long work: run the models of a plan, and measure what they gave."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from repdiff.comparison.diff.plan import SIDES, DiffPlan
from repdiff.comparison.heads import split_for_heads
from repdiff.comparison.layers import Drift, Layer, drift_of
from repdiff.errors import InputError, warn
from repdiff.outputs.classifier import (
    as_probabilities,
    between_classifiers,
    hold_probabilities,
)
from repdiff.outputs.decisions import Findings
from repdiff.outputs.embedding import between_embeddings
from repdiff.progress import progress_bar
from repdiff.readers.pooling import pooled_rows
from repdiff.samples.dataset import Dataset

OUTPUT = "output"
Layers = dict[str, dict[str, Layer]]


def measured(plan: DiffPlan, scratch: Path) -> tuple[Findings, Drift, Dataset, Layers]:
    """Also each side's layers, with its `output` whether or not that was asked for."""
    layers: Layers = {}
    if plan.models:
        from repdiff.comparison.records import run
        from repdiff.outputs.language import Tally

        tally = Tally(plan.tokenizer)
        see = tally.add if plan.kind == "language" else None
        passes = (plan.data.count or 0) * len(plan.models)
        with progress_bar("Running the models", passes, "passes") as advance:
            layers = run(plan.models, plan.batches(), scratch, advance, see)
    data = plan.data if isinstance(plan.data, Dataset) else plan.data.finish()
    for side, source in plan.saved.items():
        order = data.rows_in(source, named=False)
        flat = "flatten" if plan.kind == "classifier" else "mean"
        layers[side] = {
            OUTPUT: Layer(pooled_rows(source.name, source.values, source.eps, order, flat))
        }
    if data.count < 2:
        raise InputError("data gives a single sample. Give at least two.")
    known = plan.annotate(data)
    if plan.kind == "language":
        found = tally.findings(known.groups, known)
    else:
        found, known = (_of_classes if plan.kind == "classifier" else _of_features)(
            plan, layers, known
        )
    asked = {side: plan.models[side].layers if side in plan.models else [OUTPUT] for side in SIDES}
    drift = drift_of(*({name: layers[side][name] for name in asked[side]} for side in SIDES))
    if drift.paired and drift.first is None and found.outputs_differ and OUTPUT in asked["old"]:
        drift = replace(drift, first=OUTPUT)
    return found, drift, known, layers


def _of_classes(plan: DiffPlan, layers: Layers, known: Dataset) -> tuple[Findings, Dataset]:
    assert plan.classes
    classes, truth = plan.classes, None
    if plan.annotations.labels and known.labels is not None:
        truth = classes.columns(plan.annotations.labels.name, known.labels)
    elif (own := known.classes) is not None and len(set(own.tolist())) > 1:
        classes = classes.named_by(own)
        try:
            truth = classes.columns(known.name, own)
        except InputError as error:
            known = _as_slices(known, own, error)
        if classes is not plan.classes:
            plan.notes.append("The outputs were taken to follow the class folders in sorted order.")
    if truth is not None and (truth >= 0).sum() < 2:
        raise InputError("Fewer than two samples have a label. Give more, or leave labels out.")
    given = [layers[side][OUTPUT] for side in SIDES]
    forms = [hold_probabilities(layer.rows) for layer in given]
    orders = np.arange(classes.count), classes.order
    old, new = map(as_probabilities, (layer.rows for layer in given), forms, orders)
    if reordered := not np.array_equal(*orders):
        plan.notes.append("The models list their classes in different orders, matched by name.")
    if reordered or forms[0] != forms[1] or given[0].rows.width != given[1].rows.width:
        # Scores in different forms would look like drift.
        for side, layer, rows in zip(SIDES, given, (old, new), strict=True):
            layers[side][OUTPUT] = replace(layer, rows=rows)
    return between_classifiers(old, new, classes, truth, known.groups, known), known


def _of_features(plan: DiffPlan, layers: Layers, known: Dataset) -> tuple[Findings, Dataset]:
    labels = known.labels
    if labels is None and (own := known.classes) is not None and len(set(own.tolist())) > 1:
        try:
            split_for_heads(replace(known, labels=own))
            labels = own
        except InputError as error:
            known = _as_slices(known, own, error)
    old, new = (layers[side][OUTPUT].rows for side in SIDES)
    return between_embeddings(old, new, labels, known.groups, known), known


def _as_slices(known: Dataset, own: np.ndarray, cause: InputError) -> Dataset:
    warn(f"The data's own classes serve as slices, and not as labels. {cause}")
    return replace(known, slices={"data's class": pd.Categorical(own), **known.slices})
