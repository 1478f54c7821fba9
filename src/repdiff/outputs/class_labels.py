"""Which of a classifier's outputs each label names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.outputs.classes import Classes, ClassNames
from repdiff.outputs.single_scores import conventional_order
from repdiff.readers.class_names import plain_spelling, whole_numbers
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.source import Source, format_names


def distinct_labels(labels: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return each label's place among the sorted, distinct ones, or −1 for none, and those."""
    known, places = ~unlabelled(labels), np.full(len(labels), -1)
    given = np.asarray(labels)[known]
    places[known], distinct = pd.factorize(given, sort=True)
    return places, distinct.tolist()


def shown_class(name: Any) -> Any:
    """Return a class as a reader is shown it. Text files give whole numbers as floats."""
    return int(name) if isinstance(name, float) else name


def find_columns(
    name: str,
    labels: np.ndarray,
    classes: Classes,
    remedy: str = "Put None or an empty cell where a sample has no label.",
) -> np.ndarray:
    """Find the output that each label names, by its name or its number. −1 stands for no label."""
    places, distinct = distinct_labels(labels)
    return np.array([*name_columns(f"{name} has the label", distinct, classes, remedy), -1])[places]


def name_columns(subject: str, given: Sequence[Any], classes: Classes, remedy: str) -> list[int]:
    """Find the output for each of some distinct classes. `subject` begins a message about one."""
    numbers: Sequence[int] = classes.numbers or range(classes.count)
    if all(isinstance(each, str) for each in given):
        found = _by_name(given, _names_for(given, classes))
    else:
        numbers = _number_classes(subject, given, classes)
        place_of = {number: at for at, number in enumerate(numbers)}
        found = [place_of.get(each, -1) for each in given]
    if -1 not in found:
        return found
    if classes.singles and not classes.named_by:
        advice = (
            "A single score is that of class 1. Number the classes from 0 to 1, or name its column "
            "after its class, as in prob_cat"
        )
    elif sorted(numbers) != list(range(classes.count)):
        advice = f"Use the numbers in the columns' names ({format_names(list(map(str, numbers)))})"
    else:
        advice = f"Number the classes from 0 to {classes.count - 1}, or " + (
            f"use their names ({format_names(classes.names)})"
            if classes.names
            else "give the outputs as tables or data frames whose columns are the classes"
        )
    raise InputError(
        f"{subject} {shown_class(given[found.index(-1)])!r}, which names no single column of "
        f"the outputs. {advice}. {remedy}"
    )


def with_names(classes: Classes, names: Sequence[str] | None) -> Classes:
    """Give unnamed outputs the names that labels or predictions lend them, if there are any."""
    if names is None:
        return classes
    return replace(classes, names=names, named_by=[ClassNames(names, declared=True)])


def names_for_single(classes: Classes, given: Sequence[Any]) -> list[str] | None:
    """Put two classes in the order of a single score, if its name or a convention tells that."""
    plain = [plain_spelling(each) for each in given]
    numbered = set(plain) == {"0", "1"}
    if classes.named_by or not classes.singles or len(given) != 2 or numbered:
        return None
    found = [(single.place_among(plain), at) for single, at in classes.singles]
    seconds = {place if at == 1 else 1 - place for place, at in found if place is not None}
    if len(seconds) > 1:
        raise opposite_singles(classes)
    if not seconds and (numbers := conventional_order(plain)):
        seconds = {numbers.index((classes.numbers or range(2))[1])}
    return next(([str(shown_class(given[x])) for x in (1 - at, at)] for at in seconds), None)


def opposite_singles(classes: Classes) -> InputError:
    names = " and ".join(repr(single.name) for single, _ in classes.singles if single.name)
    return InputError(
        f"The two sides seem to score opposite classes, by their values or labels and by the "
        f"column names {names}. Save the score of the same class under the same name on both "
        "sides, or a named column for each class."
    )


