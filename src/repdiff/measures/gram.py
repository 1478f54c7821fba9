"""The products of a representation's rows with each other, for when it has more columns."""

import numpy as np

from repdiff.measures.representation import Representation, memoised
from repdiff.measures.streaming import suits_float32
from repdiff.rows import check_fits

# Columns at a time. Float32 sums stay short, and a centred copy of them stays small.
_COLUMNS = 4096


@memoised
def gram_of_rows(x: Representation) -> np.ndarray | None:
    """XXᵀ / ‖X‖²_F. None if it is beyond float64 or not finite, which the moments then explain."""
    n, p = x.rows.count, x.rows.width
    check_fits(n * max(n, p), f"{x.name}, {n} × {p} in memory,")
    values = x.rows.read(0, n)
    if suits_float32(n * n * p, x.rows):
        gram, drift = _centred_products(values, np.asarray(x.shift, np.float32))
        # The shift comes from the first rows, and float32 needs it to be near the mean.
        if 1e-20 < (total := np.trace(gram)) / n < 1e30 and drift < 4 * total:
            return gram / total
    gram, _ = _centred_products(values, np.asarray(x.shift))
    return gram / total if 1e-250 < (total := np.trace(gram)) < 1e250 else None


def _centred_products(values: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
    """In the type of `shift`. Also how much of the trace the exact centring took away."""
    gram = np.zeros((len(values), len(values)))
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(shift), _COLUMNS):
            columns = slice(start, start + _COLUMNS)
            block = np.subtract(values[:, columns], shift[columns], dtype=shift.dtype)
            gram += block @ block.T
        means = gram.mean(axis=0)
        gram -= means
        gram -= (means - means.mean())[:, None]
        return gram, float(means.sum())
