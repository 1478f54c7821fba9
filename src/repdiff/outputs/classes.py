"""What the outputs of two classifiers stand for, and which output each label names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from repdiff.comparison.predictions import columns_of
from repdiff.errors import InputError, warn
from repdiff.readers.source import format_names


class Outputs(NamedTuple):
    """One side's shape for a sample. A table's names, unlike a model's, need not be `classes`."""

    title: str
    shape: tuple[int, ...] | None
    names: Sequence[str] | None
    classes: bool


@dataclass(frozen=True)
class Classes:
    """`order` has the new model's output for each of the old one's."""

    count: int
    names: Sequence[str] | None
    order: np.ndarray

    @property
    def shown(self) -> np.ndarray:
        return np.arange(self.count) if self.names is None else np.array(self.names, object)

    def columns(self, name: str, labels: np.ndarray) -> np.ndarray:
        """The output that each label names, or −1 where there is none."""
        names = self.names
        if self.count == 1000 and all(map(_is_wordnet_id, np.ma.compressed(labels))):
            from repdiff.models.imagenet import imagenet_classes

            names = imagenet_classes()[1]
        return columns_of(name, labels, self.count, names)

    def named_by(self, folders: np.ndarray) -> "Classes":
        """Outputs without names follow the sorted folders, as they do in torchvision's loader."""
        found = sorted(set(folders.tolist()))
        if self.names is not None or folders.dtype.kind != "U" or len(found) != self.count:
            return self
        if set(found) != set(numbers := [str(at) for at in range(self.count)]):
            return replace(self, names=found)
        if found != numbers:
            warn(
                "Each folder's name was taken for the number of its class. torchvision's "
                "ImageFolder puts 10 before 2: if the models were trained so, give labels."
            )
        return self


def classes_of(old: Outputs, new: Outputs) -> Classes:
    """A single output is the score of the second of two classes."""
    counts = []
    for side in (old, new):
        sizes = [size for size in side.shape or () if size > 1]
        if side.shape is None or len(sizes) > 1:
            raise InputError(
                f"{side.title} gives the shape {side.shape} for each sample, and a classifier "
                "gives one score for each class. Choose another kind, or save its scores with a "
                "row for each token or pixel, and give the samples as groups."
            )
        counts.append(max([2, *sizes]))
    if counts[0] != counts[1]:
        raise InputError(
            f"{old.title} has {counts[0]:,} classes and {new.title} has {counts[1]:,}, so their "
            'decisions cannot be compared. Compare their features, with kind="embedding".'
        )
    count = counts[0]
    first, second = (
        list(x.names) if x.names and len(x.names) == count else None for x in (old, new)
    )
    if first is None or second is None:
        return Classes(count, first or second, np.arange(count))
    ours, theirs = ([name.casefold() for name in names] for names in (first, second))
    if ours != theirs and sorted(ours) == sorted(theirs) and len(set(ours)) == count:
        return Classes(count, first, np.argsort(theirs)[np.argsort(np.argsort(ours))])
    if ours != theirs and ((old.classes and new.classes) or set(ours) & set(theirs)):
        raise InputError(
            f"{old.title} has the classes {format_names(first)}, and {new.title} has "
            f"{format_names(second)}. "
            'Give both the same, or compare their features, with kind="embedding".'
        )
    return Classes(count, second if new.classes and not old.classes else first, np.arange(count))


def _is_wordnet_id(label: object) -> bool:
    return isinstance(label, str) and len(label) == 9 and label[0] == "n" and label[1:].isdecimal()
