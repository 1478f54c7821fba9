"""A sentence or two on what a study found, made from its measurements."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from repdiff.report.formats import with_error
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.summaries import (
    FEWEST_SEEDS,
    SEED_COLUMNS,
    as_printed,
    is_between,
    jackknife,
    summarise,
)

# A row of a summary.
Row = Mapping[Any, Any]


def finding(study: StudyResults, style: Style) -> str:
    """Return the sentences that answer the study's question, as one text."""
    return " ".join(study.call(study.declared.finding, style))


def format_estimate(row: Row) -> str:
    """Format the mean of a summary's row, with its interval if the seeds give one."""
    mean, low, high = (with_error(row[key]) for key in ("mean", "low", "high"))
    return f"{mean} [{low}, {high}]" if low != high else mean


def leading_measure(study: StudyResults, summary: pd.DataFrame) -> pd.DataFrame:
    """Return the shown rows of TD, or else of the first measure between two models."""
    summary = study.shown(summary)
    names = [name for name in study.measures(summary) if is_between(name)]
    return summary[summary["measure"].isin(["td_cls"] if "td_cls" in names else names[:1])]


def describe_range(
    subject: str, summary: pd.DataFrame, named: Callable[[Row], str]
) -> Iterator[str]:
    """Yield a sentence on the lowest and the highest mean, whose rows `named` puts in words."""
    if rows := _ascending(summary):
        low, high = (f"{format_estimate(row)} for {named(row)}" for row in (rows[0], rows[-1]))
        yield f"{subject} is {low}." if len(rows) == 1 else f"{subject} runs from {low} to {high}."


def describe_significance(
    rows: pd.DataFrame, summary: pd.DataFrame, keys: Sequence[str]
) -> Iterator[str]:
    """Yield a sentence on whether the lowest and the highest mean differ significantly.

    The test allows for their being picked among all pairs of rows.
    """
    if len(ordered := _ascending(summary)) < 2:
        return
    seeds = list(rows.filter(regex=SEED_COLUMNS))
    low, high = (
        rows[(rows[list(keys)] == [end[key] for key in keys]).all(axis=1)]
        .groupby(seeds)["value"]
        .mean()
        for end in (ordered[0], ordered[-1])
    )
    gaps = (high - low).dropna().reset_index()
    if gaps.empty or math.isnan((gap := jackknife(gaps))["se"]):
        yield f"Whether they differ cannot be told from fewer than {FEWEST_SEEDS} seeds."
    elif gap["mean"] > gap["se"] * stdtrit(
        gap["seeds"] - 1, 1 - 0.025 / math.comb(len(ordered), 2)
    ):
        yield "That gap is more than the luck of the seeds."
    else:
        picked = f", which is the widest among {len(ordered)} rows," * (len(ordered) > 2)
        yield f"{gap['seeds']} seeds cannot tell that gap{picked} from luck."


def pair_in_words(row: Row, style: Style) -> str:
    """Name the two models of a summary's row, and its task if it has one."""
    a, b = (style.name("model", row[side]) for side in "ab")
    pair = f"two seeds of {a}" if row["a"] == row["b"] else f"{a} against {b}"
    return f"{pair} (task {style.name('task', row['task'])})" if row["task"] else pair


def of_pairs(study: StudyResults, style: Style) -> Iterator[str]:
    """Yield the finding of a study that compares pairs of models."""
    rows, keys = as_printed(study.rows), ["a", "b", "task", "measure"]
    if len(summary := leading_measure(study, summarise(rows, keys))):
        subject = style.measure(summary["measure"].iloc[0]).text
        yield from describe_range(subject, summary, lambda row: pair_in_words(row, style))
        yield from describe_significance(rows, summary, keys)


def _ascending(summary: pd.DataFrame) -> list[Row]:
    return summary.dropna(subset="mean").sort_values("mean", kind="stable").to_dict("records")
