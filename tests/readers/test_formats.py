"""Every format gives the array that was saved, with its ids, or a message that says why not."""

import pickle
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from matrices import read_matrix
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_tensors
from scipy.io import savemat

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.readers import arrays, source
from repdiff.readers.csv import reader
from repdiff.readers.opening import open_input
from repdiff.store.blocks import Block
from repdiff.store.features import write_blocks

RNG = np.random.default_rng(0)
A = RNG.normal(size=(120, 4)).astype(np.float32)
B = A[:, :3] + RNG.normal(size=(120, 3))
IDS, ORDER = 7 * np.arange(120) + 3, RNG.permutation(120)
NAMES = np.array(["chat", "éléphant"])[(A[:, 0] > 0).astype(int)]


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            values = values.astype(object) if values.dtype.kind == "U" else values
            file.create_dataset(key, data=values, compression="gzip")


def save_mat73(path, arrays):
    """MATLAB's layout: a header of 512 bytes, reversed axes, and text as cells of UTF-16."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, values in arrays.items():
            kind = "cell" if values.dtype.kind == "U" else "double"
            if kind == "cell":
                cells = np.empty(len(values), h5py.ref_dtype)
                for i, word in enumerate(values):
                    codes = np.frombuffer(word.encode("utf-16-le"), "<u2")[:, None]
                    cell = file.create_dataset(f"#refs#/{key}{i}", data=codes)
                    cell.attrs["MATLAB_class"] = np.bytes_("char")
                    cells[i] = cell.ref
                values = cells
            stored = file.create_dataset(key, data=np.atleast_2d(values.T), dtype=values.dtype)
            stored.attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_zarr(version):
    def save(path, arrays):
        group = zarr.create_group(path, zarr_format=version)
        for key, values in arrays.items():
            values = values.astype("T") if values.dtype.kind == "U" else values
            group.create_array(key, data=values, chunks=(50, *values.shape[1:]))

    return save


def save_torch(path, arrays):
    kept = {k: v.tolist() if v.dtype.kind == "U" else torch.tensor(v) for k, v in arrays.items()}
    torch.save(kept, path)


CONTAINERS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "two.zarr": save_zarr(2),
    "three.zarr": save_zarr(3),
    "f.pt": save_torch,
    "f.safetensors": lambda path, arrays: save_file(arrays, path),
    "f.h5": save_hdf5,
    "five.mat": lambda path, arrays: savemat(path, arrays, do_compression=True),
    "seven.mat": save_mat73,
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / 'l\'été: "a" [1] 固'
    path.mkdir()
    return path


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_gives_its_only_array_aligned_by_its_ids(name, folder):
    CONTAINERS[name](folder / name, {"x": A[ORDER], "ids": IDS[ORDER]})
    np.testing.assert_array_equal(read_matrix(folder / name, "a"), A[ORDER])
    found = repdiff.compare(pd.DataFrame(B, index=IDS), folder / name)
    assert found == pytest.approx(repdiff.compare(B, A), rel=1e-12)


@pytest.mark.parametrize("name", CONTAINERS)
def test_several_arrays_are_listed_and_a_key_picks_one(name, folder):
    maps = RNG.normal(size=(120, 2, 3, 4))
    CONTAINERS[name](folder / name, {"maps": maps, "y": IDS % 3})
    with pytest.raises(InputError, match=r"2 arrays \(maps, y\)"):
        open_input(folder / name, "a", "features")
    with pytest.raises(InputError, match="Did you mean 'maps'"):
        open_input(f"{folder / name}:map", "a", "features")
    np.testing.assert_array_equal(
        open_input(f"{folder / name}:maps", "a", "features").values[...], maps
    )
    np.testing.assert_array_equal(open_input(f"{folder / name}:y", "y", "labels").values, IDS % 3)
    assert open_input(f"{folder / name}:y", "z", "factors").values.shape == (120, 1)


@pytest.mark.parametrize("name", [name for name in CONTAINERS if "safetensors" not in name])
def test_text_labels_and_ids_come_back_as_text(name, folder):
    ids = np.array([f"img {i}" for i in IDS])
    CONTAINERS[name](folder / name, {"y": NAMES, "sample_ids": ids})
    labels = open_input(folder / name, "y", "labels")
    assert labels.values.tolist() == NAMES.tolist()
    assert labels.ids.tolist() == ids.tolist()


@pytest.mark.parametrize("name", ["plain.npz", "packed.npz"])
def test_a_large_member_of_an_npz_is_mapped(name, folder, monkeypatch):
    monkeypatch.setattr(arrays, "IN_MEMORY_BYTES", 100)
    CONTAINERS[name](folder / name, {"first": B, "x": np.asfortranarray(A)})
    values = open_input(f"{folder / name}:x", "a", "features").values
    assert isinstance(values.base, np.memmap)
    np.testing.assert_array_equal(values, A)


def test_bfloat16_keeps_its_values_and_its_rounding(folder):
    tensor = torch.tensor(A).bfloat16()
    torch.save(tensor, folder / "a.pt")
    save_tensors({"x": tensor}, folder / "a.safetensors")
    for given in (tensor, folder / "a.pt", folder / "a.safetensors"):
        assert open_input(given, "a", "features").eps == 2**-7
        np.testing.assert_array_equal(read_matrix(given, "a"), tensor.float().numpy())


def test_parquet_is_read_with_an_index_an_id_column_or_a_column_of_vectors(folder):
    frame = pd.DataFrame(A, index=IDS).rename(columns=str).iloc[ORDER]
    for table in (
        frame,
        frame.rename_axis("stimulus number"),
        frame.reset_index(names="sample_id"),
        pd.DataFrame({"embedding": list(A[ORDER]), "id": IDS[ORDER].astype(str)}),
    ):
        table.to_parquet(folder / "a.parquet")
        assert open_input(folder / "a.parquet", "a", "features").values.dtype == np.float32
        found = repdiff.compare(pd.DataFrame(B, index=IDS), folder / "a.parquet")
        assert found == pytest.approx(repdiff.compare(B, A), rel=1e-12)


def test_a_shuffled_parquet_file_is_aligned_with_an_unshuffled_one_if_asked(folder):
    pd.DataFrame(A).rename(columns=str).to_parquet(folder / "a.pq")
    pd.DataFrame(B).rename(columns=str).iloc[ORDER].to_parquet(folder / "b.pq")
    with pytest.raises(InputError, match=":id=index"):
        repdiff.compare(folder / "a.pq", folder / "b.pq")
    found = repdiff.compare(f"{folder / 'a.pq'}:id=index", folder / "b.pq")
    assert found == pytest.approx(repdiff.compare(A, B))


def test_rows_that_another_program_s_zarr_array_lacks_are_refused(folder):
    zarr.create_array(folder / "a.zarr", data=A, chunks=(50, 4), zarr_format=2)
    (folder / "a.zarr/1.0").unlink()
    with pytest.raises(InputError, match="lacks 1 of its 3 chunks"):
        open_input(folder / "a.zarr", "a", "features")


def test_ids_of_the_columns_are_refused_and_those_of_another_length_left_out(folder):
    savemat(folder / "a.mat", {"x": A.T, "ids": IDS})
    with pytest.raises(InputError, match="transpose"):
        open_input(folder / "a.mat", "a", "features")
    savemat(folder / "a.mat", {"x": A[:50], "ids": IDS})
    with pytest.warns(ReliabilityWarning, match="not used"):
        assert open_input(folder / "a.mat", "a", "features").ids is None


@pytest.mark.parametrize("name", [*(n for n in CONTAINERS if "zarr" not in n), "f.parquet"])
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_truncated_file_is_named_as_such(name, share, folder):
    path = folder / name
    if name in CONTAINERS:
        CONTAINERS[name](path, {"x": A})
    else:
        pd.DataFrame(A).rename(columns=str).to_parquet(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_matrix(path, "a")


@pytest.mark.parametrize("suffix", ["npy", "npz", "pt", "safetensors", "h5", "mat", "csv", "pq"])
def test_a_failed_download_is_named_for_what_it_is(suffix, folder):
    for content, cause in (
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
    ):
        (folder / f"a.{suffix}").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            open_input(folder / f"a.{suffix}", "a", "features")


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(folder):
    marker = Marker(folder / "unpickled")
    np.save(folder / "a.npy", np.array([marker]))
    np.savez(folder / "a.npz", x=np.array([marker]))
    torch.save({"x": marker}, folder / "a.pt")
    (folder / "b.pt").write_bytes(pickle.dumps(marker, protocol=2))
    for name in ("a.npy", "a.npz", "a.pt", "b.pt"):
        with pytest.raises(InputError, match="pickle"):
            open_input(folder / name, "a", "features")
    assert not marker.path.exists()


def test_files_past_a_limit_are_refused(folder, monkeypatch):
    monkeypatch.setattr(source, "MOST_HELD_VALUES", 400)
    monkeypatch.setattr(arrays, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(arrays, "MOST_UNPACKED_BYTES", 1000)
    pd.DataFrame(A).rename(columns=str).to_parquet(folder / "a.parquet")
    savemat(folder / "a.mat", {"x": A})
    np.savetxt(folder / "a.csv", A, delimiter=",")
    np.savez_compressed(folder / "a.npz", x=A)
    for name in ("a.parquet", "a.mat", "a.csv"):
        with pytest.raises(InputError, match="480 values, and at most 400"):
            open_input(folder / name, "a", "features")
    with pytest.raises(InputError, match="Save it uncompressed"):
        open_input(folder / "a.npz", "a", "features")
    for limit, message in (("MOST_LINE_CHARACTERS", "a line of"), ("MOST_TEXT_BYTES", "the limit")):
        monkeypatch.setattr(reader, limit, 50)
        with pytest.raises(InputError, match=message):
            open_input(folder / "a.csv", "a", "features")


def test_a_format_s_library_is_imported_only_for_that_format(folder):
    save_tensors({"x": torch.tensor(A).bfloat16()}, folder / "a.safetensors")
    np.save(folder / "b.npy", B)
    code = (
        "import sys, repdiff; repdiff.compare(*sys.argv[1:]); "
        "print(sorted({'torch', 'zarr', 'h5py', 'scipy.io'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, folder / "a.safetensors", folder / "b.npy"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_layers_that_extract_writes_open_by_name_with_their_ids(folder):
    ids = np.array([f"img {i}" for i in IDS])
    block = Block(ids[ORDER], {"fc:input": A[ORDER], "blocks/0": B[ORDER]})
    write_blocks(folder / "f.zarr", [block], {})
    with pytest.raises(InputError, match=r"\(fc:input, blocks/0\)"):
        open_input(folder / "f.zarr", "a", "features")
    for layer, values in (("fc:input", A), ("blocks/0", B)):
        found = repdiff.compare(pd.DataFrame(B, index=ids), f"{folder / 'f.zarr'}:{layer}")
        assert found == pytest.approx(repdiff.compare(B, values), rel=1e-12)


@pytest.mark.parametrize("name", ["a.npy", "a.pt", "a.zarr"])
def test_a_single_array_takes_no_key(name, tmp_path):
    values = np.ones((3, 2))
    np.save(tmp_path / "a.npy", values)
    torch.save(torch.tensor(values), tmp_path / "a.pt")
    zarr.save_array(tmp_path / "a.zarr", values)
    with pytest.raises(InputError, match=r"holds a single array\. Leave out ':x'"):
        open_input(f"{tmp_path / name}:x", "a", "features")
