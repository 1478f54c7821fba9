"""Compare two records: their outputs, the heads on their features, their layers and the slices."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from repdiff.comparison.heads import TEST_SHARE, compare_heads_on, split_for_heads
from repdiff.comparison.intervals import estimate_cka
from repdiff.comparison.layers import measure_drift
from repdiff.comparison.privacy import hide_inputs
from repdiff.comparison.records import Record, RecordedLayer, read_in_step
from repdiff.comparison.result import ChangedDecisions, Comparison, DataSummary, Flips
from repdiff.comparison.slices import measure_slices
from repdiff.comparison.stored_vectors import search_stored_vectors
from repdiff.comparison.streams import LabelFeed
from repdiff.errors import InputError, warn
from repdiff.extraction.names import OUTPUT
from repdiff.measures.duplicates import find_duplicates, groups_at, groups_for_cka, groups_for_tests
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import Terms, correctness_terms
from repdiff.measures.representation import Representation
from repdiff.models.model import ModelHead
from repdiff.outputs.decisions import summarise_correctness
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import LEVEL, Answers, Note, OutputKind, Summary, Targets, join_terms
from repdiff.outputs.registry import name_of
from repdiff.rows import ROUNDING, Rows, as_rows
from repdiff.samples.dataset import Dataset
from repdiff.store.blocks import Block

DEFAULT_EXAMPLES = 24
# A sample whose decisions stay is an example only if its output changed by more than this.
_NOTICEABLE = 100 * ROUNDING


def compare_records(
    old: Record,
    new: Record,
    open_data: Callable[[], Dataset],
    kind: OutputKind,
    examples: int = DEFAULT_EXAMPLES,
    test_share: float = TEST_SHARE,
    labels: LabelFeed | None = None,
) -> Comparison:
    """Read both records in step, and measure how the new one differs from the old one.

    `open_data` is called once they have been read, since a loader shows its ids and labels only
    as it runs. It gives the samples, with their groups as numbers from 0. With no `examples`, the
    result holds none of the inputs. `labels` gives those that the samples themselves lack by then.
    """
    streamed_terms = _read_streams(old, new, kind, labels)
    data = open_data() if examples else hide_inputs(open_data())
    kind.check_count(data.count)
    targets, data = _choose_targets(kind, data, test_share, labels)
    notes = list(targets.notes if targets else ())
    recorded = {"old": old.open_layers(data), "new": new.open_layers(data)}
    as_layer = kind.measure_output(streamed_terms) if kind.streamed else None
    if as_layer is not None:
        for side, rows in (("old", as_layer.old), ("new", as_layer.new)):
            recorded[side][OUTPUT] = RecordedLayer(as_rows(rows, f"the {side} outputs"))
    old_rows, new_rows = (
        {name: layer.rows for name, layer in layers.items()} for layers in recorded.values()
    )

    decided, duplicates = False, None
    if data.groups is None or isinstance(kind, EmbeddingKind):
        stored = [] if kind.streamed else [old_rows[OUTPUT], new_rows[OUTPUT]]
        duplicates = find_duplicates(stored, data.fingerprints(), fewest=1)
    if not kind.streamed:
        outputs = kind.align(old_rows[OUTPUT], new_rows[OUTPUT])
        if isinstance(kind, EmbeddingKind):
            terms = kind.terms(outputs.old, outputs.new, targets, duplicates) | streamed_terms
        else:
            terms = kind.terms(outputs.old, outputs.new, targets) | streamed_terms
        notes += outputs.notes
        decided = outputs.decided
        if not outputs.alike:
            # Outputs in different forms would look like drift.
            old_rows[OUTPUT], new_rows[OUTPUT] = outputs.old, outputs.new
    else:
        terms, decided = streamed_terms, as_layer is not None and as_layer.decided
        notes += [Note("classes_reordered")] * kind.reorders
    given, stored_vectors = replace(data, duplicates=duplicates), None
    if duplicates is not None and kind.head is ModelHead.NONE:
        data = replace(data, groups=groups_at(data.groups, duplicates))
        notes.append(Note("duplicate_neighbours", (len(np.unique(duplicates)), data.count)))
    elif duplicates is not None:
        truth, moved = targets.values if targets else None, terms["disagreement"] > 0
        if (groups := groups_for_tests(duplicates, truth, moved)) is not None:
            data = replace(data, groups=groups)
            notes.append(Note("duplicates", (int(groups.max()) + 1, data.count)))
    summary, correctness = kind.summarise(terms, data.groups), terms
    if kind.head is ModelHead.NONE:
        summary["cka_debiased"] = _estimate_cka(old_rows[OUTPUT], new_rows[OUTPUT], given)
        stored_vectors = search_stored_vectors(old_rows[OUTPUT], new_rows[OUTPUT], duplicates)
    if kind.head is ModelHead.NONE and targets:
        labelled = replace(given, labels=targets.values)
        heads = compare_heads_on(old_rows[OUTPUT], new_rows[OUTPUT], labelled, test_share)
        correctness = correctness_terms(heads.right_old, heads.right_new)
        summary |= heads.estimates | summarise_correctness(correctness, heads.groups)
        notes.append(Note("held_out", (len(heads.train), len(heads.test), heads.share)))

    old_layers, new_layers = ((), ()) if decided else (old.compared, new.compared)
    drift = measure_drift(
        {name: _with_rows(recorded["old"][name], old_rows[name]) for name in old_layers},
        {name: _with_rows(recorded["new"][name], new_rows[name]) for name in new_layers},
        {OUTPUT: (as_layer.change, terms["largest_change"].max() > ROUNDING)} if as_layer else {},
        _cka_groups(given),
        decodes=kind.head is ModelHead.NEXT_TOKEN,
    )
    first_drift = OUTPUT if decided and terms["disagreement"].any() else drift.first
    if kind.streamed and drift.paired and first_drift is None and OUTPUT in old.compared:
        # No layer holds streamed outputs, so a change in the head shows only in the terms.
        first_drift = OUTPUT if terms["largest_change"].max() > ROUNDING else None

    answers = kind.answers(terms, targets, data)
    if answers.reveal_inputs and not examples:
        answers = replace(answers, old=None, new=None, label=None)
    changed, change = terms["disagreement"] > 0, terms["change"]
    ranking = np.lexsort((-change, ~changed))
    return Comparison(
        kind=name_of(kind),
        summary=_summary_frame(summary, kind),
        layers=drift.table,
        first_drift=first_drift,
        samples=_samples_frame(data, change, answers).iloc[ranking].reset_index(drop=True),
        slices=measure_slices(terms, data.groups, [*answers.slices.items(), *data.slices.items()]),
        measures=dict(kind.measures),
        decisions=_count_decisions(kind, terms, data),
        flips=_count_flips(correctness),
        layers_paired=drift.paired,
        layers_taken=[
            {"model": side, "layer": name, **layer.taken}
            for side, layers in recorded.items()
            for name, layer in layers.items()
            if layer.taken
        ],
        examples=[
            kind.example(terms, answers, data, place)
            for place in ranking[:examples].tolist()
            if changed[place] or change[place] > _NOTICEABLE
        ],
        data=DataSummary(
            name=None if data.reference else data.name,
            samples=data.count,
            groups=None if given.groups is None else int(given.groups.max()) + 1,
            labelled=targets is not None or bool(np.any(terms.get("labelled"))),
        ),
        notes=notes,
        worst_layer=drift.worst,
        layers_averaged=drift.averaged,
        stored_vectors=stored_vectors,
    )


def _with_rows(layer: RecordedLayer, rows: Rows) -> RecordedLayer:
    """Outputs that were brought into another form no longer have the recorded positions."""
    return layer if rows is layer.rows else RecordedLayer(rows)


def _read_streams(old: Record, new: Record, kind: OutputKind, labels: LabelFeed | None) -> Terms:
    """Run any live models. Return the terms that are taken as they run, in the data's order."""
    batches: list[Terms] = []
    places: list[np.ndarray] = []

    def reduce(*blocks: Block) -> None:
        # Saved outputs that outlast a loader are refused once its samples have been counted.
        if kind.streamed and len(blocks) == 2:
            before, after = blocks
            targets = None if labels is None else labels.take(before.ids)
            batches.append(kind.terms(before.outputs, after.outputs, targets))
            places.append(before.ids)
        elif found := kind.stream_terms(*(block.outputs for block in blocks)):
            batches.append(found)
            places.append(blocks[0].ids)

    read_in_step([old, new], reduce)
    if not batches:
        return {}
    order = np.argsort(np.concatenate(places))
    return kind.conclude({name: x[order] for name, x in join_terms(batches).items()})


