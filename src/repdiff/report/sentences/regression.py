"""How far real values have moved, and whether towards their labels."""

import math
from collections.abc import Iterator

import pandas as pd

from repdiff.report.numbers import format_percent

# A column is named if it has moved so many times as far, for its size, as all values have.
_HIDDEN = 10


def describe_values(summary: pd.DataFrame) -> Iterator[str]:
    if "max_change" not in summary.index or not summary.loc["max_change", "value"]:
        return
    values = summary["value"]
    share = values["relative_change"]
    moved = "away from 0" if math.isinf(share) else f"by {format_percent(share)} of their size"
    yield f"The values moved {moved}, and a single one by up to {values['max_change']:.3g}."
    if (column := values.get("column_change", 0)) > _HIDDEN * share:
        moved = "away from 0" if math.isinf(column) else f"by {format_percent(column)} of its size"
        yield f"A small column among them moved {moved}."
    if pd.notna(values.get("spearman")):
        yield f"Their order has a rank correlation of {values['spearman']:.4f} with the old one."


def judge_errors(summary: pd.DataFrame, changed: bool) -> Iterator[str]:
    """Call the change better or worse by the paired interval of the squared errors."""
    if "mse_change" not in summary.index:
        return
    old, new = summary.loc[["mse_old", "mse_new"], "value"]
    if not changed:
        yield f"Both have a mean squared error of {new:.4g}."
        return
    change, low, high = summary.loc["mse_change"]
    judgement = "is not better or worse beyond chance"
    if low > 0 or high < 0:
        judgement = f"is {'worse' if low > 0 else 'better'}, beyond chance"
    yield (
        f"The new model {judgement}: its mean squared error goes from {old:.4g} to {new:.4g} "
        f"(change {change:+.3g}, 95 % interval {low:+.3g} to {high:+.3g})."
    )
