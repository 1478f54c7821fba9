import numpy as np
import pandas as pd
import pytest
import torch
from probes.made_up import normal, uniform, values
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from repdiff import InputError, ReliabilityWarning, capacity_curve, explicitness

Y = uniform(1000, 2)
X = Y + 0.2 * normal(*Y.shape)


def test_the_defaults_give_a_trained_curve_with_its_scores():
    curve = capacity_curve(X, Y, width_multipliers=[4])
    assert set(curve["factor"]) == {"0", "1", "mean"}
    assert values(curve, "r2") == pytest.approx([0.68, 0.68], abs=0.07)
    assert values(curve, "r2") == pytest.approx(
        (values(curve, "r2", "0") + values(curve, "r2", "1")) / 2
    )
    assert (
        values(curve, "informativeness")
        == values(curve, "r2")[values(curve, "validation_r2").argmax()]
    )
    assert values(curve, "size") == [1]
    assert curve["capacity"].dtype.kind == "i"


def test_the_explicitness_in_a_curve_is_that_of_its_points():
    curve = capacity_curve(X, Y, probe="forest", trees=3, depths=[1, 2, 3])
    expected = explicitness(np.log1p([1, 2, 3]), 1 - values(curve, "r2"))
    assert values(curve, "explicitness") == pytest.approx(expected)


def test_tensors_paths_images_and_shuffled_frames_give_the_same_curve(tmp_path):
    expected = capacity_curve(X, Y, probe="least_squares")
    np.save(tmp_path / "factors.npy", Y)
    ids = [f"sample {row}" for row in range(len(Y))]
    for features, factors in [
        (torch.tensor(X, requires_grad=True), tmp_path / "factors.npy"),
        (X.reshape(-1, 2, 1), Y),
        (pd.DataFrame(X, ids), pd.DataFrame(Y, ids).sample(frac=1, random_state=0)),
    ]:
        found = capacity_curve(features, factors, probe="least_squares")
        pd.testing.assert_frame_equal(found, expected)


def test_sorted_rows_are_split_at_random():
    ordered = np.sort(Y[:, 0])
    assert (
        values(capacity_curve(ordered, ordered, probe="forest", trees=2, depths=[8]), "r2") > 0.99
    )


@pytest.mark.parametrize("categorical", [["shape"], [0], "shape"])
def test_a_factor_of_text_gets_an_accuracy(categorical):
    factors = pd.DataFrame({"shape": np.where(Y[:, 0] > 0.5, "heart", "square"), "x": Y[:, 1]})
    curve = capacity_curve(Y, factors, probe="least_squares", categorical=categorical)
    assert values(curve, "accuracy", "shape") > 0.95
    assert factors["shape"].iloc[0] == "heart"


def test_an_importance_adds_disentanglement_and_completeness():
    curve = capacity_curve(Y[:, ::-1], Y, probe="least_squares", importance="linear")
    assert values(curve, "disentanglement") == pytest.approx(1)
    assert values(curve, "completeness") == pytest.approx(1)


def test_undertraining_and_a_width_without_capacity_are_warned_of():
    wide = np.hstack([X, normal(len(X), 40, seed=2)])
    factors = np.floor(10 * Y)
    with pytest.warns(ReliabilityWarning) as caught:
        capacity_curve(wide, factors, categorical=[0], width_multipliers=[2, 8], steps=30)
    left_out, improving = (str(warning.message) for warning in caught)
    assert "Left out the widths 4:" in left_out
    assert "still improving" in improving


def test_a_probe_whose_units_died_is_warned_of():
    with pytest.warns(ReliabilityWarning) as caught:
        curve = capacity_curve(
            X, Y, width_multipliers=[1], learning_rates=[0.5], steps=200, seeds=range(6)
        )
    assert "constant output" in str(caught[-1].message)
    collapsed = values(curve, "collapsed") == 1
    assert not collapsed[values(curve, "r2") > 0.6].any()


