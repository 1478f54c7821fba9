"""Samples with no label or with several, and the ridge of a regression."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.samples.holdout import places_in_class

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(500, 6))
A, B = Z + 0.4 * RNG.normal(size=(2, 500, 6)) + 2
Y, TAGS = Z[:, :3].argmax(axis=1), Z[:, :3] > [0, 0.5, -0.5]
WORDS, LOST = np.array(["ant", "bee", "fly"]), RNG.random(500) < 0.3
LISTS = [WORDS[row].tolist() for row in TAGS]


def transfer(y, y_test=None, rows=slice(None), **keywords):
    y_test = y if y_test is None else y_test
    return repdiff.transfer((A[rows], B[rows], y), (A, B, y_test), **keywords)


def scaled(x):
    return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).mean())


def holes(y, filling):
    return [filling if lost else label for label, lost in zip(y, LOST, strict=True)]


@pytest.mark.parametrize(
    ("marked", "whole"),
    [
        (holes(Y, -1), Y),
        (torch.tensor(holes(Y, -100)), Y),
        (np.array(holes(Y, np.nan)), Y),
        (np.array(holes(Y, -1.0)), Y),
        (holes(Y, None), Y),
        (pd.Series(holes(Y, pd.NA), dtype="Int64"), Y),
        (np.ma.masked_array(Y, LOST), Y),
        (holes(WORDS[Y], ""), WORDS[Y]),
        (holes(WORDS[Y], np.nan), WORDS[Y]),
        (pd.Categorical(holes(WORDS[Y], None)), WORDS[Y]),
        (pd.DataFrame({"kind": holes(WORDS[Y], " ")}), WORDS[Y]),
        (np.where(LOST[:, None] & [True, False, False], np.nan, TAGS), TAGS),
        (np.where(LOST[:, None], -100, TAGS), TAGS),
        (holes(LISTS, None), TAGS),
    ],
)
def test_rows_without_a_label_are_compared_but_neither_fitted_nor_scored(marked, whole):
    with pytest.warns(ReliabilityWarning, match=f"no label in {LOST.sum()} of its 500 rows"):
        found = transfer(marked, floor=True)
    expected = transfer(whole[~LOST], whole, ~LOST, floor=True)
    assert (found.td_cls, found.floor_a) == (expected.td_cls, expected.floor_a)
    right = (expected.predicted_b == whole).reshape(500, -1).all(axis=1)
    assert found.accuracy_b == right[~LOST].mean()


def test_an_interval_leaves_out_the_same_training_rows():
    with pytest.warns(ReliabilityWarning, match="unlabelled"):
        found = repdiff.interval(measure="td_cls", train=(A, B, holes(Y, -1)), test=(A, B, Y))
    assert found.value == transfer(Y[~LOST], Y, ~LOST).td_cls


def test_test_rows_that_all_lack_a_label_have_a_td_and_no_accuracy():
    with pytest.warns(ReliabilityWarning, match="500 of its 500"):
        found = transfer(Y, np.full(500, -1))
    assert (found.td_cls, found.accuracy_a) == (transfer(Y).td_cls, None)


@pytest.mark.parametrize(
    ("y", "mark"),
    [(Y, 255), (Y, -999), (Y + 1, -1), (Y % 2, -1), (WORDS[Y], "Unknown"), (WORDS[Y], "<n/a>")],
)
def test_what_may_be_a_mark_stays_a_class_with_a_warning(y, mark):
    with pytest.warns(ReliabilityWarning, match=f"{mark}'? in {LOST.sum()} row"):
        found = transfer(holes(y, mark))
    assert found.accuracy_a == np.mean(found.predicted_a == holes(y, mark))


@pytest.mark.parametrize("y", [np.sign(Z[:, 0]), Y - 2, Y + 97, Y + 253])
def test_signs_scales_and_classes_that_run_up_to_a_mark_get_no_warning(y):
    assert set(transfer(y).predicted_a) == set(y)


def test_a_sentinel_among_targets_gets_a_warning_and_a_gap_is_refused():
    with pytest.warns(ReliabilityWarning, match="-9999.0 in"):
        transfer(holes(Z[:, 0], -9999), task="regression")
    with pytest.raises(InputError, match="NaN"):
        transfer(holes(Z[:, 0], np.nan), task="regression")


def test_each_of_several_labels_gets_scikit_learns_head():
    p, q = (
        np.column_stack(
            [LogisticRegression(C=2, tol=1e-10).fit(x, y).predict_proba(x)[:, 1] for y in TAGS.T]
        )
        for x in map(scaled, (A, B))
    )
    found, differs = transfer(TAGS), (p > 0.5) != (q > 0.5)
    assert np.array_equal(found.predicted_a, p > 0.5)
    assert found.td_cls == differs.any(axis=1).mean()
    assert found.td_soft == pytest.approx(np.abs(p - q).mean(), abs=1e-5)
    assert found.accuracy_b == ((q > 0.5) == TAGS).all(axis=1).mean()
    assert found.confusions.sort_values("label")["count"].tolist() == differs.sum(axis=0).tolist()
    rows = (A, B, TAGS)
    assert repdiff.interval(measure="td_soft", train=rows, test=rows).value == found.td_soft


@pytest.mark.parametrize(
    "y",
    [
        LISTS,
        [set(row) for row in LISTS],
        pd.Series(LISTS),
        pd.DataFrame(TAGS, columns=WORDS),
        pd.DataFrame(2 * TAGS - 1, columns=WORDS),
    ],
)
def test_the_form_of_several_labels_does_not_matter(y):
    found = transfer(y)
    assert np.array_equal(found.predicted_a, transfer(TAGS).predicted_a)
    assert found.label_names == ("ant", "bee", "fly")


def test_a_label_that_no_training_row_has_is_never_predicted():
    found = transfer(LISTS, [["yak"], *LISTS[1:]], C="auto", floor=True)
    assert found.label_names[3] == "yak"
    assert not found.predicted_a[:, 3].any()
    assert 0 < found.floor_a["td_soft"] < found.td_soft


def test_one_hot_rows_are_several_labels_only_on_request():
    assert transfer(np.eye(3)[Y], task="multilabel").predicted_a.shape == (500, 3)


@pytest.mark.parametrize("ridge", [0.5, 300])
@pytest.mark.parametrize("rows", [5, 500])
def test_a_ridge_is_scikit_learns_on_features_divided_by_one_scalar(ridge, rows):
    found = transfer(Z[:rows, :2], Z[:, :2], slice(rows), task="regression", ridge=ridge)
    z = (A - A[:rows].mean(axis=0)) / np.sqrt(A[:rows].var(axis=0).mean())
    assert found.predicted_a == pytest.approx(Ridge(ridge).fit(z[:rows], Z[:rows, :2]).predict(z))


@pytest.mark.parametrize("width", [30, 200])
def test_an_automatic_ridge_has_the_least_error_on_rows_that_were_left_out(width, rng):
    x = rng.normal(size=(80, 5)) @ rng.normal(size=(5, width)) + rng.normal(size=(80, width))
    rows = (x, x, y := x[:, :20].mean(axis=1) + rng.normal(size=80))
    found = repdiff.transfer(rows, rows, "regression", ridge="auto", floor=True)
    folds = PredefinedSplit(places_in_class(np.zeros(80), 0) % 5)
    grid = 80 * 10.0 ** np.arange(-3, 3, 0.25)
    theirs = RidgeCV(grid, cv=folds, scoring="neg_mean_squared_error").fit(scaled(x), y)
    assert found.ridge_a == pytest.approx(theirs.alpha_)
    assert found.floor_a["td_sq"] > found.td_sq == 0


def test_labels_and_penalties_that_do_not_fit_are_refused():
    named = pd.DataFrame(TAGS, columns=WORDS)
    for labels, keywords, message in (
        ((named, named.iloc[:, ::-1]), {}, "different orders"),
        ((named, named.rename(columns={"ant": "yak"})), {}, "same columns"),
        ((TAGS, TAGS[:, :2]), {}, "same columns"),
        ((TAGS, LISTS), {}, "one form"),
        ((np.ones((500, 2)),), {}, "same labels"),
        ((Y,), {"ridge": 1}, "ridge is for"),
        ((Y,), {"task": "regression", "ridge": -1}, "ridge must be"),
    ):
        with pytest.raises(InputError, match=message):
            transfer(*labels, **keywords)


def test_features_and_labels_in_a_row_are_told_how_to_call():
    with pytest.raises(InputError, match=r"train=\(a\[:n\]"):
        repdiff.transfer(A, B, Y)


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        (["cat", "dog", "fox"], ["Cat", "dog", "fox"], "'Cat' is no training label, but 'cat' is"),
        ([0, 1, 2], [1, 2, 3], "from 0 to 2, and the test labels from 1 to 3"),
        ([1, 2, 3], [0, 1, 2], "from 1 to 3, and the test labels from 0 to 2"),
    ],
)
def test_test_labels_that_code_the_training_classes_otherwise_are_refused(train, test, cause):
    rows = np.random.default_rng(0).normal(size=(2, 2, 120, 3))
    with pytest.raises(repdiff.InputError, match=cause):
        repdiff.transfer((*rows[0], train * 40), (*rows[1], test * 40))
