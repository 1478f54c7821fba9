"""The study's analyses give what the public functions give."""

import math

import numpy as np
import pytest
from probes.made_up import normal, problem_of, run, uniform, values

import repdiff


def test_disentanglement_is_that_of_the_training_rows():
    y = np.floor(5 * uniform(800))
    x = np.hstack([y, y[:, :1] + y[:, 1:2]]) + 0.3 * normal(800, 4)
    rows = run("disentanglement", problem_of(x, y), [0, 1])
    for name, value in repdiff.disentanglement(x[:400], y[:400]).items():
        assert values(rows, name) == pytest.approx([value, value])
    fewer = run("disentanglement", problem_of(x, y), disentanglement_rows=100)
    assert values(fewer, "sap") != values(rows, "sap")[0]


def test_a_continuous_factor_is_binned_so_that_noise_has_no_information():
    y = uniform(8000, 2)
    rows = run("disentanglement", problem_of(np.hstack([y, normal(8000, 2)]), y))
    assert values(rows, "mig") > 0.95


def test_a_single_factor_has_no_disentanglement():
    with pytest.warns(repdiff.ReliabilityWarning, match="need 2 features and 2 factors"):
        assert run("disentanglement", problem_of(normal(80, 3), uniform(80, 1))).empty


def test_labels_are_cheap_only_where_the_features_hold_them():
    y = np.column_stack([np.floor(6 * uniform(1200, 1)), uniform(1200, 2, seed=1)])
    x = np.hstack([np.eye(6)[y[:, 0].astype(int)], y[:, 1:2]]) + 0.01 * normal(1200, 7)
    rows = run("data_curve", problem_of(x, y, categorical=["a"]), data_rows=500)
    shares = [values(rows, "mdl_share", name).item() for name in "abc"]
    assert shares[0] < 0.2 < shares[1] < 0.7
    assert shares[2] == pytest.approx(1, abs=0.01)
    assert values(rows, "mdl_share") == pytest.approx(np.mean(shares))
    for name, classes in (("a", 6), ("b", 4)):
        curve = rows.query("factor == @name and measure == 'data_loss'")
        assert (curve["rows"].min(), curve["rows"].max()) == (10, 500)
        length = repdiff.description_length(curve["rows"], curve["value"], classes=classes).mdl
        assert values(rows, "mdl", name) == pytest.approx(length)
        assert values(rows, "mdl_share", name) == pytest.approx(length / 500 / math.log(classes))


def test_a_head_that_learns_noise_by_heart_costs_no_more_than_a_guess():
    x, y = normal(600, 200), np.floor(2 * uniform(600, 1))
    alone = repdiff.data_curve(x, y[:, 0], sizes=[300], seeds=[0]).query("measure == 'loss'")
    assert alone["value"].item() > 2 * math.log(2)
    losses = values(run("data_curve", problem_of(x, y, categorical=["a"])), "data_loss")
    assert losses == pytest.approx(math.log(2), abs=0.03)