def test_few_held_out_rows_are_warned_of():
    with pytest.warns(ReliabilityWarning, match="only 10 rows"):
        capacity_curve(X[:100], Y[:100], probe="least_squares")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": X[:-1]}, "999 rows and factors has 1000"),
        ({"features": np.where(X[7, 1] == X, np.nan, X)}, "NaN at row 7, column 1"),
        ({"factors": Y * [1, 0]}, "'1' is constant"),
        ({"factors": Y[:, :, None]}, "one column for each factor"),
        ({"factors": pd.DataFrame({"shape": ["heart", None] * 500}), "categorical": [0]}, "NaN"),
        ({"features": X[:5], "factors": Y[:5]}, "at least 2 validation rows"),
        ({"probe": "forrest"}, "Did you mean 'forest'"),
        ({"step": 5}, "Did you mean 'steps'"),
        ({"depths": [3]}, "'mlp' has no setting 'depths'"),
        ({"steps": -1}, r"steps \(got -1\)"),
        ({"steps": 5, "epochs": 1}, "exactly one"),
        ({"epochs": 10, "max_steps": 5}, "below the budget of 63 steps"),
        ({"learning_rates": [100], "steps": 50}, "diverged"),
        ({"seeds": 3}, "must list"),
        ({"seeds": [-1]}, "whole number"),
        ({"split": (0.8, 0.2)}, "three positive shares"),
        ({"categorical": [5]}, "no factor is named '5'"),
        ({"categorical": [True, False]}, "not a mask"),
    ],
)
def test_a_mistake_is_named_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        capacity_curve(**{"features": X, "factors": Y} | change)


def test_features_that_are_too_many_to_hold_are_refused(monkeypatch):
    monkeypatch.setattr("repdiff.probes.curves.MOST_FEATURE_VALUES", 400)
    with pytest.raises(InputError, match="more than 400 values"):
        capacity_curve(X, Y)


def test_a_categorical_factors_mark_for_no_label_is_no_class():
    kind, lost = (3 * Y[:, 0]).astype(int), Y[:, 1] < 0.3
    keywords = {"probe": "forest", "trees": 2, "depths": [1, 2], "categorical": [0]}
    with pytest.warns(ReliabilityWarning, match=f"in {lost.sum()} rows.*left out"):
        found = capacity_curve(X, np.where(lost, -1, kind), **keywords)
    pd.testing.assert_frame_equal(found, capacity_curve(X[~lost], kind[~lost], **keywords))
    with pytest.warns(ReliabilityWarning, match="-999.0 in .* taken as it stands"):
        capacity_curve(X, np.where(lost, -999, Y[:, 0]), probe="least_squares")


KINDS = np.arange(len(Y)) % 3
QUICK = {"steps": 30, "learning_rates": [0.02]}


def with_classes_named(*names):
    return pd.DataFrame({"kind": np.array(names)[KINDS], "y": Y[:, 0]})


@pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {"probe": "mlp", "width_multipliers": [4], "importance": "linear", **QUICK},
        {"probe": "mlp_per_factor", "width_multipliers": [4], "seeds": [0, 1], **QUICK},
        {"probe": "fourier", "fourier_features": [8, 16], "bandwidths": [1.0], **QUICK},
        {"probe": "forest", "trees": 2, "depths": [1, 2], "importance": "forest"},
    ],
    ids=lambda settings: settings["probe"],
)
def test_the_spelling_of_classes_changes_no_number(settings):
    features = np.c_[KINDS + 0.1 * X[:, 1], X[:, 0]]
    a, b = with_classes_named("a", "b", "c"), with_classes_named("low", "medium", "high")
    pd.testing.assert_frame_equal(
        *(
            capacity_curve(features, each, **settings)
            for each in (a, b.astype({"kind": "category"}))
        )
    )


def test_text_is_scored_by_the_indicators_of_its_classes_and_an_order_by_its_rank():
    features, factors = np.c_[KINDS, X[:, 0]], with_classes_named("a", "b", "c")
    curve = capacity_curve(features, factors, probe="least_squares", ridges=[0])
    train, _, test = np.split(np.random.default_rng(0).permutation(len(Y)), [800, 900])
    one_hot = np.eye(3)[KINDS]
    predicted = LinearRegression().fit(features[train], one_hot[train]).predict(features[test])
    expected = r2_score(one_hot[test], predicted, multioutput="variance_weighted")
    assert values(curve, "r2", "kind") == pytest.approx([expected])
    for ranks in (pd.Categorical(factors["kind"], ordered=True), KINDS):
        ranked = capacity_curve(
            features, factors.assign(kind=ranks), probe="least_squares", ridges=[0]
        )
        assert values(ranked, "r2", "kind") == pytest.approx([1])
        assert values(ranked, "r2", "y") == pytest.approx(values(curve, "r2", "y"))


@pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")
def test_an_mlp_is_never_narrower_than_the_classes_that_it_predicts():
    kinds = np.arange(len(Y)) % 12
    curve = capacity_curve(np.eye(12)[kinds], kinds.astype(str), width_multipliers=[2], **QUICK)
    assert curve.query("measure == 'r2' and factor == 'mean'")["width"].tolist() == [0, 13]
