"""The heads of one seed of a model, one for each layer and task. They serve all its pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.fitting import Predictions
from repdiff.comparison.heads import fit_with_floor
from repdiff.errors import InputError, warn
from repdiff.measures.duplicates import groups_of_labelled
from repdiff.measures.heads import Head
from repdiff.outputs.probabilities import as_probabilities
from repdiff.outputs.scales import find_scales
from repdiff.pipeline.jobs.heads import get_predictions, put_predictions
from repdiff.pipeline.jobs.tasks import DownstreamTask, read_groups, read_tasks
from repdiff.pipeline.studies.compare.layers import SCORES, open_split
from repdiff.readers.source import Source
from repdiff.rows import Rows, as_rows, select
from repdiff.store.features import read_features
from repdiff.store.zarrs import array_of, new_store, open_store, put_rows, read_rows

KIND = "layer predictions"
STORE = "predictions.zarr"


@dataclass(frozen=True)
class OwnOutputs:
    """What a model itself says of the test samples, in a task's classes, and what is true."""

    labels: np.ndarray
    log_probabilities: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None
    duplicates: np.ndarray | None


@dataclass(frozen=True)
class TaskHeads:
    """One task's head on each layer, its test labels, and the model's own outputs if they fit."""

    layers: dict[str, Predictions]
    truth: np.ndarray
    own: OwnOutputs | None
    own_accuracy: float | None


def fit_heads(
    out: Path,
    model: str,
    features: Path,
    labels: Path,
    head: Mapping[str, Any],
    classes: Sequence[Sequence[str]] | None,
    provenance: Mapping[str, Any],
) -> dict[str, Any]:
    """Store the predictions, and return each task's scores. `classes` are the model's own."""
    tasks, ids = read_tasks(labels)
    groups = [_training_groups(labels, task) for task in tasks]
    train, test = (open_split(features, split, model) for split in ("train", "test"))
    # Layers are stored in the order of their file, and heads take them in that of the labels.
    order = np.searchsorted(np.sort(ids["train"]), ids["train"])
    scores: dict[str, Any] = {task.name: {"layers": {}, "own_accuracy": None} for task in tasks}
    with new_store(out / STORE, KIND, provenance) as store:
        for place, layer in enumerate(train):
            x, x_test = _load(train[layer], order), _load(test[layer])
            for number, task in enumerate(tasks):
                found = fit_with_floor(
                    x, task.masked("train"), x_test, Head(**head), groups[number]
                )
                put_predictions(store, f"task{number}-layer{place}-", found, len(task.groups))
                scores[task.name]["layers"][layer] = {
                    "accuracy": found.accuracy(task.masked("test")),
                    "floor": found.floor and found.floor["td_cls"],
                    "C": found.C,
                }
        for number, task in enumerate(tasks):
            put_rows(store, f"task{number}-labels", task.labels["test"])
            if classes and (relabel := _own_labels(classes, task)) is not None:
                units = (read_groups(labels, "test", of) for of in ("groups", "duplicates"))
                own = _own_outputs(model, features, relabel, task, *units)
                for name, values in vars(own).items():
                    if values is not None:
                        put_rows(store, f"task{number}-own-{name}", values)
                right = task.masked("test") == own.labels
                scores[task.name]["own_accuracy"] = float(np.ma.mean(right))
        store.attrs["scores"] = scores
    return scores


def warn_if_classes_unused(model: str, scores: Mapping[str, Any]) -> None:
    if all(task["own_accuracy"] is None for task in scores.values()):
        warn(
            f"The classes of {model} are not those of any task, so its own outputs were not "
            "scored. Spell them as the labels are spelt, with none more and none missing."
        )


def read_heads(folder: Path) -> dict[str, TaskHeads]:
    """Return the heads of each task, in the order of the tasks and layers."""
    store = open_store(folder / STORE, KIND)
    attributes: Mapping[str, Any] = store.attrs
    heads = {}

    def stored(name: str) -> Any:
        return read_rows(array_of(store, name)) if name in store else None

    for number, (task, scores) in enumerate(attributes["scores"].items()):
        layers = {
            layer: get_predictions(store, f"task{number}-layer{place}-")
            for place, layer in enumerate(scores["layers"])
        }
        truth = np.ma.masked_less(stored(f"task{number}-labels"), 0)
        parts = [stored(f"task{number}-own-{each.name}") for each in fields(OwnOutputs)]
        own = None if scores["own_accuracy"] is None else OwnOutputs(*parts)
        heads[task] = TaskHeads(layers, truth, own, scores["own_accuracy"])
    return heads


def _training_groups(labels: Path, task: DownstreamTask) -> np.ndarray | None:
    """Return the user's groups, or else those of the duplicates among the samples with a label."""
    if (duplicates := read_groups(labels, "train", "duplicates")) is None:
        return read_groups(labels, "train")
    return groups_of_labelled(duplicates, task.labels["train"] >= 0)


def _load(source: Source, order: np.ndarray | None = None) -> Rows:
    matrix = source.values[...]
    rows = replace(as_rows(matrix, source.name), eps=source.eps, noise=source.noise)
    return rows if order is None else select(rows, matrix, order)


def _own_outputs(
    model: str,
    features: Path,
    relabel: np.ndarray,
    task: DownstreamTask,
    groups: np.ndarray | None,
    duplicates: np.ndarray | None = None,
) -> OwnOutputs:
    """A task's class has the probabilities of all the model's classes that it joins."""
    scores = read_features(features / SCORES)[0]
    rows = as_rows(scores, "the model's own scores")
    try:
        (scale,) = find_scales([rows], [None])
        own = as_probabilities(rows, scale).distributions(0, rows.count)
    except InputError as error:
        raise InputError(
            f"{model} lists classes, but its scores are neither plainly logits nor probabilities "
            f"that sum to 1: they run from {scores.min():.3g} to {scores.max():.3g}. Have it "
            "return its logits, or remove its classes."
        ) from error
    joined = np.full((len(task.groups), rows.count), -np.inf)
    np.logaddexp.at(joined, relabel, own.logs.T)
    return OwnOutputs(relabel[own.decisions], joined.T, task.labels["test"], groups, duplicates)


def _own_labels(classes: Sequence[Sequence[str]], task: DownstreamTask) -> np.ndarray | None:
    """The task's label for each output, if the model's classes are the task's or divide them."""
    label_of = {name: label for label, group in enumerate(task.groups) for name in group}
    if {name for group in classes for name in group} != label_of.keys():
        return None
    labels = [{label_of[name] for name in group} for group in classes]
    return None if any(len(each) > 1 for each in labels) else np.array([*map(min, labels)])
