from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from probes.made_up import normal, problem_of, run, uniform, values
from scipy.stats import truncnorm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from repdiff import InputError
from repdiff.probes import batches, problem
from repdiff.probes.batches import Scaling
from repdiff.probes.fourier import random_features
from repdiff.probes.problem import ProbeSplit, make_problem
from repdiff.probes.records import COLUMNS
from repdiff.probes.registry import ANALYSES, FAMILIES

Y = uniform()
NOISY = Y + 0.2 * normal(*Y.shape)


def with_classes():
    factors = np.column_stack([np.floor(3 * Y[:, 0]), Y[:, 1]])
    features = np.column_stack([factors[:, 0] + 0.1 * normal(len(Y), 1)[:, 0], Y[:, 1:]])
    return features, factors


@pytest.mark.parametrize("name", FAMILIES | ANALYSES)
def test_a_seed_gives_the_same_finite_rows_alone_and_in_company(name):
    made = problem_of(*(part[:400] for part in with_classes()), categorical=["a"])
    short = {"steps": 20, "trees": 2}
    together, alone = run(name, made, [3, 7], **short), run(name, made, [7], **short)
    assert list(together.columns[: len(COLUMNS)]) == COLUMNS
    assert np.isfinite(together["value"]).all()
    assert not together.drop(columns="value").duplicated().any()
    assert set(together["probe"]) == {name}
    pd.testing.assert_frame_equal(
        together.query("seed == 7").reset_index(drop=True), alone, atol=1e-4
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_noisy_labels_reach_the_r2_that_their_noise_allows(name):
    made = problem_of(NOISY, Y)
    x, y = made.test.features, made.test.factors
    best_possible = r2_score(y, truncnorm.mean(-x / 0.2, (1 - x) / 0.2, loc=x, scale=0.2))
    best_linear = r2_score(y, 0.5 + (x - 0.5) * (1 / 12) / (1 / 12 + 0.2**2))
    found = values(run(name, made), "r2")
    assert (best_linear - 0.03 < found).all()
    assert (found < best_possible + 0.005).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_pure_noise_stays_near_zero(name):
    found = values(run(name, problem_of(normal(len(Y), 6), Y)), "r2")
    assert (found > -0.08).all()
    assert (found < 0.01).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_class_between_two_others_is_found_and_costs_no_r2(name):
    features, factors = with_classes()
    curve = run(name, problem_of(features, factors, ["a"]), learning_rates=[0.03], steps=200)
    assert values(curve, "accuracy", "a").min() > 0.97
    assert values(curve, "chance_accuracy", "a") == pytest.approx(1 / 3)
    without = run(name, problem_of(features, factors), learning_rates=[0.03], steps=200)
    assert values(curve, "r2") == pytest.approx(values(without, "r2"))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_test_rows_choose_nothing(name):
    made = problem_of(NOISY[:400], Y[:400])
    spoilt = replace(made, test=ProbeSplit(made.test.features, 1 - made.test.factors))
    grids = {"learning_rates": [1e-5, 0.03], "bandwidths": [0.01, 2], "steps": 40}
    honest, other = run(name, made, **grids), run(name, spoilt, **grids)
    pd.testing.assert_frame_equal(honest.query("measure != 'r2'"), other.query("measure != 'r2'"))
    assert values(other, "r2").max() < 0 < values(honest, "r2").min()


@pytest.mark.parametrize("name", ["mlp", "least_squares", "forest"])
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_units_of_features_and_factors_change_no_r2(name, unit):
    x, y = NOISY[:400].astype(np.float32), Y[:400]
    rescaled = problem_of(x * np.float32(unit), (y + 5) * [unit, 1, 1 / unit])
    expected = values(run(name, problem_of(x, y), steps=40), "r2")
    assert values(run(name, rescaled, steps=40), "r2") == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("name", ["mlp", "least_squares", "fourier", "compactness"])
def test_pixels_prepared_by_the_batch_give_the_values_of_their_float64_copy(name, monkeypatch):
    pixels = (NOISY[:400].clip(0, 1) * 255).astype(np.uint8)
    expected = run(name, problem_of(pixels.astype(np.float64), Y[:400]), steps=20)
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(problem, "CHUNK_VALUES", 200)
    found = run(name, problem_of(pixels, Y[:400]), steps=20)
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["mlp", "mlp_per_factor", "fourier", "forest"])
def test_capacity_reads_out_what_no_linear_probe_can(name):
    x = 2 * uniform(columns=2) - 1
    made = problem_of(x, x**2)
    assert values(run("least_squares", made), "r2") < 0.02
    assert values(run(name, made, bandwidths=[0.5]), "r2")[-1] > 0.95


