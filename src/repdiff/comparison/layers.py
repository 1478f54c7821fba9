"""How far each layer has moved from one model to another, and which is the first that has."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from repdiff.comparison.similarity import resolve_settings
from repdiff.errors import InputError, ReliabilityWarning
from repdiff.measures.representation import Representation
from repdiff.measures.sweep import sweep
from repdiff.rows import EPS32, Rows, checked_blocks

# Two orders of summation in float32 differ by less, as a share of a typical row's length.
ROUNDING = 100 * EPS32
SIMILARITY, CHANGE = "cka_debiased", "relative_change"


@dataclass(frozen=True)
class Drift:
    """The measures of pairs of layers. Only layers that are `paired` one to one have a `first`."""

    table: pd.DataFrame
    paired: bool
    first: str | None


def measure_drift(old: Mapping[str, Rows], new: Mapping[str, Rows]) -> Drift:
    """Compare equally many layers one to one, and otherwise each with every other."""
    paired = len(old) == len(new)
    pairs = list(zip(old, new, strict=True) if paired else product(old, new))
    a, b = ({name: Representation(rows) for name, rows in side.items()} for side in (old, new))
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
        similarities = sweep([(a[i], b[j]) for i, j in pairs], resolve_settings(SIMILARITY, None))
    rows, first = [], None
    for i, j in pairs:
        # A layer that is constant, such as an embedding of positions, has no CKA.
        value = similarities[a[i], b[j]][SIMILARITY]
        rows.append((i, j, SIMILARITY, np.nan if isinstance(value, InputError) else value))
        largest = np.inf
        if paired and old[i].width == new[j].width:
            overall, largest = _measure_change(old[i], new[j])
            rows.append((i, j, CHANGE, overall))
        if paired and first is None and largest > ROUNDING:
            first = i
    columns = ["layer_old", "layer_new", "measure", "value"]
    return Drift(pd.DataFrame(rows, columns=columns), paired, first)


def _measure_change(old: Rows, new: Rows) -> tuple[float, float]:
    """Return the typical and the largest move of a row, as shares of a typical row's length."""
    size = moved = largest = 0.0
    for a, b in zip(checked_blocks(old), checked_blocks(new), strict=True):
        a = a.astype(np.float64)
        moves = np.square(b - a).sum(axis=1)
        size, moved, largest = size + np.vdot(a, a), moved + moves.sum(), max(largest, moves.max())
    if not size:
        return (np.inf, np.inf) if moved else (0.0, 0.0)
    return float(np.sqrt(moved / size)), float(np.sqrt(largest * old.count / size))
