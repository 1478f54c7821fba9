"""Files without ids, whose other columns or arrays show the order of their rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import repdiff
from repdiff import InputError

_DRAW = np.random.default_rng(0)
OLD = _DRAW.normal(size=(60, 3))
NEW = OLD + _DRAW.normal(size=OLD.shape)
LABELS, SHUFFLE, ROWS = _DRAW.integers(3, size=60), _DRAW.permutation(60), np.arange(60)
FILES = np.array([f"{row}.jpg" for row in ROWS])
VIDEOS = np.array([f"clip{row // 5}" for row in ROWS])
CHANGED = np.mean(OLD.argmax(1) != NEW.argmax(1))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measure(old, new, name="disagreement", **options):
    return repdiff.diff(old, new, kind="classifier", **options).summary["value"][name]


def save(suffix, order=SHUFFLE, **keys):
    """Save both models' scores with these keys, and the new one's in another order."""
    for name, scores, rows in (("a", OLD, ROWS), ("b", NEW, order)):
        own = {key: values[rows] for key, values in keys.items()}
        if suffix == "npz":
            np.savez(name, scores=scores[rows], **own)
        else:
            table = pd.DataFrame(softmax(scores[rows], 1), columns=["p0", "p1", "p2"])
            table.assign(**own).to_csv(f"{name}.csv", index=False)
    return [f"{name}.{suffix}:{'scores' if suffix == 'npz' else 'p0,p1,p2'}" for name in "ab"]


@pytest.mark.parametrize(
    ("suffix", "keys"),
    [
        ("npz", {"filenames": FILES}),
        ("npz", {"whatever": FILES}),
        ("npz", {"image_ids": 7 * ROWS}),
        ("npz", {"indices": ROWS}),
        ("csv", {"video": VIDEOS, "frame": np.array([f"f{row % 5}" for row in ROWS])}),
    ],
)
def test_keys_that_name_each_row_once_match_the_rows(suffix, keys):
    old, new = save(suffix, **keys)
    assert measure(old, new) == CHANGED
    with pytest.raises(InputError, match="labels does not name its rows"):
        measure(old, new, labels=LABELS)
    with pytest.raises(InputError, match="data does not name its rows"):
        measure(old, new, data=[f"text {row}" for row in ROWS])


def test_keys_match_the_rows_of_features_too():
    assert repdiff.compare(*save("npz", paths=FILES)) == pytest.approx(repdiff.compare(OLD, NEW))


def test_ids_that_only_count_the_rows_do_not_overrule_a_key():
    np.savez("a", scores=OLD, ids=ROWS, paths=FILES)
    np.savez("b", scores=NEW[SHUFFLE], ids=ROWS, paths=FILES[SHUFFLE])
    with pytest.raises(InputError, match="id=paths"):
        measure("a.npz:scores", "b.npz:scores")
    assert measure("a.npz:scores,id=paths", "b.npz:scores,id=paths") == CHANGED


def test_a_key_that_holds_the_ids_of_the_labels_matches_them():
    labels = pd.Series(LABELS, FILES).sort_values()
    found = measure(*save("npz", paths=FILES), "accuracy_new", labels=labels)
    assert found == np.mean(NEW.argmax(1) == LABELS)


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_numbers_that_have_moved_are_refused_until_they_are_named_as_ids(suffix):
    old, new = save(suffix, video=VIDEOS, frame=ROWS % 5)
    with pytest.raises(InputError, match=r"id=video\+frame"):
        measure(old, new)
    assert measure(f"{old},id=video+frame", f"{new},id=video+frame") == CHANGED
    assert measure(old, f"{new},id=none") == np.mean(OLD.argmax(1) != NEW[SHUFFLE].argmax(1))


def test_the_advice_for_two_columns_of_ids_names_both():
    old, new = save("csv", query_id=VIDEOS, doc_id=ROWS % 5)
    with pytest.raises(InputError, match=r"id=query_id\+doc_id"):
        measure(old, new)
    assert measure(f"{old},id=query_id+doc_id", f"{new},id=query_id+doc_id") == CHANGED


def test_a_key_with_a_repeat_is_refused_only_if_it_has_moved():
    assert measure(*save("csv", ROWS, filename=FILES[ROWS % 59])) == CHANGED
    with pytest.raises(InputError, match="same values of filename in different orders"):
        measure(*save("csv", filename=FILES[ROWS % 59]))


def test_pickled_ids_are_refused_only_if_they_differ():
    assert measure(*save("npz", ROWS, paths=FILES.astype(object))) == CHANGED
    with pytest.raises(InputError, match="differ in 'paths'"):
        measure(*save("npz", paths=FILES.astype(object)))


def test_predictions_that_change_places_say_nothing_of_the_order():
    np.savez("a", scores=OLD, pred=LABELS)
    np.savez("b", scores=NEW, pred=LABELS[SHUFFLE])
    assert measure("a.npz:scores", "b.npz:scores") == CHANGED


def test_absolute_paths_match_those_within_a_folder():
    within = [f"class{row % 3}/{row // 3}.png" for row in ROWS]
    new = pd.DataFrame(NEW, [f"/data/photos/{path}" for path in within]).iloc[SHUFFLE]
    assert measure(pd.DataFrame(OLD, within), new) == measure(new, pd.DataFrame(OLD, within))
    assert measure(pd.DataFrame(OLD, within), new) == CHANGED


def test_an_array_of_classes_names_the_columns():
    np.savez("a", scores=OLD, classes=["cat", "dog", "eel"])
    np.savez("b", scores=NEW[:, ::-1], classes=["eel", "dog", "cat"])
    assert measure("a.npz:scores", "b.npz:scores") == CHANGED


@pytest.mark.filterwarnings("ignore:An interval from 60 samples")
def test_an_attention_mask_keeps_padding_out_of_the_mean():
    tokens, real = _DRAW.normal(size=(60, 5, 3)), np.arange(5) <= ROWS[:, None] % 5
    np.savez("a", tokens=tokens, attention_mask=real * 1)
    means = tokens.mean(axis=1, where=real[..., None])
    assert np.allclose(list(repdiff.compare("a.npz:tokens", means).values()), 1)
    found = repdiff.diff("a.npz:tokens", means, kind="embedding")
    assert found.summary["value"]["cosine"] == pytest.approx(1)
