"""The tables of the capacity study: its scores, and one for each of its further questions."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from repdiff.pipeline.studies.capacity.agreement import EXTRA_SCORES, agreement
from repdiff.probes.summary import crossing_over_seeds
from repdiff.report.captions import count_seeds, precisions
from repdiff.report.formats import ResultTable, widen
from repdiff.report.measurements import StudyResults
from repdiff.report.summaries import summarise

KEYS = ["dataset", "representation"]
PROBE_KEYS = ["dataset", "probe", "representation"]
_OF_NETWORKS = ("active_latents", "rounds_trained", "last_round_gain")


def tables(study: StudyResults) -> Iterable[tuple[str, ResultTable]]:
    """Return every table of the study, each with the ending of its file name."""
    rows = study.shown(study.rows)
    return {
        "": _scores(rows),
        "-factors": _factors(rows),
        "-dci": _dci(rows),
        "-ease": _extra_scores(rows),
        "-agreement": agreement(rows),
        "-mixes": _mixes(rows),
        "-bounds": _bounds(rows),
        "-crossing": _crossing(rows),
        "-compactness": _compactness(rows),
        "-networks": _networks(rows),
    }.items()


def describe_size(study: StudyResults) -> Iterator[str]:
    """Yield phrases for the size of the run: the probes' budget, the images and the seeds."""
    capacity = study.run["config"]["capacity"]
    probes = capacity["probes"]
    budget = f"{probes['steps']:,} steps" if probes["steps"] else f"{probes['epochs']:g} epochs"
    longest = f" (or up to {probes['max_steps']:,} steps)" if probes["max_steps"] else ""
    yield f"Probes trained for {budget}{longest}"
    if probes["scaling"] == "whiten":
        yield "whitened features"
    yield from precisions(study)
    if capacity["rows"]:
        yield f"at most {capacity['rows']:,} images"
    yield f"{count_seeds(study)} seeds"


def _table(rows: pd.DataFrame, keys: list[str], measures: list[str], caption: str) -> ResultTable:
    """Tabulate the means over seeds of those `measures` that the rows have."""
    frame = widen(summarise(rows[rows["measure"].isin(measures)], [*keys, "measure"]), keys)
    return ResultTable(frame, keys, [name for name in measures if name in frame], caption)


def _by_factor(rows: pd.DataFrame, names: pd.Series, keys: list[str], caption: str) -> ResultTable:
    """Tabulate a column for each of `names`, renaming any factor that is named like a key."""
    names = names.replace({key: f"{key}_r2" for key in keys})
    table = _table(rows.assign(measure=names), keys, list(names.unique()), caption)
    return replace(table, factors=[name for name in table.measures if name not in _OF_NETWORKS])


def _of_all_factors(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["factor"] == "mean"]


