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

# Those that get further than any before do not count.
ATTEMPTS = 3
# In seconds. A part that has not grown for twice the patience belongs to no running download.
_PATIENCE = 60
log = logging.getLogger("repdiff")


def download(url: str, md5: str | None, path: Path, pause: float = 1.0) -> None:
    """Fetch `url` to `path`, which appears only if all of it came, with the right checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    failed = furthest = 0
    while failed < ATTEMPTS:
        time.sleep(pause * failed)
        part = _Part(path)
        try:
            part.fetch(url, md5)
            with atomic(path) as partial:
                _check(part.file.rename(partial), md5)
            return
        except (requests.RequestException, InputError) as error:
            failed += not (part.edition and part.size > furthest)
            cause, furthest = _cause(error), max(furthest, part.size)
            log.warning("After %d bytes: %s (%s)", part.size, cause, error)
        finally:
            part.leave()
    raise InputError(
        f"{path} is missing, and {ATTEMPTS} attempts to download {url} failed: {cause}. "
        f"Run again later, or fetch the file elsewhere and put it in {path.parent}."
    )


class _Part:
    """The start of a file. Its name says of which `edition`, and renaming it makes it ours."""

    def __init__(self, path: Path) -> None:
        self.path, self.edition = path, ""
        self.file = self._named()
        for left in path.parent.glob(f"{glob.escape(path.name)}.*.*.part"):
            with suppress(FileNotFoundError):
                if time.time() - left.stat().st_mtime > 2 * _PATIENCE:
                    self.edition = left.name.split(".")[-3]
                    self.file = left.rename(self._named())
                    self.file.touch()
                    break

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def fetch(self, url: str, md5: str | None) -> None:
        # Some hosts refuse the names of libraries. A range counts bytes as they are sent.
        headers = {"User-Agent": f"repdiff/{version('repdiff')}", "Accept-Encoding": "identity"}
        headers |= {"Range": f"bytes={start}-"} if (start := self.size * bool(self.edition)) else {}
        with requests.get(url, headers=headers, stream=True, timeout=(15, _PATIENCE)) as answer:
            edition = _edition(answer, md5)
            follows = answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if (
                start
                and answer.status_code in (206, 416)
                and not (follows and edition == self.edition)
            ):
                self.file.unlink()
                return self.fetch(url, md5)
            answer.raise_for_status()
            if not (start and answer.status_code == 206):
                self.file.unlink(missing_ok=True)
                self.edition = edition
                self.file, start = self._named(), 0
            total = start + int(answer.headers.get("Content-Length", 0))
            bar = progress_bar(self.path.name, total, "bytes", when="always", start=start)
            with bar as advance, self.file.open("ab") as file:
                for chunk in answer.iter_content(1 << 16):
                    advance(file.write(chunk))
        return None

    def leave(self) -> None:
        """For the next attempt, at once, if that can tell whether the rest belongs to it."""
        with suppress(FileNotFoundError):
            if self.edition and self.size:
                os.utime(self.file, (0, 0))
            else:
                self.file.unlink()

    def _named(self) -> Path:
        return self.path.with_name(f"{self.path.name}.{self.edition}.{uuid.uuid4().hex[:8]}.part")


def _edition(answer: requests.Response, md5: str | None) -> str:
    """What tells one state of the remote file from another, if anything does."""
    mark = answer.headers.get("ETag") or answer.headers.get("Last-Modified")
    return md5 or (uuid.uuid5(uuid.NAMESPACE_URL, mark).hex if mark else "")


def _check(path: Path, md5: str | None) -> None:
    if kind := describe_failed_download(path):
        raise InputError(f"what the server sent is {kind}")
    if md5 and (found := md5_of(path)) != md5:
        raise InputError(f"its MD5 checksum is {found} and not {md5}, so it is cut off or altered")


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut off"
    if isinstance(error, requests.RequestException):
        return "the server cannot be reached (is there a network?)"
    return str(error)
