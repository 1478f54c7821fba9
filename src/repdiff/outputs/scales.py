"""Tell whether scores are logits or probabilities, and in which unit.

Values decide where they can. Where they leave a choice, the model or the user must have said.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from repdiff.errors import InputError
from repdiff.readers.score_sums import SLACK, Total, find_total
from repdiff.rows import Rows, check_finite, spans

SCALES = ("logits", "probabilities")
# All that `scores=` can say. Only a saved column of whole numbers can be predicted classes.
SCORES = (*SCALES, "classes")
# Lower logits mask a class, as -1e9 and the least number of a type do.
_MASKED = -1e4
# Two signed bytes sum to about 0, as two logits can. Bytes within the first bound would all be
# probabilities of 44 to 56 %, and two logits beyond the second would be 128 apart.
_BEYOND_CHANCE, _BEYOND_LOGITS = 16, 64


@dataclass(frozen=True)
class Scale:
    """How scores stand for probabilities.

    Attributes:
        total: what stands for the probability 1. Logits have none.
        factor: turns logits into natural logarithms.
        zero: the score that stands for the probability 0.
        masked: some logits rule their class out.
    """

    total: Total | None = None
    factor: float = 1.0
    zero: float = 0.0
    masked: bool = False

    @property
    def name(self) -> str:
        return "logits" if self.total is None else "probabilities"

    def is_like(self, other: "Scale") -> bool:
        """Whether scores of the two scales can be subtracted. A mask would dwarf any change."""
        units = {(x.total and x.total.value, x.factor, x.zero) for x in (self, other)}
        return len(units) == 1 and not (self.masked or other.masked)


@dataclass(frozen=True, eq=False)
class _Values:
    """The range of all scores, and their first rows."""

    scores: Rows
    low: float
    high: float
    whole: bool
    first: np.ndarray
    dtype: np.dtype

    def lie_within(self, top: float) -> bool:
        rounding = top * max(1e-6, 2 * self.scores.eps)
        return self.low >= -rounding and self.high <= top + rounding

    def as_logits(self, factor: float = 1.0) -> Scale:
        return Scale(factor=factor, masked=self.low < _MASKED)


def find_scales(
    sides: Sequence[Rows], told: Sequence[str | None], *, independent: bool = False
) -> list[Scale]:
    """Find the scale of each model's scores, or refuse scores that could have several.

    Args:
        told: for each side, `ModelInfo.scores`. It settles what the values leave open, so one
            model can give logits while the other gives probabilities. It overrules the values
            only if those of every side contradict it.
        independent: each column is a label of its own, and rows need not sum to anything.
    """
    told = [said if said in SCALES else None for said in told]
    scanned = [_scan(scores) for scores in sides]
    found = [_settle(x, said, independent) for x, said in zip(scanned, told, strict=True)]
    if all(said not in (None, scale.name) for scale, said in zip(found, told, strict=True)):
        return [_obey(x, said, independent) for x, said in zip(scanned, told, strict=True)]
    return found


def check_scale(scores: Rows, told: str | None) -> None:
    """Refuse one model's scores of classes if their scale is open, before the other's are known."""
    _settle(_scan(scores), told if told in SCALES else None, independent=False)


def score_blocks(scores: Rows) -> Iterator[np.ndarray]:
    """Yield all rows in blocks, refusing NaN and infinity, but for the −inf of a masked class."""
    for start, stop in spans(scores.count, scores.width):
        block = scores.read(start, stop)
        if not block.max() < np.inf:
            check_finite(scores, np.where(block == -np.inf, 0, block), start)
        yield block


def _scan(scores: Rows) -> _Values:
    low, high, whole = math.inf, -math.inf, True
    for block in score_blocks(scores):
        low, high = min(low, float(block.min())), max(high, float(block.max()))
        whole = whole and all(np.all(x == np.floor(x)) for x in (block[:8], block))
    first = scores.read(0, min(scores.count, max(16, 2**16 // scores.width)))
    return _Values(scores, low, high, whole, first.astype(np.float64), first.dtype)


def _settle(values: _Values, told: str | None, independent: bool) -> Scale:
    if independent or values.scores.width == 1:
        if told is None and values.lie_within(1):
            return Scale(Total(1))
        found = _judge_single_scores(values)
    else:
        found = _judge_rows(values, told)
    if isinstance(found, Scale):
        if found.total and told == "probabilities":
            return replace(found, total=replace(found.total, checked=False))
        return found
    if told is None:
        raise InputError(f"The scores of {values.scores.name} {found}")
    return _obey(values, told, independent)


def _judge_single_scores(values: _Values) -> Scale | str:
    """Return the scale of scores that each stand for a yes or a no, or say why it is open."""
    negative = not values.lie_within(max(values.high, 1))
    if negative and (values.high > 0 or values.scores.width > 1):
        return values.as_logits()
    if values.whole and values.scores.width == 1:
        return (
            "are whole numbers, which look like predicted classes. Have the model return the "
            "scores of all classes, or save its predictions and compare those. If they are "
            'scores, pass scores="logits" or scores="probabilities".'
        )
    return (
        f"run from {values.low:.3g} to {values.high:.3g}, so as logits they would all choose the "
        'same class. If they are logits, pass scores="logits", and for percent or bytes '
        'scores="probabilities". Take np.exp of log-probabilities. For real values, pass '
        'kind="regression".'
    )


def _judge_rows(values: _Values, told: str | None) -> Scale | str:
    """Return the scale of rows with a score for each class, or say why it is open."""
    first, low, high = values.first, values.low, values.high
    if total := find_total(first):
        return Scale(total)
    # Quantised runtimes count signed bytes from −128.
    if values.whole and low >= -128 and high <= 127 and (total := find_total(first + 128, [256])):
        if (
            first.shape[1] > 2
            or (reach := max(-low, high)) > _BEYOND_LOGITS
            or told == "probabilities"
        ):
            return Scale(total, zero=-128)
        if reach > _BEYOND_CHANCE and np.isin(first.sum(axis=1), range(-2, 2)).all():
            return (
                "are two whole numbers that sum to about 0. If they are rounded logits, pass "
                'scores="logits". If they are probabilities in signed bytes, pass '
                'scores="probabilities".'
            )
    for factor in (1, math.log(2), math.log(10), -1) if low >= 0 or high <= SLACK else ():
        if np.abs(logsumexp(factor * first, axis=1)).max() <= (SLACK if factor == 1 else 1e-3):
            return values.as_logits(factor)
    sums = first.clip(0).sum(axis=1)
    if values.lie_within(1) or (values.lie_within(100) and low < 50 < high and not values.whole):
        return (
            f"lie between 0 and {1 if high < 50 else 100}, but their rows sum to between "
            f"{sums.min():.3g} and {sums.max():.3g}. If each is the probability of a label of its "
            'own, pass kind="multilabel". If they are the probabilities of some of the classes, '
            'pass scores="probabilities" to rescale each row. Otherwise pass scores="logits".'
        )
    counts = values.whole and low >= 0 and np.count_nonzero(first) > len(first)
    if counts or values.dtype == np.int8:
        return (
            "are whole numbers whose rows do not sum to 100 or 255. If they are votes or counts, "
            'pass scores="probabilities". Multiply quantised logits by their scale, or pass '
            'scores="logits" to take them as they are.'
        )
    return values.as_logits()


def _obey(values: _Values, told: str | None, independent: bool) -> Scale:
    if told == "logits":
        return values.as_logits()
    if not independent and values.scores.width > 1:
        if values.lie_within(max(values.high, 1)):
            return Scale(Total(1, checked=False))
    elif values.dtype == np.uint8 and values.high > 1:
        return Scale(Total(255))
    else:
        for top in (1, 100, 255) if values.whole else (1, 100):
            if values.lie_within(top):
                return Scale(Total(top))
    raise InputError(
        f"The scores of {values.scores.name} run from {values.low:.3g} to {values.high:.3g}, so "
        'they are no probabilities. For logits or log-probabilities, pass scores="logits".'
    )
