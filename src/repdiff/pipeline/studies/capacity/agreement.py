"""Whether the other scores put the representations in the order that explicitness does."""

from functools import cache

import numpy as np
import pandas as pd

from repdiff.report.formats import ResultTable, widen
from repdiff.report.summaries import summarise

EXTRA_SCORES = ("mig", "sap", "modularity", "irs", "mdl_share")
_DCI = ("disentanglement", "completeness")
_OF_THE_CURVE = ["explicitness", "explicitness_index", "informativeness"]
_KEYS = ["dataset", "score"]
_FEWEST, _DRAWS = 4, 100_000


def agreement(rows: pd.DataFrame) -> ResultTable:
    """Tabulate Spearman's correlation of two scores over the representations, within each seed."""
    rows = rows[rows["factor"] == "mean"]
    families = rows.loc[rows["measure"] == "explicitness", "probe"].unique()[:1]
    curves = rows[rows["probe"].isin(families) & rows["measure"].isin(_OF_THE_CURVE)]
    dci = rows[rows["measure"].isin(_DCI)]
    scores = pd.concat(
        [
            rows[rows["measure"].isin(EXTRA_SCORES)].assign(score=lambda own: own["measure"]),
            dci.assign(score=dci["measure"] + "_" + dci["probe"]),
        ]
    )
    case = ["dataset", "representation", "seed"]
    both = scores[[*case, "score", "value"]].merge(curves, on=case, suffixes=("_of_score", ""))
    found = []
    for (dataset, score, seed), own in both.groupby([*_KEYS, "seed"], sort=False):
        if (count := own["representation"].nunique()) >= _FEWEST:
            found.append((dataset, score, seed, "luck", _chance_threshold(count)))
            for measure, pair in own.groupby("measure", sort=False):
                # Scores that differ only by rounding are tied.
                ranked = pair[["value_of_score", "value"]].round(12).corr("spearman")
                found.append((dataset, score, seed, measure, ranked.iloc[0, 1]))
    each = pd.DataFrame(found, columns=[*_KEYS, "seed", "measure", "value"])
    frame = widen(summarise(each, [*_KEYS, "measure"]), _KEYS)
    lower = " A lower MDL share is better, so it agrees where its correlation is negative."
    return ResultTable(
        frame,
        _KEYS,
        [name for name in (*_OF_THE_CURVE, "luck") if name in frame],
        "Spearman's correlation over the representations, between each score and the scores of the "
        "first family's curve. Of two unrelated orders, 95 % correlate no further from zero than "
        "the last column says." + (lower if frame["score"].eq("mdl_share").any() else ""),
    )


@cache
def _chance_threshold(count: int) -> float:
    """Return the |correlation| that 95 % of random orders of `count` items do not exceed."""
    order = np.arange(count) - (count - 1) / 2
    shuffled = np.random.default_rng(0).permuted(np.tile(order, (_DRAWS, 1)), axis=1)
    return float(np.quantile(abs(shuffled @ order) / (order @ order), 0.95, method="higher"))
