"""What a change of embeddings does to neighbours, to stored vectors and to heads."""

from collections.abc import Iterator, Sequence

import pandas as pd

from repdiff.comparison.stored_vectors import StoredVectors
from repdiff.outputs.embedding import NEIGHBOURS
from repdiff.report.numbers import format_percent, format_share

_ENOUGH_OVERLAP, _SAME_LENGTH = 0.9, 0.02


def describe_neighbours(summary: pd.DataFrame) -> Iterator[str]:
    if "mutual_knn" in summary.index:
        staying = format_percent(summary.loc["mutual_knn", "value"])
        yield f"Of a sample's {NEIGHBOURS} nearest, {staying} stay."


def describe_stored_vectors(
    stored: StoredVectors | None, untested: Sequence[str] = ()
) -> Iterator[str]:
    """`untested` names what the models declare differently, and the comparison did not use."""
    if stored is None:
        return
    old, new = stored.widths
    found = (
        f"among them, a sample's new vector finds {format_percent(stored.overlap)} of the "
        f"{stored.k} nearest that its old one finds"
    )
    if old != new:
        yield f"Embed your stored vectors again: they have {old:,} features, and new ones {new:,}."
    elif stored.overlap < _ENOUGH_OVERLAP:
        yield f"Embed your stored vectors again: {found}."
    elif stored.length_change > _SAME_LENGTH:
        yield (
            "Embed your stored vectors again, unless you search them by cosine: their lengths "
            f"change by {format_percent(stored.length_change)} on average."
        )
    elif untested:
        yield f"Test the models' {' and '.join(untested)} before you keep stored vectors: {found}."
    else:
        yield f"Your stored vectors can be kept: {found}."


def describe_heads(summary: pd.DataFrame) -> Iterator[str]:
    if "td_cls" not in summary.index:
        return
    share = format_share(*summary.loc["td_cls"])
    yield f"Heads that are fitted on each disagree on {share} of held-out samples."
    if "td_excess" in summary.index and summary.loc["td_cls", "value"]:
        more = "more" if summary.loc["td_excess", "low"] > 0 else "not clearly more"
        yield f"That is {more} than the sampling noise of their training rows."


def describe_kept_head(summary: pd.DataFrame) -> Iterator[str]:
    """Advise a refit if a kept head changes significantly more often than a refitted one."""
    if "td_cls" not in summary.index:
        return
    values = summary["value"]
    kept, aligned = values.get("td_kept"), values.get("td_aligned")
    if kept is None:
        yield "Refit your classifier: it cannot take the new embeddings, which have another width."
        if aligned is not None:
            yield f"After a linear map, {format_percent(aligned)} of its predictions change."
        return
    changes = f"on the new embeddings, {format_percent(kept)} of its predictions change"
    refit = summary.loc["td_kept", "low"] > values["td_cls"]
    yield (
        f"Refit your classifier: {changes}."
        if refit
        else f"If you keep your classifier, {changes}."
    )
    if aligned is not None and aligned < kept:
        yield f"A linear map cuts that to {format_percent(aligned)}."
