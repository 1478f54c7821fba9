"""The values that people write where a sample has no label."""

import re
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import warn

# scikit-learn's marker for an unlabelled sample, and the index that torch's losses ignore.
_CONVENTIONS = (-1, -100)
# The ends of the integer types, and runs of nines.
_ENDS = [2**bits - less for bits in (7, 15, 31) for less in (0, 1)] + [255, 65535, 2**32 - 1]
_LARGE = np.array([*_ENDS, *(10**digits - 1 for digits in range(2, 13))])
_SENTINELS = [*_CONVENTIONS, -9, *_LARGE, *-_LARGE]
_WORDS = re.compile(
    r"\W*|-1|-100|-?99+|n ?[/.]? ?a\.?|nan|none|null|nil|missing|unk(nown)?|tbd|void|ignored?"
    r"|(un|no|not)[ _-]?(label(l?ed)?|annotated|assigned|classified|defined|available|specified)"
)


def unlabelled(labels: Any) -> np.ndarray:
    """Return which rows of a vector or matrix of labels are masked, as having none."""
    return np.asarray(np.ma.getmaskarray(labels).any(axis=tuple(range(1, labels.ndim))))


def missing_label_markers(classes: np.ndarray) -> list[int]:
    """Return those of the sorted, distinct `classes` that surely stand for no label.

    They are −1 and −100, beside classes that count from 0. The classes −1, 0 and 1 may be a rating
    scale, and so may any with other negative values, so those have no marker.

    The classes −1, 0 and 1 may be a scale, and so may any with other negative values.
    """
    if classes.dtype.kind not in "if":
        return []
    markers = [marker for marker in _CONVENTIONS if marker in classes]
    rest = classes[~np.isin(classes, markers)]
    if len(rest) < 2 or rest[0] != 0 or (rest != np.round(rest)).any():
        return []
    return [marker for marker in markers if rest.tolist() != [0, -marker]]


def warn_if_missing_label_marker(name: str, values: np.ndarray | pd.Series, remedy: str) -> None:
    """Warn of each value that is kept, although it may stand for no label."""
    counts = pd.Series(values).value_counts()
    counts = counts[counts > 0]
    for marker in _possible_markers(np.asarray(counts.index.infer_objects())):
        warn(
            f"{name} has {marker!r} in {counts.loc[marker]:,} row(s), which was taken as it "
            f"stands. If it marks samples without a label, {remedy}. If not, give it another name "
            "or number."
        )


def _possible_markers(classes: np.ndarray) -> list:
    """Return the classes that look like markers of a missing label, such as 999 or "unknown"."""
    if classes.dtype.kind not in "biuf":
        plain = {each: str(each).strip(" <>[]()_#").casefold() for each in classes.tolist()}
        return [each for each, word in plain.items() if _WORDS.fullmatch(word)]
    like = np.isin(classes, _SENTINELS)
    if len(classes) < 3 or not like.any():
        return []
    rest = classes[~like].astype(float) if not like.all() else np.zeros(1)
    low, high, markers = rest.min(), rest.max(), classes[like]
    # A class that the others run up to, as 99 among a hundred, is no marker.
    apart = np.maximum(low - markers, markers - high) > max(1, (high - low) / 4)
    counted = low >= 0 and (rest == np.round(rest)).all()
    return markers[apart | ((markers < 0) & counted)].tolist()
