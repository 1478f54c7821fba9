import json

import numpy as np
import pytest

from repdiff import InputError
from repdiff.store import zarrs
from repdiff.store.blocks import Block
from repdiff.store.features import open_layers, open_writer, read_features, write_blocks

ROWS = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)
IDS = np.arange(100)[::-1]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(zarrs, "CHUNK_BYTES", 16 * ROWS[0].nbytes)
    return tmp_path / "f.zarr"


def write(path, rows=ROWS, blocks=1, expected=100):
    parts = zip(np.array_split(IDS, blocks), np.array_split(rows, blocks), strict=True)
    each = [Block(ids, {"early": -part, "last": part}) for ids, part in parts]
    return write_blocks(path, each, {}, expected, named=False)


@pytest.mark.parametrize("expected", [100, None])
@pytest.mark.parametrize("blocks", [1, 3, 7, 100])
def test_features_come_back_whatever_blocks_they_were_written_in(path, blocks, expected):
    assert write(path, ROWS, blocks, expected) == {"last": (100, 4)}
    np.testing.assert_equal(read_features(path), (ROWS, IDS))


def test_rows_of_zeros_are_not_taken_for_missing_chunks(path):
    write(path, 0 * ROWS)
    assert not read_features(path)[0].any()


@pytest.mark.parametrize(
    ("rows", "expected", "cause"),
    [
        (ROWS[:99], 100, "99 rows"),
        (np.tile(ROWS, (2, 1)), 100, "200 rows"),
        (ROWS, 101, "100 rows of features came for 101"),
        (ROWS * np.nan, 100, "NaN"),
    ],
)
def test_a_faulty_write_leaves_nothing(path, rows, expected, cause):
    with pytest.raises(InputError, match=cause):
        write(path, rows, expected=expected)
    assert list(path.parent.iterdir()) == []


def test_a_missing_chunk_is_refused(path):
    write(path)
    (path / "features/c/2/0").unlink()
    with pytest.raises(InputError, match="lacks 1 of its 7 chunks"):
        read_features(path)


def test_a_flipped_bit_is_refused(path):
    write(path)
    chunk = bytearray((path / "features/c/2/0").read_bytes())
    chunk[100] ^= 1
    (path / "features/c/2/0").write_bytes(chunk)
    with pytest.raises(InputError, match="damaged chunk"):
        read_features(path)


def test_a_store_of_a_later_format_is_refused(path):
    write(path)
    file = path / "features/zarr.json"
    metadata = json.loads(file.read_text())
    metadata["attributes"]["format_version"] += 1
    file.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="Upgrade repdiff"):
        read_features(path)


def test_writers_can_take_turns_and_a_store_appears_only_once_it_is_whole(path):
    other = path.with_name("g.zarr")
    with open_writer(path, {}) as first, open_writer(other, {}) as second:
        for ids, rows in zip(np.split(IDS, 4), np.split(ROWS, 4), strict=True):
            first.append(Block(ids, {"layer": rows}))
            second.append(Block(ids, {"layer": -rows}))
        assert not path.exists()
    np.testing.assert_equal([open_layers(x)["layer"][:] for x in (path, other)], [ROWS, -ROWS])
