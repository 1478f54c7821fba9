"""Each sample's set of labels, as a list of names or as one cell of text."""

import ast
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.readers.cells import is_list
from repdiff.readers.source import Source, check_held

_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*,?""")
_ROWS_SEARCHED = 2000


def are_sets(cells: Collection[Any]) -> bool:
    """Return whether every cell is a list of names, or of numbers in lists of several lengths."""
    if not all(map(is_list, cells)):
        return False
    if all(isinstance(x, str) for cell in cells for x in cell):
        return True
    whole = all(isinstance(x, int | np.integer) and x >= 0 for cell in cells for x in cell)
    return whole and len(set(map(len, cells))) > 1 and all(len({*x}) == len(x) for x in cells)


def parse_list(text: str) -> Any:
    """Read a list as Python prints it, or an array of names, between which NumPy puts no commas."""
    return ast.literal_eval(_QUOTED.sub(r"\1,", text))


def refuse_ranked_labels(source: Source) -> None:
    """Refuse whole numbers that never repeat within a row, as the top few labels do not."""
    if source.values.ndim != 2 or source.values.shape[1] < 2 or source.values.dtype == np.uint8:
        return
    rows = np.sort(np.asarray(source.values[:_ROWS_SEARCHED], np.float64), axis=1)
    if rows.min() >= 0 and rows.max() > 1 and (rows == rows.round()).all() and np.diff(rows).all():
        raise InputError(
            f"{source.name} holds whole numbers that never repeat within a row, like the numbers "
            "of each sample's top labels. Save those as lists of text, as in ['3', '7'], or as a "
            "column of 0 and 1 for each label. If they are scores, divide them by their scale."
        )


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
            return np.fromiter((parse_list(x) if x else None for x in texts), object)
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
    names = tuple(map(str, sorted({label for labels in sets for label in labels})))
    check_held(len(sets) * len(names), name)
    place, marks = {x: at for at, x in enumerate(names)}, np.zeros((len(sets), len(names)), "f4")
    for row, labels in zip(marks, sets, strict=True):
        row[[place[str(label)] for label in labels]] = 1
    return Source(name, marks, Source.of(name, marks).eps, columns=names, predicted=names)
