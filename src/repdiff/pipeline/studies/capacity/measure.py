"""The measurements of the capacity study: the probes' rows, and the scores that follow."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from repdiff.errors import warn
from repdiff.pipeline.cache.records import read_record
from repdiff.probes.records import frame, records
from repdiff.probes.summary import crossing, curve_scores, curve_warnings
from repdiff.probes.symmetry import FACTOR
from repdiff.readers.factors import MEAN
from repdiff.spreadsheets import from_cells

COLUMNS = ["dataset", "representation", "probe", "capacity", "width", "seed", "factor", "measure"]
# Empty in most rows: the first three belong to traces, two to crossings, the last to data curves.
EXTRAS = ["scaling", "learning_rate", "step", "leader", "axis", "rows"]


def measure_capacity(
    cache: Path,
    probes: Sequence[tuple[str, str, Sequence[str]]],
    networks: Sequence[tuple[str, str, int, str]],
    families: Sequence[str],
    rivals: tuple[str, str],
) -> pd.DataFrame:
    """`probes` and `networks` give the cache entries of each data set and representation."""
    parts, curves = [], {}
    for dataset, name, entries in probes:
        tables = [pd.read_csv(cache / entry / "probes.csv") for entry in entries]
        rows = from_cells(pd.concat(tables, ignore_index=True))
        curve = curves[dataset, name] = rows[rows["probe"].isin(families)]
        for which, own in curve.groupby(_which_probes(curve), sort=False):
            for message in curve_warnings(own):
                warn(f"{name} on {dataset}, {which}: {message}")
        labels = {"dataset": dataset, "representation": name}
        parts += [rows.assign(**labels), curve_scores(curve).assign(**labels)]

    challenger, reference = rivals
    for dataset, name in curves:
        if name == challenger and (dataset, reference) in curves:
            labels = {"dataset": dataset, "representation": name, "leader": reference}
            found = _crossings(curves[dataset, name], curves[dataset, reference])
            parts += [rows.assign(**labels) for rows in found]

    for dataset, name, seed, entry in networks:
        rows = _network_rows(read_record(cache / entry), seed, f"{name} on {dataset}")
        parts.append(rows.assign(dataset=dataset, representation=name))
    everything = pd.concat(parts, ignore_index=True).reindex(columns=[*COLUMNS, "value", *EXTRAS])
    return everything.astype({"step": "Int64", "rows": "Int64"})


def _which_probes(curve: pd.DataFrame) -> np.ndarray:
    """Each row's family, and the target of probes that are no part of its main curve."""
    apart = [curve["factor"] == FACTOR, curve["measure"].str.startswith("accuracy_")]
    return (curve["probe"] + np.select(apart, [f" for {FACTOR}", " for accuracy"], "")).to_numpy()


def _crossings(challenger: pd.DataFrame, reference: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Over capacity, and for MLPs over width too, at which a wider input has more parameters."""
    for family, own in challenger[challenger["measure"] == "r2"].groupby("probe", sort=False):
        if own["capacity"].nunique() > 1:
            for axis in ("capacity", "width") if str(family).startswith("mlp") else ("capacity",):
                yield crossing(own, reference[reference["probe"] == family], axis)


def _network_rows(record: dict, seed: int, name: str) -> pd.DataFrame:
    """The evidence that a network has learnt: its own head's R², or its active latents."""
    facts = record["facts"]
    rows = [
        row
        for factor, value in facts.get("validation_r2", {}).items()
        for row in records(factor, {"own_head_r2": value})
    ]
    if len(rounds := facts.get("r2_by_round", ())) > 1:
        gain = rounds[-1] - max(rounds[:-1])
        rows += records(MEAN, {"rounds_trained": len(rounds), "last_round_gain": gain})
        if gain > record["settings"]["settings"]["tolerance"]:
            warn(
                f"{name}, seed {seed}: its validation R² still rose by {gain:.3f} in the last of "
                f"its {len(rounds)} rounds. Raise rounds under capacity.settings."
            )
    if "active_latents" in facts:
        rows += records(MEAN, {"active_latents": facts["active_latents"]})
    return frame(rows, probe="network", seed=seed)
