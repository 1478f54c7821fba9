"""Which recipes bring two seeds closer than their baselines do, and which drive them apart."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from repdiff.pipeline.studies.robustness.tables import per_error
from repdiff.report.findings import describe_range, format_estimate, leading_measure
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.summaries import pair_summary, recipe_differences


def finding(study: StudyResults, style: Style) -> Iterator[str]:
    """Say which recipes change the first task's measure, by the intervals of their differences."""
    changes = leading_measure(study, recipe_differences(study.rows))
    summary = (
        changes if len(changes) else leading_measure(study, pair_summary(study.rows, ["recipe"]))
    )
    if summary.empty:
        return
    summary, subject = (
        summary[summary["task"] == summary["task"].iloc[0]],
        style.measure(summary["measure"].iloc[0]).text,
    )
    if changes.empty:
        yield from describe_range(subject, summary, lambda row: style.name("recipe", row["recipe"]))
        return
    clear = (summary["low"] > 0) | (summary["high"] < 0)
    said = [
        f"{'+' * (row['mean'] > 0)}{format_estimate(row)} for {style.name('recipe', row['recipe'])}"
        for row in summary[clear].to_dict("records")
    ]
    if said:
        yield f"Against its baseline, a recipe changes {subject} by {'; by '.join(said)}."
        yield from _beyond_accuracy(study, style, summary[clear])
    if unclear := "; ".join(style.name("recipe", name) for name in summary["recipe"][~clear]):
        yield f"The seeds cannot tell whether {subject} differs from the baseline for: {unclear}."


def _beyond_accuracy(study: StudyResults, style: Style, effects: pd.DataFrame) -> Iterator[str]:
    if effects["measure"].iloc[0] != "td_cls" or (shares := per_error(study.rows)).empty:
        return
    both = recipe_differences(shares).merge(effects, on=["recipe", "task"], suffixes=("", "_td"))
    beyond = both["recipe"][np.where(both["mean_td"] > 0, both["low"] > 0, both["high"] < 0)]
    if names := "; ".join(style.name("recipe", name) for name in beyond):
        yield f"That is more than the change in the heads' accuracy would bring for: {names}."
    else:
        yield "The seeds cannot tell that from what the change in the heads' accuracy would bring."
