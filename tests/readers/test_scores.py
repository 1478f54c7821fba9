"""What is saved beside a classifier's scores is left out or refused, and is never a class."""

import json

import numpy as np
import pandas as pd
import pytest
from saved_scores import ANIMALS, NEW, OLD, P, Q, Y, assert_measures, classifiers
from scipy.special import entr, softmax

from repdiff import InputError, diff
from repdiff.readers.opening import open_input
from repdiff.readers.scores import open_outputs, open_scores

BESIDE = {
    "loss": -np.log(Q[np.arange(len(Y)), Y]),
    "confidence": Q.max(1),
    "entropy": entr(Q).sum(1),
    "pred": Q.argmax(1),
    "y_true": Y,
    "label": ANIMALS[Y],
    "correct": Q.argmax(1) == Y,
    "max_logit": NEW.max(1),
}
NUMBERED = [f"out_{at}" for at in range(4)]


@pytest.mark.parametrize("extra", [*([name] for name in BESIDE), list(BESIDE)], ids="+".join)
@pytest.mark.parametrize("names", [NUMBERED, ANIMALS], ids=["numbered", "named"])
@pytest.mark.parametrize("scores", [Q, Q.round(2), 100 * Q, NEW], ids=["p", "2", "%", "logits"])
def test_notes_beside_scores_are_left_out(scores, names, extra):
    frame = pd.DataFrame(scores, columns=names).assign(**{name: BESIDE[name] for name in extra})
    found = open_scores(frame, "new")
    assert found.left_out == tuple(extra)
    assert np.array_equal(found.values, scores)


def test_the_verdict_names_the_columns_of_a_file_that_were_left_out(tmp_path):
    frame = pd.DataFrame({"anything": BESIDE["loss"]} | dict(zip(ANIMALS, Q.T, strict=True)))
    frame.to_csv(tmp_path / "new.csv")
    found = classifiers(OLD, tmp_path / "new.csv", labels=Y)
    assert_measures(found, y=Y)
    assert "left out: anything" in str(found)


def test_two_probabilities_are_told_from_the_confidence_and_the_prediction():
    p = softmax(OLD[:, :2] + [0, 6], 1)
    frame = pd.DataFrame({"confidence": p.max(1), "a": p[:, 0], "b": p[:, 1], "pred": p.argmax(1)})
    assert open_scores(frame, "new").columns == ("a", "b")


@pytest.mark.parametrize("scores", [P, P.round(2), OLD, np.log(P)])
@pytest.mark.parametrize(
    "names", [["win", "draw", "loss", "error"], ["b52", "b747", "jet", "kite"]]
)
def test_classes_that_are_named_like_notes_or_like_a_series_stay(scores, names):
    frame = pd.DataFrame(scores, columns=names)
    assert open_scores(frame, "old").values.shape == scores.shape


@pytest.mark.parametrize(("name", "values"), [("rest", OLD[:, 0]), ("out_4", Y)])
def test_a_column_that_is_only_unlike_the_logits_is_refused_until_it_is_chosen(
    name, values, tmp_path
):
    pd.DataFrame(NEW, columns=NUMBERED).assign(**{name: values}).to_csv(file := tmp_path / "t.csv")
    with pytest.raises(InputError, match=f"t.csv:-{name}"):
        open_scores(file, "new")
    assert open_scores(f"{file}:-{name}", "new").values.shape[1] == 4
    assert open_scores(f"{file}:*", "new").values.shape[1] == 5


@pytest.mark.parametrize(("scores", "name"), [(Q, "loss"), (Q, "confidence"), (NEW, "y_true")])
def test_an_array_with_a_stray_column_is_refused(scores, name):
    with pytest.raises(InputError, match="Column 4 of new"):
        open_scores(np.column_stack([scores, BESIDE[name]]), "new")


@pytest.mark.parametrize(
    "columns",
    [
        {"pred": BESIDE["pred"], "confidence": BESIDE["confidence"]},
        {"pred": BESIDE["pred"], "fold": Y},
        {"prob": Q[:, 0], "label": Y == 0},
        {"score": Q[:, 0], "loss": BESIDE["loss"]},
        {"logit": NEW[:, 0], "y_true": Y % 2},
    ],
    ids="+".join,
)
def test_a_table_without_a_column_for_each_class_is_refused(columns):
    with pytest.raises(InputError, match="Pick the predicted classes"):
        open_scores(pd.DataFrame(columns), "new")


def test_the_logits_of_a_likely_class_named_loss_are_not_dropped_for_being_positive():
    frame = pd.DataFrame(OLD[:, :3] + [0, 0, 20], columns=["win", "draw", "loss"])
    with pytest.raises(InputError, match=r"'loss' .* may be no class"):
        open_scores(frame, "old")


def test_the_probabilities_of_two_models_in_one_table_are_refused():
    both = pd.DataFrame(np.hstack([P, Q]), columns=list("abcdefgh"))
    with pytest.raises(InputError, match="sum to 1"):
        classifiers(both, both)


