"""An array that was not written to the end is refused or gets a warning."""

import errno
from contextlib import nullcontext

import h5py
import numpy as np
import pytest
import torch
import zarr
from numpy.lib.format import open_memmap
from zarr.codecs import ShardingCodec

from repdiff import InputError, ReliabilityWarning
from repdiff.readers import opening, unfilled_arrays
from repdiff.readers.opening import open_input
from repdiff.readers.zarr_files import lazy_zarr

RNG = np.random.default_rng(0)
A = RNG.normal(size=(400, 6))


def features(given):
    return open_input(given, "a", "features")


def reported(message, refused):
    if refused:
        return pytest.raises(InputError, match=message)
    return pytest.warns(ReliabilityWarning, match=message)


ZARR = {
    "rows": {"chunks": (50, 6)},
    "tiles in format 2": {"chunks": (50, 3), "zarr_format": 2},
    "shards": {"chunks": (25, 6), "shards": (200, 6)},
    "shards past the edge": {"chunks": (25, 4), "shards": (150, 8)},
}


@pytest.mark.parametrize("layout", ZARR)
@pytest.mark.parametrize("dtype", ["f4", "i1"])
def test_a_zarr_array_is_reported_until_its_last_gap_is_filled(layout, dtype, tmp_path):
    path, values = tmp_path / "a.zarr", (10 * A).astype(dtype)
    array = zarr.create_array(path, shape=A.shape, dtype=dtype, **ZARR[layout])
    array[:50], array[100:] = values[:50], values[100:]
    missing = array.nchunks // 8
    for given in (path, array):
        with (
            reported(f"lacks {missing} of its {array.nchunks} ", refused=dtype == "f4"),
            reported("nothing but 0", refused=True) if dtype == "i1" else nullcontext(),
        ):
            features(given)
    array[50:100] = values[50:100]
    np.testing.assert_array_equal(features(path).values, values)


def test_a_tile_of_zeros_beside_other_values_is_read(tmp_path):
    values = A.copy()
    values[:50, :3] = 0
    array = zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(50, 3))
    with pytest.warns(ReliabilityWarning, match="lacks 1 of its 16"):
        np.testing.assert_array_equal(features(array).values, values)


def test_a_shard_s_index_may_stand_first(tmp_path):
    codec = ShardingCodec(chunk_shape=(25, 6), index_location="start")
    array = zarr.create(A.shape, store=tmp_path / "a.zarr", chunks=(200, 6), codecs=[codec])
    array[:375] = A[:375]
    with pytest.raises(InputError, match="lacks 1 of its 16 chunks"):
        features(tmp_path / "a.zarr")


def test_the_place_of_a_shard_s_index_may_be_text(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", data=A, chunks=(25, 6), shards=(200, 6))
    object.__setattr__(array.metadata.codecs[0], "index_location", "end")  # As from zarr 3.5.
    assert lazy_zarr("a", array).shape == A.shape  # A chunk that seemed missing would warn.


def test_labels_may_have_a_chunk_of_zeros_but_not_at_their_end(tmp_path):
    labels = np.repeat([0, 1, 2, 3], 100)
    array = zarr.create_array(tmp_path / "y.zarr", data=labels, chunks=(100,))
    np.testing.assert_array_equal(open_input(array, "y", "labels").values, labels)
    array[300:] = 0
    with pytest.warns(ReliabilityWarning, match="lacks 2 of its 4 chunks"):
        open_input(array, "y", "labels")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunks": (50, 3)}, "lacks 4 of its 16 chunks"),
        ({"chunks": (400, 6), "fillvalue": -1}, "nothing but -1.0 in rows such as 300 and 399"),
        ({}, "nothing but 0.0 in rows such as 300 and 399"),
    ],
)
def test_an_hdf5_data_set_that_was_left_unfinished(options, message, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", A.shape, "f8", **options)[:300] = A[:300]
        with pytest.raises(InputError, match=message):
            features(file["x"])
    with pytest.raises(InputError, match=message):
        features(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("gap", "place"),
    [
        (np.s_[399:], "its last row"),
        (np.s_[250:], "rows such as"),
        (np.s_[100:200], "rows such as"),
        (np.s_[::2], "about 50% of its rows"),
    ],
)
@pytest.mark.parametrize("probed", [10_000, 1000])
def test_a_preallocated_file_with_a_gap(gap, place, probed, tmp_path, monkeypatch):
    monkeypatch.setattr(unfilled_arrays, "_MOST_VALUES", probed)
    mapped = open_memmap(tmp_path / "a.npy", "w+", "f8", A.shape)
    mapped[:], mapped[gap] = A, 0
    mapped.flush()
    torch.save(torch.tensor(mapped).bfloat16(), tmp_path / "a.pt")
    for given in (mapped, tmp_path / "a.npy", tmp_path / "a.pt"):
        with pytest.raises(InputError, match=f"nothing but 0 in {place}"):
            features(given)


def test_blank_rows_are_read_once_they_are_said_to_be_meant(tmp_path):
    values = np.r_[A, np.zeros((50, 6))]
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", x=values, other=A)
    for given, choice in (("a.npy", ":blank=keep"), ("a.npz:x", ",blank=keep")):
        with pytest.raises(InputError, match=f"{given}{choice}'"):
            features(tmp_path / given)
        np.testing.assert_array_equal(features(tmp_path / f"{given}{choice}").values, values)
    np.testing.assert_array_equal(features(values).values, values)


def test_sparse_features_may_end_in_a_blank_row_but_not_in_many(tmp_path):
    values = np.eye(20)[np.arange(400) % 20]
    values[-2:] = 0
    np.save(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(features(tmp_path / "a.npy").values, values)
    values[300:] = 0
    np.save(tmp_path / "b.npy", values)
    with pytest.raises(InputError, match="rows such as 300 and 399"):
        features(tmp_path / "b.npy")


def test_rows_of_zeros_that_the_rest_explains_are_data(tmp_path):
    quiet, padded = np.maximum(A - 1, 0), np.r_[np.zeros((1, 6)), A]
    quiet[-2:] = 0
    for values in (quiet, padded):
        np.save(tmp_path / "a.npy", values)
        np.testing.assert_array_equal(features(tmp_path / "a.npy").values, values)


def test_an_error_of_the_system_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def fail(number):
        def read(where):
            raise OSError(number, "as the system says")

        monkeypatch.setitem(opening._MAPPED, "NumPy", read)
        features(tmp_path / "a.npy")

    np.save(tmp_path / "a.npy", A)
    with pytest.raises(OSError, match="as the system says"):
        fail(errno.EMFILE)
    with pytest.raises(InputError, match="locked by a program"):
        fail(errno.EAGAIN)


def test_a_zarr_array_with_an_unknown_codec_says_so(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=A)
    about = tmp_path / "a.zarr/zarr.json"
    about.write_text(about.read_text().replace('"zstd"', '"homemade"'))
    with pytest.raises(InputError, match="homemade"):
        features(tmp_path / "a.zarr")
