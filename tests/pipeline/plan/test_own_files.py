import os
import shutil

import pytest

from repdiff import InputError
from repdiff.pipeline.cache import digests
from repdiff.pipeline.jobs.data import DataFolder


@pytest.fixture
def own(tmp_path):
    """As a new plan sees the path."""
    return lambda *given: DataFolder(tmp_path / "data", tmp_path / "cache", True).own(*given)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store" / "c").mkdir(parents=True)
    for name in (".zarray", "c/0", "c/1"):
        (tmp_path / "store" / name).write_text(name)
    return tmp_path / "store"


def test_a_folder_counts_by_its_names_and_contents_alone(own, store, tmp_path):
    seen = [own(store, "key").identity]
    (store / ".DS_Store").write_text("clutter")
    os.utime(store / "c" / "0")
    assert own(shutil.copytree(store, tmp_path / "moved"), "key").identity == seen[0]
    for change in (
        lambda: (store / "c" / "0").write_text("other"),
        lambda: (store / "c" / "1").rename(store / "c" / "2"),
        lambda: (store / ".zarray").write_text("other"),
        lambda: (store / "c" / "2").unlink(),
    ):
        change()
        seen.append(own(store, "key").identity)
    assert len(set(seen)) == 5


def test_only_the_changed_files_of_a_folder_are_read_again(own, store, monkeypatch):
    own(store, "key")
    read = []
    monkeypatch.setattr(digests, "md5_of", lambda path: read.append(path.name) or "md5")
    (store / "c" / "1").write_text("other")
    own(store, "key")
    assert read == ["1"]


def test_what_cannot_be_data_is_refused_by_its_key(own, store, tmp_path):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "f.npy").write_text("version https://git-lfs.github.com/spec/v1")
    (store / "link").symlink_to(tmp_path / "gone")
    for name, cause in {
        "stor": "does not exist. Did you mean .*store",
        "nothing": "an empty folder",
        "f.npy": "a Git LFS pointer",
        "store": "link cannot be read",
        ".": "holds the cache",
    }.items():
        with pytest.raises(InputError, match=f"^models.x.features: .*{cause}"):
            own(tmp_path / name, "models.x.features")
