"""The changed decisions by class and by slice."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from repdiff.measures import intervals
from repdiff.outputs.decisions import LEVEL, Findings, percent

_NAMED = 3


def sliced(found: Findings, slices: Mapping[str, pd.Categorical]) -> pd.DataFrame:
    """The intervals are Bonferroni's: they hold all at once, at the level of one."""
    sizes = np.ones(len(found.changed), int) if found.sizes is None else found.sizes
    places = np.flatnonzero(sizes)
    members = [
        (name, value, rows.to_numpy())
        for name, column in (*found.classes.items(), *slices.items())
        for value, rows in pd.Series(places).groupby(column[places], observed=True)
    ]
    level, records = 1 - (1 - LEVEL) / max(1, len(members)), []
    for name, value, rows in members:
        groups = found.groups
        groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        rate = intervals.share(found.changed[rows], level, groups, sizes[rows], exact=True)
        records.append((name, value, len(rows), rate.value, rate.low, rate.high))
    return pd.DataFrame(records, columns=["slice", "value", "rows", "disagreement", "low", "high"])


def overall_rate(found: Findings) -> float:
    return float(
        found.changed.sum() / (len(found.changed) if found.sizes is None else found.sizes.sum())
    )


def hardest_hit(table: pd.DataFrame, overall: float) -> list[str]:
    """A slice is hit if its whole interval lies above the rate of all samples."""
    if len(table) < 2 or not overall:
        return []
    hit = table[table["low"] > overall].sort_values("low", ascending=False, kind="stable")
    if hit.empty:
        return ["No class or slice is hit harder than the rest, beyond chance."]
    named = [f"{x.slice} {x.value} ({percent(x.disagreement)})" for x in hit[:_NAMED].itertuples()]
    more = f", and {len(hit) - _NAMED:,} more" * (len(hit) > _NAMED)
    return [f"Hit hardest, beyond chance: {', '.join(named)}{more}."]
