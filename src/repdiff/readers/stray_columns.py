"""Columns that were saved beside a classifier's scores, such as its loss or the true class."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repdiff.readers.column_names import METADATA, plain_name
from repdiff.readers.columns import is_whole
from repdiff.readers.score_sums import find_total

_STATISTIC = re.compile(
    r"(.+_)?(loss|nll|conf|confidence|entropy|margin|uncertainty|correct|error|max|argmax|top_?1"
    r"|weight|time|latency|epoch|step|seed|y|true|actual|prob|proba|probability|score)(_.*\D)?"
)
# What the columns of one series share: all but a number, or a first or last word for a score.
_SCORE = r"(?:logits?|log_?probs?|prob(?:a|s|ability)?|scores?|p)"
_SERIES = (r"(\D*)\d+(?:_0)?(\D*)", rf"({_SCORE}_).+", rf".+(_{_SCORE})")
# In fewer rows, a class's logits can look unlike the others' by chance.
_FEWEST_ROWS, _MOST_STRAYS = 30, 8


class Stray(NamedTuple):
    """A column, and why it seems to be no class. It is `proven` if nothing else explains that."""

    column: int
    reason: str
    proven: bool


def find_strays(rows: np.ndarray, names: Sequence[str] | None) -> list[Stray]:
    """Find the columns that are no classes, from some rows of a table and any names.

    A name alone proves nothing, since win, draw and loss are classes too.
    """
    if np.isnan(rows).any():
        return []
    plain = None if names is None else [plain_name(name) for name in names]
    if (classes := _columns_that_sum(rows, plain)) is not None:
        others = [at for at in range(rows.shape[1]) if at not in classes]
        # Two sets of probabilities may be those of two models or two tasks.
        proven = len(others) < 2 or find_total(rows[:, others]) is None
        return [Stray(at, "is not among those that sum to 1", proven) for at in others]
    return [] if find_total(rows) else _beside_logits(rows, plain)


def _columns_that_sum(rows: np.ndarray, names: Sequence[str] | None) -> list[int] | None:
    """Find some of the columns, but not all, whose sum in every row is 1, or 100 for percent."""
    if len(rows) < 3:
        return None
    low, high = rows.min(axis=0), rows.max(axis=0)
    for total in (1, 100):
        kept = np.flatnonzero((low >= -1e-6) & (high <= total * (1 + 1e-6))).tolist()
        before = np.abs(rows.sum(axis=1) - total).mean()
        # Named columns go first, as `confidence` can equal the probability of a common class.
        noted = np.array([bool(names and _is_note(names[at])) for at in kept], bool)
        shares = rows[:, kept] / total
        excess, left = shares.sum(axis=1) - 1, np.ones(len(kept), bool)
        for _ in range(min(_MOST_STRAYS, len(kept) - 2)):
            gain = np.where(left, 2 * excess @ shares - np.einsum("ij,ij->j", shares, shares), 0)
            if gain[best := int(np.argmax(gain * (1 + 0.5 * noted)))] <= 0:
                break
            excess, left[best] = excess - shares[:, best], False
        kept = np.array(kept, int)[left].tolist()
        # Rounding leaves an excess too, but no column explains nearly all of that.
        if 2 <= len(kept) < rows.shape[1] and 5 * total * np.abs(excess).mean() < before:
            found = find_total(rows[:, kept], [total])
            if found and found.is_met_by(rows[:, kept]).all() and before > 1e-4 * total:
                return kept
    return None


def _is_note(name: str) -> bool:
    return bool(METADATA.fullmatch(name) or _STATISTIC.fullmatch(name))


def _beside_logits(rows: np.ndarray, names: Sequence[str] | None) -> list[Stray]:
    """Two signs prove a stray: a name such as `loss`, and values or a name unlike the others'."""
    unlike = _unlike_in_value(rows) if len(rows) >= _FEWEST_ROWS else {}
    if names is None:
        return [Stray(at, why, False) for at, why in unlike.items() if "whole" in why]
    apart = _outside_series(names)
    series = set() if apart is None else set(range(len(names))) - set(apart)
    strays = []
    for at, name in enumerate(names):
        reason = unlike.get(at) or (apart and at in apart and "is not named like the others")
        if not reason or (at in series and "whole" not in reason):
            continue
        noted = at not in series and _is_note(name)
        # The logits of a class that is always likely are never negative either.
        if noted or at in (apart or ()) or "whole" in reason:
            strays.append(Stray(at, reason, noted))
    return strays


def _unlike_in_value(rows: np.ndarray) -> dict[int, str]:
    """Say of each column whose values are of another sort than the logits how they differ."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    whole = (rows[:8] == np.floor(rows[:8])).all(axis=0)
    whole[whole] = [is_whole(column) for column in rows.T[whole]]
    reasons = {}
    if (low < 0).any():
        reasons = dict.fromkeys(np.flatnonzero(low >= 0).tolist(), "is never negative")
    if (~whole & (low < 0)).any() or (~whole).sum() > whole.sum():
        # A constant is the logit of a reference class or of a masked one.
        varying = np.flatnonzero(whole & (low < high) & (low > -1e4)).tolist()
        reasons |= dict.fromkeys(varying, "holds only whole numbers, unlike the scores")
    for at in np.flatnonzero((rows == rows.max(axis=1, keepdims=True)).all(axis=0)).tolist():
        if np.array_equal(rows[:, at], np.delete(rows, at, axis=1).max(axis=1)):
            reasons[at] = "repeats the highest score"
    return reasons


def _outside_series(names: Sequence[str]) -> list[int] | None:
    """Return the columns outside the largest series, such as logit_0, logit_1, or None if none."""
    keys = [
        [(pattern, found.groups()) for pattern in _SERIES if (found := re.fullmatch(pattern, name))]
        for name in names
    ]
    for series, size in Counter(key for own in keys for key in own).most_common(1):
        apart = [at for at, own in enumerate(keys) if series not in own]
        # Among classes such as cat, dog, b52 and b747, a few may form a series by chance.
        if size > 1 and size > sum(not _is_note(names[at]) for at in apart):
            return apart
    return None
