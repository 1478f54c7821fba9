import re

import numpy as np
import pandas as pd
import pytest
import zarr
from own_data import class_folders, save_image
from PIL import Image

from repdiff import InputError, ReliabilityWarning
from repdiff.datasets.labelled import SPLITS, ImageSubset
from repdiff.datasets.own_images import OwnImages
from repdiff.datasets.own_labelled import prepare, survey

FIT = {"size": None, "resize": "crop", "channels": None}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stored(tmp_path):
    """The facts, and for each split the images' grey levels and their classes."""

    def store(test_share=None, fit=FIT, **given):
        facts = prepare(given, tmp_path, {}, fit, test_share)
        assert survey(given, fit, test_share).items() <= facts.items()
        subsets = [ImageSubset(tmp_path, split, None) for split in SPLITS]
        return facts, *((s.images()[:, 0, 0, 0], s.labels(facts["classes"])) for s in subsets)

    return store


def test_each_class_is_split_by_the_share_and_keeps_its_images(stored, tmp_path):
    class_folders(tmp_path / "my photos", {"ant": 20, "bée": 8, "cat": 1})
    facts, train, test = stored(images="my photos", test_share=0.25)
    assert (facts["classes"], facts["image_shape"]) == (["ant", "bée", "cat"], (3, 6, 6))
    assert sorted(test[1]) == ["ant"] * 5 + ["bée"] * 2
    levels, labels = (np.concatenate(pair) for pair in zip(train, test, strict=True))
    assert len(set(levels)) == len(levels) == 29
    assert list(labels) == [facts["classes"][level // 50] for level in levels]
    named = [f"{label}/{level}.png" for level, label in zip(levels, labels, strict=True)]
    assert list(pd.read_csv("samples.csv")["image"]) == named


@pytest.mark.parametrize("given", [{"images": "p"}, {"images": "p/train", "test_images": "p/test"}])
def test_the_users_own_test_images_are_the_test_split(stored, tmp_path, given):
    class_folders(tmp_path / "p" / "train", {"a": 3, "b": 3})
    class_folders(tmp_path / "p" / "test", {"a": 1, "b": 1}, first=10)
    _, _, (levels, labels) = stored(**given)
    assert dict(zip(levels, labels, strict=True)) == {10: "a", 60: "b"}


def test_a_table_labels_a_folder_by_name_in_any_order(stored, tmp_path):
    for level in range(20):
        save_image(tmp_path / "p" / f"img{level}.png", level)
    levels = np.random.default_rng(0).permutation(20)
    table = {"file": [f"img{level}.png" for level in levels], "label": np.where(levels < 5, 10, 9)}
    pd.DataFrame(table).to_csv("labels.csv", index=False)
    facts, (levels, labels), _ = stored(images="p", labels="labels.csv")
    assert facts["classes"] == ["9", "10"]
    assert list(labels) == ["10" if level < 5 else "9" for level in levels]


def test_arrays_of_images_and_labels_go_row_by_row(stored):
    levels = np.arange(20, dtype=np.uint8)
    np.savez("d.npz", x=np.tile(levels[:, None, None], (1, 5, 4)), y=levels % 2 + 1.0)
    facts, (levels, labels), _ = stored(images="d.npz:x", labels="d.npz:y")
    assert facts["image_shape"] == (1, 5, 4)
    assert list(labels) == [str(level % 2 + 1) for level in levels]


@pytest.mark.parametrize(
    "saved",
    [
        lambda x: x,
        lambda x: x.transpose(0, 2, 3, 1),
        lambda x: (x / 255).astype(np.float32),
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.uint16) * 257,
    ],
)
def test_arrays_of_any_layout_and_scale_give_the_same_pixels(saved):
    pixels = np.random.default_rng(0).integers(256, size=(4, 3, 5, 6), dtype=np.uint8)
    np.save("x.npy", saved(pixels))
    zarr.save_array("x.zarr", saved(pixels))
    for given in ("x.npy", "x.zarr"):
        read = OwnImages.open(given, FIT).read(np.array([1, 3]))
        assert np.array_equal(list(read), pixels[[1, 3]])


@pytest.mark.parametrize(
    ("resize", "corner", "left_edge"), [("crop", 200, 200), ("stretch", 50, 50), ("pad", 0, 50)]
)
def test_a_wide_image_is_cropped_stretched_or_padded(tmp_path, resize, corner, left_edge):
    pixels = np.full((40, 120), 50, np.uint8)
    pixels[:, 30:90] = 200
    (tmp_path / "p").mkdir()
    Image.fromarray(pixels).save("p/wide.png")
    fit = {"size": (12, 12), "resize": resize, "channels": 1}
    ((image,),) = OwnImages.open("p", fit).read(np.array([0]))
    assert (image.shape, image[0, 0], image[6, 0]) == ((12, 12), corner, left_edge)


def test_test_images_that_are_also_training_images_are_warned_of(stored, tmp_path):
    class_folders(tmp_path / "p" / "train", {"a": 3, "b": 3})
    class_folders(tmp_path / "p" / "test", {"a": 2, "b": 2}, first=2)
    with pytest.warns(ReliabilityWarning, match="2 of the 4 test images are also training"):
        stored(images="p")


def test_a_drawn_split_whose_test_images_are_copies_is_refused(stored, tmp_path, rng):
    np.save(tmp_path / "x.npy", rng.integers(256, size=(8, 4, 4, 3), dtype="u1").repeat(5, axis=0))
    np.save(tmp_path / "y.npy", np.arange(40) // 20)
    with pytest.raises(InputError, match=r"8 of the 8 test images .* test_images"):
        stored(images="x.npy", labels="y.npy")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"images": "p/a"}, "p/a does not say each image's class"),
        ({"images": "three"}, "nothing but train/ and test/"),
        ({"images": "typo"}, "the class 'B' has test images and no training images"),
        ({"images": "typo", "test_share": 0.5}, "has test images of its own"),
        ({"images": "typo/test"}, "are of the class 'B'"),
        ({"images": "p", "test_share": 0.01}, "there are 0 test images"),
        ({"images": "sizes"}, "odd.png is 7 pixels high and 9 wide"),
        ({"images": "p", "labels": "y.npy"}, "y.npy does not name its rows"),
        ({"images": "x.npy", "labels": "short.npy"}, "short.npy has 5 rows and no ids"),
        ({"images": "x.npy", "labels": "ids.npy"}, "ids are not labels"),
        ({"images": "normalised.npy", "labels": "y.npy"}, "before any normalisation"),
        ({"images": "flat.npy", "labels": "y.npy"}, "has the shape (10, 16). Save images as"),
        ({"images": "wide.npy", "labels": "y.npy"}, "1,025 wide, and the limit is 1,024"),
        ({"images": "p", "fit": FIT | {"size": (30_000, 30_000)}}, "the limit is 16"),
    ],
)
def test_a_fault_of_the_data_is_named(stored, tmp_path, given, message):
    for folder in ("p", "sizes", "typo/train", "three/train", "three/test", "three/extra"):
        class_folders(tmp_path / folder, {"a": 5, "b": 5})
    class_folders(tmp_path / "typo" / "test", {"B": 3})
    save_image(tmp_path / "sizes" / "b" / "odd.png", 0, (9, 7))
    x, y = np.zeros((10, 4, 4)), np.arange(10) % 2
    arrays = {"x": x, "normalised": x - 1, "flat": x.reshape(10, 16), "y": y, "short": y[:5]}
    for name, array in (arrays | {"ids": np.arange(10), "wide": np.zeros((10, 4, 1025))}).items():
        np.save(name, array)
    with pytest.raises(InputError, match=re.escape(message)):
        stored(**given)


def test_a_folder_of_unlabelled_images_is_not_silently_a_class(stored, tmp_path):
    class_folders(tmp_path / "p", {"ant": 5, "bee": 5, "unlabeled": 5})
    with pytest.warns(ReliabilityWarning, match="'unlabeled' in 5 row"):
        stored(images="p")


def test_the_list_of_samples_has_no_formula(stored, tmp_path):
    class_folders(tmp_path / "p", {"=1+1": 5, "bee": 5})
    stored(images="p")
    listed = pd.read_csv("samples.csv")
    assert set(listed["label"]) == {"'=1+1", "bee"}
    assert set(listed["image"].str[0]) == {"'", "b"}
