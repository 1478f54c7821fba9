"""`repdiff.diff` on outputs that were saved, against direct computation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest

import repdiff
from repdiff import InputError, ReliabilityWarning

RNG = np.random.default_rng(0)
OLD = 2 * RNG.normal(size=(600, 4))
NEW = OLD + 0.5 * RNG.normal(size=OLD.shape)
Y = (OLD + RNG.normal(size=OLD.shape)).argmax(1)
P, Q = softmax(OLD, 1), softmax(NEW, 1)
NAMES = ["ant", "bee", "cat", "doe"]


def classifiers(old=OLD, new=NEW, **options):
    return repdiff.diff(old, new, kind="classifier", **options)


@pytest.mark.parametrize(("old", "new"), [(OLD, NEW), (P, Q), (OLD, Q), (np.log(P), NEW + 7)])
def test_logits_and_probabilities_give_the_measures_of_compare_predictions(old, new):
    summary = classifiers(old, new, labels=Y).summary
    right = repdiff.compare_predictions(P, Q, Y)
    del right["capa"]
    right |= {"accuracy_old": np.mean(P.argmax(1) == Y), "accuracy_new": np.mean(Q.argmax(1) == Y)}
    right["accuracy_change"] = right["accuracy_new"] - right["accuracy_old"]
    assert summary["value"].to_dict() == pytest.approx(right)
    rates = summary.drop("mcnemar_p")
    assert ((rates["low"] < rates["value"]) & (rates["value"] < rates["high"])).all()


def test_changed_decisions_come_first_and_then_the_largest_changes():
    samples = classifiers(labels=Y).samples
    assert list(samples) == ["id", "change", "old", "new", "label"]
    ids = samples["id"].to_numpy()
    assert np.array_equal(
        samples[["old", "new", "label"]].T, [P.argmax(1)[ids], Q.argmax(1)[ids], Y[ids]]
    )
    np.testing.assert_allclose(samples["change"], np.abs(P - Q).sum(1)[ids] / 2)
    keys = list(zip(samples["old"] != samples["new"], samples["change"], strict=True))
    assert keys == sorted(keys, reverse=True)


def test_33_lost_and_13_gained_answers_are_called_worse():
    said_old, said_new = np.ones((2, 1000), int)
    said_new[:33], said_old[33:46] = 0, 0
    old, new = (3 * np.eye(2)[said] - 1 for said in (said_old, said_new))
    found = classifiers(old, new, labels=np.ones(1000, int))
    assert found.summary.loc["mcnemar_p", "value"] == pytest.approx(binomtest(13, 46).pvalue)
    assert "46 of 1,000 decisions changed" in repr(found)
    assert "is worse, beyond chance (p = 0.0045): 33 answers went wrong and 13" in repr(found)
    assert "is better, beyond" in repr(classifiers(new, old, labels=np.ones(1000, int)))


def test_outputs_against_themselves_have_no_change_and_no_drift():
    for new in (OLD, P):
        found = classifiers(OLD, new, labels=Y)
        assert found.first_drift is None
        assert found.summary.loc[["disagreement", "kl"], "value"].tolist() == pytest.approx([0, 0])
        assert repr(found).startswith("None of the 600 decisions changed")
    assert classifiers().first_drift == "output"


def test_copies_of_a_sample_in_one_group_add_no_certainty():
    once, rows = classifiers(labels=Y).summary, np.repeat(np.arange(600), 10)
    copied = classifiers(OLD[rows], NEW[rows], labels=Y[rows], groups=rows).summary
    widths = [(each["high"] - each["low"]).dropna() for each in (once, copied)]
    np.testing.assert_allclose(*widths, rtol=0.05)
    ignored = classifiers(OLD[rows], NEW[rows], labels=Y[rows], groups=np.arange(6000)).summary
    assert ignored.loc["mcnemar_p", "value"] < 0.01 < 0.3 < copied.loc["mcnemar_p", "value"]


def test_the_slice_that_was_hit_is_named():
    site = np.array(["north", "south", None])[np.arange(600) % 3]
    new = np.where((site == "south")[:, None], OLD[:, ::-1], NEW)
    about = pd.DataFrame({"site": site, "age": RNG.uniform(20, 80, 600)})
    found = classifiers(OLD, new, labels=Y, slices=about)
    table, changed = found.slices.set_index(["slice", "value"]), OLD.argmax(1) != new.argmax(1)
    assert "Hit hardest, beyond chance: site south (100.0 %)." in repr(found)
    assert table.loc["site"].index.tolist() == ["north", "south", "(none)"]
    assert table.loc["age"]["rows"].tolist() == [150] * 4
    exact = binomtest(changed[Y == 2].sum(), np.sum(Y == 2)).proportion_ci(1 - 0.05 / len(table))
    assert table.loc["class", 2].tolist() == pytest.approx(
        [np.sum(Y == 2), changed[Y == 2].mean(), *exact]
    )
    assert classifiers(OLD, new, labels=Y, slices=dict(about)).slices.equals(found.slices)


def test_tables_are_matched_by_id_and_classes_by_name(tmp_path):
    ids = [f"img_{row}.png" for row in range(600)]
    old, new = (pd.DataFrame(x, pd.Index(ids, name="id"), NAMES) for x in (P, Q))
    old.to_csv(tmp_path / "old.csv")
    new[["cat", "ant", "doe", "bee"]].sample(frac=1, random_state=0).to_parquet(tmp_path / "new.pq")
    about = pd.DataFrame(
        {"id": ids, "animal": np.char.upper(NAMES)[Y], "site": np.arange(600) // 15}
    )
    about.sample(frac=1, random_state=1).to_csv(file := tmp_path / "about.csv", index=False)
    columns = {"labels": f"{file}:animal", "groups": f"{file}:site", "slices": f"{file}:site"}
    found = classifiers(tmp_path / "old.csv", tmp_path / "new.pq", **columns)
    right = classifiers(labels=Y, groups=about["site"])
    pd.testing.assert_frame_equal(found.summary, right.summary)
    assert found.samples["id"].tolist() == [ids[row] for row in right.samples["id"]]
    assert found.samples["new"].tolist() == [NAMES[column] for column in right.samples["new"]]
    one_group_each = found.slices[found.slices["slice"] == "site"]
    assert one_group_each[["low", "high"]].to_numpy().tolist() == [[0, 1]] * 40


def test_samples_without_a_label_count_only_where_none_is_needed():
    with pytest.warns(ReliabilityWarning, match="no label in 100"):
        found = classifiers(labels=np.where(np.arange(600) < 100, -1, Y))
    labelled = classifiers(OLD[100:], NEW[100:], labels=Y[100:]).summary[3:]
    pd.testing.assert_frame_equal(found.summary, pd.concat([classifiers().summary, labelled]))
    assert found.samples["label"].isna().sum() == 100
    assert found.slices["rows"].sum() == 500


@pytest.mark.parametrize("form", [lambda x: x, expit, lambda x: x[:, None]])
def test_one_score_stands_for_two_classes(form):
    both = (np.column_stack([np.zeros(600), x[:, 0]]) for x in (OLD, NEW))
    found = classifiers(form(OLD[:, 0]), form(NEW[:, 0]))
    pd.testing.assert_frame_equal(found.summary, classifiers(*both).summary)


def test_rows_draws_the_same_samples_every_time():
    ids = np.sort(classifiers(labels=Y, rows=50).samples["id"])
    assert ids.max() > 500
    drawn = classifiers(OLD[ids], NEW[ids], labels=Y[ids]).summary
    pd.testing.assert_frame_equal(classifiers(labels=Y, rows=50).summary, drawn)


def test_an_infinite_kl_is_doubted_and_is_null_in_json(tmp_path):
    with pytest.warns(ReliabilityWarning, match="kl is infinite"):
        found = classifiers(P, np.eye(4)[Q.argmax(1)])
    found.save(tmp_path)
    assert json.loads((tmp_path / "diff.json").read_text())["kl"] == dict.fromkeys(found.summary)
    assert "kl is infinite" in (tmp_path / "diff.html").read_text()


def test_independent_probabilities_are_refused_as_those_of_a_classifier():
    with pytest.raises(InputError, match='kind="multilabel"'):
        classifiers(expit(OLD), expit(NEW))


A = RNG.normal(size=(600, 8))
B = A + 0.3 * RNG.normal(size=A.shape)
CLASSES = (A[:, :3] + 0.5 * RNG.normal(size=(600, 3))).argmax(1)


def embeddings(new=B, **options):
    return repdiff.diff(A, new, kind="embedding", **options)


def test_embeddings_give_the_librarys_measures_and_each_samples_neighbours():
    found = embeddings()
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (A, B))
    right = repdiff.compare(A, B, ["mutual_knn", "cka_debiased"]) | {"cosine": np.sum(a * b) / 600}
    assert found.summary["value"].to_dict() == pytest.approx(right)
    samples = found.samples.sort_values("id")
    for side, x in (("old", a), ("new", b)):
        assert np.array_equal(samples[side], np.argsort(-x @ x.T)[:, 1])
    assert 1 - samples["change"].mean() == pytest.approx(right["mutual_knn"])


def test_with_labels_heads_are_fitted_on_half_as_transfer_fits_them():
    from repdiff.samples.holdout import hold_out
    from repdiff.samples.opening import open_dataset

    train, test = (
        (A[rows], B[rows], CLASSES[rows])
        for rows in hold_out(replace(open_dataset(A), labels=CLASSES), 0.5, 0)
    )
    right = repdiff.transfer(train, test, floor=True)
    summary = embeddings(labels=CLASSES).summary
    names = {"accuracy_old": "accuracy_a", "accuracy_new": "accuracy_b"}
    for name in ("td_cls", "td_kept", "td_aligned", *names):
        assert summary.loc[name, "value"] == pytest.approx(getattr(right, names.get(name, name)))
    assert summary.loc["td_excess", "low"] == pytest.approx(right.td_excess.low)


def test_a_rotation_changes_nothing_but_for_a_kept_head():
    rotated = A @ np.linalg.qr(RNG.normal(size=(8, 8)))[0]
    value = embeddings(rotated, labels=CLASSES, groups=np.arange(600) // 3).summary["value"]
    assert value[["mutual_knn", "td_cls", "td_excess", "td_aligned"]].tolist() == [1, 0, 0, 0]
    assert value["td_kept"] > 0.3
    assert not {"cosine", "td_kept"} & set(embeddings(B[:, :5], labels=CLASSES).summary.index)


def test_copies_of_a_sample_do_not_make_its_nearest_neighbour_change():
    copies = np.repeat(A[:150], 4, axis=0)
    found = repdiff.diff(copies, copies + 1e-8 * B, kind="embedding")
    assert found.samples["old"].equals(found.samples["new"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": None}, "do not say what they are"),
        ({"kind": "clasifier"}, "Did you mean 'classifier'"),
        ({"kind": "language"}, "a row for each token"),
        ({"new": NEW[:, :3]}, "old has 4 classes and new has 3"),
        ({"new": NEW[:-1]}, "600 rows and new has 599"),
        ({"new": NEW.reshape(600, 2, 2)}, "one score for each class"),
        ({"old": Y + 1}, "has the class 4"),
        ({"old": np.vstack([P[:-1], OLD[:1]])}, "Row 599 of old holds no probabilities"),
        ({"new": np.where(NEW > 5, np.nan, NEW)}, "holds NaN"),
        ({"labels": Y + 1}, "has the label 4"),
        ({"labels": np.array(NAMES)[Y]}, "Number the classes from 0 to 3"),
        ({"labels": Y[1:]}, "has 599"),
        ({"groups": Y}, "at least 5 groups"),
        ({"slices": [f"note {row}" for row in range(600)]}, "600 values for 600 samples"),
        ({"layers": ["fc"]}, "not to saved outputs"),
        ({"rows": 1}, "rows must be a whole number from 2"),
        ({"old": "old.npy"}, "does not exist, and names no model"),
        (
            {
                "old": pd.DataFrame(P, columns=NAMES),
                "new": pd.DataFrame(Q, columns=[*NAMES[1:], "eel"]),
            },
            "has the classes ant",
        ),
        (
            {
                "kind": "embedding",
                "old": pd.DataFrame(P, columns=NAMES),
                "new": pd.DataFrame(Q, columns=NAMES[::-1]),
            },
            "different orders",
        ),
        ({"kind": "embedding", "rows": 10}, "among 11 to 50,000 samples"),
        ({"kind": "embedding", "labels": np.zeros(600, int)}, "at least two classes"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        repdiff.diff(**{"old": OLD, "new": NEW, "kind": "classifier"} | changes)
