"""Columns that were saved beside a model's outputs, such as its loss or the truth."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from repdiff.readers.column_names import METADATA, plain_name
from repdiff.readers.columns import is_whole
from repdiff.readers.score_sums import find_total

_STATISTIC = re.compile(
    r"(.+_)?(loss|nll|conf|confidence|entropy|margin|uncertainty|correct|error|max|argmax|top_?1"
    r"|weight|time|latency|elapsed|duration|runtime|seconds|ms|epoch|step|seed|y|true|actual|prob"
    r"|proba|probability|score|temperature|threshold)(_.*\D)?"
)
# Among outputs that are no classes, fewer names are suspect: a weight or a score may be predicted.
_RECORDED = re.compile(
    r"(.+_)?(time|timestamp|ts|date|datetime|latency|elapsed|duration|runtime|seconds|ms|fold|split"
    r"|epoch|step|seed|batch|rank|true|truth|gt|actuals?|observed|targets?|labels?|loss|error"
    r"|residual|confidence|entropy)(_.+)?"
)
_PREDICTED = re.compile(r"(.+_)?(pred(s|icted|ictions?)?|y_?hat|forecast|output)(_.+)?|scores?")
_PREDICTION = re.compile(
    r"(y_)?pred(s|icted|ictions?)?(_class|_label)?|y_?hat|(p|proba?|probability)_1"
)
_TRUTH = re.compile(
    r"y(_true)?|(true|gold|actual)(_class|_label)?|(ground_)?truth|labels?|targets?"
)
# What the columns of one series share: all but a number, or a first or last word for a score.
_SCORE = r"(?:logits?|log_?probs?|prob(?:a|s|ability)?|scores?|p|pred|class)"
_SERIES = (r"(\D*)\d+(?:_0)?(\D*)", rf"({_SCORE}_).+", rf".+(_{_SCORE})")
# In fewer rows, a class's logits can look unlike the others' by chance.
_FEWEST_ROWS, _MOST_STRAYS = 30, 8
_WHOLE = "holds only whole numbers, unlike the scores"
_APART = "is not named like the others"


class Stray(NamedTuple):
    """A column, and why it seems to be no output. It is `proven` if nothing else explains that."""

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


def find_named_outputs(names: Sequence[str]) -> list[int]:
    """Find the columns whose names declare them outputs: a series, or such as `prediction`."""
    plain = list(map(plain_name, names))
    apart = _outside_series(plain, lambda name: bool(_RECORDED.fullmatch(name)))
    if apart is not None:
        return sorted({*range(len(plain))} - {*apart})
    return [
        at for at, x in enumerate(plain) if _PREDICTED.fullmatch(x) and not _RECORDED.fullmatch(x)
    ]


def find_strays_by_name(names: Sequence[str]) -> list[Stray]:
    """Find the columns that are no outputs, where values cannot tell, as in a regression.

    It takes two signs to prove one, since a latency can be predicted too: its own name, and that
    other columns are named as the outputs.
    """
    plain = list(map(plain_name, names))
    recorded = {
        at
        for at, name in enumerate(plain)
        if (_RECORDED.fullmatch(name) and not _PREDICTED.fullmatch(name))
        or (name == "y" and "x" not in plain)
    }
    if outputs := set(find_named_outputs(names)):
        return [Stray(at, _APART, at in recorded) for at in range(len(plain)) if at not in outputs]
    if len({name.partition("_")[0] for name in plain}) == 1:
        return []
    return [Stray(at, "is named like a note on the sample", False) for at in sorted(recorded)]


def is_one_series(names: Sequence[str]) -> bool:
    """Return whether all columns are named alike, as logit_cat and logit_dog are."""
    return _outside_series(list(map(plain_name, names)), _is_note) == []


def find_prediction_beside_truth(names: Sequence[str]) -> int | None:
    """Find the prediction, if the names declare one column to be that and the other the truth."""
    plain = list(map(plain_name, names))
    for at in range(2) if len(plain) == 2 else ():
        if _PREDICTION.fullmatch(plain[at]) and _TRUTH.fullmatch(plain[1 - at]):
            return at
    return None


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
    width, enough = rows.shape[1], len(rows) >= _FEWEST_ROWS
    signs = dict.fromkeys(_whole_among_reals(rows), _WHOLE) if enough else {}
    if names is None:
        return [Stray(at, reason, False) for at, reason in signs.items()]
    apart = _outside_series(names, _is_note)
    notes = [at for at in (range(width) if apart is None else apart) if _is_note(names[at])]
    signs = dict.fromkeys(apart or (), _APART) | signs
    others, low = [at for at in range(width) if at not in notes], rows.min(axis=0)
    for at in range(width) if enough else ():
        rivals = [other for other in others if other != at] if "max" in names[at] else []
        if rivals and np.array_equal(rows[:, at], rows[:, rivals].max(axis=1)):
            signs[at], notes = "repeats the highest score", [*notes, at]
    strays = {at: Stray(at, reason, at in notes) for at, reason in signs.items()}
    for at in (at for at in notes if at not in strays and low[at] >= 0):
        # A loss comes close to 0, which the logits of a class that is always likely do not.
        statistic = rows[:, at].max() <= 1 or 10 * low[at] < rows[:, at].max()
        proven = len(others) < 2 or (enough and statistic and low[others].max() < 0)
        if enough or len(others) < 2:
            strays[at] = Stray(at, "is named like a statistic, and is never negative", bool(proven))
    return sorted(strays.values())


def _whole_among_reals(rows: np.ndarray) -> list[int]:
    low, high = rows.min(axis=0), rows.max(axis=0)
    whole = (rows[:8] == np.floor(rows[:8])).all(axis=0)
    whole[whole] = [is_whole(column) for column in rows.T[whole]]
    if not (~whole & (low < 0)).any() and (~whole).sum() <= whole.sum():
        return []
    # A constant is the logit of a reference class, and a huge value that of a masked one.
    return np.flatnonzero(whole & (low < high) & (low > -1e4)).tolist()


def _outside_series(names: Sequence[str], is_note: Callable[[str], bool]) -> list[int] | None:
    """Return the columns outside the largest series, such as logit_0, logit_1, or None if none."""
    keys = [
        [(pattern, found.groups()) for pattern in _SERIES if (found := re.fullmatch(pattern, name))]
        for name in names
    ]
    for series, size in Counter(key for own in keys for key in own).most_common(1):
        apart = [at for at, own in enumerate(keys) if series not in own]
        # Among classes such as cat, dog, b52 and b747, a few may form a series by chance.
        if size > 1 and size > sum(not is_note(names[at]) for at in apart):
            return apart
    return None
