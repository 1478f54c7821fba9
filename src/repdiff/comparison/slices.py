"""The share of changed decisions in each class and slice."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from repdiff.measures import intervals
from repdiff.measures.predictions import Terms
from repdiff.outputs.kind import LEVEL, units_of


def measure_slices(
    terms: Terms, groups: np.ndarray | None, slices: Iterable[tuple[str, pd.Categorical]]
) -> pd.DataFrame:
    """Give each value of each slice a row. By Bonferroni's rule, all intervals hold at once."""
    changed, units = terms["disagreement"], units_of(terms, groups)
    sizes = terms.get("size", np.ones(len(changed), int))
    places = np.flatnonzero(sizes)
    members = [
        (name, value, own.to_numpy())
        for name, column in slices
        for value, own in pd.Series(places).groupby(column[places], observed=True)
    ]
    level, rows = 1 - (1 - LEVEL) / max(1, len(members)), []
    for name, value, own in members:
        own_units = None if units is None else np.unique(units[own], return_inverse=True)[1]
        rate = intervals.share(changed[own], level, own_units, sizes[own], exact=True)
        rows.append((name, value, len(own), rate.value, rate.low, rate.high))
    return pd.DataFrame(rows, columns=["slice", "value", "rows", "disagreement", "low", "high"])
