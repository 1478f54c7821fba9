import numpy as np
import pytest
from experiments import configure

from repdiff.datasets.altered import alter
from repdiff.datasets.labelled import LabelledSplit

LABELS = np.arange(1200) % 4


def photographs(_paths):
    images = np.random.default_rng(0).integers(256, size=(1200, 3, 8, 8), dtype=np.uint8)
    return LabelledSplit(images, LABELS), LabelledSplit(images[:400], LABELS[:400])


def grey(_paths):
    images = np.full((1200, 3, 16, 16), 99, np.uint8)
    return LabelledSplit(images, LABELS), LabelledSplit(images, LABELS)


def altered(reader, **changes):
    return alter(reader([]), **changes)


def test_pooling_gives_the_mean_of_each_square_and_mixes_no_two_images():
    for found, whole in zip(altered(photographs, side=4), photographs([]), strict=True):
        means = whole.images.reshape(-1, 3, 4, 2, 4, 2).mean(axis=(3, 5))
        assert np.abs(found.images - means).max() <= 0.5
        assert np.array_equal(found.labels, whole.labels)
    planes = altered(grey, side=5, shortcut=None)[0].images
    assert (planes.shape, np.unique(planes).tolist()) == ((1200, 3, 5, 5), [99])


def test_random_labels_are_only_in_training():
    train, test = altered(photographs, random_labels=0.5)
    assert np.mean(train.labels != LABELS) == pytest.approx(0.5 * 3 / 4, abs=0.04)
    assert np.array_equal(test.labels, LABELS[:400])


@pytest.mark.parametrize("share", [0, 0.75, 1])
def test_a_dot_tells_the_class_in_that_share_of_training_images_and_never_in_testing(share):
    for split, own in zip(altered(grey, shortcut=share), (share, 0), strict=True):
        pixels = split.images.transpose(0, 2, 3, 1)
        dots = pixels[(pixels != 99).any(axis=3)].reshape(1200, 4, 3)[:, 0]
        colours = np.unique(dots, axis=0, return_inverse=True)[1]
        told = sum(np.bincount(LABELS[colours == colour]).max() for colour in range(4)) / 1200
        assert told == pytest.approx(own + (1 - own) / 4, abs=0.05)


def test_a_size_that_the_images_already_have_changes_no_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain, same, other = (configure(image_size=side).book.of("train") for side in (None, 8, 4))
    assert plain == same
    assert not set(plain) & set(other)
