"""Reading measured curves: their scores, warnings about them, and where two of them cross."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from repdiff.errors import InputError
from repdiff.probes.records import Record, frame, records
from repdiff.probes.scores import explicitness
from repdiff.readers.factors import MEAN


def curve_scores(curve: pd.DataFrame) -> pd.DataFrame:
    """Score each probe family, seed and factor of one representation's curves.

    At each capacity, the probe that counts is the one with the best validation score so far.
    A curve of one point has an informativeness and no explicitness.
    """
    rows: list[Record] = []
    for (probe, seed, factor), own in curve.groupby(["probe", "seed", "factor"], sort=False):
        for measure, prefix in (("r2", ""), ("accuracy", "accuracy_")):
            if (own["measure"] == measure).any():
                found = _score(own, str(factor), measure, prefix)
                rows += [{**row, "probe": probe, "seed": seed} for row in found]
    return frame(rows)


def curve_points(curve: pd.DataFrame, measure: str, axis: str = "capacity") -> pd.DataFrame:
    """Return the rows of one measure along `axis`, which must be those of a single curve."""
    rows = curve[curve["measure"] == measure].sort_values(axis)
    if rows[axis].duplicated().any():
        raise InputError(
            f"The frame has several values of {measure} at one {axis}, for the same seed and "
            "factor. Pass the curve of one data set, representation and probe family."
        )
    return rows


def _score(own: pd.DataFrame, factor: str, measure: str, prefix: str) -> list[Record]:
    test = curve_points(own, measure)
    validation = curve_points(own, f"validation_{measure}")["value"].to_numpy()
    chosen = [int(validation[: count + 1].argmax()) for count in range(len(validation))]
    scores = test["value"].to_numpy()[chosen]
    sizes = test[["capacity", "width"]].to_dict("records")
    rows = records(factor, {f"{prefix}informativeness": scores[-1]}, **sizes[chosen[-1]])
    if len(scores) > 1:
        guessing = curve_points(own, "chance_accuracy")["value"].iloc[0] if prefix else 0.0
        axes = {
            "explicitness": np.log1p(test["capacity"].to_numpy(dtype=float)),
            "explicitness_index": np.arange(len(scores)),
        }
        values = {
            f"{prefix}{name}": explicitness(axis, 1 - scores, 1 - guessing)
            for name, axis in axes.items()
        }
        rows += records(factor, values, **sizes[-1])
    return rows


def curve_warnings(curve: pd.DataFrame) -> Iterator[str]:
    """Yield a message for each kind of flag that some probe of the curve has raised."""

    def flagged(measure: str, column: str) -> str:
        rows = curve[curve["measure"].str.endswith(measure) & (curve["value"] > 0)]
        return ", ".join(map(str, sorted(set(rows[column]))))

    if widths := flagged("left_out_width", "width"):
        yield (
            f"Left out the widths {widths}: they have no more parameters than the linear probe, "
            "so their capacity is zero or negative. Raise width_multipliers."
        )
    if capacities := flagged("still_improving", "capacity"):
        yield (
            f"The probes of capacity {capacities} were still improving when training ended, so "
            "their scores may measure undertraining. Raise steps or max_steps, or use "
            'scaling="whiten".'
        )
    if widths := flagged("collapsed", "width"):
        yield (
            f"Probes of the widths {widths} ended with a constant output: their units died, which "
            "says nothing about the features. Lower learning_rates, or raise width_multipliers."
        )


OUTCOMES = ("overtakes", "never_behind", "ends_behind")


def crossing(
    challenger: pd.DataFrame, reference: pd.DataFrame, axis: str = "capacity"
) -> pd.DataFrame:
    """Find, for each family, seed and factor, the point from which `challenger` has the higher R².

    Curves are joined by straight lines over ln(1 + axis), where `axis` is `capacity` or `width`,
    and compared only where both were measured. Exactly one of `OUTCOMES` is 1, and only
    `overtakes` comes with a `crossing`.
    """
    keys = ["probe", "seed", "factor"]
    ours, theirs = (
        dict(list(curve[curve["measure"] == "r2"].groupby(keys, sort=False)))
        for curve in (challenger, reference)
    )
    if unmatched := set(ours) ^ set(theirs):
        raise InputError(
            f"Only one of the two curves has the probe, seed and factor {min(unmatched)}. "
            "Measure both alike."
        )
    rows: list[Record] = []
    for (probe, seed, factor), own in ours.items():
        other = theirs[probe, seed, factor]
        values = _cross(curve_points(own, "r2", axis), curve_points(other, "r2", axis), axis)
        rows += records(factor, values, probe=probe, seed=seed)
    return frame(rows, "axis", axis=axis)


def _cross(challenger: pd.DataFrame, reference: pd.DataFrame, axis: str) -> dict[str, float]:
    grids = [curve[axis].to_numpy(dtype=float) for curve in (challenger, reference)]
    low, high = max(grid[0] for grid in grids), min(grid[-1] for grid in grids)
    if low > high:
        raise InputError(f"The two curves share no range of {axis}. Measure both on one grid.")
    shared = np.union1d(*grids)
    shared = shared[(low <= shared) & (shared <= high)]
    x = np.log1p(shared)
    lead = np.interp(x, np.log1p(grids[0]), challenger["value"])
    lead -= np.interp(x, np.log1p(grids[1]), reference["value"])

    ends_ahead = "overtakes" if lead[-1] > 0 else "ends_behind"
    outcome = "never_behind" if lead.min() >= 0 else ends_ahead
    values = {name: float(name == outcome) for name in OUTCOMES}
    values |= {"first_lead": lead[0], "last_lead": lead[-1], "compared_up_to": high}
    if outcome == "overtakes":
        at = np.flatnonzero(lead <= 0)[-1]
        values["crossing"] = np.expm1(np.interp(0, lead[at : at + 2], x[at : at + 2]))
        # The measured points that the interpolation rests on. They can lie far apart.
        values["crossing_after"] = min(grid[grid <= shared[at]][-1] for grid in grids)
        values["crossing_before"] = max(grid[grid >= shared[at + 1]][0] for grid in grids)
    return values


def crossing_over_seeds(crossings: pd.DataFrame, factor: str = MEAN) -> dict[str, float]:
    """Count the seeds with each outcome and, only if all overtook, average their crossings.

    A mean of the seeds that happened to cross would be biased low. The mean and its 95 % Student
    interval, `low` to `high`, are taken over ln(1 + crossing). The interval needs 3 seeds.
    Every seed's crossing lies between the measured points `after` and `before`.
    """
    own = crossings[crossings["factor"] == factor]
    if own.empty:
        raise InputError(f"The crossings have no factor {factor!r}.")
    outcomes = {name: curve_points(own, name, "seed")["value"] for name in OUTCOMES}
    seeds = len(outcomes["overtakes"])
    found: dict[str, float] = {name: int(flags.sum()) for name, flags in outcomes.items()}
    found["seeds"] = seeds
    if found["overtakes"] == seeds:
        logs = np.log1p(curve_points(own, "crossing", "seed")["value"].to_numpy())
        found["crossing"] = float(np.expm1(logs.mean()))
        found["after"] = curve_points(own, "crossing_after", "seed")["value"].min()
        found["before"] = curve_points(own, "crossing_before", "seed")["value"].max()
        if seeds >= 3:
            half = stdtrit(seeds - 1, 0.975) * logs.std(ddof=1) / np.sqrt(seeds)
            found["low"] = max(0.0, float(np.expm1(logs.mean() - half)))
            found["high"] = float(np.expm1(logs.mean() + half))
    return found
