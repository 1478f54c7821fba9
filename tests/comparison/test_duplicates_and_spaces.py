"""Embeddings with duplicates, ties and offsets, in another space, and with a share held out."""

import json

import numpy as np
import pandas as pd
import pytest

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.cli.main import main
from repdiff.measures.duplicates import find_duplicates
from repdiff.rows import as_rows

pytestmark = pytest.mark.filterwarnings("ignore:An interval from")
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 240, 12))
CLASSES = RNG.integers(2, size=240)
# 60 samples, each in a random 6 places.
DUPLICATES = RNG.permutation(np.repeat(np.arange(60), 6))
WIDE_A, WIDE_B = RNG.normal(size=(2, 60, 50))[:, DUPLICATES]


def embeddings(old, new, **options):
    return repdiff.diff(old, new, kind="embedding", **options)


def rounded(x, seed=0):
    return (x * (1 + 2e-7 * np.random.default_rng(seed).normal(size=x.shape))).astype("f4")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x,
        lambda x: x + 1000,
        lambda x: x * np.where(np.arange(len(x)) == 5, 1e7, 1)[:, None],
        lambda x: np.column_stack([x, 1e7 * (x[:, 0] > 0), np.ones(len(x))]),
    ],
)
def test_only_rows_that_are_equal_up_to_rounding_in_every_input_are_duplicates(spoil):
    rows = np.r_[0:240, 7, 3, 7]
    x = rounded(spoil(A)[rows])
    assert find_duplicates([as_rows(x)]).tolist() == rows.tolist()
    assert find_duplicates([as_rows(x), as_rows(np.arange(243.0))]) is None


def test_duplicates_are_no_neighbours_so_they_neither_add_nor_hide_a_change():
    rows = np.repeat(np.arange(40), 12)
    same = embeddings(rounded(A[rows]), rounded(A[rows], 1))
    assert (same.summary.loc["mutual_knn", "value"], same.decisions.changed) == (1, 0)
    once, found = embeddings(A[:40], B[:40]), embeddings(rounded(A[rows]), rounded(B[rows]))
    for name in ("mutual_knn", "cka_debiased"):
        assert found.summary.loc[name, "value"] == pytest.approx(
            once.summary.loc[name, "value"], abs=1e-5
        )
    assert found.decisions.changed == 12 * once.decisions.changed
    assert "leaves 40 of 480" in str(found)
    with pytest.raises(InputError, match="duplicates of only 10"):
        embeddings(A[rows % 10], B[rows % 10])


def test_neighbours_that_tie_stand_in_for_each_other_but_a_collapse_loses_them():
    codes = np.unique(np.sign(A), axis=0)
    assert embeddings(codes, rounded(codes)).summary.loc["mutual_knn", "value"] == 1
    collapsed = np.eye(12)[CLASSES]
    assert embeddings(A, collapsed).summary.loc["mutual_knn", "value"] < 0.1


@pytest.mark.parametrize("offset", [1e3, 1e7])
def test_a_common_offset_makes_no_ties(offset):
    found = embeddings(A + offset, B + offset)
    units = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (A + offset, B + offset)]
    old, new = (np.linalg.norm(x[:, None] - x, axis=2).argsort()[:, 1] for x in units)
    assert found.decisions.changed == np.sum(old != new) > 230
    assert "Embed your stored vectors again" in str(found)


@pytest.mark.parametrize(
    ("new", "sentence"),
    [
        (A @ np.linalg.qr(B[:12])[0], "Embed your stored vectors again: among them"),
        (-A, "again: among them, a sample's new vector finds 0.0 % of the 10 nearest"),
        (3 * A, "unless you search them by cosine: their lengths change by 200.0 %"),
        (A[:, :11], "again: they have 12 features, and new ones 11"),
        (A + 0.001 * B, "Your stored vectors can be kept"),
    ],
)
def test_the_verdict_says_whether_stored_vectors_can_be_kept(new, sentence):
    assert sentence in " ".join(str(embeddings(A, new)).split())