def _by_probe(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by family of probes, in the order of the configuration."""
    order = list(rows["probe"].unique())
    return rows.sort_values("probe", key=lambda names: names.map(order.index), kind="stable")


def _scores(rows: pd.DataFrame) -> ResultTable:
    rows = _of_all_factors(rows)
    # Fourier features and forests have no point of capacity 0, and so no linear R².
    scores = rows[(rows["measure"] != "r2") | (rows["capacity"] == 0)]
    flags = scores["measure"] == "still_improving"
    each_curve = scores[flags].groupby([*PROBE_KEYS, "seed", "measure"], as_index=False)
    scores = pd.concat([scores[~flags], each_curve["value"].mean()])
    return _table(
        _by_probe(scores).replace({"measure": {"r2": "linear_r2"}}),
        PROBE_KEYS,
        ["linear_r2", "informativeness", "explicitness", "explicitness_index", "still_improving"],
        "Test R² over all factors, of the linear probe and of the probe that validates best "
        "(informativeness). Explicitness is over ln(1 + capacity) and over the probes' index; a "
        "flat curve scores 1 however low it lies. The last column is the share of probes that were "
        "still improving when training ended.",
    )


def _factors(rows: pd.DataFrame) -> ResultTable:
    endings = {"informativeness": "", "accuracy_informativeness": "_accuracy"}
    scores = _by_probe(rows[rows["measure"].isin(endings) & (rows["factor"] != "mean")])
    return _by_factor(
        scores,
        scores["factor"] + scores["measure"].replace(endings),
        PROBE_KEYS,
        "Each factor's test R², and its accuracy if it is categorical, under the probe of each "
        "family that validates best for it.",
    )


def _dci(rows: pd.DataFrame) -> ResultTable:
    return _table(
        _by_probe(rows),
        PROBE_KEYS,
        ["disentanglement", "completeness", "importance_r2"],
        "Disentanglement and completeness, with the R² of the probe whose importances they read.",
    )


def _extra_scores(rows: pd.DataFrame) -> ResultTable:
    return _table(
        _of_all_factors(rows),
        KEYS,
        list(EXTRA_SCORES),
        "Four scores of how far each feature stands for one factor, where higher is better. The "
        "MDL share is the length of a logistic head's online code for the factors' classes, as a "
        "share of the length without features. Lower is better.",
    )


def _mixes(rows: pd.DataFrame) -> ResultTable:
    traces = rows[rows["measure"] == "trace_r2"]
    last = traces[traces["step"] == traces["step"].max()]
    names = last["scaling"] + (last["width"] > 0).map({True: "_mlp", False: "_linear"}).astype(str)
    if last["learning_rate"].nunique() > 1:
        names += "_lr" + last["learning_rate"]
    others = _of_all_factors(rows).merge(last[KEYS].drop_duplicates())
    closed = (others["probe"] == "least_squares") & (others["measure"] == "r2")
    others["measure"] = others["measure"].mask(closed, "closed_form_r2")
    return _table(
        pd.concat([others, last.assign(measure=names)]),
        KEYS,
        ["condition_number", "closed_form_r2", *names.unique()],
        f"Conditioning, and test R² in closed form and after {last['step'].max():,.0f} steps of "
        "Adam, on features as they are (scalar) and whitened.",
    )


def _bounds(rows: pd.DataFrame) -> ResultTable:
    rows = _of_all_factors(rows)
    probe = [*KEYS, "probe", "width"]
    rows = rows.merge(rows.loc[rows["measure"] == "jacobian_norm", probe].drop_duplicates())
    table = _table(
        rows.astype({"width": int}),
        probe,
        ["r2", "jacobian_norm", "spectral_product"],
        "Bounds on each probe's Lipschitz constant, as a map from the original features: the "
        "largest Jacobian norm on test rows from below, and the product of spectral norms from "
        "above. Width 0 is linear.",
    )
    widest = table.frame["width"] == table.frame["width"].max()
    return replace(table, printed=widest | (table.frame["probe"] == "least_squares"))


def _crossing(rows: pd.DataFrame) -> ResultTable:
    keys = [*KEYS, "leader", "probe", "axis", "factor"]
    found = [
        dict(zip(keys, key, strict=True)) | crossing_over_seeds(group, key[-1])
        for key, group in rows[rows["leader"] != ""].groupby(keys, sort=False)
    ]
    counts = ["overtakes", "never_behind", "ends_behind"]
    leads = _table(rows, keys, ["first_lead", "last_lead"], "")
    estimates = ["crossing", "low", "high", "after", "before"]
    frame = pd.DataFrame(found, columns=[*keys, *counts, *estimates])
    return ResultTable(
        frame.merge(leads.frame, on=keys) if found else frame,
        keys,
        [*leads.measures, *counts, *estimates],
        "A representation's lead in test R² over its rival, at the first and the last point that "
        "both curves cover, and the number of seeds with each outcome. If all seeds overtake, the "
        "crossing follows with its 95 % interval. It is interpolated: the last two columns are the "
        "measured points that it lies between.",
    )


def _compactness(rows: pd.DataFrame) -> ResultTable:
    return _table(
        rows,
        KEYS,
        ["features", "size", "rank", "effective_rank", "components", "components_r2"],
        "Compactness. Size is factors over features. Components are the fewest principal "
        "components that keep nearly all of the best linear R², and the last column is their R².",
    )


def _networks(rows: pd.DataFrame) -> ResultTable:
    rows = rows[rows["probe"] == "network"]
    gain = " The last gain is what the last round of training added to the mean R²."
    gain = gain if rows["measure"].eq("last_round_gain").any() else ""
    return _by_factor(
        rows,
        rows["factor"].where(rows["measure"] == "own_head_r2", rows["measure"]),
        KEYS,
        "What the trained networks learnt: each factor's validation R² under a supervised "
        "network's own head, and a VAE's number of active latents." + gain,
    )
