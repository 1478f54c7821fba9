import hashlib
import json
from dataclasses import replace
from itertools import product

import pytest

from repdiff import InputError
from repdiff.datasets.registry import Download
from repdiff.pipeline.cache.digests import write_receipt
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.data import DataFolder

URL = "http://127.0.0.1:9/set.bin"
KNOWN = Download("set.bin", URL, hashlib.md5(b"official").hexdigest())
UNKNOWN = Download("set.bin", URL)


def locate(folder, download, verify=True, unpacked=()):
    found = DataFolder(folder, folder / "cache", verify).locate([download], unpacked)
    return found["status"], [file.identity for file in found["files"]]


def test_the_official_file_counts_the_same_before_and_after_it_arrives(tmp_path):
    before = locate(tmp_path, KNOWN)
    (tmp_path / "set.bin").write_bytes(b"official")
    assert before == locate(tmp_path, KNOWN) == locate(tmp_path, KNOWN, verify=False)
    assert before == ("verified", [KNOWN.md5])


def test_a_wrong_checksum_is_refused_or_else_recorded(tmp_path):
    (tmp_path / "set.bin").write_bytes(b"offici")
    with pytest.raises(InputError, match=r"set\.bin has the MD5.*verify_checksums=false"):
        locate(tmp_path, KNOWN)
    assert locate(tmp_path, KNOWN, verify=False) == (
        "differs",
        [hashlib.md5(b"offici").hexdigest()],
    )


def test_a_download_without_a_checksum_counts_by_its_url_until_it_is_replaced(tmp_path):
    before = locate(tmp_path, UNKNOWN)
    (tmp_path / "set.bin").write_bytes(b"fetched")
    write_receipt(tmp_path / "set.bin", URL)
    assert locate(tmp_path, UNKNOWN) == before == ("unverifiable", [URL])
    (tmp_path / "set.bin").write_bytes(b"another")
    assert locate(tmp_path, UNKNOWN)[1] == [hashlib.md5(b"another").hexdigest()]


def test_unpacked_files_are_unverifiable_and_must_all_be_there(tmp_path):
    (tmp_path / "one").write_bytes(b"1")
    assert locate(tmp_path, KNOWN, unpacked=["one"])[0] == "unverifiable"
    with pytest.raises(InputError, match="two is missing"):
        locate(tmp_path, KNOWN, unpacked=["one", "two"])


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>403</title>", "a web page"),
    ],
)
def test_a_file_that_is_no_data_is_named_for_what_it_is(tmp_path, content, named):
    (tmp_path / "set.bin").write_bytes(content)
    with pytest.raises(InputError, match=f"is {named}"):
        locate(tmp_path, KNOWN, verify=False)


def test_a_checksum_that_came_later_changes_no_key_and_still_decides(tmp_path):
    later, file = replace(KNOWN, keyed_by_url=True), tmp_path / "set.bin"
    assert locate(tmp_path, later) == locate(tmp_path, UNKNOWN)
    for content, downloaded in product((b"official", b"another"), (False, True)):
        file.write_bytes(content)
        if downloaded:
            write_receipt(file, URL)
        assert locate(tmp_path, later, verify=False) == locate(tmp_path, UNKNOWN)
        data = DataFolder(tmp_path, tmp_path / "cache", verify=False)
        found = data.locate([later])
        job = Job(
            "", "", "", json.dumps({"settings": {"status": found["status"]}}), (), found["files"]
        )
        assert data.status_of(job) == ("verified" if content == b"official" else "differs")
    with pytest.raises(InputError, match="has the MD5 checksum"):
        locate(tmp_path, later)
