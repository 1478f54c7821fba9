"""A row for each recipe, and its difference from its baseline."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from repdiff.report.formats import ResultTable
from repdiff.report.measurements import StudyResults
from repdiff.report.summaries import ATTACK_MEASURES, pair_summary, recipe_differences
from repdiff.report.tables import READING, pair_table


def tables(study: StudyResults) -> Iterator[tuple[str, ResultTable]]:
    """Yield the table of the recipes, and those of their differences from their baselines."""
    summary = pair_summary(study.rows, ["recipe"]).assign(model=study.rows["a"].iloc[0])
    reading = READING
    if summary["measure"].isin(ATTACK_MEASURES).any():
        reading += f" {_attack(study.run['config'])}"
    caption = f"Two seeds of each training recipe. {reading}"
    yield "", pair_table(study, summary, ["model", "recipe"], caption)
    caption = (
        "Each recipe minus its baseline, with a 95 % interval from a jackknife that leaves out one "
        "seed of both. A star marks an interval that excludes zero; no interval is widened for "
        f"their number. {reading}"
    )
    differences = recipe_differences(study.rows).assign(model=study.rows["a"].iloc[0])
    table = pair_table(study, differences, ["model", "recipe", "baseline"], caption, intervals=True)
    yield "-differences", replace(table, headline=True)
    caption = (
        "Each recipe minus its baseline, in TD as a share of the two heads' summed error rates. "
        "A star marks an effect that is more than the change in their accuracy would bring."
    )
    if len(shares := per_error(study.rows)):
        beyond = recipe_differences(shares).assign(model=study.rows["a"].iloc[0])
        table = pair_table(study, beyond, ["model", "recipe", "baseline"], caption, intervals=True)
        yield "-beyond-accuracy", table


def _attack(config: dict[str, Any]) -> str:
    attack = config["robustness"]["attack"]
    epsilon, step = (f"{255 * attack[key]:.3g}/255" for key in ("epsilon", "step_size"))
    rows = attack["rows"] or config["test_rows"]
    return (
        "Own accuracy is a network's on the classes that it was trained for, on "
        f"{f'at most {rows:,}' if rows else 'all'} test images: clean, and under ℓ∞ PGD with "
        f"ε = {epsilon} and {attack['steps']} steps of {step}."
    )


def per_error(rows: pd.DataFrame) -> pd.DataFrame:
    """Divide `td_cls` by the two heads' summed error rates, which is the most that it could be.

    A recipe that only made errors rarer would leave this as it is.
    """
    keys = [column for column in rows if column not in ("measure", "value")]
    wide = rows.pivot(index=keys, columns="measure", values="value").reindex(
        columns=["td_cls", "accuracy_a", "accuracy_b"]
    )
    share = wide["td_cls"] / (2 - wide["accuracy_a"] - wide["accuracy_b"])
    found = rows[rows["measure"] == "td_cls"].drop(columns="value").assign(measure="td_per_error")
    return found.merge(share.dropna().rename("value").reset_index(), on=keys)
