"""A map between two representations, and how well it does on rows that it has not seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from repdiff.comparison.tasks import check_columns, open_split
from repdiff.errors import InputError, check_choice
from repdiff.measures.duplicates import find_duplicates, groups_at
from repdiff.measures.heads import Groups, LinearHead
from repdiff.measures.maps import procrustes_map, ridge_map
from repdiff.measures.representation import Representation, check_varies
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source
from repdiff.rows import Rows, load, select
from repdiff.samples.holdout import draw_folds
from repdiff.samples.join import ReadOptions

_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class Alignment:
    """A linear map from b's space into a's.

    Attributes:
        r2: the share of a's variance that the map explains, on rows that a first fit left out.
    """

    method: str
    r2: float
    _map: LinearHead = field(repr=False)
    _like: Source = field(repr=False)
    _pool: str = field(repr=False)

    def apply(self, rows: Any, mask: Any = None) -> np.ndarray:
        """Map rows that are like b's, in any form that `compare` takes, or a single vector."""
        source, width = open_input(rows, "rows", "features"), len(self._map.mean)
        check_columns(self._like, source)
        if source.values.shape == (width,) and width > 1:
            return self.apply(np.asarray(source.values[...])[None])[0]
        found = ReadOptions(self._pool, mask).rows("b", source, None)
        if found.width != width:
            raise InputError(
                f"{source.name} has {found.width} features, and the map takes the {width} of b. "
                "Give it rows of b's space."
            )
        return self._map.outputs(found)


def fit_alignment(a: Any, b: Any, method: str, reading: ReadOptions) -> Alignment:
    """Fit the map on four fifths of the rows to score it, and then on all.

    Duplicates stay on one side, or else the map would be scored on rows that it has seen.
    """
    check_choice("method", method, ("procrustes", "ridge"))

    def fit(a: Rows, b: Rows, groups: Groups) -> LinearHead:
        return (
            procrustes_map(a, b)
            if method == "procrustes"
            else ridge_map(a, b, reading.seed, groups)
        )

    split = open_split({"a": a, "b": b}, reading, None)
    x, y = split.features
    if x.count < _FEWEST_ROWS:
        raise InputError(f"A map needs at least {_FEWEST_ROWS} samples, and got {x.count}.")
    check_varies(Representation(x))
    duplicates = groups_at(None, find_duplicates([x, y], fewest=1))
    if (distinct := x.count if duplicates is None else duplicates.max() + 1) < _FEWEST_ROWS:
        raise InputError(
            f"A map needs at least {_FEWEST_ROWS} samples, and these {x.count:,} are duplicates of "
            f"only {distinct}. Give more different ones."
        )
    held = draw_folds(np.zeros(x.count), duplicates, reading.seed) == 4
    targets, inputs, kept = load(x), load(y), np.flatnonzero(~held)
    first_fit = fit(
        select(x, targets, kept), select(y, inputs, kept), groups_at(None, duplicates, kept)
    )
    errors = first_fit.outputs(select(y, inputs, np.flatnonzero(held))) - targets[held]
    r2 = 1 - np.sum(errors**2) / np.sum((targets[held] - first_fit.bias) ** 2)
    like = Source("b", np.empty(0), y.eps, columns=split.sources["b"].columns)
    pool = reading.pool if isinstance(reading.pool, str) else reading.pool.get("b", "mean")
    return Alignment(method, float(r2), fit(x, y, duplicates), like, pool)
