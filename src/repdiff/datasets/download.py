"""Downloads that resume, with a progress bar and a checksum."""

import glob
import logging
import os
import time
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import requests

from repdiff.atomic import atomic
from repdiff.checksums import md5_of
from repdiff.errors import InputError
from repdiff.progress import progress_bar
from repdiff.readers.file_errors import describe_failed_download

# An attempt that gets further than any before does not count.
ATTEMPTS = 3
# In seconds. A part that has not grown for twice this long belongs to no running download.
_TIMEOUT = 60
log = logging.getLogger("repdiff")


def download(url: str, md5: str | None, path: Path, pause: float = 1.0) -> None:
    """Fetch `url` to `path`, which appears only if all of it came, with the right checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    failed = furthest = 0
    while failed < ATTEMPTS:
        time.sleep(pause * failed)
        part = _PartialFile(path)
        try:
            part.fetch(url, md5)
            with atomic(path) as partial:
                _check(part.file.rename(partial), md5)
            return
        except (requests.RequestException, InputError) as error:
            failed += not (part.validator and part.size > furthest)
            cause, furthest = _describe_failure(error), max(furthest, part.size)
            log.warning("After %d bytes: %s (%s)", part.size, cause, error)
        finally:
            part.release()
    raise InputError(
        f"{path} is missing, and {ATTEMPTS} attempts to download {url} failed: {cause}. "
        f"Run again later, or fetch the file elsewhere and put it in {path.parent}."
    )


class _PartialFile:
    """The downloaded start of a file, which is named after the remote file's `validator`.

    A part that an earlier attempt left is taken over by renaming it, which only one process can do.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.validator = path, ""
        self.file = self._make_name()
        for left in path.parent.glob(f"{glob.escape(path.name)}.*.*.part"):
            with suppress(FileNotFoundError):
                if time.time() - left.stat().st_mtime > 2 * _TIMEOUT:
                    self.validator = left.name.split(".")[-3]
                    self.file = left.rename(self._make_name())
                    self.file.touch()
                    break

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def fetch(self, url: str, md5: str | None) -> None:
        # Some hosts refuse the names of libraries. A range counts bytes as they are sent.
        headers = {"User-Agent": f"repdiff/{version('repdiff')}", "Accept-Encoding": "identity"}
        headers |= (
            {"Range": f"bytes={start}-"} if (start := self.size * bool(self.validator)) else {}
        )
        with requests.get(url, headers=headers, stream=True, timeout=(15, _TIMEOUT)) as answer:
            validator = _read_validator(answer, md5)
            follows = answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if (
                start
                and answer.status_code in (206, 416)
                and not (follows and validator == self.validator)
            ):
                self.file.unlink()
                return self.fetch(url, md5)
            answer.raise_for_status()
            if not (start and answer.status_code == 206):
                self.file.unlink(missing_ok=True)
                self.validator = validator
                self.file, start = self._make_name(), 0
            total = start + int(answer.headers.get("Content-Length", 0))
            bar = progress_bar(self.path.name, total, "bytes", when="always", start=start)
            with bar as advance, self.file.open("ab") as file:
                for chunk in answer.iter_content(1 << 16):
                    advance(file.write(chunk))
        return None

    def release(self) -> None:
        """Let the next attempt take the part over at once. Delete it if it cannot be resumed."""
        with suppress(FileNotFoundError):
            if self.validator and self.size:
                os.utime(self.file, (0, 0))
            else:
                self.file.unlink()

    def _make_name(self) -> Path:
        return self.path.with_name(f"{self.path.name}.{self.validator}.{uuid.uuid4().hex[:8]}.part")


def _read_validator(answer: requests.Response, md5: str | None) -> str:
    """Return what tells one state of the remote file from another, or "" if nothing does."""
    header = answer.headers.get("ETag") or answer.headers.get("Last-Modified")
    return md5 or (uuid.uuid5(uuid.NAMESPACE_URL, header).hex if header else "")


def _check(path: Path, md5: str | None) -> None:
    if kind := describe_failed_download(path):
        raise InputError(f"what the server sent is {kind}")
    if md5 and (found := md5_of(path)) != md5:
        raise InputError(f"its MD5 checksum is {found} and not {md5}, so it is cut off or altered")


def _describe_failure(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut off"
    if isinstance(error, requests.RequestException):
        return "the server cannot be reached (is there a network?)"
    return str(error)
