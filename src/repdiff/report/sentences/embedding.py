"""What a change of embeddings does to neighbours and to heads."""

from collections.abc import Iterator

import pandas as pd

from repdiff.outputs.embedding import NEIGHBOURS
from repdiff.report.numbers import format_percent, format_share


def describe_neighbours(summary: pd.DataFrame) -> Iterator[str]:
    if "mutual_knn" in summary.index:
        staying = format_percent(summary.loc["mutual_knn", "value"])
        yield f"Of a sample's {NEIGHBOURS} nearest, {staying} stay."


def describe_heads(summary: pd.DataFrame) -> Iterator[str]:
    if "td_cls" not in summary.index:
        return
    share = format_share(*summary.loc["td_cls"])
    yield f"Heads that are fitted on each disagree on {share} of held-out samples."
    if "td_excess" in summary.index and summary.loc["td_cls", "value"]:
        more = "more" if summary.loc["td_excess", "low"] > 0 else "not clearly more"
        yield f"That is {more} than the luck of their training rows."


def describe_kept_head(summary: pd.DataFrame) -> Iterator[str]:
    ways = {"td_kept": "as they are", "td_aligned": "after a linear map"}
    shares = [
        f"{format_percent(summary.loc[name, 'value'])} {how}"
        for name, how in ways.items()
        if name in summary.index
    ]
    if shares:
        yield f"Given the new embeddings, the old head changes {', and '.join(shares)}."
