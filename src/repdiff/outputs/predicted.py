"""Saved predicted classes, which are a classifier's decisions without its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.models.model import ModelInfo
from repdiff.outputs.class_labels import (
    distinct_labels,
    name_columns,
    names_for_single,
    shown_class,
    with_names,
)
from repdiff.outputs.classes import Classes, count_classes, own_classes
from repdiff.readers.class_names import plain_spelling
from repdiff.readers.source import format_names
from repdiff.rows import Rows

# Where whole numbers of at least so many values end at one of these, they may be probabilities.
_MANY_VALUES, _FULL_SCALES = 20, (100, 255)
_WELL_COVERED = 10


@dataclass(frozen=True)
class PredictedClasses:
    """The distinct classes that one side predicts, sorted, and the column of each."""

    distinct: Sequence[Any]
    columns: Sequence[int]

    def decisions(self, saved: Rows) -> np.ndarray:
        """Return each sample's column. Names were read as their places among the distinct ones."""
        places = saved.read(0, saved.count)[:, 0]
        if not isinstance(self.distinct[0], str):
            places = np.searchsorted(self.distinct, places)
        return np.array(self.columns)[places.astype(np.intp)]


def holds_predictions(model: ModelInfo, other: ModelInfo) -> bool:
    """Tell whether a saved column of names or whole numbers is classes, and not a single score."""
    if model.predicted is None:
        return False
    may_be_scores = not isinstance(model.predicted[0], str) and count_classes(other) == 2
    if not may_be_scores or model.scores is not None:
        return not may_be_scores or model.scores == "classes"
    low, high = model.predicted[0], model.predicted[-1]
    if len(model.predicted) >= _MANY_VALUES and (high in _FULL_SCALES or low < -1):
        raise InputError(
            f"{model.name} holds whole numbers from {low:.0f} to {high:.0f}, which may be "
            'predicted classes or the scores of one class. Pass scores="classes", scores="logits", '
            'or for percent and bytes scores="probabilities".'
        )
    return True


def match_predictions(
    old: ModelInfo, new: ModelInfo
) -> tuple[Classes, dict[str, PredictedClasses]] | None:
    """Find the classes, and by side any predictions among them. None if both have scores."""
    ours = old.predicted if holds_predictions(old, new) else None
    theirs = new.predicted if holds_predictions(new, old) else None
    if ours is not None and theirs is not None:
        _check_same_start(old, ours, new, theirs)
        names, columns = _add_classes(ours, f"{old.name} predicts", theirs, f"{new.name} predicts")
        sides = {
            "old": PredictedClasses(ours, range(len(ours))),
            "new": PredictedClasses(theirs, columns),
        }
        return Classes(len(names), names, np.arange(len(names))), sides
    if (distinct := ours or theirs) is None:
        return None
    saved, scoring = (old, new) if ours else (new, old)
    classes, remedy = own_classes(scoring), "It was read as predicted classes."
    classes = with_names(classes, names_for_single(classes, distinct))
    found = PredictedClasses(
        distinct, name_columns(f"{saved.name} has the class", distinct, classes, remedy)
    )
    return classes, {"old" if ours else "new": found}


def _check_same_start(
    old: ModelInfo, ours: Sequence[Any], new: ModelInfo, theirs: Sequence[Any]
) -> None:
    from_0, from_1 = list(range(len(ours))), list(range(1, len(ours) + 1))
    if len(ours) > 1 and [list(ours), list(theirs)] in ([from_0, from_1], [from_1, from_0]):
        raise InputError(
            f"{old.name} numbers its classes from {ours[0]:.0f}, and {new.name} from "
            f"{theirs[0]:.0f}. Number them alike."
        )


def label_predictions(
    name: str, labels: np.ndarray, predicted: Sequence[Any]
) -> tuple[np.ndarray, list[Any]]:
    """Return each label's class, or −1, and all classes, with those that no model predicts."""
    places, distinct = distinct_labels(labels)
    names, columns = _add_classes(predicted, "The models predict", distinct, f"{name} has")
    # Few classes, each with many samples, differ on both sides only if they are named otherwise.
    count = len(distinct)
    if len(predicted) == count < len(names) and np.sum(places >= 0) >= _WELL_COVERED * count:
        unused = [str(each) for at, each in enumerate(predicted) if at not in columns]
        raise InputError(
            f"The models predict {format_names(unused)}, which no label is, and never "
            f"{format_names(list(map(str, names[count:])))}, which {name} has. Name or number "
            "the classes alike."
        )
    return np.array([*columns, -1])[places], names


def _add_classes(
    known: Sequence[Any], known_subject: str, more: Sequence[Any], subject: str
) -> tuple[list[Any], list[int]]:
    """Join two lists of distinct classes, and return the place of each of `more` in the result.

    Exact names come first, since "a" and "A" may be two classes.
    """
    names, exact, own = (
        list(map(shown_class, known)),
        {name: at for at, name in enumerate(known)},
        set(more),
    )
    plain = {plain_spelling(name): at for name, at in exact.items() if name not in own}
    places = []
    for name in more:
        if (at := exact.get(name, plain.get(plain_spelling(name)))) is None:
            at = len(names)
            names.append(shown_class(name))
        places.append(at)
    alike = isinstance(known[0], str) == isinstance(more[0], str)
    if min(places) >= len(known) and not (alike and 1 in (len(known), len(more))):
        ours, theirs = (format_names([str(shown_class(x)) for x in each]) for each in (known, more))
        raise InputError(
            f"{known_subject} {ours}, and {subject} {theirs}, so they share no class. Name the "
            'classes alike. For real values, pass kind="regression".'
        )
    return names, places
