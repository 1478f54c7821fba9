"""Disentanglement scores, loss–data curves and description lengths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mutual_info_score

import repdiff
from repdiff import InputError, data_curve, description_length, disentanglement
from repdiff.comparison.fitting import fit_head
from repdiff.measures.heads import Head
from repdiff.rows import as_rows
from repdiff.samples.holdout import hold_out
from repdiff.samples.opening import open_dataset

GRID = np.indices((4, 5, 6)).reshape(3, -1).T
RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5))
Y = (X[:, :3] + 0.2 * RNG.normal(size=(600, 3))).argmax(axis=1)


def test_the_factors_themselves_score_one_and_a_mix_of_them_less():
    assert disentanglement(2.5 * GRID[:, ::-1] + 1, GRID) == pytest.approx(
        dict.fromkeys(["mig", "sap", "modularity", "irs"], 1)
    )
    mixed = disentanglement(GRID @ np.linalg.qr(X[:3, :3])[0], GRID)
    assert max(mixed.values()) < 0.9


def test_a_repeated_code_closes_the_gaps_and_a_dead_one_lowers_only_modularity():
    twice = disentanglement(np.hstack([GRID, GRID]), GRID)
    assert twice == pytest.approx({"mig": 0, "sap": 0, "modularity": 1, "irs": 1})
    dead = disentanglement(np.hstack([GRID, 0 * GRID[:, :1]]), GRID)
    assert dead == pytest.approx({"mig": 1, "sap": 1, "modularity": 0.75, "irs": 1})


def test_mig_is_from_the_information_of_binned_codes():
    binned = [np.digitize(code, np.histogram_bin_edges(code, 7)[:-1]) for code in X.T]
    second, first = sorted(mutual_info_score(code, Y) for code in binned)[-2:]
    found = disentanglement(X, Y[:, None], "mig", {"mig": {"bins": 7}})["mig"]
    assert found == pytest.approx((first - second) / mutual_info_score(Y, Y))


def test_rows_are_matched_by_id():
    codes, factors = (pd.DataFrame(GRID, [f"s{i}" for i in range(120)], list("xyz")) for _ in "ab")
    assert disentanglement(codes, factors[::-1].sample(frac=1, random_state=0))[
        "sap"
    ] == pytest.approx(1)


@pytest.mark.parametrize(
    ("codes", "factors", "more", "message"),
    [
        (GRID[:, :1], GRID, ["mig"], "at least two codes"),
        (GRID, GRID[:, :1], ["modularity"], "at least two factors"),
        (GRID, GRID * [1, 1, 0], [], "is constant"),
        (GRID, GRID, ["dci"], "Unknown measure"),
        (GRID, GRID, ["sap", {"sap": {"continuous_factors": False}}], "must be true"),
        (GRID * [1, 1, np.nan], GRID, [], "NaN"),
    ],
)
def test_what_has_no_score_is_refused(codes, factors, more, message):
    with pytest.raises(InputError, match=message):
        disentanglement(codes, factors, *more)


@pytest.mark.parametrize("rows", [60, 600])
def test_a_continuous_factor_scores_as_its_bins_do(rows):
    codes, factors = X[:rows], X[:rows, :2]
    edges = [np.histogram_bin_edges(factor, 7)[1:-1] for factor in factors.T]
    binned = np.column_stack([np.digitize(*each) for each in zip(factors.T, edges, strict=True)])
    asked = ["mig", "modularity"], {"mig": {"bins": 7}, "modularity": {"bins": 7}}
    found = disentanglement(codes, factors, *asked)
    assert found == pytest.approx(disentanglement(codes, binned, *asked))
    assert found["mig"] > 0.7


def test_many_whole_numbers_are_classes_or_a_quantity_as_the_user_says():
    factors = np.indices((120, 5)).reshape(2, -1).T
    with pytest.raises(InputError, match="categorical"):
        disentanglement(factors, factors)
    assert disentanglement(factors, factors, categorical=[])["mig"] == pytest.approx(1)
    found = disentanglement(factors, factors, categorical=[0])["mig"]
    assert found == pytest.approx((np.log(20) / np.log(120) + 1) / 2)
    with pytest.raises(InputError, match="Unknown factor"):
        disentanglement(factors, factors, categorical=["size"])


def test_no_score_depends_on_how_classes_are_spelt_or_numbered(rng):
    classes = np.indices((30, 4, 5)).reshape(3, -1).T[:, :2]
    codes, other = classes + 0.3 * X[:, :2], rng.permutation(30)[classes]
    found = disentanglement(codes, pd.DataFrame(classes).map("c{}".format))
    assert disentanglement(codes, pd.DataFrame(other).map("c{}".format)) == pytest.approx(found)
    assert disentanglement(codes, other, categorical=[0, 1]) == pytest.approx(found)
    explained = [
        [code.groupby(own).transform("mean").var() / code.var() for own in classes.T]
        for code in map(pd.Series, codes.T)
    ]
    assert found["sap"] == pytest.approx(np.ptp(explained, axis=0).mean())


@pytest.mark.parametrize("scale", [1e-7, 1e-200, 1e200])
def test_no_score_depends_on_the_size_of_the_codes(scale):
    assert disentanglement(scale * X, GRID.repeat(5, axis=0)) == pytest.approx(
        disentanglement(X, GRID.repeat(5, axis=0))
    )


def test_a_curve_ends_at_the_loss_of_a_head_on_all_training_rows():
    curve = data_curve(X, np.array(list("abc"))[Y], seeds=[0, 1])
    assert list(curve) == ["rows", "seed", "measure", "value"]
    losses = curve.query("measure == 'loss'").pivot(index="rows", columns="seed", values="value")
    train, test = hold_out(replace(open_dataset(X), labels=Y), 0.2, 0)
    guess, n = fit_head(as_rows(X[train]), Y[train], as_rows(X[test]), Head()).outputs, len(train)
    assert losses.loc[n].tolist() == pytest.approx(
        [log_loss(Y[test], (n * guess + 1) / (n + 3))] * 2
    )
    assert losses.loc[10, 0] != losses.loc[10, 1]
    assert losses.loc[10].min() > 1.5 * losses.loc[n, 0]


def test_useful_features_give_a_shorter_code_than_noise_even_from_one_row_on():
    lengths = []
    for features in (X, X[::-1]):
        losses = data_curve(features, Y, sizes=[1, 2, 30, 400]).query("measure == 'loss'")
        lengths.append(description_length(losses["rows"], losses["value"], classes=3).mdl)
    assert lengths[0] < 0.7 * 400 * np.log(3) < lengths[1] < np.inf


@pytest.mark.parametrize(
    "wrong", [{"sizes": [481]}, {"sizes": [0]}, {"sizes": []}, {"test_share": 1}, {"C": "auto"}]
)
def test_an_impossible_curve_is_refused(wrong):
    with pytest.raises(InputError):
        data_curve(X, Y, **wrong)


def test_lengths_average_repeated_sizes_and_say_what_was_not_reached():
    found = description_length([30, 10, 10], [0.5, 0.5, 1.5], epsilon=0.25, classes=2)
    assert found.mdl == pytest.approx(10 * np.log(2) + 20)
    assert (found.sdl, found.epsilon_sample_complexity, found.sdl_is_lower_bound) == (
        12.5,
        None,
        True,
    )
    assert repdiff.description_length([10], [2]).sdl is None


@pytest.mark.parametrize(
    "given",
    [
        ([], []),
        ([1, 2], [1]),
        ([0], [1]),
        ([1.5], [1]),
        ([1], [np.nan]),
        ([1], [1], "x"),
        ([1], [1], None, 1),
    ],
)
def test_an_impossible_length_is_refused(given):
    with pytest.raises(InputError):
        description_length(*given)
