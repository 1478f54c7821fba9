import numpy as np
import pytest
from factor_files import MPI3D_SIZES, TINY, draw, drawn_factors, prepare

from repdiff import InputError
from repdiff.datasets.factors.store import SPLITS, load_split

TRAIN, TEST = 450, 700


def write(folder, stem="mpi3d_extrapolation", sizes=MPI3D_SIZES, pixels=lambda images: images):
    places = np.random.RandomState(0).choice(np.prod(sizes), TRAIN + TEST, replace=False)
    labels = np.stack(np.unravel_index(places, sizes), axis=1)
    images = np.ascontiguousarray(pixels(draw(labels).transpose(0, 3, 1, 2)))
    for part, rows in (("train", slice(TRAIN)), ("test", slice(TRAIN, None))):
        np.savez_compressed(folder / f"{stem}_{part}_images.npz", images[rows])
        np.savez_compressed(folder / f"{stem}_{part}_labels.npz", labels[rows])
    return images


def read(folder, rows=None, stem="mpi3d_extrapolation"):
    assert prepare(f"indomain_{stem}", folder, folder / "s", rows, side=TINY) == TRAIN + TEST
    return [load_split(folder / "s", name) for name in SPLITS]


@pytest.mark.parametrize(("rows", "counts"), [(None, [400, 50, 700]), (300, [240, 30, 30])])
def test_only_the_benchmarks_test_rows_are_tested_on_and_none_is_trained_on(tmp_path, rows, counts):
    write(tmp_path)
    train, validation, test = read(tmp_path, rows)
    assert [len(split.sample_ids) for split in (train, validation, test)] == counts
    assert max(*train.sample_ids, *validation.sample_ids) < TRAIN <= min(test.sample_ids)
    assert not set(train.sample_ids) & set(validation.sample_ids)


@pytest.mark.parametrize("pixels", [lambda images: images, lambda images: images / np.float32(255)])
def test_labels_are_those_drawn_into_images_of_bytes_or_of_floats(tmp_path, pixels):
    write(tmp_path, "shapes3d_random", (10, 10, 10, 8, 4, 15), pixels)
    for split in read(tmp_path, 400, "shapes3d_random"):
        np.testing.assert_array_equal(drawn_factors(split.images[:], 6), split.factors)


@pytest.mark.parametrize("white", [True, np.uint8(1), np.uint8(255), 1.0])
def test_white_sprites_become_255_however_they_were_stored(tmp_path, white):
    stem = "dsprites_composition"
    images = write(tmp_path, stem, (3, 6, 40, 32, 32), lambda images: (images[:, :1] > 0) * white)
    for split in read(tmp_path, stem=stem):
        np.testing.assert_array_equal(split.images[:], (images[split.sample_ids] > 0) * 255)


def test_floats_beyond_one_are_refused(tmp_path):
    write(tmp_path, pixels=lambda images: images.astype(np.float32))
    with pytest.raises(InputError, match="floats from 0 to 1"):
        read(tmp_path)


def test_test_rows_that_are_also_training_rows_are_refused(tmp_path):
    write(tmp_path)
    for kind in ("images", "labels"):
        copy = (tmp_path / f"mpi3d_extrapolation_train_{kind}.npz").read_bytes()
        (tmp_path / f"mpi3d_extrapolation_test_{kind}.npz").write_bytes(copy)
    with pytest.raises(InputError, match="share 450 combinations"):
        read(tmp_path)


def test_labels_of_another_length_than_the_images_are_refused(tmp_path):
    write(tmp_path)
    np.savez(tmp_path / "mpi3d_extrapolation_test_labels.npz", np.zeros((9, 7), int))
    with pytest.raises(InputError, match=r"700 rows and .* has 9"):
        read(tmp_path)
