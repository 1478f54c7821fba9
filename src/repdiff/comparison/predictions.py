"""Measures between two classifiers' probabilities, as single numbers without intervals."""

from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.comparison.records import describe_saved_outputs
from repdiff.errors import InputError, check_choice
from repdiff.measures.duplicates import find_duplicates, groups_for_tests
from repdiff.measures.predictions import Terms, labelled_rows, measure_terms
from repdiff.measures.registry import WITH_TRUTH
from repdiff.measures.sweep import Settings
from repdiff.outputs.classifier import ClassifierKind, warn_if_kl_infinite
from repdiff.outputs.decisions import summarise_correctness
from repdiff.outputs.scales import SCALES, find_scales
from repdiff.readers.paired_columns import refuse_shared_strays
from repdiff.readers.scores import open_scores
from repdiff.readers.source import Source
from repdiff.rows import Rows
from repdiff.samples.join import ReadOptions, choose_reference, join_rows, join_values
from repdiff.samples.metadata import open_classes


def compare_probabilities(
    p: Any, q: Any, y: Any, settings: Settings, scores: str | None = None
) -> dict[str, float]:
    """Open and match the probabilities of an old and a new model and any labels, and measure."""
    if y is None and (lacking := [name for name in settings if name in WITH_TRUTH]):
        raise InputError(f"{lacking[0]} needs the true classes. Pass them as y.")
    if scores is not None:
        check_choice("scores", scores, SCALES)
    old, new = _open_probabilities(p, "p"), _open_probabilities(q, "q")
    refuse_shared_strays(old, new, classes=True)
    kind = ClassifierKind(*(replace(describe_saved_outputs(x), scores=scores) for x in (old, new)))
    (first, second), _ = join_rows({"p": old, "q": new}, ReadOptions())
    if scores is None:
        _refuse_logits(first, second)
    outputs = kind.align(first, second)
    targets = None
    if y is not None:
        reference = choose_reference([old, new])
        labels = open_classes(y, "y", reference.count)
        targets = kind.read_labels(labels.name, join_values(reference, labels, [old, new]))
    terms = kind.terms(outputs.old, outputs.new, targets)
    if "kl" in settings:
        warn_if_kl_infinite(terms, old.name, new.name)
    groups = None
    if targets is not None and "mcnemar_p" in settings:
        duplicates = find_duplicates([first, second], fewest=1)
        groups = groups_for_tests(duplicates, targets.values, terms["disagreement"] > 0)
    return measure_predictions(terms, kind.classes.count, settings, groups)


def measure_predictions(
    terms: Terms, classes: int, settings: Settings, groups: np.ndarray | None = None
) -> dict[str, float]:
    """Compute the measures in `settings`. Rows without a label count where none is needed.

    With `groups`, `mcnemar_p` is the test over groups, as in a comparison's summary.
    """
    labelled = labelled_rows(terms) if "labelled" in terms else {}
    values = {
        name: measure_terms(name, labelled if name in WITH_TRUTH else terms, classes, options)
        for name, options in settings.items()
    }
    if groups is not None and "mcnemar_p" in values:
        summary = summarise_correctness(labelled, groups[terms["labelled"]])
        values["mcnemar_p"] = summary["mcnemar_p"].value
    return values


def _refuse_logits(*sides: Rows) -> None:
    """The caller has promised probabilities, so anything else may be the wrong array."""
    for rows, scale in zip(sides, find_scales(sides, [None, None]), strict=True):
        if scale.total is None:
            first = rows.read(0, 1)
            raise InputError(
                f"Row {rows.origin(0)} of {rows.name} sums to {first.sum():.3g}, and most others "
                "hold no probabilities either. If these are logits or log-probabilities, pass "
                'scores="logits" to take their softmax.'
            )


def _open_probabilities(given: Any, name: str) -> Source:
    source = open_scores(given, name)
    if len(shape := source.values.shape) != 2 or shape[1] < 2:
        raise InputError(
            f"{source.name} has the shape {shape}, but needs a row for each sample and a "
            "column for each class. For two classes, pass np.column_stack([1 - p, p]). For "
            'predicted classes, use repdiff.diff with kind="classifier".'
        )
    return source
