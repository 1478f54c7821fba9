"""Embeddings, which are compared by each sample's nearest neighbours."""

from dataclasses import replace

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.neighbours import nearest_by_cosine, share_kept
from repdiff.measures.points import points
from repdiff.measures.predictions import Terms
from repdiff.measures.registry import MEASURES
from repdiff.measures.representation import Representation, check_varies
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.classes import check_order_of_features
from repdiff.outputs.decisions import CORRECTNESS
from repdiff.outputs.examples import Answer, Example, Neighbour, previews
from repdiff.outputs.kind import LEVEL, Answers, OutputKind, OutputMeasure, Summary, Targets
from repdiff.readers.missing_labels import unlabelled
from repdiff.rows import Rows, subset
from repdiff.samples.dataset import Dataset

NEIGHBOURS = 10
_NEIGHBOURS_SHOWN = 4

_GEOMETRY = {
    "mutual_knn": OutputMeasure(
        f"share of the {NEIGHBOURS} nearest neighbours that stay", (0, 1), "higher"
    ),
    "cka_debiased": OutputMeasure("similarity of the two geometries", (-1, 1), "higher"),
    "cosine": OutputMeasure("mean cosine of a sample's two embeddings", (-1, 1), "higher"),
}
_HEADS = {
    name: OutputMeasure(meaning, (lowest, 1), "lower", needs_labels=True)
    for name, meaning, lowest in (
        ("td_cls", "share on which refitted heads disagree", 0),
        ("td_excess", "the part of that beyond the sampling noise of training rows", -1),
        ("td_kept", "share that changes if the old head is kept", 0),
        ("td_aligned", "the same, after a linear map", 0),
    )
}


class EmbeddingKind(OutputKind):
    """A decision is a sample's nearest neighbour by cosine."""

    measures = _GEOMETRY | _HEADS | CORRECTNESS
    decisions = "nearest neighbours"
    head = ModelHead.NONE

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        super().__init__(old, new)
        columns = [list(model.classes or ()) for model in (old, new) if model.kind is None]
        if len(columns) == 2 and columns[0] != columns[1] and {*columns[0]} == {*columns[1]}:
            raise InputError(
                "The two tables have their columns in different orders, so features would meet the "
                "wrong ones. Give both the same order."
            )
        check_order_of_features(old, new)

    def lacking(self) -> tuple[str, ...]:
        # Of an output with more axes, only its pooling shows which is the width.
        old, new = self.old.output_shape or (), self.new.output_shape or ()
        return ("cosine", "td_kept") if len(old) == len(new) == 1 and old != new else ()

    def check_count(self, samples: int) -> None:
        most = MEASURES["mutual_knn"].row_limit({})
        if not NEIGHBOURS < samples <= most:
            raise InputError(
                f"Embeddings are compared by the {NEIGHBOURS} nearest neighbours among "
                f"{NEIGHBOURS + 1} to {most:,} samples, and there are {samples:,}. Give more, or "
                "draw fewer with rows=."
            )

    def terms(
        self, old: Rows, new: Rows, targets: Targets | None, duplicates: np.ndarray | None = None
    ) -> Terms:
        """A sample's `duplicates`, from `find_duplicates`, share its neighbours and are none."""
        for rows in (old, new):
            check_varies(Representation(rows))
        firsts = np.arange(old.count) if duplicates is None else duplicates
        distinct, own = np.unique(firsts, return_inverse=True)
        if len(distinct) <= NEIGHBOURS:
            raise InputError(
                f"The {old.count:,} samples are duplicates of only {len(distinct)}, and embeddings "
                f"are compared by the {NEIGHBOURS} nearest neighbours. Give more different samples."
            )
        before, after = (
            distinct[nearest_by_cosine(Representation(subset(rows, distinct)), NEIGHBOURS)][own]
            for rows in (old, new)
        )
        unit = points(old, "cosine")
        kept = share_kept(unit, firsts, before, after)
        terms = {
            "neighbours_old": before,
            "neighbours_new": after,
            "kept": kept,
            "change": 1 - kept,
            "disagreement": share_kept(unit, firsts, before[:, :1], after[:, :1]) < 1,
        }
        if old.width == new.width:
            terms["cosine_distance"] = np.square(unit - points(new, "cosine")).sum(axis=1) / 2
        return terms

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        lists = [terms["neighbours_old"], terms["neighbours_new"]]
        summary = {"mutual_knn": intervals.among_neighbours(terms["kept"], lists, LEVEL, groups)}
        if "cosine_distance" in terms:
            gap = intervals.positive_mean(terms["cosine_distance"], LEVEL, groups)
            summary["cosine"] = Estimate(1 - gap.value, max(-1, 1 - gap.high), 1 - gap.low)
        return summary

    def change_rate(self, terms: Terms, groups: np.ndarray | None) -> Estimate:
        nearest = [terms["neighbours_old"][:, :1], terms["neighbours_new"][:, :1]]
        return intervals.among_neighbours(terms["disagreement"], nearest, LEVEL, groups)

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        before, after = terms["neighbours_old"][:, 0], terms["neighbours_new"][:, 0]
        old, new = data.ids[before], data.ids[np.where(terms["disagreement"], after, before)]
        if targets is None:
            return Answers(old, new)
        labels = np.asarray(targets.values, object)
        label = np.where(unlabelled(targets.values), np.array(None), labels)
        return Answers(old, new, label.tolist(), {"class": pd.Categorical(label.tolist())})

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        def answer(own: np.ndarray, other: np.ndarray) -> Answer:
            nearest = own[:_NEIGHBOURS_SHOWN]
            shared = np.isin(nearest, other).tolist()
            neighbours = list(map(Neighbour, previews(data, nearest.tolist()), shared))
            return Answer(neighbours[0].sample.id, neighbours=neighbours)

        before, after = terms["neighbours_old"][place], terms["neighbours_new"][place]
        plain = super().example(terms, answers, data, place)
        return replace(plain, old=answer(before, after), new=answer(after, before))
