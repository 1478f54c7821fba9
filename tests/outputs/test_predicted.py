"""Saved predicted classes give the measures of decisions, and no divergence."""

import numpy as np
import pandas as pd
import pytest
import torch
from saved_scores import ANIMALS, NEW, OLD, P, Q, Y, assert_measures, classifiers
from scipy.special import expit

from repdiff import InputError

A, B = OLD.argmax(1), NEW.argmax(1)
RIGHT = classifiers(OLD, NEW, labels=Y).summary.drop(["kl", "js"])


@pytest.mark.parametrize(
    ("old", "new", "labels"),
    [
        (A, B.astype(np.uint8), Y),
        (10.0 * A[:, None], (10 * B).tolist(), 10 * Y),
        (ANIMALS[A], pd.Series(np.char.upper(ANIMALS[B]), dtype="category"), ANIMALS[Y]),
        (A, Q, Y),
        (OLD, torch.tensor(B), Y),
        (pd.DataFrame(P, columns=ANIMALS).add_prefix("p_"), ANIMALS[B].tolist(), ANIMALS[Y]),
    ],
)
def test_predicted_classes_give_the_decisions_of_their_scores(old, new, labels):
    found = classifiers(old, new, labels=labels)
    pd.testing.assert_frame_equal(found.summary, RIGHT)
    assert "are predicted classes" in str(found)
    assert found.layers.empty
    assert "layer" not in str(found)


def test_columns_of_one_file_are_predictions_and_labels(tmp_path):
    columns = {"before": ANIMALS[A], "pred": ANIMALS[B], "label": ANIMALS[Y]}
    pd.DataFrame(columns).to_csv(file := tmp_path / "t.csv")
    found = classifiers(f"{file}:before", f"{file}:pred", labels=f"{file}:label")
    pd.testing.assert_frame_equal(found.summary, RIGHT)
    assert found.samples.sort_values("id")["new"].tolist() == ANIMALS[B].tolist()
    found.save(tmp_path / "out")
    with pytest.raises(InputError, match="Pick the predicted classes"):
        classifiers(file, file)


def test_booleans_meet_the_probability_of_true():
    found = classifiers(OLD[:, 0] > 0, expit(NEW[:, 0]), labels=OLD[:, 0] > 0).summary["value"]
    assert found["accuracy_old"] == 1
    assert found["disagreement"] == np.mean(OLD[:, 0] * NEW[:, 0] < 0)


def test_a_class_that_one_model_or_both_never_predict_is_still_a_class():
    found = classifiers(A.clip(0, 1), B.clip(0, 2), labels=Y)
    assert found.summary["value"]["accuracy_new"] == np.mean(B.clip(0, 2) == Y)
    assert found.slices["rows"].tolist() == np.bincount(Y).tolist()


def test_a_model_that_runs_meets_saved_predictions():
    model = torch.nn.Linear(4, 4, bias=False)
    model.weight.data = torch.eye(4)
    found = classifiers(A, model, data=torch.tensor(NEW).float(), labels=Y)
    pd.testing.assert_frame_equal(found.summary, RIGHT)


@pytest.mark.parametrize("full", [100, 255])
def test_whole_numbers_up_to_100_or_255_may_be_probabilities(full):
    old, new = (np.rint(full * expit(2 * x[:, 0])).astype(int) for x in (OLD, NEW))
    with pytest.raises(InputError, match='scores="classes"'):
        classifiers(old, new)
    both = (np.column_stack([full - x, x]) for x in (old, new))
    with pytest.warns(match="kl is infinite"):
        assert_measures(classifiers(old, new, scores="probabilities"), *both)
    found = classifiers(old, new, scores="classes")
    assert found.summary["value"].to_dict() == {"disagreement": np.mean(old != new)}


@pytest.mark.parametrize(
    ("old", "new", "labels", "message"),
    [
        (A, ANIMALS[B], None, "share no class"),
        (A, B + 1, None, "from 0, and new from 1"),
        (A, B, Y + 1, "predict 0, which no label is, and never 4"),
        (np.where(Y, A, np.nan), B, None, "no predicted class at row"),
        (A, B, ANIMALS[Y], "share no class"),
        (ANIMALS[A], Q, None, "has the class 'bee'"),
        ([None, *ANIMALS[A[1:]]], ANIMALS[B], None, "no predicted class at row 0"),
    ],
)
def test_predictions_that_name_no_class_of_the_others_are_refused(old, new, labels, message):
    with pytest.raises(InputError, match=message):
        classifiers(old, new, labels=labels)
