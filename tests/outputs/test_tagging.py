"""Taggers, against a classifier that has a row for each real token or pixel."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from exported_models import export
from torch import nn

import repdiff
from repdiff import InputError
from repdiff.outputs.position_labels import enlarge

_DRAW = torch.Generator().manual_seed(0)
REAL = torch.arange(7) < torch.randint(2, 8, (40, 1), generator=_DRAW)
IDS = REAL * torch.randint(1, 12, REAL.shape, generator=_DRAW)
TAGS = torch.randint(4, REAL.shape, generator=_DRAW).where(REAL & (IDS != 3), -100)
BATCH = {"input_ids": IDS, "attention_mask": REAL.long()}
IMAGES = torch.randn(24, 3, 6, 6, generator=_DRAW)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Tagger(nn.Module):
    def __init__(self, classes=4):
        super().__init__()
        self.embed, self.head = nn.Embedding(12, 6), nn.Linear(6, classes)

    def forward(self, input_ids, attention_mask=None):
        return self.head(self.embed(input_ids))


def with_new_head(model, name="head"):
    other = copy.deepcopy(model)
    other.get_submodule(name).weight += 0.3 * torch.randn_like(other.get_submodule(name).weight)
    return other


def diff(*given, **options):
    return repdiff.diff(*given, kind="tagging", **options)


def assert_as_classifier(found, old, new, labels, groups):
    """Rows without a label are not scored there either."""
    labels = None if labels is None else [None if x < 0 else x for x in labels.tolist()]
    with pytest.warns() if labels and None in labels else torch.no_grad():
        right = repdiff.diff(old, new, labels=labels, groups=groups, kind="classifier")
    pd.testing.assert_frame_equal(found.summary, right.summary, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("source", ["batches", "padded", "lists", "none"])
def test_only_real_tokens_count_and_minus_100_is_not_scored(source):
    old = Tagger()
    new, data = with_new_head(old), dict(BATCH)
    lists = [tags[real].tolist() for tags, real in zip(TAGS, REAL, strict=True)]
    labels = {"padded": TAGS, "lists": lists}.get(source)
    data |= {"labels": TAGS} if source == "batches" else {}
    batches = [{name: x[rows] for name, x in data.items()} for rows in torch.arange(40).split(16)]
    found = diff(old, new, batches, labels)
    truth = None if source == "none" else TAGS[REAL]
    assert_as_classifier(found, old(IDS)[REAL], new(IDS)[REAL], truth, REAL.nonzero()[:, 0])
    assert found.first_drift == "head"


def test_an_attention_mask_beside_saved_tokens_goes_to_the_models(tmp_path):
    old = Tagger()
    new = with_new_head(old)
    np.savez(tmp_path / "data", **BATCH)
    found = diff(old, new, f"{tmp_path}/data.npz:input_ids")
    pd.testing.assert_frame_equal(found.summary, diff(old, new, BATCH).summary)


def test_saved_tags_meet_a_model_that_runs():
    model = Tagger()
    found = diff(TAGS.clamp(0), model, BATCH, layers="output").decisions
    assert found.changed == (TAGS.clamp(0) != model(IDS).argmax(2))[REAL].sum()


def test_the_page_marks_the_tokens_that_changed(tmp_path):
    old = Tagger()
    new = with_new_head(old)
    found = diff(old, new, BATCH)
    row = int((example := found.examples[0]).sample.id)
    differ = (old(IDS).argmax(2) != new(IDS).argmax(2))[row][REAL[row]]
    assert [token.predictions is not None for token in example.tokens] == differ.tolist()
    found.save(tmp_path)
    assert "<mark title=" in (tmp_path / "diff.html").read_text()


@pytest.mark.parametrize("padding", [np.nan, -100, 0])
def test_saved_scores_end_where_their_padding_begins(padding):
    old = Tagger()
    a, b = old(IDS), with_new_head(old)(IDS)
    saved = [x.where(REAL[:, :, None], padding) for x in (a, b.softmax(2))]
    assert_as_classifier(diff(*saved), a[REAL], b[REAL], None, REAL.nonzero()[:, 0])


def test_saved_scores_without_such_marks_end_with_their_labels():
    a, b, tags = torch.randn(40, 7, 4), torch.randn(40, 7, 4), TAGS.abs().remainder(4)
    found = diff(a, b, labels=tags.where(REAL, -100))
    assert_as_classifier(found, a[REAL], b[REAL], tags[REAL], REAL.nonzero()[:, 0])


def test_a_module_says_which_of_the_saved_positions_are_real():
    model = Tagger()
    saved = model(IDS).where(REAL[:, :, None], torch.randn(4))
    found = diff(saved, model, BATCH, layers="output")
    assert (found.decisions.total, found.first_drift) == (REAL.sum(), None)


@pytest.mark.parametrize("classes", [1, 5])
def test_each_pixel_of_a_segmenter_is_a_decision(classes):
    old = nn.Sequential(nn.Conv2d(3, classes, 3, padding=1))
    new, labels = with_new_head(old, "0"), torch.randint(max(2, classes), (24, 6, 6))
    rows = [model(IMAGES).movedim(1, -1).flatten(0, 2) for model in (old, new)]
    for sides in ((old, new, IMAGES), (old(IMAGES), new(IMAGES), None)):
        found = diff(*sides, labels)
        assert_as_classifier(found, *rows, labels.flatten(), np.arange(24).repeat(36))


def test_an_export_with_its_classes_last_is_the_same(tmp_path):
    model = nn.Conv2d(3, 4, 3, padding=1)
    file = export(tmp_path / "m.onnx", model, {"x": IMAGES}, call=lambda m, x: m(x).movedim(1, 3))
    found = diff(model, file, IMAGES, layers="output")
    assert (found.decisions.total, found.first_drift) == (24 * 36, None)


def test_scores_are_enlarged_as_torch_interpolates_them():
    right = nn.functional.interpolate(IMAGES, (13, 24), mode="bilinear")[0].movedim(0, -1)
    np.testing.assert_allclose(
        enlarge(IMAGES[0].movedim(0, -1).numpy(), (13, 24)), right, atol=1e-5
    )


def test_the_scores_of_all_samples_are_never_held_at_once():
    model, ids = Tagger(5000), torch.randint(12, (120, 10))
    tracemalloc.start()
    diff(model, model, ids.split(4), layers="embed")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ids.numel() * 5000 * 4


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(40) % 4, "one class for each sample"),
        ([[0, 1]] * 39 + [[1]], "not for each word"),
        (TAGS.clamp(min=0) + 1, "has the label 4"),
    ],
)
def test_labels_that_do_not_fit_the_tokens_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        diff(Tagger(), Tagger(), BATCH, labels)


def test_what_is_no_tagger_or_gives_nan_is_named():
    with pytest.raises(InputError, match="3 numbers for each sample"):
        diff(nn.Linear(7, 3), nn.Linear(7, 3), IDS.float())
    broken = Tagger()
    broken.embed.weight[5] = torch.nan
    with pytest.raises(InputError, match=r"the new model .* gives NaN"):
        diff(Tagger(), broken, BATCH)
