"""Classifiers, which choose one class for each sample and are compared by their probabilities."""

from dataclasses import replace

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.measures.predictions import Terms, class_terms, labelled_rows
from repdiff.models.model import ModelInfo
from repdiff.outputs.classes import find_columns, match_classes, names_from_folders
from repdiff.outputs.decisions import (
    AGREEMENT,
    CORRECTNESS,
    summarise_agreement,
    summarise_correctness,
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
from repdiff.outputs.probabilities import ClassRows, as_probabilities
from repdiff.outputs.scales import find_scales
from repdiff.rows import Rows
from repdiff.samples.dataset import Dataset


class ClassifierKind(OutputKind):
    """A decision is the most likely class. A target is the column of the true class, or −1."""

    measures = AGREEMENT | CORRECTNESS
    reads_scores = True

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        self.classes = match_classes(old, new)

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        lent = names_from_folders(self.classes, labels) if from_data else None
        columns = find_columns(
            name, labels, replace(self.classes, names=lent or self.classes.names)
        )
        return Targets(columns, lent, (Note("classes_from_folders"),) if lent else ())

    def align(self, old: Rows, new: Rows) -> AlignedOutputs:
        before, after = find_scales([old, new], [self.old.scores, self.new.scores])
        reordered = self.classes.reordered
        return AlignedOutputs(
            as_probabilities(old, before),
            as_probabilities(new, after, self.classes.order if reordered else None),
            alike=not reordered and before.is_like(after) and old.width == new.width,
            notes=(Note("classes_reordered"),) if reordered else (),
        )

    def terms(self, old: ClassRows, new: ClassRows, targets: Targets | None) -> Terms:
        batches, start = [], 0
        for p, q in zip(old.blocks(), new.blocks(), strict=True):
            stop = start + len(p.decisions)
            truth = None if targets is None else targets.values[start:stop]
            decisions, logs = (p.decisions, q.decisions), (p.logs, q.logs)
            batches.append(class_terms(p.probabilities, q.probabilities, truth, decisions, logs))
            start = stop
        return join_terms(batches)

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        warn_if_kl_infinite(terms, "the old one", "the new model")
        summary = summarise_agreement(terms, groups)
        if "labelled" not in terms:
            return summary
        if terms["labelled"].sum() < 2:
            raise InputError("Fewer than two samples have a label. Give more, or leave labels out.")
        labelled_groups = None if groups is None else groups[terms["labelled"]]
        return summary | summarise_correctness(labelled_rows(terms), labelled_groups)

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        given = (targets and targets.class_names) or self.classes.names
        names = np.array(given, object) if given else np.arange(self.classes.count)
        old, new, categories = names[terms["old"]], names[terms["new"]], pd.unique(names)
        if targets is None:
            return Answers(old, new, slices={"old class": pd.Categorical(old, categories)})
        truth = targets.values
        # The column −1, of a sample without a label, picks the None at the end.
        label = names[truth] if (truth >= 0).all() else np.array([*names.tolist(), None])[truth]
        return Answers(old, new, label, {"class": pd.Categorical(label, categories)})

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        plain = super().example(terms, answers, data, place)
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
            f"that {old} does not. Keep the logits or take their softmax in float64, or use js."
        )
