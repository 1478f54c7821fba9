"""The tables of the compare study."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from repdiff.pipeline.studies.compare.summaries import (
    at_equal_depth,
    head_summary,
    layer_summary,
    shown_layers,
)
from repdiff.report.captions import SPLITS, heads, scope, training
from repdiff.report.formats import ResultTable, widen
from repdiff.report.measurements import StudyResults
from repdiff.report.summaries import (
    LAYERS,
    headline_summary,
)
from repdiff.report.tables import pair_table

_PAIR = ["a", "b", *LAYERS]
_FLOOR = "A floor is the TD of two heads on one layer, each fitted on half of the training rows."
_EXCESS = (
    "The excess is the part of the disagreement that the luck of training rows does not explain."
)
_DIVERGENCES = ("own_kl", "own_js", "own_error_consistency", "own_capa")
_MOST_PRINTED = 100
_TAKEN = ["model", "layer", "tensor", "shape", "layout", "pooling", "mask", "precision"]


def tables(study: StudyResults) -> Iterator[tuple[str, ResultTable]]:
    """Yield the tables of the last layers, the models' own outputs, all layers and their heads."""
    headline = headline_summary(study.rows)
    own = headline["layer_a"] == ""
    caption = "Each pair of models at their last listed layers."
    if (headline["a"].eq(headline["b"]) & (headline["seeds"] > 1)).any():
        caption += " A model is paired with itself through its other seeds."
    # Earlier results have only the floors, and a style may ask for them.
    replaced = "td_excess" in study.measures(headline) and not study.show.measures
    if (headline["task"] != "").any():
        caption += " TD and accuracy are those of refitted logistic heads on test rows. "
        caption += _EXCESS if replaced else _FLOOR
    main = pair_table(study, headline[~own], _PAIR, caption)
    yield "", replace(main, unprinted=("td_floor_a", "td_floor_b") * replaced)
    yield from _outputs(study, headline[own])

    layers = shown_layers(study, layer_summary(study.rows))
    if len(layers[_PAIR].drop_duplicates()) > len(layers[["a", "b"]].drop_duplicates()):
        yield "-layers", _layers(study, layers)
        fitted = study.shown(head_summary(study.rows))
        keys, measures = ["model", "layer", "task"], study.measures(fitted)
        caption = f"The logistic head on each layer. {_FLOOR}"
        yield "-heads", ResultTable(widen(fitted, keys), keys, measures, caption)
    yield "-taken", _taken(study)


def describe_size(study: StudyResults) -> Iterator[str]:
    """Yield phrases for the size of the run: its models, checkpoints, samples and heads."""
    sides = [
        study.rows[[side, f"seed_{side}"]].set_axis(["model", "seed"], axis=1) for side in "ab"
    ]
    counts = pd.concat(sides).groupby("model")["seed"].nunique()
    fewest, most = int(counts.min()), int(counts.max())
    each = f"{fewest} to {most}" if fewest < most else str(most)
    models = f"{len(counts)} model{'s' * (len(counts) > 1)}"
    yield f"{models} with {each} checkpoint{'s' * (most > 1)}{' each' * (len(counts) > 1)}"
    if scope(study).get("epochs"):
        yield f"of which those trained here are {', '.join(training(study))}"
    facts = study.run["datasets"].get("compare", {})
    rows = facts.get("rows", {})
    yield from (f"{rows[key]:,} {split} samples" for key, split in SPLITS.items() if key in rows)
    if "test_share" in facts:
        yield f"held out with a share of {facts['test_share']:g}"
    yield from heads(study)


def _outputs(study: StudyResults, own: pd.DataFrame) -> Iterator[tuple[str, ResultTable]]:
    """Yield the tables of the models' own outputs.

    A mean of p-values means nothing, so only a single pair of checkpoints shows one.
    """
    tests = study.rows[study.rows["measure"] == "own_mcnemar_p"].value_counts(["a", "b", "task"])
    several = pd.MultiIndex.from_frame(own[["a", "b", "task"]]).isin(tests.index[tests > 1])
    own = own[~(several & own["measure"].eq("own_mcnemar_p"))]
    soft = own["measure"].isin(_DIVERGENCES)
    caption = "The models' own outputs, with no head refitted: accuracy, and how often they differ."
    yield "-outputs", replace(pair_table(study, own[~soft], ["a", "b"], caption), headline=True)
    caption = "The models' own probabilities and errors. KL is a mean under A's, in nats."
    yield "-divergences", pair_table(study, own[soft], ["a", "b"], caption)


def _layers(study: StudyResults, layers: pd.DataFrame) -> ResultTable:
    """Tabulate all pairs of layers. A long table prints only those of about equal depth."""
    table = pair_table(study, layers, _PAIR, "Every layer of one model against each of the other.")
    if len(table.frame) <= _MOST_PRINTED:
        return table
    caption = (
        "Each layer of model A against the layer of B at its depth. The CSV file has all pairs."
    )
    return replace(table, printed=at_equal_depth(table.frame), caption=caption)


def _taken(study: StudyResults) -> ResultTable:
    """Tabulate what was taken from each layer, from the records of the jobs that read them."""
    facts = [record["facts"] for record in study.run.get("provenance", {}).values()]
    rows = [
        taken | {"model": own["model"], "layer": layer, "features": own["widths"][layer]}
        for own in facts
        for layer, taken in own.get("taken", {}).items()
    ]
    frame = pd.DataFrame(rows, columns=[*_TAKEN, "features"]).fillna("").drop_duplicates()
    caption = "What was taken from each layer. The shape is that of one sample, before pooling."
    return ResultTable(study.shown(frame) if rows else frame, _TAKEN, ["features"], caption)