def _choose_targets(
    kind: OutputKind, data: Dataset, test_share: float, feed: LabelFeed | None
) -> tuple[Targets | None, Dataset]:
    """Take the user's labels, or else the data's own classes. Those that do not fit are slices."""
    if not kind.streamed and data.labels is not None:
        return kind.read_labels("labels", data.labels), data
    if not kind.streamed and feed and (targets := feed.take(np.arange(data.count))):
        return targets, data
    if not kind.takes_labels() or data.classes is None or len(set(data.classes.tolist())) < 2:
        return None, data
    sliced = replace(data, slices={"data's class": pd.Categorical(data.classes), **data.slices})
    if kind.streamed:
        # Its labels are no classes of whole samples, and have been used as the outputs came.
        return None, sliced
    try:
        if kind.head is ModelHead.NONE:
            split_for_heads(replace(data, labels=data.classes), test_share)
        return kind.read_labels(data.name, data.classes, from_data=True), data
    except InputError as error:
        warn(f"The data's own classes serve as slices, and not as labels. {error}")
        return None, sliced


def _cka_groups(data: Dataset) -> np.ndarray | None:
    return groups_for_cka(data.duplicates) if data.groups is None else data.groups


def _estimate_cka(old: Rows, new: Rows, data: Dataset) -> Estimate:
    found = estimate_cka([Representation(old), Representation(new)], LEVEL, 0, 0, _cka_groups(data))
    return Estimate(found.value, found.low, found.high)


def _count_decisions(kind: OutputKind, terms: Terms, data: Dataset) -> ChangedDecisions:
    total = int(terms["size"].sum()) if "size" in terms else data.count
    rate = kind.change_rate(terms, data.groups)
    return ChangedDecisions(kind.decisions, int(terms["disagreement"].sum()), total, rate)


def _count_flips(terms: Terms) -> Flips | None:
    if "negative_flip_rate" not in terms:
        return None
    return Flips(int(terms["negative_flip_rate"].sum()), int(terms["positive_flip_rate"].sum()))


def _summary_frame(summary: Summary, kind: OutputKind) -> pd.DataFrame:
    names = [name for name in kind.measures if name in summary]
    rows = [(summary[name].value, summary[name].low, summary[name].high) for name in names]
    return pd.DataFrame(rows, pd.Index(names, name="measure"), ["value", "low", "high"])


def _samples_frame(data: Dataset, change: np.ndarray, answers: Answers) -> pd.DataFrame:
    columns = {"id": data.ids, "change": change, "old": answers.old, "new": answers.new}
    columns |= answers.columns
    return pd.DataFrame(columns if answers.label is None else columns | {"label": answers.label})
