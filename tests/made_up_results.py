"""Measurements with known effects, for studies that would take too long to run in a test."""

import json
import shutil
from itertools import combinations, product

import numpy as np
import pandas as pd
from projects import ROOT

from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.studies import catalogue
from repdiff.pipeline.studies.registry import STUDIES
from repdiff.report.measurements import StudyResults, read_studies
from repdiff.report.settings import Selection, Style
from repdiff.training.config import RECIPES

PUBLISHED = ROOT / "results" / "published"
PAIR = ["a", "b", "seed_a", "seed_b"]
# What each recipe adds to TD. `noise` goes against the paper, and `flip` does nothing.
EFFECTS = dict(zip(RECIPES, [0, 0, -0.1, -0.12, -0.05, -0.02, -0.04, -0.2], strict=True))
AMPERSAND, TAG = "a_b & 50%", "<b>x</b>"
# For each model, its layers and its number of seeds.
MODELS = {
    AMPERSAND: (["stem", "10", "2", "pool"], 3),
    TAG: (["pool", "blocks.0", "$x$"], 1),
    "_NA": (["[cls]"], 4),
}


def robustness_rows(seeds=3):
    random, rows = np.random.default_rng(0), []
    for recipe, effect in EFFECTS.items():
        own = random.normal(0, 0.002, seeds)
        own -= own.mean()
        for i, j in combinations(range(seeds), 2):
            td = 0.4 + effect + own[i] + own[j]
            values = [("cifar10", "td_cls", td), ("cifar10", "td_soft", 0.7 * td)]
            values += [("", "cca_r2", 0.7 - td), ("", "cka", 1 - td / 4)]
            for side, seed in (("a", i), ("b", j)):
                accuracy = 0.5 + 0.01 * len(recipe) * (-1) ** len(recipe) + own[seed]
                values.append(("cifar10", f"accuracy_{side}", accuracy))
                if recipe in ("standard", "adversarial"):
                    values.append(("cifar5", f"clean_accuracy_{side}", 0.2 + accuracy))
                    values.append(("cifar5", f"attacked_accuracy_{side}", own[seed] - 2 * effect))
            baseline = RECIPES[recipe]["baseline"] or ""
            rows += [(recipe, baseline, "cifar5", "cifar5", i, j, *value) for value in values]
    return pd.DataFrame(rows, columns=["recipe", "baseline", *PAIR, "task", "measure", "value"])


def compare_rows(models=MODELS, task="=pets #1"):
    """TD grows with the distance in depth, and a head's accuracy with its layer's and its seed."""
    rows = []
    for a, b in [*combinations(models, 2), *((name, name) for name in models)]:
        (layers_a, seeds_a), (layers_b, seeds_b) = models[a], models[b]
        for i, j in product(range(seeds_a), range(seeds_b)):
            if a == b and i >= j:
                continue
            for (x, layer_a), (y, layer_b) in product(
                enumerate(layers_a, 1), enumerate(layers_b, 1)
            ):
                x, y = x / len(layers_a), y / len(layers_b)
                td = 0.2 + abs(x - y) / 2 + 0.01 * i + 0.02 * j
                values = {"td_cls": td, "td_floor_a": 0.05, "td_floor_b": 0.05}
                values |= {"accuracy_a": 0.8 * x + 0.01 * i, "accuracy_b": 0.8 * y + 0.01 * j}
                rows += [(a, b, i, j, layer_a, layer_b, task, *item) for item in values.items()]
                rows.append((a, b, i, j, layer_a, layer_b, "", "cka", 1 - td))
            if (a, b) == (AMPERSAND, TAG):
                own = {"own_accuracy_a": 0.9, "own_accuracy_b": 0.7, "own_disagreement": 0.25}
                rows += [(a, b, i, j, "", "", task, *item) for item in own.items()]
    return pd.DataFrame(rows, columns=[*PAIR, "layer_a", "layer_b", "task", "measure", "value"])


def write_results(folder, published=(), run=None, **studies):
    """A results folder with made-up `studies`, beside the `published` ones that are named."""
    measurements = folder / "measurements"
    measurements.mkdir(parents=True)
    made = json.loads((PUBLISHED / "measurements/run.json").read_bytes())
    made.pop("digests", None)
    for study in published:
        shutil.copy(PUBLISHED / f"measurements/{study}.csv", measurements)
    if published:
        shutil.copytree(PUBLISHED / "measurements/training", measurements / "training")
    made["config"] = resolve({}).portable() | made["config"] | {"studies": [*published, *studies]}
    for study, rows in studies.items():
        rows.to_csv(measurements / f"{study}.csv", index=False)
        made.setdefault("studies", {})[study] = {"datasets": ["cifar10"], "jobs": []}
    (measurements / "run.json").write_text(json.dumps(made | (run or {})))
    return folder


def read_results(folder, **style):
    return read_studies(folder / "measurements", Style(**style), catalogue())


def measured(study, rows, **show):
    """Rows that come from no run."""
    return StudyResults(STUDIES[study], rows, {}, Selection(**show))
