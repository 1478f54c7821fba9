"""Means over seeds, with standard errors that allow for pairs which share a seed.

Tables and figures both start here.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

FEWEST_SEEDS = 3
SEED_COLUMNS = "^seed(_a|_b)?$"
_ESTIMATES = ["mean", "se", "low", "high", "seeds"]
DISTANCES = {"cca_r2": "d_cca", "cka": "d_cka"}
ATTACK_MEASURES = ("clean_accuracy", "attacked_accuracy")
# These are on a model's own classes, whatever the tasks are.
ON_OWN_CLASSES = (*ATTACK_MEASURES, "train_accuracy")
# These belong to one model of a pair. In the rows they end in `_a` or `_b`.
ONE_SIDED = ("td_floor", "accuracy", "own_accuracy", *ON_OWN_CLASSES)
WITHOUT_SIDE = {f"{name}_{side}": name for name in ONE_SIDED for side in "ab"}
LAYERS = ["layer_a", "layer_b"]


def jackknife(rows: pd.DataFrame) -> dict[str, float]:
    """Return the `mean` of `value`, its standard error `se`, and a 95 % interval `low` to `high`.

    Each seed is left out in turn, with every row that involves it. Where a row has one seed, that
    is the usual standard error of a mean. Below three seeds there is only the mean.
    """
    found = _estimate(rows["value"].to_numpy(), [rows.filter(regex=SEED_COLUMNS).to_numpy()])
    return dict(zip(_ESTIMATES, found, strict=True))


def summarise(rows: pd.DataFrame, by: Sequence[str], crossed: bool = False) -> pd.DataFrame:
    """Apply `jackknife` to each group of rows, in the order in which the groups first appear.

    With `crossed`, seed 0 of one model has nothing to do with seed 0 of another. Each model's seeds
    are then left out on their own, and the two variances add. The exceptions are a pair whose
    equal seeds never meet, which the workflow trained from one initialisation, and a matched pair,
    whose other seeds never meet.
    """
    values, seeds = rows["value"].to_numpy(), rows.filter(regex=SEED_COLUMNS).to_numpy()
    apart = np.zeros(len(rows), bool)
    if crossed:
        apart = (rows["a"].ne(rows["b"]) & rows["seed_a"].eq(rows["seed_b"])).to_numpy()
    group = rows.groupby(list(by), sort=False, dropna=False).ngroup()
    members = sorted(group.groupby(group.to_numpy()).indices.values(), key=lambda own: own[0])
    found = [
        _estimate(
            values[own], np.hsplit(seeds[own], 2) if 0 < apart[own].mean() < 1 else [seeds[own]]
        )
        for own in members
    ]
    keys = rows[list(by)].iloc[[own[0] for own in members]].reset_index(drop=True)
    return keys.join(pd.DataFrame(found, columns=_ESTIMATES))


def _estimate(values: np.ndarray, samples: Sequence[np.ndarray]) -> tuple[float, ...]:
    """Return the mean, its error, its interval and the number of seeds.

    Each of `samples` has a row of seeds for each value, and is independent of the others.
    """
    mean, variance, counts = float(values.mean()), 0.0, []
    for seeds in samples:
        others = [(seeds != seed).all(axis=1) for seed in np.unique(seeds)]
        without = [values[kept].mean() if kept.any() else math.nan for kept in others]
        # One checkpoint is no sample, and nor are the seeds of B for a value of A alone.
        idle = len(others) == 1 or np.ptp(without) <= 1e-12 * abs(mean)
        if len(samples) == 1 or not idle:
            variance += (len(others) - 1) * float(np.var(without))
            counts.append(len(others))
    count = min(counts, default=1)
    error = math.sqrt(variance) if count >= FEWEST_SEEDS else math.nan
    half = stdtrit(count - 1, 0.975) * error if count >= FEWEST_SEEDS else math.nan
    return mean, error, mean - half, mean + half, count


def pool_sides(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the `_a` and `_b` from measures between seeds of one model, which are one population."""
    measure = rows["measure"]
    return rows.assign(measure=measure.mask(rows["a"] == rows["b"], measure.replace(WITHOUT_SIDE)))


def as_printed(rows: pd.DataFrame) -> pd.DataFrame:
    """Pool the two sides, and turn CCA and CKA into distances, as the paper prints them."""
    measure = pool_sides(rows)["measure"]
    return rows.assign(
        value=rows["value"].mask(measure.isin(DISTANCES), 1 - rows["value"]),
        measure=measure.replace(DISTANCES),
        task=rows["task"].mask(measure.isin(ON_OWN_CLASSES), ""),
    )


def pair_summary(rows: pd.DataFrame, pair: Sequence[str] = ("a", "b")) -> pd.DataFrame:
    """Summarise the rows by task and measure, and by the columns that name a pair."""
    return summarise(as_printed(rows), [*pair, "task", "measure"])


def recipe_differences(rows: pd.DataFrame) -> pd.DataFrame:
    """Summarise each recipe minus its baseline. Their seeds match, so the jackknife is paired."""
    paired = ["baseline", "seed_a", "seed_b", "task", "measure"]
    rows = as_printed(rows).groupby(["recipe", *paired], sort=False, as_index=False)["value"].mean()
    baselines = rows.assign(baseline=rows["recipe"], base=rows["value"])[[*paired, "base"]]
    rows = rows.merge(baselines, on=paired)
    rows = rows.assign(value=rows["value"] - rows["base"])
    return summarise(rows, ["recipe", "baseline", "task", "measure"])


def spectrum_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Summarise the rows by model, index and measure, up to the lowest rank of a model's seeds."""
    is_rank = rows["measure"].isin(["rank_a", "rank_b"])
    lowest_rank = rows["a"].map(rows[is_rank].groupby("a")["value"].min())
    return summarise(rows[~is_rank & ~(rows["index"] > lowest_rank)], ["a", "index", "measure"])


def at_last_layers(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of each model's last layer, and those of the models' own outputs."""
    keep = rows["layer_a"] == ""
    for _, own in rows[~keep].groupby(["a", "b"], sort=False):
        last = [own[layer].unique()[-1] for layer in LAYERS]
        keep[own.index] = (own[LAYERS] == last).all(axis=1)
    return rows[keep]


def headline_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Summarise the rows of the last layers by pair, task and measure."""
    rows = at_last_layers(rows)
    # Seeds of one model are listed in one order, which would give side A the early seeds only.
    same = rows[(rows["a"] == rows["b"]) & rows["measure"].isin(WITHOUT_SIDE)]
    other = {name: name[:-1] + ("b" if name[-1] == "a" else "a") for name in WITHOUT_SIDE}
    rows = pd.concat([rows, same.assign(measure=same["measure"].map(other))])
    return summarise(rows, ["a", "b", *LAYERS, "task", "measure"], crossed=True)


def is_between(measure: str) -> bool:
    """Return whether a measure compares two models, and does not describe one."""
    return WITHOUT_SIDE.get(measure, measure) not in ONE_SIDED
