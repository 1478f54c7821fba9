import tracemalloc

import numpy as np
import pytest
from factor_files import MPI3D_COMPLEX_SIZES, TINY, drawn_factors, prepare, write_mpi3d

from repdiff import InputError
from repdiff.datasets.factors.store import SPLITS, load_split


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi3d")
    write_mpi3d(folder / "mpi3d_real.npz")
    write_mpi3d(folder / "mpi3d_complex.npz", MPI3D_COMPLEX_SIZES)
    return folder


@pytest.mark.parametrize(("name", "total"), [("mpi3d_real", 1_036_800), ("mpi3d_complex", 460_800)])
def test_every_label_is_the_one_drawn_into_its_image(folder, tmp_path, name, total):
    assert prepare(name, folder, tmp_path / "s", rows=3000, side=TINY) == total
    for split in (load_split(tmp_path / "s", split) for split in SPLITS):
        assert split.images.shape[1:] == (3, TINY, TINY)
        np.testing.assert_array_equal(drawn_factors(split.images[:], 7), split.factors)
        places = np.ravel_multi_index(tuple(split.factors.T), split.sizes)
        np.testing.assert_array_equal(places, split.sample_ids)
        assert " ".join(split.names) == "colour shape size camera background horizontal vertical"


def test_the_images_are_never_in_memory_at_once(tmp_path):
    write_mpi3d(tmp_path / "mpi3d_complex.npz", MPI3D_COMPLEX_SIZES, side=8)
    tracemalloc.start()
    try:
        prepare("mpi3d_complex", tmp_path, tmp_path / "s", rows=500, side=8)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 460_800 * 8 * 8 * 3 / 3


def test_a_row_count_that_fits_no_variant_is_refused(tmp_path):
    np.savez(tmp_path / "mpi3d_toy.npz", images=np.zeros((12, 64, 64, 3), np.uint8))
    with pytest.raises(InputError, match=r"12 rows, which fits no MPI3D variant \(460,800 or 1,03"):
        prepare("mpi3d_toy", tmp_path, tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_a_file_of_another_variant_is_named_for_it(folder, tmp_path):
    (tmp_path / "mpi3d_toy.npz").write_bytes((folder / "mpi3d_complex.npz").read_bytes())
    with pytest.raises(InputError, match="460,800 rows, which fits mpi3d_complex"):
        prepare("mpi3d_toy", tmp_path, tmp_path / "s", side=TINY)


def test_the_registered_reader_insists_on_64_pixels(folder, tmp_path):
    with pytest.raises(InputError, match="n×64×64×3"):
        prepare("mpi3d_real", folder, tmp_path / "s")


def test_pixels_that_are_not_bytes_are_refused(tmp_path):
    np.savez(tmp_path / "mpi3d_complex.npz", images=np.zeros((460_800, 1, 1, 3), np.float16))
    with pytest.raises(InputError, match="float16 pixels"):
        prepare("mpi3d_complex", tmp_path, tmp_path / "s", side=1)
