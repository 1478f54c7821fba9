"""How far each layer has moved, and which is the first that has."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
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
class Layer:
    """A row for each sample, and in words how it was taken."""

    rows: Rows
    taken: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Drift:
    """Only layers that are `paired` one to one can have a `first` that differs."""

    table: pd.DataFrame
    paired: bool
    first: str | None


def drift_of(old: Mapping[str, Layer], new: Mapping[str, Layer]) -> Drift:
    paired = len(old) == len(new)
    pairs = list(zip(old, new, strict=True) if paired else product(old, new))
    a, b = ({k: Representation(x.rows) for k, x in side.items()} for side in (old, new))
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
        alike = sweep([(a[i], b[j]) for i, j in pairs], resolve_settings(SIMILARITY, None))
    records, first = [], None
    for i, j in pairs:
        # A layer that is constant, such as an embedding of positions, has no CKA.
        value = alike[a[i], b[j]][SIMILARITY]
        records.append((i, j, SIMILARITY, np.nan if isinstance(value, InputError) else value))
        largest = np.inf
        if paired and old[i].rows.width == new[j].rows.width:
            overall, largest = _changes(old[i].rows, new[j].rows)
            records.append((i, j, CHANGE, overall))
        if paired and first is None and largest > ROUNDING:
            first = i
    columns = ["layer_old", "layer_new", "measure", "value"]
    return Drift(pd.DataFrame(records, columns=columns), paired, first)


def _changes(old: Rows, new: Rows) -> tuple[float, float]:
    """The root mean square and the largest of the rows' moves, over that of their lengths."""
    size = moved = largest = 0.0
    for a, b in zip(checked_blocks(old), checked_blocks(new), strict=True):
        a = a.astype(np.float64)
        moves = np.square(b - a).sum(axis=1)
        size, moved, largest = size + np.vdot(a, a), moved + moves.sum(), max(largest, moves.max())
    if not size:
        return (np.inf, np.inf) if moved else (0.0, 0.0)
    return float(np.sqrt(moved / size)), float(np.sqrt(largest * old.count / size))
