"""The benchmark of measures at the smallest size with all its tests, and recipes beside it."""

import pandas as pd
import pytest
import torch
from projects import Project

from repdiff.datasets.labelled import ImageSubset
from repdiff.models.architectures.classifier import scaled
from repdiff.models.trained import load_classifier
from repdiff.pipeline.cache.records import read_record

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("benchmark")]
MINE = """
import numpy as np

def cka_distance(a, b):
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return 1 - np.sum((a.T @ b) ** 2) / np.linalg.norm(a.T @ a) / np.linalg.norm(b.T @ b)
"""
OWN = "mine:cka_distance"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.create(
        tmp_path_factory.mktemp("benchmark"),
        name="tiny",
        studies=["benchmark"],
        seeds=3,
        device="cpu",
        image_size=6,
        train_rows=150,
        test_rows=80,
        network={"depth": 8},
        training={"epochs": 2, "batch_size": 50, "crop_padding": 1},
        benchmark={
            "models": ["digits5"],
            "tasks": ["digits5", "digits10"],
            "measures": ["td_cls", "cka", "linear_regression"],
            "also": [OWN],
            "networks": 4,
        },
        measure_options={OWN: {"kind": "distance"}},
    )
    (project.folder / "mine.py").write_text(MINE)
    # The first group with true labels has three of the four that differ only in their seed.
    assert project.run()["train"] == 4 + 3 * 3 * 3 - 3
    return project


def test_every_measure_has_every_score_and_ones_own_scores_as_its_twin(finished):
    rows = pd.read_csv(finished.results / "measurements/benchmark.csv").fillna({"task": ""})
    scores = rows.query("score not in ('rank', 'seconds')")
    wide = scores.pivot(index=["test", "score"], columns=["measure", "task"], values="value")
    assert wide.shape == (3 + 3 * 2 + 2, 5)
    assert wide[OWN, ""].tolist() == pytest.approx(wide["cka", ""].tolist())
    cka = scores.query("measure == 'cka' and test != 'accuracy'")
    assert (cka["low"].le(cka["value"]) & cka["value"].le(cka["high"])).all()
    assert scores.query("score == 'conformity_rate'")["chance"].tolist() == pytest.approx(
        [0.5] * 15, abs=0.01
    )
    assert set(rows.query("test == 'cost'")["measure"]) == {"cka", "linear_regression", OWN}
    published = finished.published()
    assert {"figures/benchmark.pdf", "tables/benchmark-scores.tex"} <= set(published)
    assert b"Among 5 measures" in published["tables/findings.txt"]
    assert "built-in images at 6 × 6" in published["tables/benchmark.md"].decode()


def test_an_edit_of_ones_own_measure_only_measures_again(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    assert project.stale() == {}
    project.edit("mine.py", "return 1 -", "return 2 -")
    assert project.stale().keys() == {"measure", "collect", "tables", "figures", "report"}


def test_a_recipe_has_its_training_accuracy_and_a_baseline_that_does_not_fit_a_warning(
    finished, tmp_path
):
    project = finished.copy(tmp_path / "project")
    recipes = {"models": ["digits5"], "tasks": ["digits10"], "recipes": ["plain"]}
    project.configure(studies=["robustness"], robustness=recipes)
    assert "train" not in project.run()
    (model,) = project.cache.glob("models/digits5-plain-seed0-*")
    settings = read_record(model)["settings"]
    train = ImageSubset(project.cache / settings["images"], "train", 150)
    guessed = load_classifier(model).eval()(scaled(torch.from_numpy(train.images()))).argmax(1)
    rows = pd.read_csv(project.results / "measurements/robustness.csv")
    found = rows.query("measure == 'train_accuracy_a' and seed_a == 0")["value"]
    right = (guessed.numpy() == train.labels(settings["relabel"])).mean()
    assert found.tolist() == pytest.approx([right] * 2)
    assert any(
        "plain gets as few as" in each["message"] for each in project.provenance()["warnings"]
    )
