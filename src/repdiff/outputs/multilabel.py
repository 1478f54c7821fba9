"""Classifiers of independent labels, of which a sample can have several or none."""

from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.measures import intervals
from repdiff.measures.predictions import Terms, correctness_terms
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.class_labels import find_columns
from repdiff.outputs.classes import Classes, ClassNames, match_classes, match_label_columns
from repdiff.outputs.decisions import CORRECTNESS, summarise_labelled
from repdiff.outputs.kind import (
    LEVEL,
    AlignedOutputs,
    Answers,
    Note,
    OutputKind,
    OutputMeasure,
    Summary,
    Targets,
    join_terms,
)
from repdiff.outputs.probabilities import as_label_probabilities
from repdiff.outputs.scales import find_scales
from repdiff.readers.label_sets import split_sets
from repdiff.readers.labels import open_label_values, open_labels
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.scores import open_label_scores
from repdiff.readers.source import Source
from repdiff.rows import Rows, spans
from repdiff.samples.dataset import Dataset

_NO_LABELS = "(none)"


class MultilabelKind(OutputKind):
    """A sample has each label whose probability is above one half. Its decision is that set.

    A target is a row of booleans, which is masked if the sample's labels are unknown.
    """

    measures = {
        "disagreement": OutputMeasure("share of samples in which a label changed", (0, 1), "lower"),
        "label_disagreement": OutputMeasure("share of all labels that changed", (0, 1), "lower"),
    } | CORRECTNESS
    decisions = "sets of labels"
    heads_read = (ModelHead.VALUES,)
    reads_scores = True

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        _check_predicted_sets(old, new)
        widths = {int(np.prod(model.output_shape or ())) for model in (old, new)}
        # The name of a single label's column says nothing of its direction.
        models = [replace(x, classes=None) if widths == {1} else x for x in (old, new)]
        self.classes = match_classes(*models)
        if len(widths) > 1:
            raise InputError(
                f"{old.name} and {new.name} give 1 and 2 scores for each sample, so their labels "
                'differ. If they choose between two classes, pass kind="classifier".'
            )
        if widths == {1}:
            names = old.classes or new.classes
            named_by = [ClassNames(names, declared=True)] if names else []
            self.classes = Classes(1, names, np.arange(1), named_by)

    @classmethod
    def open_saved(cls, given: Any, name: str) -> Source:
        return open_label_scores(given, name)

    @property
    def reorders(self) -> bool:
        return self.classes.reordered

    def open_labels(self, given: Any, count: int | None) -> Source:
        """Take a column of 0 and 1 for each label, or the list of each sample's labels."""
        raw, width = open_label_values(given, "labels", count), self.classes.count
        values = np.asarray(raw.values)
        known = {x for names in self.classes.named_by for x in (*names.names, *names.plain[-1])}
        if values.ndim == 1 and (sets := split_sets(values, known)) is not None:
            raw, values = replace(raw, values=sets), sets
        if width == 1 and values.dtype.kind in "biuf" and values.size == len(values):
            # Readers take one column for classes, so the opposite label stands beside it.
            raw = replace(raw, values=np.column_stack([values, 1.0 - values]), columns=None)
            (found,) = open_labels([(raw, raw.name, count)], several=True)
            return replace(found, values=found.values[:, :1])
        (found,) = open_labels([(raw, raw.name, count)], several=True)
        marks = np.asanyarray(found.values)
        if found.columns is raw.columns:
            columns = self._match_columns(found, marks.shape[1])
        else:
            # Lists of numbers have been given columns that are named by those numbers.
            listed = np.array(found.columns)
            numbered = np.char.isdecimal(listed).all()
            columns = find_columns(
                found.name, listed.astype(int) if numbered else listed, self.classes
            )
        matrix = np.ma.zeros((len(marks), width), bool)
        matrix[:, columns] = marks
        matrix[unlabelled(marks)] = np.ma.masked
        return replace(found, values=matrix, columns=None)

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        if labels.shape[1:] != (self.classes.count,):
            raise InputError(f"{name} has one class for each sample, and not a set of labels.")
        return Targets(labels)

    def labels_in_batch(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        fits = values.shape[1:] == (self.classes.count,) and np.isin(values, (0, 1)).all()
        return values.astype(bool) if fits else None

    def align(self, old: Rows, new: Rows) -> AlignedOutputs:
        told = [self.old.scores, self.new.scores]
        before, after = find_scales([old, new], told, independent=True)
        return AlignedOutputs(
            as_label_probabilities(old, before),
            as_label_probabilities(new, after, self.classes.order),
            alike=not self.reorders and before.is_like(after),
            notes=(Note("classes_reordered"),) if self.reorders else (),
        )

    def terms(self, old: Rows, new: Rows, targets: Targets | None) -> Terms:
        blocks = ((old.read(*span), new.read(*span)) for span in spans(old.count, old.width))
        terms = join_terms(
            [{"old": p > 0.5, "new": q > 0.5, "change": abs(q - p).mean(axis=1)} for p, q in blocks]
        )
        changed = (terms["old"] != terms["new"]).sum(axis=1)
        terms |= {"labels_changed": changed, "disagreement": changed > 0}
        if targets is None:
            return terms
        truth, labelled = np.asarray(targets.values), ~unlabelled(targets.values)
        right = [(terms[side] == truth).all(axis=1) & labelled for side in ("old", "new")]
        return terms | correctness_terms(*right) | {"labelled": labelled}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        changed = terms["labels_changed"]
        units = np.arange(len(changed)) if groups is None else groups
        sizes = np.full(len(changed), self.classes.count)
        summary = {
            "disagreement": self.change_rate(terms, groups),
            "label_disagreement": intervals.share(changed, LEVEL, units, sizes),
        }
        return summary | summarise_labelled(terms, groups)

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        names = np.array(self.classes.names or np.arange(self.classes.count), str)

        def spell(rows: np.ndarray) -> np.ndarray:
            return np.array([", ".join(names[row]) or _NO_LABELS for row in rows], object)

        label = None
        if targets is not None:
            label = np.where(terms["labelled"], spell(np.asarray(targets.values)), np.array(None))
        return Answers(spell(terms["old"]), spell(terms["new"]), label)

    def _match_columns(self, labels: Source, width: int) -> np.ndarray:
        """Find the output for each column of a matrix."""
        if width != self.classes.count:
            raise InputError(
                f"{labels.name} has {width} columns, and the models have {self.classes.count} "
                "labels. Give a column of 0 and 1 for each label, or each sample's labels as a set."
            )
        if self.old.predicted and self.old.kind is None and not labels.columns:
            raise InputError(
                f"The columns of {labels.name} have no names, and predicted sets have no order. "
                "Name the columns, or give each sample's labels as a set of names."
            )
        return np.argsort(match_label_columns(self.classes, labels))


def _check_predicted_sets(old: ModelInfo, new: ModelInfo) -> None:
    """Saved sets show only the labels that were predicted, and in no order of the model's."""
    for model, other in ((old, new), (new, old)):
        saved_sets = model.predicted and model.predicted == model.classes
        if saved_sets and len(model.classes or ()) != len(other.classes or ()):
            raise InputError(
                f"{model.name} predicts {len(model.classes or ())} different labels, and "
                f"{other.name} names {len(other.classes or ())}. Save both with a named column for "
                "each label, as from scikit-learn's MultiLabelBinarizer(classes=...)."
            )
