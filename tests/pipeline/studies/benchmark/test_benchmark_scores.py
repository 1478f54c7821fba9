"""The scores of the benchmark, their intervals, and what its plan refuses."""

import json

import numpy as np
import pytest
from experiments import configure
from sklearn.metrics import average_precision_score

from repdiff import InputError, ReliabilityWarning
from repdiff.measures.registry import resolve_options
from repdiff.pipeline.studies.benchmark import scores
from repdiff.pipeline.studies.benchmark.matrices import BenchmarkModel, Measurer
from repdiff.pipeline.studies.benchmark.measure import _among, _by_depth, _chance, _scored
from repdiff.rows import as_rows

GROUPS = np.repeat([0, 1, 2], 4)
SAME = (GROUPS[:, None] == GROUPS).astype(float)
DEPTHS = -np.abs(np.arange(5)[:, None] - np.arange(5.0))
NAMES = (
    "auprc",
    "conformity_rate",
    "output_correlation",
    "layer_monotonicity",
    "layer_conformity_rate",
)
DIGITS = {"models": ["digits5"], "tasks": ["digits5"]}


@pytest.mark.parametrize("name", NAMES)
def test_a_score_matches_its_outside_values(name, shared):
    entry = json.loads((shared / "reference/additions.json").read_text())["measures"][name]
    with np.load(shared / "reference/additions.npz") as arrays:
        for i, expected in enumerate(entry["values"]):
            values, *known, alike = (arrays[f"{key}{i}"] for key in entry["arrays"])
            found = getattr(scores, name)(values if alike else -values, *known)
            assert found == pytest.approx(expected, rel=entry["tolerance"])


def test_a_perfect_measure_scores_one_and_a_constant_one_no_better_than_chance():
    assert scores.auprc(SAME, GROUPS) == scores.conformity_rate(SAME, GROUPS) == 1
    assert scores.output_correlation(DEPTHS, DEPTHS**2) == pytest.approx(1)
    assert scores.layer_monotonicity(DEPTHS) == pytest.approx(scores.layer_conformity_rate(DEPTHS))
    assert scores.auprc(0 * SAME, GROUPS) == pytest.approx(6 / 38)
    assert 6 / 38 < _chance(scores.auprc, GROUPS) < 0.26
    assert np.isnan(scores.layer_monotonicity(0 * DEPTHS))


def test_auprc_is_the_average_precision_also_with_ties():
    values, expected = np.random.default_rng(0).integers(3, size=SAME.shape) + SAME, []
    for inside, outside in scores._lists(values, GROUPS):
        truth = [1] * len(inside) + [0] * len(outside)
        expected.append(average_precision_score(truth, [*inside, *outside]))
    assert scores.auprc(values, GROUPS) == pytest.approx(np.mean(expected))


def test_one_refused_pair_leaves_no_score_and_no_rank_and_ties_share_the_better_one():
    noisy = SAME + np.random.default_rng(0).normal(size=SAME.shape)
    matrices = {"a": SAME, "b": 2 * SAME, "c": noisy, "d": np.where(noisy > 2, np.nan, SAME)}
    named = {"auprc": (lambda values, kept: _among(scores.auprc, GROUPS, values, kept), 0.2)}
    rows = list(
        _scored("t", {(k, ""): v for k, v in matrices.items()}, named, np.tile(range(4), 3))
    )
    assert [row[4] for row in rows[4:]] == pytest.approx([1, 1, 3, np.nan], nan_ok=True)
    value, low, high = rows[2][4:7]
    assert low < value < high
    assert np.isnan(rows[3][4:7]).all()


def test_layers_are_ranked_in_each_network():
    networks = [{("a", ""): sign * DEPTHS, ("b", ""): -sign * DEPTHS} for sign in (1, 1, -1)]
    assert [row[4] for row in _by_depth(networks) if row[3] == "rank"] == pytest.approx(
        [4 / 3, 5 / 3]
    )


def test_a_measure_that_fails_is_warned_of_once():
    x = np.random.default_rng(0).normal(size=(3, 50, 2))
    members = [BenchmarkModel(as_rows(own), {}) for own in (*x, 0 * x[0])]
    with pytest.warns(ReliabilityWarning, match="first failure of procrustes") as caught:
        found = Measurer(
            ["procrustes"], {"procrustes": resolve_options("procrustes")}
        ).similarities(members)
    assert len(caught) == 1
    assert np.isnan(found["procrustes", ""]).sum() == 6
    assert found["procrustes", ""][0, 1] < 0


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"tests": ["lables"]}, "Did you mean 'labels'"),
        ({"recipe": "plane"}, "Did you mean 'plain'"),
        ({"tasks": ["shapes"]}, "must label the images of digits5"),
        ({"networks": 2}, "at least 3"),
        ({"also": ["gone:measure"]}, "gone.py"),
    ],
)
def test_a_wrong_benchmark_is_refused_before_any_training(wrong, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        configure(studies=["benchmark"], benchmark=DIGITS | wrong)


def test_no_two_networks_of_a_test_share_a_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = configure(studies=["benchmark"], benchmark=DIGITS | {"tests": ["shortcut"]})
    assert sorted(
        json.loads(job.spec)["settings"]["seed"] for job in plan.book.of("train")
    ) == list(range(6))
    assert {job.needs[0].name for job in plan.book.of("extract")} == {"digits-shortcut0"}
