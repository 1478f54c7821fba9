"""Independent labels, against their sets as NumPy counts them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import repdiff
from repdiff import InputError

RNG = np.random.default_rng(0)
NAMES = ["cat", "dog", "fox", "owl"]
TRUTH = RNG.random((150, 4)) < 0.4
OLD = 3 * (TRUTH - 0.5) + RNG.normal(size=TRUTH.shape)
NEW = OLD + RNG.normal(size=TRUTH.shape)


def values(*given, **options):
    return repdiff.diff(*given, kind="multilabel", **options).summary["value"]


@pytest.mark.parametrize("form", [np.array, expit], ids=["logits", "probabilities"])
def test_every_label_counts_and_not_only_the_most_likely(form):
    old = OLD + np.array([20, 0, 0, 0])
    new = old * [1, -1, 1, -1]
    found = repdiff.diff(form(old), form(new), kind="multilabel")
    assert found.summary["value"].to_dict() == {"disagreement": 1, "label_disagreement": 0.5}
    assert str(found).startswith("150 of 150 sets of labels changed")


@pytest.mark.parametrize(
    "labels",
    [
        TRUTH,
        pd.DataFrame(TRUTH.astype(int), columns=NAMES).iloc[:, ::-1],
        [set(np.array(NAMES)[row].tolist()) for row in TRUTH],
        [np.flatnonzero(row).tolist() for row in TRUTH],
    ],
    ids=["matrix", "columns in another order", "names", "numbers"],
)
def test_a_sample_is_right_if_all_its_labels_are(labels):
    found = values(*(pd.DataFrame(x, columns=NAMES) for x in (OLD, NEW)), labels=labels)
    before, after = (((x > 0) == TRUTH).all(axis=1) for x in (OLD, NEW))
    assert found["accuracy_old"] == before.mean()
    assert found["negative_flip_rate"] == (before & ~after).mean()
    assert found["label_disagreement"] == ((OLD > 0) != (NEW > 0)).mean()


def test_samples_without_labels_count_only_where_none_is_needed():
    labels = np.where(np.arange(150)[:, None] < 50, np.nan, TRUTH)
    with pytest.warns(repdiff.ReliabilityWarning, match="no label in 50"):
        found = values(OLD, NEW, labels=labels)
    assert found["accuracy_new"] == ((NEW > 0) == TRUTH).all(axis=1)[50:].mean()
    assert found["disagreement"] == ((OLD > 0) != (NEW > 0)).any(axis=1).mean()


def test_a_single_label_has_one_column():
    found = values(OLD[:, 0], NEW[:, 0], labels=TRUTH[:, 0])
    assert found["accuracy_new"] == ((NEW > 0) == TRUTH)[:, 0].mean()


def test_labels_in_another_order_are_the_same():
    old = pd.DataFrame(OLD, columns=NAMES)
    found = repdiff.diff(old, expit(old[NAMES[::-1]]), kind="multilabel")
    assert (found.decisions.changed, found.first_drift) == (0, None)


def test_a_loaders_labels_are_used_and_the_page_lists_each_set(tmp_path):
    old, new = torch.nn.Identity(), torch.nn.Hardshrink(1)
    x, y = torch.tensor(OLD).float(), torch.tensor(TRUTH).float()
    found = repdiff.diff(old, new, [*zip(x.split(40), y.split(40), strict=True)], kind="multilabel")
    assert found.summary.loc["accuracy_new", "value"] == ((OLD > 1) == TRUTH).all(axis=1).mean()
    first = found.samples.iloc[0]
    assert first["old"] == ", ".join(map(str, np.flatnonzero(OLD[first["id"]] > 0)))
    found.save(tmp_path)
    assert "sets of labels changed" in (tmp_path / "diff.html").read_text()


def test_labels_of_another_width_are_refused():
    with pytest.raises(InputError, match="has 3 columns, and the models have 4 labels"):
        values(OLD, NEW, labels=TRUTH[:, :3])


def test_columns_of_labels_are_found_in_the_names_of_the_outputs_or_listed(tmp_path):
    old = pd.DataFrame(OLD, columns=NAMES).add_prefix("logit_")
    labels, right = pd.DataFrame(TRUTH, columns=NAMES), ((OLD > 0) == TRUTH).all(axis=1).mean()
    assert values(old, NEW, labels=labels.iloc[:, [1, 2, 3, 0]])["accuracy_old"] == right
    labels.set_axis(list("wxyz"), axis=1).iloc[:, ::-1].to_csv(file := tmp_path / "y.csv")
    with pytest.raises(InputError, match="do not say which belong together"):
        values(old, NEW, labels=file)
    assert values(old, NEW, labels=f"{file}:w,x,y,z")["accuracy_old"] == right


def as_sets(marks):
    return [np.array(NAMES)[row].tolist() for row in marks]


@pytest.mark.parametrize("spell", ["|".join, ", ".join, " ".join, str])
def test_a_cell_of_text_can_hold_a_set_of_labels(spell, tmp_path):
    pd.DataFrame({"tags": map(spell, as_sets(TRUTH))}).to_csv(file := tmp_path / "y.csv")
    found = values(pd.DataFrame(OLD, columns=NAMES), NEW, labels=file)
    assert found["accuracy_new"] == ((NEW > 0) == TRUTH).all(axis=1).mean()


def test_predicted_sets_meet_each_other_and_named_scores(tmp_path):
    old, new = as_sets(OLD > 0), pd.DataFrame({"tags": as_sets(NEW > 0)})
    new.to_csv(tmp_path / "printed.csv")
    new["tags"].map("|".join).to_csv(tmp_path / "joined.csv")
    scores = pd.DataFrame(NEW, columns=NAMES).iloc[:, ::-1]
    for given in (new, tmp_path / "printed.csv", tmp_path / "joined.csv", scores):
        found = values(old, given, labels=as_sets(TRUTH))
        assert found["label_disagreement"] == ((OLD > 0) != (NEW > 0)).mean()
        assert found["accuracy_new"] == ((NEW > 0) == TRUTH).all(axis=1).mean()
    with pytest.raises(InputError, match="a named column for each label"):
        values(old, NEW)
    with pytest.raises(InputError, match="have no order"):
        values(old, new, labels=TRUTH)
