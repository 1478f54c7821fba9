"""What the outputs of two classifiers stand for, and which of them stand for the same class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.models.model import ModelInfo
from repdiff.outputs.single_scores import SingleScore
from repdiff.readers.class_names import plain_spellings, whole_numbers
from repdiff.readers.source import Source, format_names

_AS_EMBEDDINGS = 'in a diff with kind="embedding"'
_IN_ORDER = "by listing a file's columns as in 'scores.csv:a,b', or with a frame's to_numpy()"


@dataclass(frozen=True)
class ClassNames:
    """One side's names of its outputs.

    A model has `declared` them as its classes. Otherwise they head the columns of a table, and may
    hold more than the class, as prob_cat does.
    """

    names: Sequence[str]
    declared: bool

    @cached_property
    def plain(self) -> list[list[str]]:
        """Each plain spelling of all the names, from the longest to the shortest."""
        return plain_spellings(self.names, in_columns=not self.declared)

    @property
    def numbers(self) -> list[int] | None:
        """The numbers in names such as 2 or class_2, if each has nothing else of its own."""
        return whole_numbers(self.plain[-1])

    @property
    def are_numbers(self) -> bool:
        return whole_numbers(self.plain[0]) is not None

    def reordered(self, order: np.ndarray) -> "ClassNames":
        return ClassNames([self.names[at] for at in order], self.declared)


@dataclass(frozen=True)
class Classes:
    """The classes of two models, in the old one's order.

    Attributes:
        names: what a reader is shown.
        order: for each of the old model's outputs, the new model's output for that class.
        named_by: the names of each side that has any. A label may use either's.
        numbers: each class's number where that is not its place, as when only the new model
            declares its classes.
        singles: the sides that give a single score, each with the place of its class.
    """

    count: int
    names: Sequence[Any] | None
    order: np.ndarray
    named_by: Sequence[ClassNames] = ()
    numbers: Sequence[int] | None = None
    singles: Sequence[tuple[SingleScore, int]] = ()

    @property
    def reordered(self) -> bool:
        return not np.array_equal(self.order, np.arange(self.count))


def match_classes(old: ModelInfo, new: ModelInfo) -> Classes:
    """Match two models' outputs by their names, or by position where one side has none."""
    count, new_count = count_classes(old), count_classes(new)
    if count != new_count:
        raise InputError(
            f"{old.name} has {count:,} classes and {new.name} has {new_count:,}, so their "
            "decisions cannot be compared. Give both the same classes, or compare their features, "
            f"{_AS_EMBEDDINGS}."
        )
    ours, theirs = _read_names(old, count), _read_names(new, count)
    if count > 2:
        return _match_names(old, ours, new, theirs)
    (ours, old_first), (theirs, new_first) = _orient(old, ours, theirs), _orient(new, theirs, ours)
    classes = _match_names(old, ours, new, theirs)
    classes = replace(classes, order=1 - classes.order) if new_first else classes
    classes = _reverse(classes) if old_first else classes
    places = ((_read_single(old), 1), (_read_single(new), int(classes.order[1] == 1)))
    return replace(classes, singles=[(single, at) for single, at in places if single])


def match_values(old: ModelInfo, new: ModelInfo) -> Classes | None:
    """Match named values as classes are. None if there are no names, or not equally many."""
    counts = {len(model.classes) for model in (old, new) if model.classes}
    if len(counts) != 1 or counts == {1}:
        return None
    shape = tuple(counts)
    return match_classes(replace(old, output_shape=shape), replace(new, output_shape=shape))


def match_label_columns(classes: Classes, labels: Source) -> np.ndarray:
    """Find each output's column in a table of labels, by the rules for two tables of outputs."""
    if not (labels.columns and classes.named_by):
        return np.arange(classes.count)
    theirs = ClassNames(labels.columns, declared=False)
    for names in classes.named_by:
        if (order := _order_by_name(names, theirs)) is not None:
            return order
    table = ModelInfo(labels.name, classes_listed=labels.listed)
    ours = classes.named_by[0]
    if classes.numbers:
        # Numbers and a stated order refer to the model that declares its classes.
        ours = ours.reordered(np.argsort(classes.numbers))
    order = _order_without_shared_names(ModelInfo("The model"), ours, table, theirs)
    return order[list(classes.numbers)] if classes.numbers else order


def check_order_of_folders(old: ModelInfo, new: ModelInfo, folders: Sequence[str]) -> None:
    """Refuse a table of the sorted `folders` in another order, against outputs without names."""
    for table, other in ((old, new), (new, old)):
        names = _read_names(table, len(folders))
        if names is None or names.declared or table.classes_listed or other.classes:
            continue
        order = _order_by_name(ClassNames(folders, declared=True), names)
        if order is not None and (np.diff(order) < 0).any() and not names.numbers:
            raise InputError(
                f"The columns of {table.name} ({format_names(names.names)}) are not in the order "
                f"of the class folders ({format_names(folders)}), and the outputs of {other.name} "
                f"have no names, so they may follow either. State theirs, {_IN_ORDER}."
            )


def check_order_of_features(old: ModelInfo, new: ModelInfo) -> None:
    """Refuse columns such as emb_1, emb_10, emb_2, unless the other side numbers its own alike."""
    ours, theirs = (_read_names(x, len(x.classes or ())) for x in (old, new))
    if old.output_shape == new.output_shape and not (
        ours and theirs and ours.numbers == theirs.numbers
    ):
        _check_numbers_rise(old, ours, new)
        _check_numbers_rise(new, theirs, old)


