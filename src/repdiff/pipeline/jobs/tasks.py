"""The downstream tasks of the compare study: each sample's label, and what the labels stand for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.errors import InputError, error_context, suggest, warn
from repdiff.readers.labels import open_labels
from repdiff.readers.location import resolve_paths
from repdiff.readers.missing_labels import unlabelled, warn_if_missing_label_marker
from repdiff.samples.dataset import Dataset
from repdiff.samples.holdout import warn_if_groups_shared
from repdiff.samples.join import look_up
from repdiff.store.zarrs import SAMPLE_IDS, array_of, new_store, open_store, put_rows, read_rows

KIND = "tasks"
STORE = "tasks.zarr"


@dataclass(frozen=True)
class DownstreamTask:
    """The label k of each split's `labels` stands for the classes named in `groups[k]`.

    A sample without a label has −1.
    """

    name: str
    groups: list[list[str]]
    labels: dict[str, np.ndarray]

    def masked(self, split: str) -> np.ndarray:
        """Return the labels as heads take them."""
        return np.ma.masked_less(self.labels[split], 0)


def label_samples(
    given: Mapping[str, Any],
    samples: Dataset,
    classes: Sequence[str] | None,
    files: Mapping[str, Path],
) -> tuple[np.ndarray, list[list[str]]]:
    """Return each sample's label in one task, or −1, and the classes that each label stands for.

    `classes` names the data's own classes, where those are numbers.
    """
    if given["labels"] is not None:
        (path,) = resolve_paths({"": given["labels"]}, files).values()
        (source,) = open_labels([(path, path, samples.count)])
        if source.values.ndim > 1:
            raise InputError(
                f"{path} has several labels for each sample. Make each of its columns a task, "
                "or use repdiff compare --labels."
            )
        names = source.values[look_up(samples.index, source, named=True)]
    elif samples.classes is not None:
        names = samples.classes if classes is None else np.array(classes)[samples.classes]
        if classes is None:
            warn_if_missing_label_marker(
                samples.name, names, "give the task a file of labels without it"
            )
    else:
        raise InputError("the images are not in a folder for each class. Give labels.")
    labelled = ~unlabelled(names)
    found, codes = np.unique(np.asarray(names)[labelled], return_inverse=True)
    known = classes if classes and given["labels"] is None else list(map(_text, found.tolist()))
    groups = given["groups"] or [[name] for name in known]
    label_of = _label_of(groups, known)
    labels = np.full(len(names), -1)
    labels[labelled] = np.array([label_of[_text(name)] for name in found.tolist()])[codes]
    return labels, groups


def make_task(
    given: Mapping[str, Any],
    samples: Dataset,
    splits: Mapping[str, Dataset],
    classes: Sequence[str] | None,
    files: Mapping[str, Path],
) -> DownstreamTask:
    """Label the `splits` of all the `samples`, and refuse a task that no head can learn."""
    with error_context(f"compare.tasks.{given['name']}"):
        labels, groups = label_samples(given, samples, classes, files)
        by_split = {name: labels[split.rows] for name, split in splits.items()}
        _check_learnable(task := DownstreamTask(given["name"], groups, by_split))
    return task


def write_tasks(
    folder: Path,
    splits: Mapping[str, Dataset],
    tasks: Sequence[DownstreamTask],
    provenance: Mapping[str, Any],
) -> None:
    """Store the sample ids, groups, duplicates and labels of each split, in its samples' order."""
    groups = {name: split.groups for name, split in splits.items() if split.groups is not None}
    if "train" in groups:
        warn_if_groups_shared(groups["train"], groups["test"])
    with new_store(folder / STORE, KIND, provenance) as store:
        store.attrs["tasks"] = [{"name": task.name, "groups": task.groups} for task in tasks]
        for name, split in splits.items():
            put_rows(store, f"{name}/{SAMPLE_IDS}", split.rows)
            if groups:
                put_rows(store, f"{name}/groups", np.unique(groups[name], return_inverse=True)[1])
            if split.duplicates is not None:
                put_rows(store, f"{name}/duplicates", split.duplicates)
            for number, task in enumerate(tasks):
                put_rows(store, f"{name}/task{number}", task.labels[name])


def read_tasks(folder: Path) -> tuple[list[DownstreamTask], dict[str, np.ndarray]]:
    """Return the tasks, and the sample ids of each split."""
    store = open_store(folder / STORE, KIND)
    attributes: Mapping[str, Any] = store.attrs

    def splits(name: str) -> dict[str, np.ndarray]:
        return {s: read_rows(array_of(store, f"{s}/{name}")) for s in ("train", "test")}

    tasks = [
        DownstreamTask(**task, labels=splits(f"task{n}"))
        for n, task in enumerate(attributes["tasks"])
    ]
    return tasks, splits(SAMPLE_IDS)


def read_groups(folder: Path, split: str, of: str = "groups") -> np.ndarray | None:
    """Return the number that each sample shares with its group, or with its "duplicates"."""
    store, name = open_store(folder / STORE, KIND), f"{split}/{of}"
    return read_rows(array_of(store, name)) if name in store else None


def _text(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _label_of(groups: Sequence[Sequence[str]], known: Sequence[str]) -> dict[str, int]:
    listed = Counter(name for group in groups for name in group)
    for name in listed.keys() - set(known):
        raise InputError(f"no sample has the label {name!r}. {suggest(name, known)}")
    if faulty := [name for name in known if listed[name] != 1]:
        fault = "repeat" if listed[faulty[0]] else "miss"
        raise InputError(f"groups {fault} {faulty[0]!r}. Put each label in exactly one group.")
    return {name: label for label, group in enumerate(groups) for name in group}


def _check_learnable(task: DownstreamTask) -> None:
    train, test = (np.ma.compressed(task.masked(split)) for split in ("train", "test"))
    counts = np.bincount(train, minlength=len(task.groups))
    # The noise floor fits a head to each half of the training samples.
    if np.sum(counts >= 2) < 2:
        raise InputError(
            f"fewer than two of its {len(counts)} classes have two training samples or more. Give "
            "labels that are classes, or more samples."
        )
    if not len(test):
        raise InputError(
            "no test sample has a label. Label more samples. Where the study draws the test "
            "samples, they are among those that its first task labels."
        )
    if unseen := int(np.sum(counts[test] == 0)):
        warn(
            f"{unseen} test samples of the task {task.name} are of a class that no training sample "
            "has, so every head gets them wrong."
        )
