"""Classifiers, which choose one class for each sample and are compared by their probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import warn
from repdiff.measures.predictions import Terms, class_terms, decision_terms
from repdiff.models.model import ModelInfo
from repdiff.outputs.class_labels import (
    distinct_labels,
    find_columns,
    from_one_hot,
    names_for_single,
    names_from_folders,
    opposite_singles,
    with_names,
)
from repdiff.outputs.classes import check_order_of_folders, match_classes
from repdiff.outputs.decisions import (
    AGREEMENT,
    CORRECTNESS,
    summarise_agreement,
    summarise_labelled,
)
from repdiff.outputs.examples import Example
from repdiff.outputs.kind import (
    AlignedOutputs,
    Answers,
    Note,
    OutputKind,
    Summary,
    Targets,
    join_terms,
)
from repdiff.outputs.predicted import (
    label_predictions,
    match_predictions,
)
from repdiff.outputs.probabilities import as_probabilities
from repdiff.outputs.scales import check_scale, find_scales
from repdiff.readers.labels import open_label_values
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.scores import open_scores
from repdiff.readers.source import Source
from repdiff.rows import Rows, as_rows
from repdiff.samples.dataset import Dataset


class ClassifierKind(OutputKind):
    """A decision is the most likely class. A target is the column of the true class, or −1.

    Attributes:
        predicted: by side, the classes of those that saved only their decisions.
    """

    measures = AGREEMENT | CORRECTNESS
    reads_scores = True

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        self.classes, self.predicted = match_predictions(old, new) or (match_classes(old, new), {})
        self._infos = {"old": old, "new": new}

    def lacking(self) -> tuple[str, ...]:
        return ("kl", "js") if self.predicted else ()

    @classmethod
    def open_saved(cls, given: Any, name: str) -> Source:
        return open_scores(given, name)

    def check_saved(self, side: str, source: Source) -> None:
        if side not in self.predicted:
            rows = pooled_rows(source.name, source.values, source.eps, pool="flatten")
            check_scale(rows, self._infos[side].scores)

    def check_folders(self, folders: np.ndarray) -> None:
        if folders.dtype.kind == "U" and not self.predicted:
            check_order_of_folders(self.old, self.new, distinct_labels(folders)[1])

    def open_labels(self, given: Any, count: int | None) -> Source:
        labels = open_label_values(given, "labels", count, "labels")
        return super().open_labels(from_one_hot(labels, self.classes), count)

    @property
    def reorders(self) -> bool:
        return self.classes.reordered

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        classes = self.classes
        named = names_for_single(classes, distinct_labels(labels)[1]) if classes.singles else None
        lent = named or (names_from_folders(classes, labels) if from_data else None)
        classes = with_names(classes, lent)
        if len(self.predicted) < 2:
            notes = (Note("classes_from_folders"),) if lent and not named else ()
            return Targets(find_columns(name, labels, classes), lent, notes)
        return Targets(*label_predictions(name, labels, classes.names or ()))

    def labels_in_batch(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        """Losses also take classes as real numbers, as a column or as one-hot rows."""
        count = self.classes.count
        if values.shape[1:] == (count,):
            one_hot = np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()
            return values.argmax(axis=1) if one_hot else None
        fits = values.shape[1:] == (1,) or (values.ndim == 1 and values.dtype.kind == "f")
        return values.ravel().astype(int) if fits and np.isin(values, range(count)).all() else None

    def align(self, old: Rows, new: Rows) -> AlignedOutputs:
        if self.predicted:
            names = " and ".join(self._infos[side].name for side in self.predicted)
            notes = (Note("predicted_classes", (names,)),)
            old, new = self._decide("old", old), self._decide("new", new)
            return AlignedOutputs(old, new, notes=notes, decided=True)
        before, after = find_scales([old, new], [self.old.scores, self.new.scores])
        reordered = self.classes.reordered
        return AlignedOutputs(
            as_probabilities(old, before),
            as_probabilities(new, after, self.classes.order if reordered else None),
            alike=not reordered and before.is_like(after) and old.width == new.width,
            notes=(Note("classes_reordered"),) if reordered else (),
        )

    def _decide(self, side: str, rows: Rows) -> Rows:
        """Reduce a side to its decisions, which are all that both sides have."""
        if side in self.predicted:
            decisions = self.predicted[side].decisions(rows)
        else:
            (scale,) = find_scales([rows], [self._infos[side].scores])
            blocks = as_probabilities(rows, scale).blocks()
            decisions = np.concatenate([block.decisions for block in blocks])
        return as_rows(decisions, rows.name)

    def terms(self, old: Any, new: Any, targets: Targets | None) -> Terms:
        if self.predicted:
            before, after = (rows.read(0, rows.count)[:, 0] for rows in (old, new))
            return decision_terms(before, after, targets.values if targets else None)
        batches, start = [], 0
        for p, q in zip(old.blocks(), new.blocks(), strict=True):
            stop = start + len(p.decisions)
            truth = None if targets is None else targets.values[start:stop]
            decisions, logs = (p.decisions, q.decisions), (p.logs, q.logs)
            batches.append(class_terms(p.probabilities, q.probabilities, truth, decisions, logs))
            start = stop
        terms = join_terms(batches)
        if self._may_score_opposite_classes() and terms["disagreement"].mean() > 0.5:
            raise opposite_singles(self.classes)
        return terms

    def _may_score_opposite_classes(self) -> bool:
        """By their names, prob_a and prob_b may be of two classes or of two models."""
        singles = [single for single, _ in self.classes.singles]
        if self.classes.named_by or self.classes.reordered:
            return False
        if len(subjects := [x.subject for x in singles if x.subject]) == 2:
            return subjects[0] != subjects[1]
        return any(x.claims_a_class and not x.subject[0].isdecimal() for x in singles)

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        if not self.predicted:
            warn_if_kl_infinite(terms, "the old one", "the new model")
        summary = summarise_agreement(terms, groups)
        return summary | summarise_labelled(terms, groups)

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        given = (targets and targets.class_names) or self.classes.names
        names = pd.Index(given).to_numpy() if given else np.arange(self.classes.count)
        old, new, categories = names[terms["old"]], names[terms["new"]], pd.unique(names)
        if targets is None:
            return Answers(old, new, slices={"old class": pd.Categorical(old, categories)})
        truth = targets.values
        # The column −1, of a sample without a label, picks the None at the end.
        label = names[truth] if (truth >= 0).all() else np.array([*names.tolist(), None])[truth]
        return Answers(old, new, label, {"class": pd.Categorical(label, categories)})

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = super().example(terms, answers, data, place)
        if self.predicted:
            return plain
        return replace(
            plain,
            old=replace(plain.old, probability=float(terms["confidence_old"][place])),
            new=replace(plain.new, probability=float(terms["confidence_new"][place])),
        )


def warn_if_kl_infinite(terms: Terms, old: str, new: str) -> None:
    """Say why `kl` is infinite, if it is, calling the models `old` and `new`."""
    if count := np.isinf(terms["kl"]).sum():
        warn(
            f"kl is infinite, since in {count:,} row(s) {new} gives the probability 0 to a class "
            f"that {old} does not. Rounding does that too: compare the logits, or use js."
        )