def test_the_overlap_is_that_of_searching_the_old_vectors_with_the_new():
    old, new = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (A, A + B / 2))
    before, after = (np.argsort(9 * np.eye(240) - x @ old.T)[:, :10] for x in (old, new))
    right = np.mean([np.isin(i, j).mean() for i, j in zip(before, after, strict=True)])
    assert embeddings(A, A + B / 2).stored_vectors.overlap == pytest.approx(right)
    assert "stored vectors again" in str(embeddings(A[:11], -A[:11]))


def test_a_rotated_space_needs_a_new_classifier():
    found = embeddings(A, A @ np.linalg.qr(B[:12])[0], labels=A[:, 0] > 0)
    kept = 100 * found.summary.loc["td_kept", "value"]
    assert (
        f"Refit your classifier: on the new embeddings, {kept:.1f} % of its predictions change. A "
        "linear map cuts that to 0.0 %."
    ) in " ".join(str(found).split())


@pytest.mark.parametrize("rows", [np.arange(240), DUPLICATES])
def test_diff_and_compare_hold_out_the_same_share_and_no_duplicate_of_a_training_row(
    rows, tmp_path, capsys
):
    a, b = (A, B) if len(rows) == 240 else (WIDE_A, WIDE_B)
    files = [str(tmp_path / name) for name in ("a.npy", "b.npy", "y.csv")]
    np.save(files[0], a), np.save(files[1], b)
    pd.DataFrame({"y": CLASSES[rows]}).to_csv(files[2], index=False)
    found = embeddings(*files[:2], labels=files[2], test_share=0.45).summary["value"]
    assert found["accuracy_old"] < 0.7
    assert found["td_cls"] != embeddings(*files[:2], labels=files[2]).summary["value"]["td_cls"]
    with pytest.raises(SystemExit, match="0"):
        main(["compare", *files[:2], "--labels", files[2], "--test-share", "0.45", "--json"])
    assert json.loads(capsys.readouterr().out)["td_cls"] == found["td_cls"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": CLASSES, "test_share": 1}, "between 0 and 1"),
        ({"labels": CLASSES, "test_share": 0.001}, "leaves no test rows"),
        ({"test_share": 0.3}, "embeddings that have labels"),
        ({"labels": CLASSES, "test_share": 0.3, "kind": "classifier"}, "fitted only on embed"),
    ],
)
def test_a_share_that_cannot_be_held_out_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        repdiff.diff(A, B, **{"kind": "embedding"} | options)


@pytest.mark.parametrize("method", ["ridge", "procrustes"])
def test_a_map_is_scored_on_no_duplicate_of_a_row_that_it_has_seen(method):
    assert repdiff.align(WIDE_A, rounded(WIDE_B), method).r2 < 0.05
    with pytest.raises(InputError, match="duplicates of only 6"):
        repdiff.align(A[DUPLICATES % 6], B[DUPLICATES % 6], method)


def test_a_users_split_is_refused_if_its_test_rows_repeat_its_training_rows():
    y = CLASSES[DUPLICATES]
    train, test = ((WIDE_A[x], WIDE_B[x], y[x]) for x in (slice(200), slice(200, None)))
    with pytest.raises(InputError, match="test rows are duplicates of training rows"):
        repdiff.transfer(train, test)
    assert repdiff.transfer(train, test, groups=(range(200), range(200, 360))).accuracy_a > 0.9
    train, test = ((A[x], B[x], CLASSES[x]) for x in (np.r_[0:140, 0], np.r_[140:240, 0]))
    with pytest.warns(ReliabilityWarning, match="1 of the 101 test rows"):
        repdiff.transfer(train, test)


def test_equal_rows_of_discrete_features_are_no_duplicates():
    x, y = np.eye(4)[DUPLICATES % 4], DUPLICATES % 2
    assert (
        repdiff.transfer((x[:200], x[:200], y[:200]), (x[200:], x[200:], y[200:])).accuracy_a == 1
    )


def test_duplicates_among_the_training_rows_stay_together_in_choosing_a_penalty():
    train, test = (
        (WIDE_A, WIDE_B, CLASSES[DUPLICATES]),
        (*RNG.normal(size=(2, 120, 50)), CLASSES[:120]),
    )
    groups = pd.factorize(DUPLICATES)[0], np.arange(1000, 1120)
    found, right = (repdiff.transfer(train, test, C="auto", groups=x) for x in (None, groups))
    assert found.C_a == right.C_a < 1
