"""The verdict on a comparison, in sentences.

Each sentence is chosen by the measures that the comparison has, and never by its kind. So a new
kind of output gets every sentence that applies to it.
"""

from collections.abc import Iterator

import pandas as pd

from repdiff.comparison.layers import SIMILARITY
from repdiff.comparison.result import Comparison, DataSummary
from repdiff.extraction.names import OUTPUT
from repdiff.outputs.embedding import NEIGHBOURS
from repdiff.outputs.examples import Answer, Example
from repdiff.outputs.kind import LEVEL
from repdiff.report.numbers import format_percent, format_share

_SLICES_NAMED = 3
_NOTES = {
    "borrowed_preprocessing": "{} uses the preprocessing of {}.",
    "vocabularies_differ": (
        "The vocabularies differ, so the models are compared as embeddings of each text."
    ),
    "classes_from_folders": "The outputs were taken to follow the class folders in sorted order.",
    "classes_reordered": "The models list their classes in different orders, matched by name.",
    "held_out": "The heads were fitted on {:,} samples and compared on {:,} (test share {}).",
}


def write_verdict(found: Comparison) -> list[str]:
    """Say how much changed, whether for the worse, from which layer on, and in which slices."""
    return [
        _describe_changes(found),
        *_describe_neighbours(found.summary),
        *_describe_heads(found.summary),
        *_judge(found),
        *_describe_perplexity(found.summary),
        *_describe_kept_head(found.summary),
        _describe_drift(found),
        *describe_slices(found.slices, found.decisions.rate.value),
    ]


def write_notes(found: Comparison) -> list[str]:
    """Say which choices were made for the user."""
    sentences = (_NOTES[note.topic].format(*note.subjects) for note in found.notes)
    return [sentence[0].upper() + sentence[1:] for sentence in sentences]


def describe_data(data: DataSummary) -> str:
    name = "" if data.name is None else f"{data.name}, "
    groups = "" if data.groups is None else f" in {data.groups:,} groups"
    return f"{name}{data.samples:,} samples{groups}"


def describe_answers(example: Example) -> tuple[str, str, str | None]:
    """Write an example's old answer, its new answer and any label. Tokens get quotes."""
    spell = repr if example.tokens else str

    def describe(answer: Answer) -> str:
        if answer.neighbours:
            return f"next to {answer.value}"
        if answer.probability is None:
            return spell(answer.value)
        return f"{answer.value} ({100 * answer.probability:.1f} %)"

    label = None if example.label is None else spell(example.label)
    return describe(example.old), describe(example.new), label


def describe_slices(slices: pd.DataFrame, overall: float) -> list[str]:
    """Name the slices whose whole interval lies above the `overall` rate of changes."""
    if len(slices) < 2 or not overall:
        return []
    hit = slices[slices["low"] > overall].sort_values("low", ascending=False, kind="stable")
    if hit.empty:
        return ["No class or slice is hit harder than the rest, beyond chance."]
    named = [
        f"{row.slice} {row.value} ({format_percent(row.disagreement)})"
        for row in hit[:_SLICES_NAMED].itertuples()
    ]
    more = f", and {len(hit) - _SLICES_NAMED:,} more" if len(hit) > _SLICES_NAMED else ""
    return [f"Hit hardest, beyond chance: {', '.join(named)}{more}."]


def _describe_changes(found: Comparison) -> str:
    name, changed, total, rate = found.decisions
    if not changed:
        return (
            f"None of the {total:,} {name} changed. On more data of this kind, up to "
            f"{format_percent(rate.high)} might."
        )
    share = format_share(rate.value, rate.low, rate.high)
    return f"{changed:,} of {total:,} {name} changed: {share}."


def _describe_neighbours(summary: pd.DataFrame) -> Iterator[str]:
    if "mutual_knn" in summary.index:
        staying = format_percent(summary.loc["mutual_knn", "value"])
        yield f"Of a sample's {NEIGHBOURS} nearest, {staying} stay."


def _describe_heads(summary: pd.DataFrame) -> Iterator[str]:
    if "td_cls" not in summary.index:
        return
    share = format_share(*summary.loc["td_cls"])
    yield f"Heads that are fitted on each disagree on {share} of held-out samples."
    if "td_excess" in summary.index and summary.loc["td_cls", "value"]:
        more = "more" if summary.loc["td_excess", "low"] > 0 else "not clearly more"
        yield f"That is {more} than the luck of their training rows."


def _judge(found: Comparison) -> Iterator[str]:
    """Call the change better or worse by McNemar's test, or by its form for groups."""
    values = found.summary["value"]
    if found.flips is None:
        if found.decisions.changed and not found.data.labelled:
            subject = "that" if "mutual_knn" in values else "they"
            yield f"Without labels, {subject} cannot be called better or worse."
        return
    subject = "The new head" if "td_cls" in values else "The new model"
    (lost, gained), p = found.flips, values["mcnemar_p"]
    old, new = format_percent(values["accuracy_old"]), format_percent(values["accuracy_new"])
    if not lost + gained:
        yield f"{subject} is right and wrong on the same samples, with an accuracy of {new}."
        return
    judgement = "is not better or worse beyond chance"
    if p < 1 - LEVEL:
        judgement = f"is {'better' if gained > lost else 'worse'}, beyond chance"
    yield (
        f"{subject} {judgement} ({'p < 0.0001' if p < 1e-4 else f'p = {p:.2g}'}): {lost:,} "
        f"answer{'' if lost == 1 else 's'} went wrong and {gained:,} went right, and accuracy goes "
        f"from {old} to {new}."
    )


def _describe_perplexity(summary: pd.DataFrame) -> Iterator[str]:
    if "perplexity_old" in summary.index:
        old, new = summary.loc[["perplexity_old", "perplexity_new"], "value"]
        yield f"Perplexity goes from {old:,.2f} to {new:,.2f}."


def _describe_kept_head(summary: pd.DataFrame) -> Iterator[str]:
    ways = {"td_kept": "as they are", "td_aligned": "after a linear map"}
    shares = [
        f"{format_percent(summary.loc[name, 'value'])} {how}"
        for name, how in ways.items()
        if name in summary.index
    ]
    if shares:
        yield f"Given the new embeddings, the old head changes {', and '.join(shares)}."


def _describe_drift(found: Comparison) -> str:
    pairs, first = found.layers[found.layers["measure"] == SIMILARITY], found.first_drift
    if not found.layers_paired:
        old, new = pairs["layer_old"].nunique(), pairs["layer_new"].nunique()
        if min(old, new) == 1:
            side = "new" if new == 1 else "old"
            return f"Only one layer of the {side} model was read, so no drift is traced."
        return (
            f"The models differ in depth ({old} and {new} layers), so none is the first to drift."
        )
    names = pairs["layer_old"].tolist()
    if names == [OUTPUT]:
        return f"The outputs differ by {'no more' if first is None else 'more'} than rounding."
    if first is None:
        return f"None of the {len(names)} layers differs by more than rounding."
    return f"The drift begins at {first}, layer {names.index(first) + 1} of {len(names)}."
