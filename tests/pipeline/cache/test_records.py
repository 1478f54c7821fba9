import pytest

from repdiff import InputError
from repdiff.pipeline.cache.records import check_contents, write_record


@pytest.mark.parametrize("name", ["rows.csv", "record.json", "x.zarr/a/c/0", "checksums.json"])
def test_an_entry_whose_file_was_changed_is_refused_by_name(tmp_path, name):
    entry = tmp_path / "entry"
    (entry / "x.zarr/a/c").mkdir(parents=True)
    for file in ("rows.csv", "x.zarr/a/c/0"):
        (entry / file).write_text("0.25")
    write_record(entry, facts={"accuracy": 0.25})
    check_contents(entry, tmp_path)
    text = (entry / name).read_text()
    (entry / name).write_text(text.replace("0.25", "0.99") if "0.25" in text else text[:-9])
    with pytest.raises(InputError, match=f"{name}.*Delete that folder"):
        check_contents(entry, tmp_path)