def from_one_hot(labels: Source, classes: Classes) -> Source:
    """Turn rows with a single 1 into the class of that column. Other labels stay as they are."""
    marks = np.asarray(labels.values)
    if marks.ndim != 2 or marks.shape[1] < 2 or marks.dtype.kind not in "biuf":
        return labels
    if not (np.isin(marks, (0, 1)).all() and (marks.sum(axis=1) == 1).all()):
        return labels
    given: Sequence[Any] = range(marks.shape[1])
    if labels.columns:
        names = ClassNames(labels.columns, declared=False)
        given = names.numbers or (names.plain[-1] if classes.names or classes.singles else given)
    return replace(labels, values=np.array(given)[marks.argmax(axis=1)], columns=None)


def names_from_folders(classes: Classes, folders: np.ndarray) -> list[str] | None:
    """Name unnamed outputs after the sorted class folders, as torchvision's ImageFolder does.

    The result is None if the outputs have names, or if the folders are not as many or are numbers.
    """
    if classes.names is not None or folders.dtype.kind != "U":
        return None
    names = distinct_labels(folders)[1]
    if len(names) != classes.count:
        return None
    numbers = whole_numbers([plain_spelling(name) for name in names])
    if numbers and numbers != sorted(numbers):
        raise InputError(
            "The folders are named by numbers, and the outputs may follow those or the order of "
            "torchvision's ImageFolder, which puts 10 before 2. Pass labels= with the number of "
            "each sample's output."
        )
    return None if numbers == list(range(classes.count)) else names


def _names_for(given: Sequence[str], classes: Classes) -> Sequence[ClassNames]:
    if classes.count == 1000 and all(map(_is_wordnet_id, given)):
        tables = [names for names in classes.named_by if _by_name(given[:1], [names]) != [-1]]
        if tables:
            return tables
        from repdiff.models.imagenet import imagenet_classes

        return [ClassNames(imagenet_classes()[1], declared=True)]
    numbers = classes.numbers or range(classes.count)
    return classes.named_by or [ClassNames(list(map(str, numbers)), declared=True)]


def _by_name(given: Sequence[str], named_by: Sequence[ClassNames]) -> list[int]:
    """Take the first spelling under which each name is that of exactly one output, or else −1."""
    plain = [plain_spelling(each) for each in given]
    attempts = [(given, names.names) for names in named_by]
    attempts += [(plain, spelling) for names in named_by for spelling in names.plain]
    found = [-1] * len(given)
    for wanted, spelling in attempts:
        single = pd.Series(list(spelling)).drop_duplicates(keep=False)
        place_of = dict(zip(single, single.index, strict=True))
        found = [
            at if at >= 0 else place_of.get(x, -1) for at, x in zip(found, wanted, strict=True)
        ]
    return found


def _number_classes(subject: str, given: Sequence[int], classes: Classes) -> Sequence[int]:
    """Return each output's number: the one in its name, or else its place. True counts as 1."""
    places = list(classes.numbers or range(classes.count))
    if not classes.named_by or not (numbers := (names := classes.named_by[0]).numbers):
        return places
    if numbers == [1, 0] and "true" in names.names[0].casefold():
        if all(isinstance(each, bool) for each in given):
            return numbers
        if names.declared and all(isinstance(each, int) for each in given):
            return places
        # Text files give real numbers both for the words True and False and for 1 and 0.
        raise InputError(
            f"{subject} {shown_class(given[-1])}, and the outputs are True and False, in that "
            "order. A 1 may mean True, or column 1, which is False. Put False first, or give an "
            "array of booleans, such as an .npy file."
        )
    if names.declared:
        return numbers if all(name.lstrip("-").isdecimal() for name in names.names) else places
    if names.are_numbers or sorted(numbers) == sorted(places):
        return numbers
    # Names such as V1, V2, V3 may only count the columns of the classes 0, 1, 2.
    by_name, by_place = set(given) <= set(numbers), set(given) <= set(places)
    if by_name and by_place:
        raise InputError(
            f"{subject} {shown_class(given[0])}, which may be the number in a column's name "
            f"({format_names(names.names)}) or its place, from 0. Name the columns by their "
            "classes alone."
        )
    return places if by_place and numbers == sorted(numbers) else numbers


def _is_wordnet_id(label: str) -> bool:
    return len(label) == 9 and label[0] == "n" and label[1:].isdecimal()
