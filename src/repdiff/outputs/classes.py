"""What the outputs of two classifiers stand for, and which output each label names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.models.model import ModelInfo
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.source import format_names

_AS_EMBEDDINGS = 'in a diff with kind="embedding"'
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0+$")


@dataclass(frozen=True)
class Classes:
    """The classes of two models, in the old one's order.

    Attributes:
        order: for each of the old model's outputs, the new model's output for that class.
        declared: a model states them, so its outputs' numbers are its classes' numbers.
    """

    count: int
    names: Sequence[str] | None
    order: np.ndarray
    declared: bool

    @property
    def reordered(self) -> bool:
        return not np.array_equal(self.order, np.arange(self.count))


def match_classes(old: ModelInfo, new: ModelInfo) -> Classes:
    """Match two models' outputs by name where both have names, and otherwise by position."""
    count, new_count = _count_classes(old), _count_classes(new)
    if count != new_count:
        raise InputError(
            f"{old.name} has {count:,} classes and {new.name} has {new_count:,}, so their "
            "decisions cannot be compared. Give both the same classes, or compare their features, "
            f"{_AS_EMBEDDINGS}."
        )
    old_names, new_names = (
        list(model.classes) if model.classes and len(model.classes) == count else None
        for model in (old, new)
    )
    # A table declares no kind, and the names of its columns need not be classes.
    old_declares, new_declares = old.kind is not None, new.kind is not None
    declared = old_declares or new_declares
    if old_names is None or new_names is None:
        return Classes(count, old_names or new_names, np.arange(count), declared)
    # Spelling is ignored only where the names do not match as they are: "a" and "A" may differ.
    for spell in (str, _plain_spelling):
        ours, theirs = (list(map(spell, names)) for names in (old_names, new_names))
        if ours != theirs and sorted(ours) == sorted(theirs) and len(set(ours)) == count:
            order = np.argsort(theirs)[np.argsort(np.argsort(ours))]
            return Classes(count, old_names, order, declared)
    if ours != theirs and ((old_declares and new_declares) or set(ours) & set(theirs)):
        raise InputError(
            f"{old.name} has the classes {format_names(old_names)}, and {new.name} has "
            f"{format_names(new_names)}. Give both the same, or compare their features, "
            f"{_AS_EMBEDDINGS}."
        )
    names = new_names if new_declares and not old_declares else old_names
    return Classes(count, names, np.arange(count), declared)


def _plain_spelling(name: str) -> str:
    """Spell a class in lower case, without blanks around it, and with 1 for 1.0 and for True."""
    plain = _WHOLE_FLOAT.sub(r"\1", name.strip()).casefold()
    return {"false": "0", "true": "1"}.get(plain, plain)


def _count_classes(model: ModelInfo) -> int:
    """Count the classes of a model. A single output is the score of the second of two."""
    if model.independent:
        raise InputError(
            f"{model.name} gives a score or a label of its own in each output, and does not "
            f"choose among classes. Compare its features, {_AS_EMBEDDINGS}."
        )
    sizes = [size for size in model.output_shape or () if size > 1]
    if model.output_shape is None or len(sizes) > 1:
        raise InputError(
            f"{model.name} gives the shape {model.output_shape} for each sample, and a classifier "
            "gives one score for each class. Choose another kind, or save its scores with a "
            "row for each token or pixel, and give the samples as groups."
        )
    return max([2, *sizes])


def names_from_folders(classes: Classes, folders: np.ndarray) -> list[str] | None:
    """Name unnamed outputs after the sorted class folders, as torchvision's loader orders them.

    The result is None if the outputs have names, or if the folders are not theirs or are numbers.
    """
    names = sorted(set(folders.tolist()))
    if classes.names is not None or folders.dtype.kind != "U" or len(names) != classes.count:
        return None
    numbers = [str(column) for column in range(classes.count)]
    if set(names) != set(numbers):
        return names
    if names != numbers:
        warn(
            "Each folder's name was taken for the number of its class. torchvision's "
            "ImageFolder puts 10 before 2: if the models were trained so, give labels."
        )
    return None


def find_columns(name: str, labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Find the output that each label names, by its name or its number. −1 stands for no label."""
    count, names, known = classes.count, classes.names, ~unlabelled(labels)
    given = np.asarray(labels)[known]
    if count == 1000 and all(map(_is_wordnet_id, given)):
        from repdiff.models.imagenet import imagenet_classes

        names = imagenet_classes()[1]
    if [each.casefold() for each in names or ()] == ["true", "false"]:
        given = _name_truths(name, given, classes.declared)
    is_text = given.dtype.kind not in "biuf"
    given = given.astype(str) if is_text else given.astype(np.int64)
    if names and not (is_text or classes.declared):
        # A table's column 2.0 is the class 2. A model's own outputs keep their numbers.
        names = [_WHOLE_FLOAT.sub(r"\1", each) for each in names]
    # Columns that are named by numbers are classes, whose numbers need not be their places.
    by_name = names and (is_text or all(each.lstrip("-").isdecimal() for each in names))
    known_as = pd.Series(list(names if by_name and names else map(str, range(count))))
    places = np.full(len(given), -1)
    for spell in (str, str.casefold):
        single = known_as.map(spell).drop_duplicates(keep=False)
        place_of = dict(zip(single, single.index, strict=True))
        places = np.where(places < 0, [place_of.get(spell(str(x)), -1) for x in given], places)
    if (places < 0).any():
        as_tables = "give the outputs as tables or data frames whose columns are the classes"
        otherwise = f"use their names ({format_names(names)})" if names else as_tables
        raise InputError(
            f"{name} has the label {given[np.argmin(places)].item()!r}, which names no single "
            f"column of the outputs. Number the classes from 0 to {count - 1}, or {otherwise}. "
            "Put None or an empty cell where a sample has no label."
        )
    columns = np.full(len(labels), -1)
    columns[known] = places
    return columns


def _name_truths(name: str, labels: np.ndarray, declared: bool) -> np.ndarray:
    """Spell booleans as names, for outputs in which True is column 0 and not column 1."""
    # Readers give real numbers both for the words True and False and for the numbers 1 and 0.
    if labels.dtype.kind == "f" or (labels.dtype.kind in "iu" and not declared):
        raise InputError(
            f"The outputs are True and False, in that order, and {name} was read as 1 and 0. A 1 "
            "may mean True, or column 1, which is False. Put False first, or give the labels as "
            "an array of booleans, such as an .npy file."
        )
    return labels.astype(str) if labels.dtype == bool else labels


def _is_wordnet_id(label: object) -> bool:
    return isinstance(label, str) and len(label) == 9 and label[0] == "n" and label[1:].isdecimal()