def _match_names(
    old: ModelInfo, ours: ClassNames | None, new: ModelInfo, theirs: ClassNames | None
) -> Classes:
    count = count_classes(old)
    if ours is None or theirs is None:
        for model, names, other in ((old, ours, new), (new, theirs, old)):
            _check_numbers_rise(model, names, other)
        named_by = [names for names in (ours, theirs) if names]
        return Classes(count, named_by[0].names if named_by else None, np.arange(count), named_by)
    order = _order_by_name(ours, theirs)
    if order is None:
        order = _order_without_shared_names(old, ours, new, theirs)
    theirs = theirs.reordered(order)
    if theirs.declared and not ours.declared:
        return Classes(count, theirs.names, order, [theirs, ours], order.tolist())
    return Classes(count, ours.names, order, [ours, theirs])


def own_classes(model: ModelInfo) -> Classes:
    """Return the classes of one model by itself."""
    count = count_classes(model)
    names = _read_names(model, count)
    classes = Classes(
        count, names.names if names else None, np.arange(count), [names] if names else []
    )
    if (single := _read_single(model)) is None:
        return classes
    return replace(_reverse(classes) if single.is_first() else classes, singles=[(single, 1)])


def count_classes(model: ModelInfo) -> int:
    """Count the classes of a model. A single output is the score of the second of two."""
    sizes = [size for size in model.output_shape or () if size > 1]
    if model.output_shape is None or len(sizes) > 1:
        raise InputError(
            f"{model.name} gives the shape {model.output_shape} for each sample, and a classifier "
            'gives one score for each class. Pass kind="tagging" or kind="regression".'
        )
    return max([2, *sizes])


def _read_names(model: ModelInfo, count: int) -> ClassNames | None:
    if not model.classes or len(model.classes) != count:
        return None
    return ClassNames(list(model.classes), declared=model.kind is not None)


def _read_single(model: ModelInfo) -> SingleScore | None:
    if np.prod(model.output_shape or ()) != 1:
        return None
    names = _read_names(model, 1)
    # A model that declares LABEL_0 only numbers its output.
    numbered = names and names.declared and names.names[0][-1:].isdecimal()
    return SingleScore(names.names[0] if names and not numbered else "")


def _orient(
    model: ModelInfo, own: ClassNames | None, other: ClassNames | None
) -> tuple[ClassNames | None, bool]:
    """Return a side's names, and whether it gives only the score of the first of those classes."""
    if own or (single := _read_single(model)) is None:
        return own, False
    if other and (place := single.place_among(other.plain[-1])) is not None:
        return ClassNames(other.names, declared=False), place == 0
    return None, single.is_first()


def _reverse(classes: Classes) -> Classes:
    """List two classes in the other order, since a single score is read as that of the second."""
    numbers = list(classes.numbers or range(2))[::-1]
    return Classes(
        2,
        classes.names[::-1] if classes.names else numbers,
        classes.order[::-1],
        [names.reordered(np.array([1, 0])) for names in classes.named_by],
        numbers,
    )


def _order_by_name(ours: ClassNames, theirs: ClassNames) -> np.ndarray | None:
    """Exact names come first, since "a" and "A" may be two classes."""
    for a, b in [(ours.names, theirs.names), *product(ours.plain, theirs.plain)]:
        if a == b:
            return np.arange(len(a))
        if sorted(a) == sorted(b) and len(set(a)) == len(a):
            place = {name: at for at, name in enumerate(b)}
            return np.array([place[name] for name in a])
    return None


def _order_without_shared_names(
    old: ModelInfo, ours: ClassNames, new: ModelInfo, theirs: ClassNames
) -> np.ndarray:
    """Pair the outputs if their names only number them, or if the user has stated an order."""
    both = (
        f"{old.name} has the classes {format_names(ours.names)}, and {new.name} has "
        f"{format_names(theirs.names)}."
    )
    if ours.declared and theirs.declared:
        raise InputError(f"{both} Give both the same, or compare their features, {_AS_EMBEDDINGS}.")
    if set(ours.plain[-1]) & set(theirs.plain[-1]) and not (ours.numbers and theirs.numbers):
        raise InputError(f"{both} Give both the same.")
    places = list(range(len(ours.names)))
    if old.classes_listed or new.classes_listed:
        return np.array(places)
    for table, other in ((ours, theirs), (theirs, ours)):
        if table.declared or not table.numbers or other.numbers:
            continue
        # A model's outputs have numbers, but the columns of another table have only names.
        from_first = [number - min(table.numbers) for number in table.numbers]
        if other.declared and sorted(from_first) == places:
            return np.array(from_first) if table is ours else np.argsort(from_first)
        if table.are_numbers and table.numbers == places:
            return np.array(places)
    raise InputError(
        f"{both} Their names do not say which belong together. Give both the same names, or state "
        f"that their orders agree, {_IN_ORDER}."
    )


def _check_numbers_rise(model: ModelInfo, names: ClassNames | None, other: ModelInfo) -> None:
    """Refuse columns such as class_1, class_10, class_2 against outputs that have no names."""
    if names is None or names.declared or model.classes_listed or not names.numbers:
        return
    if names.numbers != sorted(names.numbers):
        raise InputError(
            f"The columns of {model.name} are not in the order of their numbers "
            f"({format_names(names.names)}), and the outputs of {other.name} have no names, so "
            f"they may follow either order. State theirs, {_IN_ORDER}."
        )
