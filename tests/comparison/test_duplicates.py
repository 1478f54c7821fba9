import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import softmax
from scipy.stats import binomtest

import repdiff
from repdiff.extraction.stream import BatchStream
from repdiff.measures.duplicates import find_duplicates, groups_for_tests
from repdiff.rows import as_rows
from repdiff.samples.opening import open_dataset

RNG = np.random.default_rng(3)
Y = RNG.integers(0, 3, 150)
OLD = RNG.normal(size=(150, 3)) + 2 * np.eye(3)[Y]
NEW = OLD + RNG.normal(size=OLD.shape)
ROWS = RNG.permutation(np.arange(150).repeat(8))


def diff(*given, **more):
    return repdiff.diff(*given, kind="classifier", **more)


def exact_p(old, new, y):
    before, after = old.argmax(1) == y, new.argmax(1) == y
    return binomtest(np.sum(before & ~after), np.sum(before != after)).pvalue


def p_of(found):
    return found.summary.loc["mcnemar_p", "value"]


@pytest.mark.parametrize("data", [None, [f"text {row}" for row in ROWS], OLD[ROWS]])
def test_duplicates_are_as_uncertain_as_the_distinct_ones(data):
    found = diff(OLD[ROWS], NEW[ROWS], data, Y[ROWS])
    grouped = diff(OLD[ROWS], NEW[ROWS], data, Y[ROWS], groups=ROWS)
    pd.testing.assert_frame_equal(found.summary, grouped.summary)
    once = diff(OLD, NEW, labels=Y).summary.drop("mcnemar_p")
    pd.testing.assert_frame_equal(found.summary.drop("mcnemar_p"), once, atol=0.01)
    assert "leaves 150 of 1,200" in repr(found)


def test_compare_predictions_counts_them_once_too():
    p, q = softmax(OLD[ROWS], 1), softmax(NEW[ROWS], 1)
    found = repdiff.compare_predictions(p, q, Y[ROWS], measures="mcnemar_p")["mcnemar_p"]
    assert found == pytest.approx(p_of(diff(p, q, labels=Y[ROWS], groups=ROWS)))


def test_one_flip_that_is_repeated_among_many_samples_is_not_significant():
    old = np.vstack([RNG.normal(size=(5000, 3)), [[2.00037, 0, 0]] * 9])
    new = np.vstack([old[:5000], [[0, 2.00037, 0]] * 9])
    assert exact_p(old, new, old.argmax(1)) < 0.01
    assert p_of(diff(old, new, labels=old.argmax(1))) > 0.2


def test_a_stray_duplicate_leaves_the_test_exact():
    rows = np.r_[np.arange(150), np.argmax(OLD.argmax(1) == NEW.argmax(1))]
    found = diff(OLD[rows], NEW[rows], labels=Y[rows])
    assert p_of(found) == pytest.approx(exact_p(OLD, NEW, Y))


@pytest.mark.parametrize("coarse", [lambda x: x.round(1), lambda x: softmax(x.round(), 1)])
def test_outputs_that_are_equal_by_chance_are_no_duplicates(coarse):
    y = RNG.integers(0, 2, 2000)
    old = RNG.normal(size=(2000, 2)) + np.eye(2)[y]
    old, new = coarse(old), coarse(old + RNG.normal(size=old.shape))
    assert p_of(diff(old, new, labels=y)) == pytest.approx(exact_p(old, new, y))


def test_one_input_with_several_labels_is_several_samples():
    inputs, changed = np.array([7, 7, 8, 8, 9, 9]), np.ones(6, bool)
    labels = np.array([0, 1, 0, 0, 1, 1])
    assert groups_for_tests(inputs, labels, changed).tolist() == [0, 1, 2, 2, 3, 3]


def test_a_single_distinct_sample_bounds_nothing():
    found = diff(OLD[[0] * 20], -OLD[[0] * 20], labels=Y[[0] * 20])
    assert found.summary.loc["disagreement"].tolist() == [1, 0, 1]
    assert np.isnan(found.summary.loc["kl", "low"])
    assert "leaves 1 of 20" in repr(found)


def test_files_images_and_batches_show_their_duplicates(tmp_path):
    images = [Image.new("L", (2, 2), shade) for shade in (1, 2, 1)]
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number}.png")
    tokens = [
        {"input_ids": [[4, 5, 0], [4, 5, 6]], "attention_mask": [[1, 1, 0], [1] * 3], "id": [0, 1]},
        {"input_ids": [[4, 5]], "attention_mask": [[1, 1]], "id": [2]},
    ]
    for data in (
        open_dataset(tmp_path),
        open_dataset(images),
        open_dataset(torch.tensor([[1.0], [2], [1]]).bfloat16()),
        BatchStream([{k: torch.tensor(v) for k, v in each.items()} for each in tokens]).finish(),
    ):
        assert pd.factorize(data.fingerprints())[0].tolist() == [0, 1, 0]


def saturated(form, seed):
    """Two alike models' rows for 3,000 distinct samples, of which many are equal or nearly so."""
    shared, own = (np.random.default_rng(each).normal(size=(3000, 12)) for each in (0, seed))
    x = shared + own / 50
    dead = np.maximum(x - 1.5, 0)
    return {
        "confident": softmax(40 * x, 1).astype("f4"),
        "confident, of two classes": softmax(9 * x[:, :2], 1).astype("f4"),
        "confident, in half precision": softmax(20 * x[:, :3], 1).astype("f2"),
        "dead": dead,
        "dead, with a bias": dead + np.sqrt(np.arange(12)),
        "collapsed": x[:, :2].astype("f2") if seed == 1 else np.sqrt([[2, 3]] * 3000),
        "one-hot": np.eye(12)[x.argmax(1)],
        "integer": x[:, :5].round(),
    }[form]


@pytest.mark.parametrize(
    "form",
    [
        "confident",
        "confident, of two classes",
        "confident, in half precision",
        "dead",
        "dead, with a bias",
        "collapsed",
        "one-hot",
        "integer",
    ],
)
def test_distinct_samples_with_saturated_outputs_are_no_duplicates(form):
    assert find_duplicates([as_rows(saturated(form, seed)) for seed in (1, 2)], fewest=1) is None


@pytest.mark.parametrize(
    "spoil", [lambda x: (40 * x).round().astype("i1"), lambda x: x.astype("f2"), lambda x: x / 1e9]
)
def test_wide_rows_show_their_duplicates_in_any_unit_and_beside_a_collapsed_model(spoil):
    wide = spoil(RNG.normal(size=(150, 64)))[ROWS]
    found = find_duplicates([as_rows(wide), as_rows(np.sqrt([[2, 3]] * len(ROWS)))])
    assert pd.factorize(found)[0].tolist() == pd.factorize(ROWS)[0].tolist()


def test_known_inputs_overrule_the_embeddings():
    def run(old, data):
        return str(repdiff.diff(old, old + 1, data, kind="embedding"))

    assert "leaves" not in run(OLD[ROWS], [f"text {place}" for place in range(len(ROWS))])
    noisy = OLD[ROWS] + RNG.normal(size=(len(ROWS), 3)) / 100
    assert "leaves 150 of 1,200" in run(noisy, [f"text {row}" for row in ROWS])


def test_a_layer_has_no_cka_between_fewer_than_four_distinct_samples():
    found = diff(OLD[Y], NEW[Y]).layers.set_index("measure")["value"]
    assert found.isna().to_dict() == {"cka_debiased": True, "relative_change": False}
