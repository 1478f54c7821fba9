"""Measures between two models' own class probabilities."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score

from repdiff import InputError, ReliabilityWarning, compare, compare_predictions

RNG = np.random.default_rng(0)
# More rows than one block holds.
LOGITS = 2 * RNG.normal(size=(5000, 3))
P, Q = softmax(LOGITS + RNG.normal(size=(2, 5000, 3)), axis=2)
Y, WORDS = LOGITS.argmax(axis=1), np.array(["fly", "ant", "bee"])


def test_the_measures_are_those_of_scipy_and_scikit_learn():
    old, new = P.argmax(axis=1) == Y, Q.argmax(axis=1) == Y
    s, t = (x[range(5000), Y].mean() for x in (P, Q))
    chance = s * t + (1 - s) * (1 - t) / 2
    expected = {
        "disagreement": np.mean(P.argmax(axis=1) != Q.argmax(axis=1)),
        "kl": stats.entropy(P, Q, axis=1).mean(),
        "js": np.mean(jensenshannon(P, Q, axis=1) ** 2),
        "negative_flip_rate": np.mean(old & ~new),
        "positive_flip_rate": np.mean(new & ~old),
        "mcnemar_p": stats.binomtest(np.sum(old & ~new), np.sum(old != new)).pvalue,
        "error_consistency": cohen_kappa_score(old, new),
        "capa": (np.sum(P * Q) / 5000 - chance) / (1 - chance),
    }
    assert compare_predictions(P, Q, Y) == pytest.approx(expected)
    assert list(compare_predictions(P, Q)) == ["disagreement", "kl", "js"]


def test_the_measures_match_their_outside_values(shared):
    reference = json.loads((shared / "reference/additions.json").read_text())
    names = list(compare_predictions(P, Q, Y))
    entries = [(name, reference["measures"][name]) for name in names]
    entries += [(e["measure"], e) for e in reference["other_settings"] if e["measure"] in names]
    with np.load(shared / "reference/additions.npz") as arrays:
        inputs = [[arrays[f"{key}{i}"] for key in "pqy"] for i in range(3)]
    for name, entry in entries:
        found = [compare_predictions(*x, name, {name: entry["settings"]})[name] for x in inputs]
        assert found == pytest.approx(entry["values"], rel=entry["tolerance"], abs=0)


def test_a_perfect_model_against_itself_has_a_value_for_every_measure():
    found = compare_predictions(np.eye(3)[Y], np.eye(3)[Y], Y)
    assert list(found.values()) == [0, 0, 0, 0, 0, 1, 1, 1]


def test_a_class_that_the_new_model_rules_out_makes_kl_infinite_with_a_warning():
    with pytest.warns(ReliabilityWarning, match="kl is infinite"):
        found = compare_predictions(P, np.eye(3)[Y])
    assert found["kl"] == np.inf
    assert found["js"] < np.log(2)


def test_rows_are_matched_by_id_and_classes_by_name():
    expected, ids = compare_predictions(P, Q, Y), [f"s{i}" for i in range(5000)]
    for names in (WORDS, np.array([2, 0, 1]), np.array([1, 2, 3]), np.array([2.0, 0.0, 1.0])):
        p, q = (pd.DataFrame(x, ids, names) for x in (P, Q))
        y = pd.Series(names[Y], ids)
        assert compare_predictions(p, q[::-1], y.sort_index()) == pytest.approx(expected)
        assert compare_predictions(p, q.iloc[:, [1, 2, 0]], y) == pytest.approx(expected)
    halves = (torch.tensor(x).bfloat16() for x in (P, Q))
    assert compare_predictions(*halves, Y * 1.0)["js"] == pytest.approx(expected["js"], abs=1e-3)


def test_rows_without_a_label_count_only_where_none_is_needed():
    known = np.arange(5000) < 3000
    with pytest.warns(ReliabilityWarning, match="no label in 2,000"):
        found = compare_predictions(P, Q, np.where(known, Y, -100))
    expected = compare_predictions(P[known], Q[known], Y[known]) | compare_predictions(P, Q)
    assert found == pytest.approx(expected)


def test_what_are_no_probabilities_of_the_same_classes_is_refused():
    named = pd.DataFrame(P, columns=WORDS)
    for arguments, message in (
        ((P, LOGITS), "Row 0 of q .* softmax"),
        ((P, np.log(Q)), "softmax"),
        ((P[:, 0], Q[:, 0]), "column_stack"),
        ((P, softmax(Q[:, :2], axis=1)), "3 classes and q has 2"),
        ((named, named.rename(columns={"bee": "wasp"})), "Give both the same"),
        ((P, Q[1:]), "5000 rows and q has 4999"),
        ((P, Q, Y + 1), "the label 3"),
        ((P, Q, WORDS[Y]), "data frames"),
        ((P, Q, P > 0.2), "several labels"),
        ((P, Q, None, "capa"), "Pass them as y"),
        ((P, Q, Y, "kl_"), "Did you mean 'kl'"),
        ((P, Q, Y, None, {"mcnemar_p": {"exact": False}}), "must be true"),
    ):
        with pytest.raises(InputError, match=message):
            compare_predictions(*arguments)
    with pytest.raises(InputError, match="compare_predictions"):
        compare(P, Q, "kl")


def test_classes_whose_names_differ_only_in_case_are_matched_by_their_exact_names():
    old = pd.DataFrame(softmax(RNG.normal(size=(50, 4)), axis=1), columns=list("ABab"))
    assert compare_predictions(old, old[list("abAB")], measures="disagreement") == {
        "disagreement": 0
    }


@pytest.mark.parametrize("columns", [[True, False], ["true", "false"], [False, True]])
def test_boolean_labels_name_the_columns_true_and_false(columns):
    y = np.array([True, False, True, True])
    right = pd.DataFrame(
        {name: y == (str(name).lower() == "true") for name in columns}, dtype=float
    )
    found = compare_predictions(right, 1 - right, y, "negative_flip_rate")
    assert found == {"negative_flip_rate": 1}


def test_labels_that_may_be_truths_or_the_numbers_of_columns_are_refused(tmp_path):
    (tmp_path / "y.csv").write_text("y\nTrue\nFalse\n")
    p = pd.DataFrame({True: [0.9, 0.2], False: [0.1, 0.8]})
    for labels in (tmp_path / "y.csv", [1, 0]):
        with pytest.raises(InputError, match="may mean True"):
            compare_predictions(p, p, labels)


def test_a_header_of_true_and_false_names_the_classes_and_is_no_sample(tmp_path):
    p = pd.DataFrame({False: P[:50, 0], True: 1 - P[:50, 0]})
    p.to_csv(tmp_path / "p.csv", index=False)
    p.iloc[:, ::-1].to_csv(tmp_path / "q.csv", index=False)
    found = compare_predictions(tmp_path / "p.csv", tmp_path / "q.csv")
    assert found == pytest.approx({"disagreement": 0, "kl": 0, "js": 0})


@pytest.mark.parametrize("names", [[1.0, 0.0], [True, False]])
def test_classes_are_matched_however_their_numbers_are_spelt(names):
    p = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]])
    q = p.iloc[:, ::-1].set_axis(names, axis=1)
    assert compare_predictions(p, q, measures="disagreement") == {"disagreement": 0}


def test_classes_are_matched_despite_blanks_around_their_names():
    p = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["cat", "dog"])
    q = p.iloc[:, ::-1].set_axis([" dog", " cat"], axis=1)
    assert compare_predictions(p, q, measures="disagreement") == {"disagreement": 0}
