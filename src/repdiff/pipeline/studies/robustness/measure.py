"""The measurements of the robustness study: two seeds of each training recipe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from repdiff.errors import warn
from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.jobs.pairwise import COLUMNS, measure_pairs

FITTED = 0.99


def measure_recipes(cache: Path, recipes: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """The rows of `measure_pairs` for each `recipe`, with the name of its `baseline` if it has one.

    They have its models' accuracy on their training images. An attacked recipe also has that on
    test images of their own classes, clean and under attack.
    """
    parts = []
    for recipe in recipes:
        rows = measure_pairs(cache, **recipe["pairwise"])
        more = [_of_each(cache, rows, recipe["fits"], {"train_accuracy": "clean_accuracy"})]
        if recipe["attacks"]:
            facts = {name: name for name in ("clean_accuracy", "attacked_accuracy")}
            more.insert(0, _of_each(cache, rows, recipe["attacks"], facts))
        named = {"recipe": recipe["recipe"], "baseline": recipe["baseline"] or ""}
        parts.append(pd.concat([rows, *more]).assign(**named))
        fitted = more[-1]["value"].min()
        if not recipe["baseline"] and fitted < FITTED:
            warn(
                f"{recipe['recipe']} gets as few as {fitted:.1%} of its training images right. The "
                "paper's networks fit theirs, and recipes can act otherwise on those that do not. "
                "Raise training.epochs, or lower train_rows."
            )
    return pd.concat(parts)[["recipe", "baseline", *COLUMNS]]


def _of_each(
    cache: Path, measured: pd.DataFrame, entries: Sequence[str], named: Mapping[str, str]
) -> pd.DataFrame:
    """For both sides of each pair, the `named` facts of that seed's entry."""
    facts = [read_record(cache / entry)["facts"] for entry in entries]
    pairs = measured.query("seed_a < seed_b")[COLUMNS[:4]].drop_duplicates()
    rows = [
        (a, b, i, j, a, f"{measure}_{side}", facts[seed][fact])
        for a, b, i, j in pairs.itertuples(index=False)
        for measure, fact in named.items()
        for side, seed in (("a", i), ("b", j))
    ]
    return pd.DataFrame(rows, columns=COLUMNS)
