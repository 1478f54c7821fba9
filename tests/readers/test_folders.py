import unicodedata

import numpy as np
import pytest
from PIL import Image

from repdiff import InputError
from repdiff.readers.folders import list_images, load_image
from repdiff.samples.opening import open_dataset


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")


def test_a_flat_folder_skips_what_is_hidden_or_no_image(tmp_path):
    touch(tmp_path, "b.JPG", "a.png", "._a.png", "notes.txt", ".cache/c.png", "__MACOSX/a.png")
    folder = list_images(tmp_path)
    assert (folder.ids, folder.labels, folder.splits) == (["a.png", "b.JPG"], None, None)


def test_classes_come_in_the_order_that_torchvision_gives_them(tmp_path):
    touch(tmp_path, "cat b/1.png", "cat/2.png", "cat/10.png", "cat/a/0.png", "ant/1.png")
    folder = list_images(tmp_path)
    assert folder.ids == ["ant/1.png", "cat/10.png", "cat/2.png", "cat/a/0.png", "cat b/1.png"]
    assert folder.labels == ("ant", "cat", "cat", "cat", "cat b")


def test_train_and_test_are_splits_and_a_third_split_is_left_out(tmp_path):
    touch(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png", "test/b/2.png")
    folder = list_images(tmp_path)
    assert folder.splits == ("test", "train", "train")
    assert folder.labels == ("b", "a", "b")


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Train", "Test"),
        ("training", "validation"),
        ("TRAINING", "Testing"),
        ("seg_train", "seg_test"),
        ("training_set", "Test Set"),
        ("train2017", "val2017"),
        ("train", "dev"),
    ],
)
@pytest.mark.parametrize("below", ["", "cat/"])
def test_splits_in_any_spelling_are_no_classes(tmp_path, train, test, below):
    touch(tmp_path, f"{train}/{below}1.png", f"{test}/{below}2.png")
    folder = list_images(tmp_path)
    splits = dict(zip(folder.ids, folder.splits, strict=True))
    assert splits == {f"{train}/{below}1.png": "train", f"{test}/{below}2.png": "test"}
    assert folder.classes == (["cat"] if below else [])


@pytest.mark.parametrize("tops", ["val test", "train test extra", "train test1 test2"])
def test_splits_that_leave_a_choice_are_refused_with_a_folder_to_give(tmp_path, tops):
    touch(tmp_path, *(f"{top}/cat/1.png" for top in tops.split()))
    with pytest.raises(InputError, match=f"such as {tmp_path}/test"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("names", ["bullet_train bus test_tube", "invalid valid", "covid_test x"])
def test_classes_may_have_the_word_for_a_split_in_their_names(tmp_path, names):
    touch(tmp_path, *(f"{name}/1.png" for name in names.split()))
    assert open_dataset(tmp_path).classes.tolist() == names.split()


def test_a_lone_split_is_no_class(tmp_path):
    touch(tmp_path, "test/cat/1.png", "test/dog/1.png")
    assert list_images(tmp_path).classes == ["cat", "dog"]


def test_a_class_may_be_called_train(tmp_path):
    touch(tmp_path, "train/1.png", "bus/1.png")
    folder = list_images(tmp_path)
    assert (folder.classes, folder.splits) == (["bus", "train"], None)


def test_ids_have_accents_as_they_are_typed(tmp_path):
    touch(tmp_path, unicodedata.normalize("NFD", "café/1.png"))
    folder = list_images(tmp_path)
    assert (folder.ids, folder.classes) == (["café/1.png"], ["café"])
    assert folder.paths[0].exists()


def test_a_link_back_up_and_a_folder_without_images_are_refused(tmp_path):
    touch(tmp_path, "a/notes.txt")
    with pytest.raises(InputError, match="holds no images"):
        list_images(tmp_path)
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    with pytest.raises(InputError, match="up is a link to a folder that holds it"):
        list_images(tmp_path)


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(load_image(tmp_path / "a.png"), np.rot90(pixels, -1))


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (2, 2), 100), (100, 100, 100)),
        ("palette.gif", Image.new("RGB", (2, 2), (10, 20, 30)).quantize(), (10, 20, 30)),
        ("clear.png", Image.new("RGBA", (2, 2), (10, 20, 30, 0)), (255, 255, 255)),
        ("cmyk.tif", Image.new("CMYK", (2, 2), (0, 255, 255, 0)), (255, 0, 0)),
        ("deep.png", Image.fromarray(np.full((2, 2), 25_700, np.uint16)), (100, 100, 100)),
        ("float.tif", Image.new("F", (2, 2), 0.2), (51, 51, 51)),
    ],
)
def test_every_kind_of_image_gives_the_colour_that_a_viewer_shows(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    assert load_image(tmp_path / name).getpixel((0, 0)) == colour


def test_a_broken_image_is_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:500])
    (tmp_path / "page.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"cut\.png cannot be read as an image"):
        load_image(tmp_path / "cut.png")
    with pytest.raises(InputError, match="it is a web page"):
        load_image(tmp_path / "page.jpg")
