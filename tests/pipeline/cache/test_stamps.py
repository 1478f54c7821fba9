import shutil

import pytest

from repdiff.pipeline.cache.stamps import publish


def publish_files(tmp_path, stamp, *names):
    staged = tmp_path / "staged" / stamp
    staged.mkdir(parents=True, exist_ok=True)
    for name in names:
        (staged / name).write_text(stamp)
    publish(staged, tmp_path / "results" / ".stamps" / stamp)


def contents(tmp_path):
    return {file.name: file.read_text() for file in (tmp_path / "results").glob("*.csv")}


def test_new_measurements_take_the_old_tables_with_them(tmp_path):
    publish_files(tmp_path, "collect-1", "rows.csv")
    publish_files(tmp_path, "tables-1", "table.csv")
    assert contents(tmp_path) == {"rows.csv": "collect-1", "table.csv": "tables-1"}
    publish_files(tmp_path, "collect-2", "rows.csv")
    assert contents(tmp_path) == {"rows.csv": "collect-2"}


def test_an_interrupted_publication_leaves_no_stamp_and_is_cleared_by_the_next(
    tmp_path, monkeypatch
):
    publish_files(tmp_path, "tables-1", "a.csv")
    copy = shutil.copyfile

    def copy_until_the_disk_is_full(source, target):
        if source.name == "c.csv":
            raise OSError("No space left on device")
        copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", copy_until_the_disk_is_full)
    with pytest.raises(OSError, match="No space"):
        publish_files(tmp_path, "tables-2", "b.csv", "c.csv")
    assert [stamp.name for stamp in (tmp_path / "results/.stamps").iterdir()] == [
        "tables-2.unfinished"
    ]
    publish_files(tmp_path, "tables-1", "a.csv")
    assert contents(tmp_path) == {"a.csv": "tables-1"}