def test_capacity_counts_the_parameters_beyond_the_linear_probe():
    made = problem_of(NOISY, Y)
    shared, own = (run(name, made, steps=4) for name in ("mlp", "mlp_per_factor"))
    assert set(shared["capacity"]) == {0, 4 * 24 + 25 * 24 + 25 * 3 - 4 * 3}
    assert set(own["capacity"]) == {0, 4 * 24 + 25 * 24 + 25 - 4}


def test_the_first_point_of_the_mlp_curve_is_the_linear_probe():
    made = problem_of(NOISY, Y)
    assert values(run("mlp", made, steps=8), "r2")[0] == values(run("linear", made, steps=8), "r2")


def test_a_width_below_the_number_of_factors_is_left_out_and_listed():
    curve = run("mlp", problem_of(normal(len(Y), 50), Y), steps=4, width_multipliers=[0.5, 1])
    assert values(curve, "left_out_width") == [2]
    assert set(curve.query("measure == 'r2'")["width"]) == {0, 3}


def test_a_classifier_with_fewer_parameters_than_the_linear_one_is_left_out_and_listed():
    made = problem_of(normal(len(Y), 50), np.floor(10 * Y[:, :1]), ["a"])
    curve = run("mlp", made, steps=4, width_multipliers=[2, 16])
    assert values(curve, "left_out_width", "a") == [2]
    assert list(curve.query("measure == 'accuracy'")["width"]) == [0, 16]
    assert curve["capacity"].min() == 0


def test_least_squares_agrees_with_scikit_learn():
    features = NOISY @ normal(3, 3) + 7
    made = problem_of(features, np.column_stack([np.floor(4 * Y[:, 0] ** 2), Y[:, 1]]), ["a"])
    train, test = made.train, made.test
    alpha = 0.1 * len(train.features) * train.features.var(axis=0).mean()
    ridge = Ridge(alpha).fit(train.features, train.factors).score(test.features, test.factors)
    assert values(run("least_squares", made, ridges=[0.1]), "r2") == pytest.approx(ridge)
    lda = LinearDiscriminantAnalysis(solver="lsqr").fit(train.features, train.factors[:, 0])
    found = values(run("least_squares", made, ridges=[0]), "accuracy", "a")
    assert found == pytest.approx(lda.score(test.features, test.factors[:, 0]))


def test_dead_duplicated_and_tiny_columns_do_not_change_least_squares():
    awkward = np.column_stack([NOISY * [1e-6, 1, 1], NOISY[:, 1], np.full(len(Y), 0.1)])
    clean, found = (run("least_squares", problem_of(x, Y), ridges=[0]) for x in (NOISY, awkward))
    assert values(found, "r2") == pytest.approx(values(clean, "r2"))


def test_random_fourier_features_approach_the_gaussian_kernel():
    x = normal(20, 4)
    scaling = Scaling(x, "scalar", "cpu")
    lifted = random_features(scaling, 20_000, 0.7, 0)(scaling(x)).numpy()
    distances = np.sum((scaling(x)[:, None] - scaling(x)).numpy() ** 2, axis=2)
    assert lifted @ lifted.T == pytest.approx(np.exp(-distances / (2 * 4 * 0.7**2)), abs=0.03)


def spoilt(array, row, column, value):
    array = array.copy()
    array[row, column] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": (NOISY[:-1], Y)}, "1999 training rows of features and 2000 of factors"),
        ({"test": (spoilt(NOISY, 5, 2, np.nan), Y)}, "test features .* row 5, column 2"),
        ({"train": (NOISY, spoilt(Y, 9, 0, np.inf))}, "training factors .* row 9, column 0"),
        ({"validation": (NOISY, Y * [1, 0, 1])}, "'b' is constant on the 2000 validation rows"),
        ({"train": (0 * NOISY + 3, Y)}, "All features are constant"),
        ({"test": (NOISY[:1], Y[:1])}, "at least 2 test rows"),
        ({"test": (NOISY[:, :2], Y)}, r"\[3, 3, 2\] columns"),
        ({"names": ["a", "b"]}, "3 training factors and 2 names"),
        ({"names": ["a", "b", "mean"]}, "stands for their average"),
        ({"categorical": ["aa"]}, "Did you mean 'a'"),
        ({"categorical": ["a"], "test": (NOISY, Y / 3)}, "not classes"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    good = dict.fromkeys(["train", "validation", "test"], (NOISY, Y)) | {"names": list("abc")}
    with pytest.raises(InputError, match=message):
        make_problem(**good | change)


def test_stored_features_that_are_not_finite_are_refused_by_row_and_column():
    features = Y.copy()
    features[7, 1] = np.inf
    with pytest.raises(InputError, match="training features holds infinity at row 7, column 1"):
        problem_of(features, Y)
