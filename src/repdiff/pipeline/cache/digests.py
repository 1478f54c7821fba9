"""Checksums of files, remembered so that gigabytes are not read again."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Any

from repdiff.atomic import write_text
from repdiff.checksums import digest, md5_of
from repdiff.errors import InputError
from repdiff.store.listing import walk


def remembered_md5(path: Path, cache_dir: Path) -> str:
    """Return a file's MD5, and compute it again only if its size, times or inode have changed."""
    state, memo = _state(path), _memo(path, cache_dir)
    known_state, md5 = _recall(memo, [None, ""])
    if known_state != state:
        md5 = md5_of(path)
        _remember(memo, [state, md5])
    return md5


def file_md5s(folder: Path, cache_dir: Path) -> dict[str, str]:
    """Return the MD5 of each of a folder's files, by name. Only changed ones are read again."""
    files = {name: (entry.path, _state(entry)) for name, entry in walk(folder)}
    memo = _memo(folder, cache_dir).with_suffix(".folder.json")
    known, found = _recall(memo, {}), {}
    for name, (path, state) in files.items():
        known_state, md5 = known.get(name, (None, ""))
        found[name] = [state, md5 if known_state == state else md5_of(Path(path))]
    if found != known:
        _remember(memo, found)
    return {name: md5 for name, (_, md5) in found.items()}


def compute_once(key: str, cache_dir: Path, compute: Callable[[], Any]) -> Any:
    """Return what `compute` gives, as JSON. `key` must be a hash of all that this depends on."""
    memo = cache_dir / "digests" / f"{key}.survey.json"
    if (value := _recall(memo, None)) is None:
        _remember(memo, value := compute())
    return value


def write_receipt(path: Path, url: str) -> None:
    """Note beside a download where it came from, if no checksum is known to recognise it by."""
    write_text(_receipt(path), json.dumps({"url": url, "md5": md5_of(path)}))


def identity_of(path: Path, cache_dir: Path) -> str:
    """Return the URL of a file that is still as we downloaded it, and the MD5 of anything else."""
    if path.is_dir():
        listing = json.dumps(list(file_md5s(path, cache_dir).items()))
        return hashlib.md5(listing.encode(), usedforsecurity=False).hexdigest()
    md5 = remembered_md5(path, cache_dir)
    with suppress(OSError, ValueError, KeyError):
        receipt = json.loads(_receipt(path).read_bytes())
        if receipt["md5"] == md5:
            return receipt["url"]
    return md5


def _receipt(path: Path) -> Path:
    return path.with_name(f"{path.name}.source.json")


def _state(file: Path | os.DirEntry[str]) -> str:
    """Describe a file, with its change time, since `cp -p` and `rsync` keep the mtime."""
    try:
        stat = file.stat()
    except OSError as error:
        raise InputError(
            f"{os.fspath(file)} cannot be read ({error.strerror}). Fix or remove it."
        ) from error
    if not S_ISREG(stat.st_mode):
        raise InputError(f"{os.fspath(file)} is not an ordinary file. Give a file, or remove it.")
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def _memo(path: Path, cache_dir: Path) -> Path:
    return cache_dir / "digests" / f"{digest(str(path.resolve()))}.json"


def _recall(memo: Path, otherwise: Any) -> Any:
    try:
        return json.loads(memo.read_bytes())
    except (OSError, ValueError):
        return otherwise


def _remember(memo: Path, value: Any) -> None:
    with suppress(OSError):
        write_text(memo, json.dumps(value))
