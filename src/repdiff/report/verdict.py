"""The verdict on a comparison, in sentences.

Each sentence is chosen by the measures that the comparison has, and never by its kind. So a new
kind of output gets every sentence that applies to it.
"""

from collections.abc import Iterator

import pandas as pd

from repdiff.comparison.result import Comparison, DataSummary
from repdiff.outputs.examples import Answer, Example
from repdiff.outputs.kind import LEVEL
from repdiff.report.numbers import format_percent, format_share
from repdiff.report.sentences.embedding import (
    describe_heads,
    describe_kept_head,
    describe_neighbours,
    describe_stored_vectors,
)
from repdiff.report.sentences.language import (
    LANGUAGE_NOTES,
    describe_language,
    describe_unshared,
    judges_language,
)
from repdiff.report.sentences.layers import describe_drift
from repdiff.report.sentences.regression import describe_values, judge_errors

_SLICES_NAMED = 3
_NOTES = {
    "borrowed_classes": "{} uses the class names of {}, in their order.",
    "borrowed_preprocessing": "{} uses the preprocessing of {}: its {}.",
    "plain_pixels": "{} got the images as {}, not normalised. The option pixels changes that.",
    "averaged": "{} declares no pooling, so its embedding is the mean of its tokens or pixels.",
    **LANGUAGE_NOTES,
    "head_left_out": "Only features are compared: the {} of {} was left out.",
    "outputs_left_out": "Only the output {} of {} is compared, and not {}.",
    "weights_left_out": "{} runs without these weights in its files, which are not compared: {}.",
    "activation": "The scores of {} went through the activation of {}, a {}.",
    "untested": "Not tested: the models differ in their {} ({}). To test that, {}.",
    "classes_from_folders": "The outputs were taken to follow the class folders in sorted order.",
    "classes_reordered": "The models list their classes in different orders, matched by name.",
    "columns_left_out": "These columns of {} are no outputs, and were left out: {}.",
    "predicted_classes": "The values of {} are predicted classes, so there is no kl or js.",
    "duplicate_neighbours": "Duplicates count as one among neighbours, which leaves {:,} of {:,}.",
    "duplicates": (
        "Intervals and tests count duplicate samples once, which leaves {:,} of {:,}. Other units "
        "can be given as groups."
    ),
    "held_out": "The heads were fitted on {:,} samples and compared on {:,} (test share {}).",
}


def write_verdict(found: Comparison) -> list[str]:
    """Say how much changed, whether for the worse, from which layer on, and in which slices."""
    untested = [str(note.subjects[0]) for note in found.notes if note.topic == "untested"]
    return [
        *(describe_unshared(found) or [_describe_changes(found)]),
        *describe_values(found.summary),
        *describe_neighbours(found.summary),
        *describe_stored_vectors(found.stored_vectors, untested),
        *describe_heads(found.summary),
        *_judge(found),
        *judge_errors(found.summary, found.decisions.changed > 0),
        *describe_language(found),
        *describe_kept_head(found.summary),
        *describe_drift(found),
        *_describe_slices_of(found),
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


def _describe_slices_of(found: Comparison) -> list[str]:
    """Slices count the outputs that changed. Real values may still have moved further in some."""
    overall = found.decisions.rate.value
    if "max_change" in found.summary.index and not (found.slices["low"] > overall).any():
        return []
    return describe_slices(found.slices, overall)


def _describe_changes(found: Comparison) -> str:
    name, changed, total, rate = found.decisions
    if not changed:
        return (
            f"None of the {total:,} {name} changed. On more data of this kind, up to "
            f"{format_percent(rate.high)} might."
        )
    share = format_share(rate.value, rate.low, rate.high)
    return f"{changed:,} of {total:,} {name} changed: {share}."


def _judge(found: Comparison) -> Iterator[str]:
    """Call the change better or worse by McNemar's test, or by its form for groups."""
    values = found.summary["value"]
    if judges_language(found.summary) and "td_cls" not in values:
        return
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
