import io
import zipfile

import numpy as np
import pytest
from factor_files import prepare

from repdiff import InputError
from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.factors.store import SPLITS, image_blocks, load_split
from repdiff.store import zarrs

(FILE,) = FACTOR_SETS["dsprites"].files
ROWS = 600


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("The file was unpickled.",)


@pytest.fixture
def arrays():
    random = np.random.RandomState(0)
    return {
        "imgs": random.randint(2, size=(ROWS, 64, 64), dtype=np.uint8),
        "latents_classes": random.randint([1, 3, 6, 40, 32, 32], size=(ROWS, 6)),
        "metadata": np.array(Explosive()),
    }


def splits_of(store):
    return [load_split(store, name) for name in SPLITS]


@pytest.mark.parametrize("rows", [None, 250])
def test_images_and_labels_are_those_of_their_source_row(tmp_path, arrays, monkeypatch, rows):
    monkeypatch.setattr(zarrs, "CHUNK_BYTES", 23 * 64 * 64)
    np.savez_compressed(tmp_path / FILE, **arrays)
    assert prepare("dsprites", tmp_path, tmp_path / "s", rows) == ROWS
    for split in splits_of(tmp_path / "s"):
        assert split.images.nchunks > 1
        images = np.concatenate(list(image_blocks(split, 10)))
        np.testing.assert_array_equal(images[:, 0], arrays["imgs"][split.sample_ids] * 255)
        labels = arrays["latents_classes"][split.sample_ids, 1:]
        np.testing.assert_array_equal(split.factors, labels)
        np.testing.assert_allclose(split.targets, labels / [2, 5, 39, 31, 31])
        assert split.categorical == (True, False, False, False, False)


def test_labels_in_fortran_order_read_the_same(tmp_path, arrays):
    labels = np.asfortranarray(arrays["latents_classes"])
    np.savez(tmp_path / FILE, imgs=arrays["imgs"], latents_classes=labels)
    prepare("dsprites", tmp_path, tmp_path / "s")
    split = load_split(tmp_path / "s", "test")
    np.testing.assert_array_equal(split.factors, labels[split.sample_ids, 1:])


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("imgs", lambda images: images[:, :32], r"shape \(600, 32, 64\).* n×64×64"),
        ("imgs", lambda images: images[1:], "599 images and 600 rows of labels"),
        ("imgs", lambda images: images * 7, "grey pixels"),
        ("imgs", np.asfortranarray, "Fortran order"),
        ("imgs", lambda _: np.array([Explosive()]), "never unpickles"),
        ("latents_classes", lambda labels: labels[:, 1:], "n×6"),
        ("latents_classes", lambda labels: labels[:, ::-1], "gives shape the label"),
        ("latents_classes", lambda labels: labels / 2, "whole numbers"),
        ("latents_classes", lambda labels: labels * np.nan, "the label nan"),
        ("latents_classes", lambda labels: labels * [1, 1, 0, 1, 1, 1], "scale is constant"),
    ],
)
def test_a_wrong_array_is_refused_with_its_cause(tmp_path, arrays, key, change, message):
    np.savez(tmp_path / FILE, **{**arrays, key: change(arrays[key])})
    with pytest.raises(InputError, match=message):
        prepare("dsprites", tmp_path, tmp_path / "s")
    assert [path.name for path in tmp_path.iterdir()] == [FILE]


def test_a_factor_that_is_constant_only_in_the_test_rows_is_refused(tmp_path, arrays):
    np.savez(tmp_path / FILE, **arrays)
    prepare("dsprites", tmp_path, tmp_path / "first")
    arrays["latents_classes"][load_split(tmp_path / "first", "test").sample_ids, 1] = 2
    np.savez(tmp_path / FILE, **arrays)
    with pytest.raises(InputError, match="shape is constant over the 60 rows of the test split"):
        prepare("dsprites", tmp_path, tmp_path / "second")


def test_a_missing_member_gets_a_list_of_those_present(tmp_path, arrays):
    np.savez(tmp_path / FILE, images=arrays["imgs"])
    with pytest.raises(InputError, match="no array 'imgs'; it has 'images'"):
        prepare("dsprites", tmp_path, tmp_path / "s")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: whole[: len(whole) // 2], "truncated"),
        (lambda _: b"", "empty"),
        (lambda _: b"<!DOCTYPE html><html>404</html>", "web page"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_failed_download_is_named_for_what_it_is(tmp_path, arrays, spoil, message):
    np.savez(tmp_path / FILE, **arrays)
    (tmp_path / FILE).write_bytes(spoil((tmp_path / FILE).read_bytes()))
    with pytest.raises(InputError, match=message):
        prepare("dsprites", tmp_path, tmp_path / "s")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{FILE} cannot be read"):
        prepare("dsprites", tmp_path, tmp_path / "s")


def test_one_flipped_pixel_is_noticed_although_the_last_rows_are_not_wanted(tmp_path, arrays):
    arrays = {key: np.repeat(arrays[key], 4, axis=0) for key in ("imgs", "latents_classes")}
    np.savez(tmp_path / FILE, **arrays)
    content = bytearray((tmp_path / FILE).read_bytes())
    content[5000] ^= 1
    (tmp_path / FILE).write_bytes(content)
    with pytest.raises(InputError, match="damaged in 'imgs'"):
        prepare("dsprites", tmp_path, tmp_path / "s", rows=100)
    assert not (tmp_path / "s").exists()


def test_a_member_shorter_than_its_header_says_is_refused(tmp_path, arrays):
    whole = io.BytesIO()
    np.save(whole, arrays["imgs"])
    with zipfile.ZipFile(tmp_path / FILE, "w") as archive:
        archive.writestr("imgs.npy", whole.getvalue()[:-4096])
    with pytest.raises(InputError, match="needs 2,457,600"):
        prepare("dsprites", tmp_path, tmp_path / "s")
