"""Which files a data set is read from, and whether they are its publisher's."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from repdiff.datasets.registry import Download
from repdiff.errors import InputError
from repdiff.pipeline.cache.digests import identity_of, remembered_md5
from repdiff.pipeline.cache.jobs import File, Job
from repdiff.readers.file_errors import describe_failed_download
from repdiff.readers.location import Location, locate
from repdiff.store.listing import walk


@dataclass(frozen=True)
class DataFolder:
    """The files in `data_dir`. `missing` gathers those that the plan has to download."""

    path: Path
    cache_dir: Path
    verify: bool
    missing: dict[str, Download] = field(default_factory=dict)
    # Whether each file whose checksum is known has it.
    official: dict[Path, bool] = field(default_factory=dict)
    _owned: dict[Path, File] = field(default_factory=dict)

    def locate(self, downloads: Sequence[Download], unpacked: Sequence[str] = ()) -> dict[str, Any]:
        """Return the `files` to read, and their `status` as far as checksums can tell it."""
        archived = all((self.path / download.name).exists() for download in downloads)
        loose = [self.path / name for name in unpacked]
        if not archived and any(path.exists() for path in loose):
            if absent := [path for path in loose if not path.exists()]:
                raise InputError(
                    f"{absent[0]} is missing. Unpack the archive again, or remove "
                    f"{absent[0].parent} to have the data set downloaded."
                )
            return {"files": [self.present(path) for path in loose], "status": "unverifiable"}

        files = [self._file(download) for download in downloads]
        keyed = [download for download in downloads if download.md5 and not download.keyed_by_url]
        if not all(self.official[self.path / download.name] for download in keyed):
            return {"files": files, "status": "differs"}
        checked = files and len(keyed) == len(files)
        return {"files": files, "status": "verified" if checked else "unverifiable"}

    def status_of(self, job: Job) -> str | None:
        """Return what checksums say of a data set's files, where its job's settings could not."""
        known = [self.official.get(file.path) for file in job.files]
        if (
            not known
            or None in known
            or json.loads(job.spec)["settings"].get("status") != "unverifiable"
        ):
            return None
        return "verified" if all(known) else "differs"

    def _file(self, download: Download) -> File:
        path, md5 = self.path / download.name, download.md5
        if path.exists():
            file = self.present(path)
            found = remembered_md5(path, self.cache_dir)
        else:
            self.missing[download.name] = download
            file = File(path, download.url if download.keyed_by_url else md5 or download.url)
            found = md5 or ""
        if md5:
            self.official[path] = found == md5
        if self.verify and md5 not in (None, found):
            raise InputError(
                f"{path} has the MD5 checksum {found}, and the publisher's file has "
                f"{md5}: it is truncated or another copy. Remove it to have it "
                "downloaded, or set verify_checksums=false to accept this copy (results are then "
                "marked as unofficial)."
            )
        return file

    def present(self, path: Path) -> File:
        """Identify a file that is already there, in this folder or elsewhere."""
        if kind := "a folder" if path.is_dir() else describe_failed_download(path):
            raise InputError(f"{path} is {kind}, not data. Remove it to have the data downloaded.")
        return File(path, identity_of(path, self.cache_dir))

    def own(self, path: str | Path, key: str) -> File:
        """Identify a user's file or folder in the project. `key` is the setting that names it."""
        if (path := Path(path)) not in self._owned:
            self._owned[path] = self._checked(path, key)
        return self._owned[path]

    def part(self, given: str, key: str) -> dict[str, Any]:
        """Identify a path that may end in `:member`, as settings for `resolve_paths`."""
        try:
            where = locate(given)
        except InputError:
            where = Location(Path(given.partition(":")[0]))  # `own` says more of what is missing.
        file = self.own(where.path, key)
        # The same bytes mean other things as CSV and as TSV.
        suffix = "" if file.path.is_dir() else file.path.suffix.lower()
        return {"file": file, "suffix": suffix, "member": where.key or ""}

    def _checked(self, path: Path, key: str) -> File:
        try:
            if not path.exists():
                raise InputError(f"{path} does not exist. {_nearest(path)}")
            if self.cache_dir.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{path} holds the cache. Give the data a folder of their own.")
            if path.is_dir() and not any(walk(path)):
                raise InputError(f"{path} is an empty folder. Give the one that holds the data.")
            if path.is_file() and (kind := describe_failed_download(path)):
                raise InputError(f"{path} is {kind}, not data. Replace it.")
            return File(path, identity_of(path, self.cache_dir))
        except InputError as error:
            raise InputError(f"{key}: {error}") from error
        except OSError as error:
            raise InputError(f"{key}: {path} cannot be read ({error.strerror}).") from error


def _nearest(path: Path) -> str:
    beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    if nearest := get_close_matches(path.name, beside, n=1):
        return f"Did you mean {path.with_name(nearest[0])}?"
    return f"Give a path from {Path.cwd()}, or an absolute one."
