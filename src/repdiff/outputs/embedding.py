"""Two embeddings, by each sample's neighbours and by heads that are fitted on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from repdiff.comparison.heads import compare_heads_on
from repdiff.comparison.intervals import estimate_cka
from repdiff.errors import InputError
from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.neighbours import neighbour_lists
from repdiff.measures.pair import Pair
from repdiff.measures.points import points
from repdiff.measures.predictions import answer_terms
from repdiff.measures.registry import MEASURES
from repdiff.measures.representation import Representation, check_varies
from repdiff.outputs.decisions import (
    LABELLED,
    LEVEL,
    Findings,
    Summary,
    better_or_worse,
    how_many,
    of_answers,
    percent,
    within,
)
from repdiff.outputs.examples import Change, shown
from repdiff.readers.missing_labels import unlabelled
from repdiff.rows import Rows
from repdiff.samples.dataset import Dataset

UNLABELLED = ("mutual_knn", "cka_debiased", "cosine")
WITH_HEADS = ("td_cls", "td_excess", "td_kept", "td_aligned", *LABELLED)
_NEIGHBOURS, _LISTED = 10, 4
# Cosines that differ by less are a tie, as between copies of one text.
_TIE = 1e-6


def check_count(count: int) -> None:
    most = MEASURES["mutual_knn"].row_limit({})
    if not _NEIGHBOURS < count <= most:
        raise InputError(
            f"Embeddings are compared by the {_NEIGHBOURS} nearest neighbours among "
            f"{_NEIGHBOURS + 1} to {most:,} samples, and there are {count:,}. Give more, or draw "
            "fewer with rows=."
        )


def between_embeddings(
    old: Rows, new: Rows, labels: np.ndarray | None, groups: np.ndarray | None, data: Dataset
) -> Findings:
    check_count(old.count)
    pair = Pair(Representation(old), Representation(new))
    for side in (pair.a, pair.b):
        check_varies(side)
    before, after = neighbour_lists(pair, _NEIGHBOURS, "cosine", 0)
    kept = (before[:, :, None] == after[:, None, :]).sum(axis=(1, 2)) / _NEIGHBOURS
    alike = estimate_cka([pair.a, pair.b], LEVEL, 0, 0, groups)
    summary = {
        "mutual_knn": intervals.among_neighbours(kept, [before, after], LEVEL, groups),
        "cka_debiased": Estimate(alike.value, alike.low, alike.high),
    }
    unit = points(old, "cosine")
    if old.width == new.width:
        gaps = np.square(unit - points(new, "cosine")).sum(axis=1) / 2
        gap = intervals.positive_mean(gaps, LEVEL, groups)
        summary["cosine"] = Estimate(1 - gap.value, max(-1, 1 - gap.high), 1 - gap.low)
    changed = np.einsum("ij,ij->i", unit, unit[before[:, 0]] - unit[after[:, 0]]) > _TIE
    moved = intervals.among_neighbours(changed, [before[:, :1], after[:, :1]], LEVEL, groups)
    verdict = [
        how_many(int(changed.sum()), len(changed), "nearest neighbours", moved),
        f"Of a sample's {_NEIGHBOURS} nearest, {percent(summary['mutual_knn'].value)} stay.",
    ]
    ids, nearest = data.ids, np.where(changed, after[:, 0], before[:, 0])
    samples = pd.DataFrame({"change": 1 - kept, "old": ids[before[:, 0]], "new": ids[nearest]})
    classes = {}
    if labels is None:
        verdict += ["Without labels, that cannot be called better or worse."] * bool(changed.any())
    else:
        samples["label"] = np.where(unlabelled(labels), np.array(None), np.asarray(labels, object))
        samples = samples.infer_objects()
        classes = {"class": pd.Categorical(samples["label"])}
        found, sentences = _of_heads(old, new, replace(data, labels=labels))
        summary, verdict = summary | found, verdict + sentences

    def gallery(places: Sequence[int]) -> list[Change]:
        changes = []
        for at in places:
            lists = [side[at, :_LISTED] for side in (before, after)]
            every = np.concatenate([[at], *lists])
            sample, *others = shown(ids[every], data.inputs(every.tolist()))
            gone = np.concatenate([~np.isin(lists[0], after[at]), ~np.isin(lists[1], before[at])])
            others = [replace(x, marked=bool(flag)) for x, flag in zip(others, gone, strict=True)]
            label = None if labels is None or unlabelled(labels)[at] else str(labels[at])
            first, second = (f"next to {ids[each[0]]}" for each in lists)
            changes.append(Change(sample, first, second, label, others[:_LISTED], others[_LISTED:]))
        return changes

    return Findings(summary, verdict, samples, changed, groups, classes, gallery)


def _of_heads(old: Rows, new: Rows, data: Dataset) -> tuple[Summary, list[str]]:
    heads = compare_heads_on(old, new, data)
    found = heads.estimates
    said = [
        f"Heads that are fitted on each disagree on {within(found['td_cls'])} of held-out samples."
    ]
    if "td_excess" in found:
        luck = "more than" if found["td_excess"].low > 0 else "not clearly more than"
        said += [f"That is {luck} the luck of their training rows."] * bool(found["td_cls"].value)
    answers = answer_terms(heads.right_old, heads.right_new)
    scores = of_answers(answers, heads.groups)
    said.append(better_or_worse("The new head", answers, scores))
    ways = {"td_kept": "as they are", "td_aligned": "after a linear map"}
    if shares := [f"{percent(found[k].value)} {how}" for k, how in ways.items() if k in found]:
        said.append(f"Given the new embeddings, the old head changes {', and '.join(shares)}.")
    return found | scores, said
