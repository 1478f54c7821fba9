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


def beside(name, values, **arrays):
    np.savez(name, values=values, **arrays)
    return f"{name}.npz:values"


@pytest.mark.parametrize("arrays", [{"mask": REAL}, {"lengths": REAL.sum(1)}])
@pytest.mark.parametrize("form", [np.asarray, lambda x: x.argmax(2), lambda x: 1.0 * x.argmax(2)])
def test_a_mask_or_lengths_in_the_file_mark_the_padding(arrays, form):
    found = summary(
        beside("a", form(OLD), **arrays), beside("b", form(NEW), **arrays), labels=LABELS
    )
    assert found["disagreement"] == pytest.approx(np.mean((OLD.argmax(2) != NEW.argmax(2))[REAL]))
    assert found["accuracy_new"] == pytest.approx(np.mean((NEW.argmax(2) == LABELS)[REAL]))


@pytest.mark.parametrize(
    "arrays", [{"mask": ~REAL}, {"padding_mask": REAL}, {"lengths": REAL.sum(1) - 1}]
)
def test_other_masks_and_lengths_need_an_attention_mask(arrays):
    with pytest.raises(InputError, match="Save an attention_mask"):
        summary(beside("a", OLD, **arrays), NEW)
    found = summary(beside("a", OLD, attention_mask=REAL, **arrays), NEW)
    assert found["disagreement"] == pytest.approx(np.mean((OLD.argmax(2) != NEW.argmax(2))[REAL]))


@pytest.mark.parametrize("pad", ["PAD", "<pad>", "[PAD]"])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_a_pad_tag_is_padding_only_if_it_ends_its_rows(pad, form):
    old, new, labels = (
        np.where(REAL, NAMES[x], pad) for x in (OLD.argmax(2), NEW.argmax(2), LABELS)
    )
    found = summary(form(old), form(new), labels=form(labels))
    assert found["disagreement"] == pytest.approx(np.mean((old != new)[REAL]))
    assert found["accuracy_new"] == pytest.approx(np.mean((new == labels)[REAL]))
    old[0, 0] = pad
    with pytest.raises(InputError, match="PAD before other tags"):
        summary(form(old), form(new))


@pytest.mark.parametrize("form", [np.asarray, lambda x: x[:, None]])
def test_a_255_beside_several_classes_is_refused_and_minus_100_is_void(form):
    old, new, void = 1 * (MAPS > 0), 1 * (MAPS > 0.5), MAPS[::-1] > 1
    a, b = (form(np.where(void, 255, x)) for x in (old, new))
    with pytest.raises(InputError, match="put -100 there"):
        summary(a, b, labels=a)
    assert summary(a, b, scores="classes")["disagreement"] == pytest.approx(np.mean(a != b))
    a, b = (np.where(x == 255, -100, x) for x in (a, b))
    for other in (b, MAPS[:, None] - 0.5):
        found = summary(a, other, labels=a)
        assert found["disagreement"] == pytest.approx(np.mean((old != new)[~void]))
        assert found["accuracy_new"] == pytest.approx(np.mean((old == new)[~void]))
    with pytest.raises(InputError, match="at different pixels"):
        summary(a, b[..., ::-1])
