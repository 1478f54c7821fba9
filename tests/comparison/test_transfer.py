"""Linear heads, and the discrepancy between their predictions."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ortho_group
from sklearn.linear_model import LinearRegression, LogisticRegression

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.comparison.fitting import fit_halves
from repdiff.comparison.heads import fit_with_floor
from repdiff.measures import logistic
from repdiff.measures.discrepancy import label_differences, probability_differences
from repdiff.measures.heads import Head, fit_linear
from repdiff.rows import as_rows


def fitted(x, y, head):
    return fit_linear(as_rows(x), y, head)


@pytest.fixture
def task(rng):
    """Two noisy views of 8 factors, with 4 classes, for 900 samples."""
    z = rng.normal(size=(900, 8))
    a, b = (z + 0.4 * rng.normal(size=z.shape) + 2 for _ in "ab")
    return a, b[:, :6], z[:, :4].argmax(axis=1)


def transfer(a, b, y, *arguments, **keywords):
    train, test = ((a[rows], b[rows], y[rows]) for rows in (slice(600), slice(600, None)))
    return repdiff.transfer(train, test, *arguments, **keywords)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("c", [0.01, 1, 100])
@pytest.mark.parametrize("width", [8, 150])
def test_the_head_is_scikit_learns_on_features_divided_by_one_scalar(classes, c, width, task, rng):
    a, _, y = (part[:100] for part in task)
    x = np.hstack([a * np.arange(1, 9), rng.normal(size=(100, width - 8))])
    z = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).mean())
    # For two classes scikit-learn fits one weight vector, which is the difference of our two.
    theirs = LogisticRegression(C=c * (2 if classes == 2 else 1), solver="newton-cg", tol=1e-12)
    expected = theirs.fit(z, y % classes).predict_proba(z)
    assert fitted(x, y % classes, Head(C=c)).outputs(as_rows(x)) == pytest.approx(
        expected, abs=2e-4
    )


def test_td_cls_counts_different_labels_and_td_soft_halves_the_l1_distance():
    p, q = np.array([[0.6, 0.4], [0.9, 0.1]]), np.array([[0.4, 0.6], [0.8, 0.2]])
    assert (label_differences(p, q).mean(), probability_differences(p, q).mean()) == pytest.approx(
        (0.5, 0.15)
    )
    with pytest.raises(InputError, match="shapes"):
        probability_differences(p, q[:1])


@pytest.mark.parametrize("scale", [1e-20, 7, 1e20])
def test_rotation_scale_and_shift_change_no_prediction(scale, task, rng):
    a, _, y = task
    found = transfer(a, scale * (a @ ortho_group.rvs(8, random_state=rng) + 100), y)
    assert (found.td_cls, found.td_soft) == pytest.approx((0, 0), abs=1e-6)


def test_a_huge_unit_gets_a_warning_and_whitening_undoes_it(task):
    a, _, y = task
    huge = a * [1, 1, 1, 1, 1, 1, 1, 1000]
    with pytest.warns(ReliabilityWarning, match='b in train.*scaling="whiten"'):
        assert transfer(a, huge, y).td_cls > 0.3
    spoilt = np.hstack([huge, a[:, :2], np.ones_like(a)])
    found = transfer(a, spoilt, y, scaling="whiten")
    assert (found.td_cls, found.td_soft) == pytest.approx((0, 0), abs=1e-6)


def test_automatic_c_is_weak_on_clean_labels_and_strong_on_random_ones(task, rng):
    a, _, y = task
    assert fitted(a, a[:, :3].argmax(axis=1), Head(C="auto")).C >= 10
    assert fitted(rng.normal(size=(900, 40)), y, Head(C="auto")).C <= 0.01
    chosen = fitted(a, y, Head(C="auto"))
    assert np.array_equal(chosen.weights, fitted(a, y, Head(C=chosen.C)).weights)


def test_a_head_that_stops_early_is_refused(task, monkeypatch):
    minimize = logistic.minimize
    monkeypatch.setattr(
        logistic, "minimize", lambda *a, **k: minimize(*a, **k | {"options": {"maxiter": 2}})
    )
    with pytest.raises(InputError, match="did not converge"):
        fitted(task[0], task[2], Head())


def test_td_sq_is_the_gap_between_least_squares_predictions(task, rng):
    a, b, _ = task
    for y in (a[:, 7] + rng.normal(size=900), a[:, 5:] + 10):
        u, v = (LinearRegression().fit(x[:600], y[:600]).predict(x[600:]) for x in (a, b))
        found = transfer(np.hstack([a * 1e-6, a, np.ones_like(a)]), b, y, "regression")
        assert found.td_sq == pytest.approx(np.mean((u - v) ** 2))
        assert found.mse_b == pytest.approx(np.mean((v - y[600:]) ** 2))
        assert found.predicted_a == pytest.approx(u)


def test_the_explanations_name_the_inputs_and_the_classes(task):
    a, b, y = task
    names = np.array(["ant", "bee", "cat", "dog"])[y]
    found = transfer(a, b, names)
    said = found.predicted_a, found.predicted_b
    assert np.array_equal(found.disagree, said[0] != said[1])
    assert found.td_cls == found.disagree.mean() > 0
    assert found.accuracy_b == np.mean(said[1] == names[600:]) > 0.6
    assert found.confusions["count"].is_monotonic_decreasing
    assert found.confusions["count"].sum() == found.disagree.sum()
    for first, second, count in found.confusions.to_numpy():
        assert count == np.sum((said[0] == first) & (said[1] == second))


def test_the_coding_of_labels_does_not_matter(task):
    a, b, y = task
    expected = transfer(a, b, y)
    text = np.array(["d", "c", "b", "a"])[y]
    for labels in (y + 1, y * 1.0, text, text.tolist(), pd.Categorical(text), torch.tensor(y)):
        found = transfer(a, b, labels)
        assert (found.td_cls, found.accuracy_a) == (expected.td_cls, expected.accuracy_a)


def test_a_class_that_training_lacks_counts_as_an_error_for_both_heads(task):
    a, b, y = task
    seen = y != 1
    found = repdiff.transfer((a[seen], b[seen], y[seen]), (a, b, y))
    assert set(found.predicted_a) == {0, 2, 3}
    assert 0.5 < found.accuracy_a <= seen.mean()


def test_labels_and_features_are_aligned_by_id(task, rng):
    a, b, y = task
    ids = [f"s{i}" for i in range(900)]
    framed = (
        pd.DataFrame(a, index=ids),
        pd.DataFrame(b, index=ids).iloc[rng.permutation(900)],
        pd.Series(y, index=ids).iloc[rng.permutation(900)],
    )
    found, expected = repdiff.transfer(framed, framed), repdiff.transfer(task, task)
    assert np.array_equal(found.disagree, expected.disagree)
    assert (found.accuracy_a, found.ids.tolist()) == (expected.accuracy_a, ids)
    only_b = (pd.DataFrame(a), pd.DataFrame(b, index=ids), pd.Series(y, index=ids))
    assert repdiff.transfer(only_b, only_b).accuracy_a == expected.accuracy_a


def test_test_columns_in_another_order_are_refused(task):
    a, b, y = task
    frame = pd.DataFrame(a)
    with pytest.raises(InputError, match="columns in different orders"):
        repdiff.transfer((frame, b, y), (frame.iloc[:, ::-1], b, y))


def test_several_tasks_give_the_largest_td_and_the_task_that_reaches_it(task):
    a, b, y = task
    labels = {"shared": y, "only in a": a[:, 7] > 2, "coarse": y < 2}
    found = repdiff.transfer((a, b, labels), (a, b, labels))
    alone = {name: repdiff.transfer((a, b, y), (a, b, y)) for name, y in labels.items()}
    assert found.task == "only in a"
    assert found.td_cls == max(each.td_cls for each in alone.values())
    assert found.td_soft == max(each.td_soft for each in alone.values())
    assert found.tasks["coarse"].td_cls == alone["coarse"].td_cls


def test_the_floor_of_least_squares_is_what_theory_predicts(rng):
    # Each half's fit has a variance of (p + 1) / (n / 2) per unit of noise, and the two add up.
    x = rng.normal(size=(4000, 99))
    rows = (x, x, x[:, 0] + rng.normal(size=4000))
    found = repdiff.transfer(rows, rows, "regression", floor=True)
    assert found.td_sq == 0
    assert found.floor_a["td_sq"] == pytest.approx(2 * 100 / 2000, rel=0.4)


def test_the_floor_lies_between_zero_and_the_td_of_different_features(task):
    a, b, y = task
    y[0] = 9  # A class that only one half can hold.
    found = transfer(a, b, y, floor=True)
    for floor in (found.floor_a, found.floor_b):
        assert 0 < floor["td_cls"] < found.td_cls
        assert 0 < floor["td_soft"] < found.td_soft
    assert transfer(a, b, y, floor=True, seed=1).floor_a != found.floor_a


def test_unusable_tasks_are_refused_with_the_cause(task):
    a, b, y = task
    for train, keywords, message in (
        ((a, b, 0 * y), {}, "single class, 0"),
        ((a, b, y[:-1]), {}, "900 rows and y in train has 899"),
        ((a, b, y + 0.5), {}, 'task="regression"'),
        ((a, b, np.eye(4)[y]), {}, "one-hot"),
        ((a, b, {"t": y}), {}, "Give both the same"),
        ((a[:, :3], b, y), {}, "a in test has 8 features, but its head was fitted on 3"),
        ((a, 0 * b, y), {}, "All features of b in train are constant"),
        ((a, np.where(b > 4, np.inf, b), y), {}, "b in train holds infinity at row"),
        ((a, b), {}, "triple"),
        (task, {"C": 0}, "C must be"),
        (task, {"C": "best"}, "C must be"),
        (task, {"scaling": "white"}, "Did you mean 'whiten'"),
        (task, {"task": "regress"}, "Did you mean 'regression'"),
        (task, {"task": "regression", "C": 2}, "no penalty"),
    ):
        with pytest.raises(InputError, match=message):
            repdiff.transfer(train, task, **keywords)


def test_test_labels_in_another_coding_are_refused(task):
    a, b, y = task
    with pytest.raises(InputError, match="No test label"):
        repdiff.transfer(task, (a, b, y.astype(str)))
    with pytest.warns(ReliabilityWarning, match="has no label"):
        unlabelled = repdiff.transfer(task, (a, b, [None] * len(y)))
    assert unlabelled.td_cls == repdiff.transfer(task, task).td_cls


def test_a_class_that_a_head_never_saw_has_the_probability_zero(rng):
    x = rng.normal(size=(201, 3))
    y = np.append(np.where(x[:200, 0] > 0, 3, 0), 2)
    found = fit_with_floor(as_rows(x), y, as_rows(x[:50]), Head())
    assert found.classes.tolist() == [0, 2, 3]
    assert found.accuracy(y[:50]) > 0.9
    assert np.array_equal(
        found.over(np.arange(5)).outputs, np.insert(found.outputs, [1, 3], 0, axis=1)
    )
    halves = fit_halves(found, as_rows(x), y, as_rows(x[:50]), Head())
    assert sorted(half.outputs[:, 1].any() for half in halves) == [False, True]
