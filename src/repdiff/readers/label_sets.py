"""Each sample's set of labels, as a list of names or as one cell of text."""

import ast
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.readers.cells import is_list
from repdiff.readers.source import Source, check_held


def are_sets(cells: Iterable[Any]) -> bool:
    """Return whether every cell is a list of names, which may be empty."""
    return all(is_list(cell) and all(isinstance(x, str) for x in cell) for cell in cells)


def split_sets(cells: np.ndarray, known: Collection[str] = ()) -> np.ndarray | None:
    """Turn text such as "a|b" or "['a', 'b']" into lists, or return None if it holds no sets.

    Names can hold commas and blanks, so those separate only the `known` ones.
    """
    texts = ["" if cell is None else cell for cell in cells.tolist()]
    if not all(isinstance(text, str) for text in texts):
        return None
    whole = set(texts) - {""}
    if whole <= set(known):
        return None
    if all(text[0] + text[-1] == "[]" for text in whole):
        try:
            return np.fromiter((ast.literal_eval(x) if x else None for x in texts), object)
        except (ValueError, SyntaxError):
            return None
    for mark in (mark for mark in "|;, " if any(mark in text for text in whole)):
        sets = [[part.strip() for part in text.split(mark) if part.strip()] for text in texts]
        if mark in "|;" or {name for names in sets for name in names} <= set(known):
            return np.fromiter(sets, object)
    return None


def mark_sets(name: str, sets: Collection[Any]) -> Source:
    """Give each name in the predicted sets a column of 0 and 1."""
    if not are_sets(sets):
        raise InputError(f"{name} needs a list of names for each sample. For none, write [].")
    names = tuple(sorted({str(label) for labels in sets for label in labels}))
    check_held(len(sets) * len(names), name)
    place, marks = {x: at for at, x in enumerate(names)}, np.zeros((len(sets), len(names)), "f4")
    for row, labels in zip(marks, sets, strict=True):
        row[[place[label] for label in labels]] = 1
    return Source(name, marks, Source.of(name, marks).eps, columns=names, predicted=names)
