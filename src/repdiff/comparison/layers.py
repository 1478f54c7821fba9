"""How far each layer has moved from one model to another, where that begins and where it grows."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from repdiff.comparison.positions import BUCKETS
from repdiff.comparison.records import RecordedLayer
from repdiff.comparison.similarity import resolve_settings
from repdiff.errors import InputError, ReliabilityWarning
from repdiff.measures.representation import Representation
from repdiff.measures.sweep import sweep
from repdiff.rows import ROUNDING, Rows, checked_blocks

# Single positions do not average their rounding out, and a sketch has many chances to be large.
_POSITION_ROUNDING = 1e-4
SIMILARITY, CHANGE = "cka_debiased", "relative_change"


class AddedError(NamedTuple):
    """A layer of the old model, with the relative change `before` it and at its own output."""

    layer: str
    before: float
    after: float


@dataclass(frozen=True)
class Drift:
    """The measures of pairs of layers. Only layers that are `paired` one to one have the rest.

    Attributes:
        first: the first layer that differs by more than rounding.
        worst: of the layers that do, the one at which the relative change rises most.
        averaged: the layers whose positions do not correspond, so that their means were compared.
    """

    table: pd.DataFrame
    paired: bool
    first: str | None
    worst: AddedError | None
    averaged: Sequence[str]


class _Change(NamedTuple):
    """A layer's relative change, which layers of different widths lack."""

    value: float | None
    drifted: bool
    averaged: bool = False


def measure_drift(
    old: Mapping[str, RecordedLayer],
    new: Mapping[str, RecordedLayer],
    known: Mapping[str, tuple[float, bool]] | None = None,
    groups: np.ndarray | None = None,
    decodes: bool = False,
) -> Drift:
    """Compare equally many layers one to one, and otherwise each with every other.

    `known` has the relative change of layers that were measured whole, and whether they drifted.
    CKA leaves out the pairs of samples within each of the `groups`. In a model that `decodes`,
    each layer of the decoder also reads the output of any encoder.
    """
    paired = len(old) == len(new)
    pairs = list(zip(old, new, strict=True) if paired else product(old, new))
    similarities = _measure_similarities([(old[i].rows, new[j].rows) for i, j in pairs], groups)
    changes = {i: _measure_change(old[i], new[j]) for i, j in pairs} if paired else {}
    changes |= {name: _Change(*found) for name, found in (known or {}).items() if name in changes}
    rows = []
    for (i, j), value in zip(pairs, similarities, strict=True):
        # A constant layer has no CKA. Nor has one with too few groups, or with rows of tokens.
        rows.append((i, j, SIMILARITY, np.nan if isinstance(value, InputError) else value))
        if paired and (change := changes[i].value) is not None:
            rows.append((i, j, CHANGE, change))
    return Drift(
        pd.DataFrame(rows, columns=["layer_old", "layer_new", "measure", "value"]),
        paired,
        next((layer for layer, change in changes.items() if change.drifted), None),
        _find_worst(changes, decodes),
        [layer for layer, change in changes.items() if change.averaged],
    )


def _measure_similarities(
    pairs: Sequence[tuple[Rows, Rows]], groups: np.ndarray | None
) -> Iterator[float | InputError]:
    # With groups, a layer is held in memory whole, so the pairs go one at a time.
    for batch in [pairs] if groups is None else [[pair] for pair in pairs]:
        layers = {rows: Representation(rows, groups=groups) for pair in batch for rows in pair}
        wanted = [(layers[old], layers[new]) for old, new in batch]
        with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
            found = sweep(wanted, resolve_settings(SIMILARITY, None))
        yield from (found[pair][SIMILARITY] for pair in wanted)


def _find_worst(changes: Mapping[str, _Change], decodes: bool) -> AddedError | None:
    before, encoded, rises = 0.0, 0.0, []
    for layer, (after, drifted, _) in changes.items():
        if after is not None:
            if decodes and "encoder" in layer.split("."):
                encoded = after
            elif "decoder" in layer.split("."):
                before = max(before, encoded)
            if drifted and after > before:
                rises.append(AddedError(layer, before, after))
            before = after
    return max(rises, key=lambda rise: rise.after - rise.before, default=None)


def _measure_change(old: RecordedLayer, new: RecordedLayer) -> _Change:
    if old.rows.width != new.rows.width:
        return _Change(None, drifted=True)
    a, b = old.positions, new.positions
    size, typical_move, largest_move = _measure_moves(old.rows, new.rows)
    # A mean can be 0 by construction, as after an instance norm. It then rounds as positions do.
    typical = max((_typical_length(x.drawn) for x in (a, b) if x is not None), default=0.0)
    drifted = largest_move > ROUNDING * max(size, typical)
    of_rows = typical_move / size if size else np.inf if typical_move else 0.0
    if a is None or b is None or old.pooling != new.pooling:
        return _Change(of_rows, drifted)
    if a.grid != b.grid:
        return _Change(of_rows, drifted, averaged=True)
    drifted = drifted or _any_position_moved(a.sketches, b.sketches, typical)
    if a.tokens != b.tokens and None not in (a.tokens, b.tokens):
        return _Change(of_rows, drifted, averaged=True)
    return _Change(_mean_relative_change(a.drawn, b.drawn), drifted)


def _measure_moves(old: Rows, new: Rows) -> tuple[float, float, float]:
    """Return the root mean square of the old rows' lengths and of their moves, and the largest."""
    size = moved = largest = 0.0
    for a, b in zip(checked_blocks(old), checked_blocks(new), strict=True):
        a = a.astype(np.float64)
        moves = np.square(b - a).sum(axis=1)
        size, moved, largest = size + np.vdot(a, a), moved + moves.sum(), max(largest, moves.max())
    return math.sqrt(size / old.count), math.sqrt(moved / old.count), math.sqrt(largest)


def _mean_relative_change(old: np.ndarray, new: np.ndarray) -> float:
    """A position that was 0, up to rounding, has its move measured against a typical one."""
    moves = np.linalg.norm(new.astype(np.float64) - old, axis=1)
    if not (typical := _typical_length(old)):
        return np.inf if moves.any() else 0.0
    lengths = np.linalg.norm(old.astype(np.float64), axis=1)
    return float(np.mean(moves / np.where(lengths > ROUNDING * typical, lengths, typical)))


def _any_position_moved(old: Rows, new: Rows, typical: float) -> bool:
    """Each bucket rounds by its own length, and no finer than a typical position does."""
    for a, b in zip(checked_blocks(old), checked_blocks(new), strict=True):
        moves = np.abs(b[:, :BUCKETS] - a[:, :BUCKETS])
        if (moves > _POSITION_ROUNDING * np.maximum(a[:, BUCKETS:], typical)).any():
            return True
    return False


def _typical_length(positions: np.ndarray) -> float:
    """Return the median length of those that are not 0, which no massive token moves."""
    lengths = np.linalg.norm(positions.astype(np.float64), axis=1)
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 0.0
