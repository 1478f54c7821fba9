"""Two embeddings, by each sample's neighbours and by heads that are fitted on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from repdiff.comparison.diff.data import Data
from repdiff.comparison.diff.findings import (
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
from repdiff.comparison.heads import add_floor, fit_head
from repdiff.comparison.intervals import excess, of_features
from repdiff.comparison.transfers import aligned_with
from repdiff.errors import InputError, warn
from repdiff.measures import intervals
from repdiff.measures.discrepancy import label_differences
from repdiff.measures.heads import Head
from repdiff.measures.intervals import Estimate
from repdiff.measures.neighbours import neighbour_lists
from repdiff.measures.pair import Pair
from repdiff.measures.points import points
from repdiff.measures.predictions import answer_terms
from repdiff.measures.registry import MEASURES
from repdiff.measures.representation import Representation, check_varies
from repdiff.readers.missing_labels import unlabelled
from repdiff.report.gallery import Change, shown
from repdiff.rows import Rows, load, select
from repdiff.samples.holdout import held_groups, strata, stratified_by_id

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


def held_out(labels: np.ndarray, groups: np.ndarray | None, data: Data) -> list[np.ndarray]:
    """The places of the heads' training samples and of their test samples, half each."""
    known = np.flatnonzero(~unlabelled(labels))
    classes = strata(np.asarray(labels)[known])
    if groups is None:
        parts = stratified_by_id(classes, pd.Index(data.ids[known]), 0.5, 0)
    else:
        held = held_groups(groups[known], classes, 0.5, 0)
        parts = np.flatnonzero(~held), np.flatnonzero(held)
    if len(set(classes[parts[0]])) < 2 or len(parts[1]) < 2:
        raise InputError("Heads need at least two classes, with several samples each. Give more.")
    return [known[part] for part in parts]


def between_embeddings(
    old: Rows, new: Rows, labels: np.ndarray | None, groups: np.ndarray | None, data: Data
) -> Findings:
    check_count(old.count)
    pair = Pair(Representation(old), Representation(new))
    for side in (pair.a, pair.b):
        check_varies(side)
    before, after = neighbour_lists(pair, _NEIGHBOURS, "cosine", 0)
    kept = (before[:, :, None] == after[:, None, :]).sum(axis=(1, 2)) / _NEIGHBOURS
    alike = of_features([pair.a, pair.b], LEVEL, 0, 0, groups)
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
        found, sentences = _of_heads(old, new, labels, groups, data)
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


def _of_heads(
    old: Rows, new: Rows, labels: np.ndarray, groups: np.ndarray | None, data: Data
) -> tuple[Summary, list[str]]:
    parts, head = held_out(labels, groups, data), Head()
    matrices = load(old), load(new)
    train, test = (
        [select(rows, x, part) for rows, x in zip((old, new), matrices, strict=True)]
        for part in parts
    )
    y, truth = (np.asarray(labels)[part] for part in parts)
    fitting, testing = (None if groups is None else groups[part] for part in parts)
    a, b = (
        fit_head(x, y, x_test, head, groups=fitting) for x, x_test in zip(train, test, strict=True)
    )

    def against_old(outputs: np.ndarray) -> Estimate:
        return intervals.share(label_differences(a.outputs, outputs), LEVEL, testing)

    found = {"td_cls": against_old(b.outputs)}
    said = [
        f"Heads that are fitted on each disagree on {within(found['td_cls'])} of held-out samples."
    ]
    try:
        halved = (
            add_floor(p, x, y, t, head, fitting)
            for p, x, t in zip((a, b), train, test, strict=True)
        )
        found["td_excess"] = more = excess(next(halved), next(halved), testing)
        luck = "more than" if more.low > 0 else "not clearly more than"
        said += [f"That is {luck} the luck of their training rows."] * bool(found["td_cls"].value)
    except InputError as error:
        warn(f"There is no td_excess, as half of the training rows give no head: {error}")
    answers = answer_terms(a.labels == truth, b.labels == truth)
    scores = of_answers(answers, testing)
    said.append(better_or_worse("The new head", answers, scores))
    assert a.head is not None
    kept = {
        "td_kept": test[1] if old.width == new.width else None,
        "td_aligned": aligned_with(train, test[1], head.seed, fitting),
    }
    found |= {k: against_old(a.head.outputs(x)) for k, x in kept.items() if x is not None}
    ways = {"td_kept": "as they are", "td_aligned": "after a linear map"}
    if shares := [f"{percent(found[k].value)} {how}" for k, how in ways.items() if k in found]:
        said.append(f"Given the new embeddings, the old head changes {', and '.join(shares)}.")
    return found | scores, said
