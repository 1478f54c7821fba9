"""What taggers and segmenters save, against the shares that NumPy counts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, softmax

import repdiff
from repdiff import InputError

_DRAW = np.random.default_rng(0)
REAL = np.arange(7) < _DRAW.integers(2, 8, (30, 1))
OLD, NEW = _DRAW.normal(size=(2, 30, 7, 4))
LABELS, NAMES = _DRAW.integers(4, size=(30, 7)), np.array(["O", "B-PER", "I-PER", "B-LOC"])
MAPS = _DRAW.normal(size=(6, 16, 20))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def summary(*given, **options):
    return repdiff.diff(*given, kind="tagging", **options).summary["value"]


def lists(values):
    return [row[real].tolist() for row, real in zip(values, REAL, strict=True)]


def as_lines(name, values):
    table = pd.DataFrame({"id": [f"s{row}" for row in range(30)], "tags": lists(values)})
    table.sample(frac=1, random_state=ord(name)).to_json(
        f"{name}.jsonl", orient="records", lines=True
    )
    return f"{name}.jsonl"


def with_mask(name, values):
    np.savez(name, values=values, attention_mask=REAL * 1)
    return f"{name}.npz:values"


def padded(name, values):
    return np.where(REAL if values.ndim == 2 else REAL[..., None], values, -100)


@pytest.mark.parametrize("save", [as_lines, with_mask, padded, lambda name, x: lists(x)])
@pytest.mark.parametrize("predicted", ["", "b", "ab"])
def test_scores_and_tags_count_only_at_real_tokens(save, predicted):
    sides = {"a": OLD, "b": NEW}.items()
    saved = [save(name, x.argmax(2) if name in predicted else x) for name, x in sides]
    old, new = OLD.argmax(2)[REAL], NEW.argmax(2)[REAL]
    assert summary(*saved)["disagreement"] == pytest.approx(np.mean(old != new))
    found = summary(*saved, labels=as_lines("y", LABELS) if save is as_lines else lists(LABELS))
    assert found["accuracy_new"] == pytest.approx(np.mean(new == LABELS[REAL]))
    assert ("kl" in found) == (not predicted)


def test_tags_match_by_name_and_a_label_may_be_one_that_neither_predicts():
    old, new = OLD[..., :2].argmax(2), NEW[..., :3].argmax(2)
    files = [as_lines(name, NAMES[x]) for name, x in zip("aby", (old, new, LABELS), strict=True)]
    found = summary(*files[:2], labels=files[2])
    assert found["disagreement"] == pytest.approx(np.mean((old != new)[REAL]))
    assert found["accuracy_old"] == pytest.approx(np.mean((old == LABELS)[REAL]))


@pytest.mark.parametrize(
    "form", [np.asarray, np.float32, lambda x: np.uint8(255 * x), lambda x: 1 * x[:, None]]
)
def test_each_pixel_of_a_predicted_mask_is_a_decision(form):
    old, new = MAPS > 0, MAPS > 0.5
    found = summary(form(old), form(new), labels=form(old))
    assert found["disagreement"] == pytest.approx(np.mean(old != new))
    assert found["accuracy_new"] == pytest.approx(np.mean(old == new))


@pytest.mark.parametrize("marks", [(1, 1, 255), (255, 255, 1), (1, 255, 1)])
def test_a_255_in_only_some_of_the_masks_is_refused(marks):
    old, new, labels = (mark * (MAPS > 0) for mark in marks)
    with pytest.raises(InputError, match="has the class 255"):
        summary(old, new, labels=labels)


def test_whole_numbers_that_may_be_quantised_scores_are_refused():
    with pytest.raises(InputError, match='scores="classes"'):
        summary(np.int8(30 * OLD), np.int8(30 * NEW))


@pytest.mark.parametrize("labels", [None, MAPS > 0])
def test_scores_that_may_be_maps_of_one_class_are_not_taken_for_tokens(labels):
    with pytest.raises(InputError, match=r"scores\[:, None\]"):
        summary(MAPS, MAPS - 1, labels=labels)
    found = summary(MAPS[:, None], MAPS[:, None] - 1, labels=labels)
    assert found["disagreement"] == pytest.approx(np.mean((MAPS > 0) != (MAPS > 1)))


@pytest.mark.parametrize("normalise", [softmax, log_softmax])
def test_probabilities_show_that_their_last_axis_is_classes(normalise):
    found = summary(normalise(MAPS, axis=2), MAPS[::-1])
    assert found["disagreement"] == pytest.approx(np.mean(MAPS.argmax(2) != MAPS[::-1].argmax(2)))
