"""Whether rows of scores sum to a whole, as probabilities do but for their rounding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Probabilities in half precision sum to 1 well within this.
SLACK = 0.03
# Fractions, percent, and unsigned integers of 8 and of 16 bits.
_TOTALS = (1, 100, 256, 65536)
# The steps in which fractions are stored, from the coarsest.
_STEPS = (1e-1, 1e-2, 1 / 127, 1 / 128, 1 / 255, 1 / 256, 1e-3, 1e-4, 1e-5, 1e-6)


@dataclass(frozen=True)
class Total:
    """The score that stands for the probability 1.

    Attributes:
        step: the scores were rounded, or cut down, to multiples of this share of the total.
        checked: each row must sum to the total. Otherwise any positive sum will do.
    """

    value: float
    step: float = 0.0
    checked: bool = True

    def is_met_by(self, rows: np.ndarray) -> np.ndarray:
        """Return for each row whether it can hold the probabilities of all classes."""
        sums = rows.sum(axis=1, dtype=np.float64) / self.value
        valid = (sums > 0) & (rows.min(axis=1) >= -1e-6 * self.value)
        if not self.checked:
            return valid
        # Cutting takes up to a step from every value. Rounding adds half to those that it keeps.
        lost = rows.shape[1] * self.step
        gained = np.count_nonzero(rows, axis=1) * self.step / 2 if self.step else 0
        return valid & (sums >= 1 - SLACK - lost) & (sums <= 1 + SLACK + gained)


def find_total(rows: np.ndarray, candidates: Sequence[float] = _TOTALS) -> Total | None:
    """Return what most of the rows sum to, or None if they are no probabilities."""
    if not np.isfinite(rows).all():
        return None
    sums = rows.sum(axis=1)
    for value in candidates:
        if not value / 2 < np.median(sums) < 2 * value:
            continue
        total = Total(value, _find_step(rows, value))
        # Shifted logits can sum to about 100, but not as closely as percentages do.
        errors = np.abs(sums / value - 1)
        close = value == 1 or np.median(errors) <= max(rows.shape[1] * total.step, 2e-3)
        if close and total.is_met_by(rows).mean() > 0.5:
            return total
    return None


def _find_step(rows: np.ndarray, total: float) -> float:
    """Return the share of the total of which all values are multiples, or else 0."""
    values = rows[rows > 0][:2000] / total
    for step in _STEPS if total <= 100 else [1 / total]:
        if np.abs(values / step - np.rint(values / step)).max() < 1e-3 + 1e-7 / step:
            return step
    return 0.0
