"""Means over seeds for each pair of layers, and for the head on each layer."""

import pandas as pd

from repdiff.report.measurements import StudyResults
from repdiff.report.summaries import LAYERS, WITHOUT_SIDE, summarise


def layer_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Summarise the measures between two models by pair, layers, task and measure."""
    rows = rows[(rows["layer_a"] != "") & ~rows["measure"].isin(WITHOUT_SIDE)]
    return summarise(rows, ["a", "b", *LAYERS, "task", "measure"], crossed=True)


def at_equal_depth(cells: pd.DataFrame) -> pd.Series:
    """Return which pairs of layers lie on the diagonal of their heat map."""
    pairs = cells.groupby(["a", "b"], sort=False)
    a, b = (pairs[side].transform(lambda own: pd.factorize(own)[0]).astype(int) for side in LAYERS)
    last_a, last_b = (pairs[side].transform("nunique") - 1 for side in LAYERS)
    level = (a * last_b / last_a.clip(lower=1)).round()
    return (b == level) | (last_a == 0)


def head_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the accuracy and TD floor of each model's heads, by layer and task."""
    keys = ["model", "layer", "task", "measure"]
    rows = rows[(rows["layer_a"] != "") & rows["measure"].isin(WITHOUT_SIDE)]
    sides = [
        rows[rows["measure"].str.endswith(f"_{side}")].rename(
            columns={side: "model", f"layer_{side}": "layer", f"seed_{side}": "seed"}
        )[[*keys, "seed", "value"]]
        for side in "ab"
    ]
    heads = pd.concat(sides).replace({"measure": WITHOUT_SIDE})
    return summarise(heads.drop_duplicates([*keys, "seed"]), keys)


def shown_layers(study: StudyResults, layers: pd.DataFrame) -> pd.DataFrame:
    """Keep the pairs and layers that the style lists, in its order.

    A model that has none of the listed layers keeps all of its own.
    """
    pairs = []
    for _, own in study.shown(layers).groupby(["a", "b"], sort=False):
        found = [list(own[side].unique()) for side in LAYERS]
        orders = [[n for n in study.show.layers if n in names] or names for names in found]
        cells = pd.MultiIndex.from_product(orders, names=LAYERS).to_frame(index=False)
        pairs.append(cells.merge(own, on=LAYERS))
    return pd.concat(pairs, ignore_index=True)
