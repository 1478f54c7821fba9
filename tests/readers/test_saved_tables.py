"""What two models' saved outputs hold beside those outputs, and the forms that they come in."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import repdiff
from repdiff import InputError
from repdiff.samples.slices import categorise

_DRAW = np.random.default_rng(0)
OLD = _DRAW.normal(size=(120, 3))
NEW = OLD + _DRAW.normal(size=OLD.shape)
TRUTH, CLASSES = _DRAW.normal(size=120), ["cat", "dog", "eel"]
CHANGED = np.mean(OLD.argmax(1) != NEW.argmax(1))
TAGS = _DRAW.integers(4, size=(120, 6))
RETAGGED, REAL = np.where(TAGS == 3, 0, TAGS), np.arange(6) <= np.arange(120)[:, None] % 6


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measure(old, new, kind, name="disagreement", **options):
    return repdiff.diff(old, new, kind=kind, **options).summary["value"][name]


def save(make):
    for name, scores in (("a.csv", OLD), ("b.csv", NEW)):
        pd.DataFrame(make(scores)).to_csv(name, index=False)
    return "a.csv", "b.csv"


def forecasts(start="2024-01-01"):
    days = np.tile(pd.date_range(start, periods=40), 3)
    return pd.DataFrame({"store": np.repeat(CLASSES, 40), "date": days, "prediction": TRUTH})


@pytest.mark.parametrize("ids", ["", ",id=store+date"])
def test_days_in_parquet_match_those_in_text(ids):
    forecasts().to_parquet("a.parquet")
    forecasts().sort_values(["store", "date"], ascending=[True, False]).to_csv("b.csv", index=False)
    found = measure(f"a.parquet:prediction{ids}", f"b.csv:prediction{ids}", "regression", "td_sq")
    assert found == pytest.approx(0)


def test_a_shifted_window_of_days_is_refused():
    forecasts().to_csv("a.csv", index=False)
    forecasts("2024-01-02").to_csv("b.csv", index=False)
    with pytest.raises(InputError, match="differ in 'date'"):
        measure("a.csv:prediction", "b.csv:prediction", "regression")
    with pytest.raises(InputError, match=r"id=store\+date"):
        measure("a.csv", "b.csv", "regression")


@pytest.mark.parametrize("key", ["image_ids", "anything"])
def test_keys_that_name_other_samples_are_refused(key):
    names = np.array([f"{row}.jpg" for row in range(121)])
    np.savez("a", scores=OLD, **{key: names[:-1]})
    np.savez("b", scores=NEW, **{key: names[1:]})
    with pytest.raises(InputError, match=f"differ in '{key}'"):
        measure("a.npz:scores", "b.npz:scores", "classifier")
    assert measure("a.npz:scores", "b.npz:scores,id=none", "classifier") == CHANGED


def test_paths_in_other_folders_and_notes_on_each_run_leave_the_order_alone():
    for name, scores in (("a", OLD), ("b", NEW)):
        paths, notes = ([f"{name}{x}{row}.jpg" for row in range(120)] for x in "/ ")
        np.savez(name, scores=scores, paths=paths, notes=notes, model=[name] * 120)
    assert measure("a.npz:scores", "b.npz:scores", "classifier") == CHANGED


def test_texts_under_two_names_show_that_rows_have_moved():
    texts = [f"review {row % 119}" for row in range(120)]
    np.savez("a", scores=OLD, review=texts)
    np.savez("b", scores=NEW[::-1], text=texts[::-1])
    with pytest.raises(InputError, match="different orders"):
        measure("a.npz:scores", "b.npz:scores", "classifier")


def test_a_column_that_is_the_same_in_both_tables_is_refused():
    files = save(lambda x: {"pred_score": x[:, 0], "human_score": TRUTH})
    with pytest.raises(InputError, match="'human_score' is the same in both"):
        measure(*files, "regression")
    squares = np.mean((OLD - NEW)[:, 0] ** 2)
    dropped = (f"{x}:-human_score" for x in files)
    assert measure(*dropped, "regression", "td_sq") == pytest.approx(squares)
    assert measure("a.csv", "b.csv:*", "regression", "td_sq") == pytest.approx(squares / 2)


def test_a_label_whose_decisions_all_stay_is_an_output():
    files = save(lambda x: {"cat": (x[:, 0] > 0) * 1, "dog": (TRUTH > 0) * 1})
    assert measure(*files, "multilabel") == np.mean((OLD[:, 0] > 0) != (NEW[:, 0] > 0))


@pytest.mark.parametrize(
    ("kind", "extra", "reason"),
    [
        ("classifier", lambda x: 9 + expit(x[:, 0]), "is far above"),
        ("multilabel", lambda x: expit(x.max(1)), "repeats the highest"),
    ],
)
def test_a_column_that_behaves_like_no_score_is_refused_under_any_name(kind, extra, reason):
    files = save(lambda x: pd.DataFrame(x, columns=CLASSES).assign(other=extra(x)))
    with pytest.raises(InputError, match=f"'other' {reason}"):
        measure(*files, kind)


def test_predictions_beside_the_truth_need_no_pick():
    files = save(lambda x: {"y_true": TAGS[:, 0], "y_pred": x.argmax(1)})
    assert measure(*files, "classifier") == CHANGED


def test_features_that_were_sorted_as_text_are_refused_against_an_array():
    vectors = _DRAW.normal(size=(120, 12))
    with pytest.raises(InputError, match="not in the order of their numbers"):
        measure(vectors, pd.DataFrame(vectors).add_prefix("emb_").sort_index(axis=1), "embedding")


def test_minus_one_pads_tags_and_marks_positions_without_a_label():
    old, new = (np.where(REAL, x, -1) for x in (TAGS, RETAGGED))
    assert measure(old, new, "tagging") == pytest.approx(np.mean((TAGS == 3)[REAL]))
    assert measure(TAGS, RETAGGED, "tagging", "accuracy_old", labels=old) == 1
    with pytest.raises(InputError, match="−1 among its classes"):
        measure(old[:, ::-1], new[:, ::-1], "tagging")


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.asarray])
def test_printed_lists_of_tags_are_read(form):
    for name, tags in (("a.csv", TAGS), ("b.csv", RETAGGED)):
        cells = [str(form(row)) for row in np.array(list("OBIL"))[tags]]
        pd.DataFrame({"id": range(120), "tags": cells}).to_csv(name, index=False)
    assert measure("a.csv", "b.csv", "tagging") == pytest.approx(np.mean(TAGS == 3))


def test_scores_beside_their_mask_need_no_pick():
    for name, tags in (("a", TAGS), ("b", RETAGGED)):
        np.savez(name, logits=np.eye(4)[tags] - 0.5, attention_mask=REAL)
    assert measure("a.npz", "b.npz", "tagging") == pytest.approx(np.mean((TAGS == 3)[REAL]))


def test_lists_of_label_numbers_are_sets_unless_they_may_be_scores():
    sets = (pd.Series([np.flatnonzero(row).tolist() for row in x > 0]) for x in (OLD, NEW))
    assert measure(*sets, "multilabel") == np.mean(((OLD > 0) != (NEW > 0)).any(axis=1))
    with pytest.raises(InputError, match="top labels"):
        measure(OLD.argsort()[:, :2], NEW.argsort()[:, :2], "multilabel", scores="probabilities")


def test_a_refusal_quotes_no_text_without_examples():
    table = pd.DataFrame(OLD, [f"private {row}" for row in range(120)])
    with pytest.raises(InputError, match="is missing from") as refusal:
        measure(table, table[1:], "classifier", examples=0)
    assert "private" not in str(refusal.value)


def test_the_edges_of_slices_have_no_tail_of_digits():
    assert categorise("age", 20.005 + np.arange(100)).categories[0].startswith("(20.004, ")
