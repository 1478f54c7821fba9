"""Every kind of input gives the values of the plain array, or a message that says why not."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from matrices import read_matrix

import repdiff
from repdiff import InputError, rows
from repdiff.readers import pooling
from repdiff.store import zarrs
from repdiff.store.blocks import Block
from repdiff.store.features import write_blocks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 150)
    monkeypatch.setattr(pooling, "BLOCK_VALUES", 150)
    monkeypatch.setattr(pooling, "_SCATTERED_BYTES", 4000)
    monkeypatch.setattr(zarrs, "CHUNK_BYTES", 3000)


def write_store(path, features, ids):
    write_blocks(path, [Block(ids, {"features": features})], {}, named=False)


def test_every_container_gives_the_same_values(related, tmp_path):
    a, b = related
    np.save(tmp_path / "a.npy", np.asfortranarray(a))
    zarr.create_array(tmp_path / "a.zarr", data=a, chunks=(64, 2))
    zarr.create_group(tmp_path / "group.zarr").create_array("layer", data=a)
    write_store(tmp_path / "ours.zarr", a, np.arange(len(a)))
    expected = pytest.approx(repdiff.compare(a, b), rel=1e-12)
    for given in (
        a.tolist(),
        torch.tensor(a, requires_grad=True),
        pd.DataFrame(a),
        pd.DataFrame(a).astype("Float64"),
        str(tmp_path / "a.npy"),
        *(tmp_path / name for name in ("a.zarr", "group.zarr", "ours.zarr", "ours.zarr/features")),
        zarr.open(tmp_path / "a.zarr"),
        zarr.open(tmp_path / "ours.zarr"),
    ):
        assert repdiff.compare(given, b) == expected
        np.testing.assert_array_equal(read_matrix(given, "a"), a)


def test_rows_are_aligned_by_id_in_frames_and_stores(related, rng, tmp_path):
    a, b = related
    ids, order = 3 * np.arange(len(a)), rng.permutation(len(a))
    write_store(tmp_path / "b.zarr", b[order], ids[order])
    frame = pd.DataFrame(a, index=ids)
    expected = repdiff.spectrum(a, b)
    for shuffled in (pd.DataFrame(b, index=ids).iloc[order], tmp_path / "b.zarr"):
        found = repdiff.spectrum(frame, shuffled)
        assert found.worst_task == pytest.approx(expected.worst_task)
        assert found.ids.tolist() == ids.tolist()
        assert repdiff.compare(shuffled, frame) == pytest.approx(repdiff.compare(a, b))


@pytest.mark.parametrize("first", [0, 1])
def test_a_shuffled_frame_is_refused_beside_an_unshuffled_one(related, first):
    a, b = related
    plain = pd.DataFrame(a)
    shuffled = pd.DataFrame(b, first + np.arange(len(b))).sample(frac=1, random_state=0)
    assert repdiff.compare(shuffled, shuffled.to_numpy(), "cka")["cka"] == pytest.approx(1)
    for pair in ((plain, shuffled), (shuffled, plain)):
        with pytest.raises(InputError, match=r"sort_index.*reset_index"):
            repdiff.compare(*pair)
    assert repdiff.compare(plain, shuffled.sort_index()) == pytest.approx(repdiff.compare(a, b))


def test_missing_and_repeated_ids_are_named(related):
    a, b = (pd.DataFrame(x, index=[f"s{i}" for i in range(200)]) for x in related)
    with pytest.raises(InputError, match=r"'s7' of a is missing from b, .*200.*199"):
        repdiff.compare(a, b.drop("s7"))
    with pytest.raises(InputError, match="'s7' of b is missing from a"):
        repdiff.compare(a.drop("s7"), b)
    with pytest.raises(InputError, match="b repeats the sample id 's3'"):
        repdiff.compare(a, b.rename({"s9": "s3"}))


def test_a_nan_is_reported_at_its_row_in_the_input_and_not_after_alignment(related):
    a, b = (pd.DataFrame(x, index=np.arange(200) + 5) for x in related)
    b = b.iloc[::-1].copy()
    b.iloc[4, 2] = np.nan
    with pytest.raises(InputError, match="b holds NaN at row 4, column 2"):
        repdiff.compare(a, b)
    with pytest.raises(InputError, match="codes holds NaN at row 4, column 2"):
        read_matrix(b, "codes")


def test_a_store_that_lost_a_chunk_is_refused(related, tmp_path):
    a, b = related
    write_store(tmp_path / "a.zarr", a, np.arange(len(a)))
    shutil.rmtree(tmp_path / "a.zarr/features/c/1")
    for given in (tmp_path / "a.zarr", zarr.open(tmp_path / "a.zarr")["features"]):
        with pytest.raises(InputError, match="lacks 1 of its"):
            repdiff.compare(given, b)


def test_unusable_inputs_are_named_for_what_they_are(related, tmp_path):
    a, b = related
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.save(tmp_path / "cut.npy", a)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:500])
    (tmp_path / "a.docx").write_text("1,2")
    group = zarr.create_group(tmp_path / "two.zarr")
    for key in ("x", "y"):
        group.create_array(key, data=a)
    for given, message in (
        (tmp_path / "absent.npy", "does not exist"),
        (tmp_path / "pickled.npy", "pickled"),
        (tmp_path / "cut.npy", "truncated"),
        (tmp_path / "a.docx", "no format that repdiff reads"),
        (tmp_path, "not a Zarr"),
        (tmp_path / "two.zarr", r"2 arrays \(x, y\)"),
        (pd.DataFrame(a).assign(label="cat"), "Column 'label' of a"),
        (pd.DataFrame(a).assign(last=b[:, 0].astype(str)), "Column 'last' of a holds text"),
        (pd.DataFrame(a).assign(last=b[:, 0] * 1j), "real numbers"),
        (pd.DataFrame(a).assign(class_id=3), r"drop\(columns='class_id'\)"),
        (pd.DataFrame(a)[:0], "no rows"),
        (pd.DataFrame(a)[[]], "no features"),
        (a + 1j, "real numbers"),
        (None, "real numbers"),
        ([[1, 2], [3]], "differ in length"),
        (np.ma.masked_greater(a, 1), "masked"),
    ):
        with pytest.raises(InputError, match=message):
            repdiff.compare(given, b)


def test_maps_are_mean_pooled_by_default_or_flattened_or_taken_by_position(rng):
    a, noise = rng.normal(size=(2, 250, 4, 2, 3))
    b = a + noise
    for keywords, reduce in (
        ({}, lambda x: x.mean(axis=(2, 3))),
        ({"pool": "flatten"}, lambda x: x.reshape(250, -1)),
        ({"pool": "positions"}, lambda x: x.transpose(0, 2, 3, 1).reshape(-1, 4)),
    ):
        expected = repdiff.compare(reduce(a), reduce(b))
        assert repdiff.compare(a, b, **keywords) == pytest.approx(expected)
    with pytest.raises(InputError, match="no class token"):
        repdiff.compare(a, b, pool="cls")
    with pytest.raises(InputError, match="a has 1500 rows and b has 750"):
        repdiff.compare(a, b[:, :, :1], pool="positions")


def test_padding_is_ignored_however_tokens_are_pooled(rng):
    a, noise = rng.normal(size=(2, 250, 5, 3))
    b = a + noise
    mask = np.arange(5) >= rng.integers(4, size=(250, 1))
    for pool, reduce in (
        (
            "mean",
            lambda x: [tokens[real].mean(axis=0) for tokens, real in zip(x, mask, strict=True)],
        ),
        ("cls", lambda x: [tokens[real][0] for tokens, real in zip(x, mask, strict=True)]),
        ("positions", lambda x: x[mask]),
        ("flatten", lambda x: (x * mask[..., None]).reshape(250, -1)),
    ):
        spoilt = [np.where(mask[..., None], x, np.nan) for x in (a, b)]
        found = repdiff.compare(*spoilt, pool=pool, mask=torch.tensor(mask).long())
        assert found == pytest.approx(repdiff.compare(reduce(a), reduce(b)))
    found = repdiff.compare(a, b, pool={"a": "cls"}, mask={"a": mask})
    first = a[np.arange(250), mask.argmax(axis=1)]
    assert found == pytest.approx(repdiff.compare(first, b.mean(axis=1)))


def test_a_mask_of_samples_is_refused_and_not_ignored(related):
    with pytest.raises(InputError, match="index the inputs"):
        repdiff.compare(*related, mask=np.arange(200) < 100)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mask": np.ones((50, 4))}, r"must have shape \(50, 5\)"),
        ({"mask": np.zeros((50, 5))}, "Row 0 of a is all padding"),
        ({"mask": {"c": np.ones((50, 5))}}, "mask names 'c'"),
        ({"pool": "average"}, "Unknown pool"),
        ({"subsample": 0.5}, "subsample must be"),
        ({"rank_tol": -1}, "rank_tol must be"),
    ],
)
def test_impossible_keywords_are_refused(keywords, message, rng):
    with pytest.raises(InputError, match=message):
        repdiff.compare(*rng.normal(size=(2, 50, 5, 3)), **keywords)