def test_a_log_of_the_evaluation_harness_is_refused_by_its_name(tmp_path):
    line = {"filtered_resps": [["-1.5", "False"], ["-0.5", "True"]], "acc": 1.0}
    (file := tmp_path / "log.jsonl").write_text(
        "\n".join(json.dumps({"doc_id": at} | line) for at in range(3))
    )
    for given in (file, f"{file}:filtered_resps"):
        with pytest.raises(InputError, match="lm-evaluation-harness"):
            open_scores(given, "old")


def test_row_numbers_in_a_frame_are_refused_only_if_they_stay():
    frame = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 60), columns=list("abc"))
    assert open_scores(frame.assign(place=range(60)), "old").left_out == ("place",)
    with pytest.raises(InputError, match=r"'place'.*one of the features"):
        open_scores((9 * frame - 4).round().assign(place=range(60)), "old")


@pytest.mark.parametrize("classes", [None, ANIMALS, np.arange(4)], ids=["none", "names", "numbers"])
def test_scores_in_the_order_of_their_ranks_are_refused(classes):
    frame = pd.DataFrame(-np.sort(-Q)).add_prefix("top" if classes is None else "prob_")
    if classes is not None:
        frame = frame.join(pd.DataFrame(classes[np.argsort(-Q)]).add_prefix("class_"))
    with pytest.raises(InputError, match="a rank and no class"):
        open_scores(frame, "new")


def test_a_ranked_list_is_refused_beside_the_list_of_its_classes(tmp_path):
    lists = {"labels": ANIMALS[np.argsort(-Q)].tolist(), "scores": (-np.sort(-Q)).tolist()}
    pd.DataFrame(lists).to_json(file := tmp_path / "t.jsonl", orient="records", lines=True)
    with pytest.raises(InputError, match="a rank and no class"):
        open_scores(f"{file}:scores", "new")


def test_a_class_that_always_wins_is_no_rank():
    p = softmax(OLD[:, :2] + [30, 0], 1)
    frame = pd.DataFrame({"ok": p[:, 0], "fraud": p[:, 1], "pred": "owl", "label": ANIMALS[Y]})
    assert open_scores(frame, "new").columns == ("ok", "fraud")


def test_a_refusal_lists_the_columns_and_recommends_none(tmp_path):
    pd.DataFrame({"fold": Y, "y_pred": Q.argmax(1)}).to_csv(file := tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"only fold, y_pred\. .*t\.csv:COLUMN'"):
        open_scores(file, "new")


def test_percent_signs_are_hundredths(tmp_path):
    pd.DataFrame(Q, columns=ANIMALS).map("{:.2%}".format).to_csv(file := tmp_path / "t.csv")
    assert open_scores(file, "new").values == pytest.approx(Q, abs=5.1e-5)


NOTES = {
    "timestamp": 1_700_000_000 + np.arange(len(Y)) // 3,
    "y_true": OLD[:, 0],
    "latency_s": Q[:, 0],
}


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("regression", ["prediction"]),
        ("regression", ["pred_cost", "pred_latency"]),
        ("multilabel", ["prob_cat", "prob_dog"]),
        ("embedding", ["e0", "e1", "e2", "e3"]),
    ],
)
def test_notes_beside_the_outputs_of_any_kind_are_left_out(kind, names):
    old, new = (pd.DataFrame(x[:, : len(names)], columns=names) for x in (OLD, NEW))
    found = diff(old.assign(**NOTES), new.assign(**NOTES), kind=kind)
    pd.testing.assert_frame_equal(found.summary, diff(old, new, kind=kind).summary)
    assert "left out: timestamp, y_true, latency_s" in str(found)


@pytest.mark.parametrize("names", [["cost", "latency_ms"], ["prediction", "price"]])
def test_a_column_that_may_be_an_output_is_refused_until_it_is_chosen(names, tmp_path):
    pd.DataFrame(NEW[:, :2], columns=names).to_csv(file := tmp_path / "t.csv")
    with pytest.raises(InputError, match=f"t.csv:-{names[1]}"):
        open_outputs(file, "new")
    assert open_outputs(f"{file}:-{names[1]}", "new").columns == (names[0],)
    assert open_outputs(f"{file}:*", "new").columns == tuple(names)


def test_a_note_beside_a_series_is_no_feature_of_a_similarity_either():
    frame = pd.DataFrame(NEW, columns=NUMBERED).assign(latency_ms=Q[:, 0])
    with pytest.raises(InputError, match=r"'latency_ms' .* like a note"):
        open_input(frame, "a", "features")


def test_the_score_of_a_pipeline_is_no_score_of_one_class(tmp_path):
    frame = pd.DataFrame({"label": ANIMALS[Q.argmax(1)], "score": Q.max(1)})
    frame.to_csv(file := tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"like the confidence .*t\.csv:COLUMN'"):
        open_scores(f"{file}:score", "new")
    assert open_scores(f"{file}:label", "new").predicted == tuple(sorted(ANIMALS))
    frame.assign(label=Y == 0, score=Q[:, 0]).to_csv(file)
    assert open_scores(f"{file}:score", "new").values[:, 0] == pytest.approx(Q[:, 0])
