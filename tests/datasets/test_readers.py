import os
import pickle

import numpy as np
import pytest
from image_files import images_and_labels, write_cifar_archive, write_cifar_folder, write_svhn
from scipy.io import savemat

from repdiff import InputError
from repdiff.datasets.cifar import read_cifar10
from repdiff.datasets.digits import read_digits
from repdiff.datasets.labelled import ImageSubset, LabelledSplit, write_labelled
from repdiff.datasets.registry import SOURCES
from repdiff.datasets.shapes import render_shapes
from repdiff.datasets.svhn import read_svhn


def assert_holds(split, *batches):
    images, labels = map(np.concatenate, zip(*batches, strict=True))
    np.testing.assert_array_equal(split.images, images)
    np.testing.assert_array_equal(split.labels, labels)


@pytest.mark.parametrize("protocol", [None, 2, 3, 4, 5])
def test_cifar_is_read_alike_from_its_archive_and_from_unpacked_batches(tmp_path, protocol):
    paths = (
        write_cifar_folder(tmp_path, 20, protocol) if protocol else [write_cifar_archive(tmp_path)]
    )
    train, test = read_cifar10(paths)
    assert_holds(train, *(images_and_labels(20, seed) for seed in range(5)))
    assert_holds(test, images_and_labels(20, 5))


def test_cifar_is_read_as_python_2_pickled_it(tmp_path):
    images, labels = images_and_labels(1, 0)
    # Python 2 wrote text and bytes alike as its `str`, with the opcodes U and T.
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\x00\x00"
    ) + (images + 150).tobytes()
    paths = write_cifar_folder(tmp_path)
    paths[-1].write_bytes(b"\x80\x02}(U\x04data" + array + b"tbU\x06labels]K\x00au.")
    assert_holds(read_cifar10(paths)[1], (images + 150, labels))


def test_a_cifar_batch_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    paths = write_cifar_folder(tmp_path)
    paths[0].write_bytes(pickle.dumps({"data": MakesAFolder()}))
    with pytest.raises(InputError, match="mkdir, which is not an array"):
        read_cifar10(paths)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.99])
def test_a_truncated_file_is_named(tmp_path, kept):
    archive, batches = [write_cifar_archive(tmp_path)], write_cifar_folder(tmp_path)
    for read, paths in (
        (read_cifar10, archive),
        (read_cifar10, batches),
        (read_svhn, write_svhn(tmp_path)),
    ):
        os.truncate(paths[0], int(kept * paths[0].stat().st_size))
        with pytest.raises(InputError, match=f"{paths[0].name}.*truncated"):
            read(paths)


def test_svhn_comes_channel_first_with_ten_as_the_digit_zero(tmp_path):
    train, test = read_svhn(write_svhn(tmp_path))
    assert_holds(train, images_and_labels(40, 0))
    assert_holds(test, images_and_labels(40, 1))


def test_svhn_with_other_labels_is_refused(tmp_path):
    paths = write_svhn(tmp_path)
    savemat(paths[0], {"X": np.zeros((32, 32, 3, 2), np.uint8), "y": [[0], [9]]})
    with pytest.raises(InputError, match="labels are not 1 to 10"):
        read_svhn(paths)


@pytest.mark.parametrize(("name", "read"), [("digits", read_digits), ("shapes", render_shapes)])
def test_the_demos_images_are_what_their_registry_says(name, read):
    splits = read([])
    rows = [len(split.labels) for split in splits]
    assert rows == [SOURCES[name].train_rows, SOURCES[name].test_rows]
    for split in splits:
        assert split.images.shape[1:] == SOURCES[name].image_shape
        assert (split.images.dtype, split.images.max()) == (np.uint8, 255)
        assert set(split.labels) == set(range(len(SOURCES[name].classes)))


def test_subsets_are_nested_and_keep_images_labels_and_ids_together(tmp_path):
    images, labels = images_and_labels(100, 0)
    write_labelled(
        tmp_path, [LabelledSplit(images, labels), LabelledSplit(images[:9], labels[:9])], {}
    )
    small, large, whole = (ImageSubset(tmp_path, "train", rows) for rows in (20, 50, 500))
    assert set(small.ids()) < set(large.ids()) < set(whole.ids()) == set(range(100))
    assert small.ids().max() > 50
    np.testing.assert_array_equal(small.images(), images[small.ids()])
    np.testing.assert_array_equal(small.labels([0, 1] * 5), labels[small.ids()] % 2)
