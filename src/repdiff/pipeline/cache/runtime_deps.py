"""What a user's code loads as it runs, and no import statement shows: files, and further modules.

A key cannot know these beforehand. So a job notes them under its key, in `loaded/`. Once one has
changed, the plan derives another key from their new contents, and the old entry stays as it is.
"""

import ast
import glob
import json
import math
import os
import re
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from repdiff.atomic import write_text
from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.pipeline.cache.code import PACKAGE, in_library, source_digest
from repdiff.pipeline.cache.digests import remembered_md5

FORMAT_VERSION = 1
# This matches no file, so a model that has it in its note is out of date.
_EARLIER_CONTENT = "unknown"
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", sys.prefix, sys.base_prefix)
# Folders that belong to tools: hidden ones, packages' metadata, and places for generated code.
_TOOLS = re.compile(r"\.[^.].*|.*-info|tmp\w{8}|torchinductor.*")
# Libraries open these without telling Python, so they count wherever the code spells out a name.
_NATIVE = (".safetensors", ".h5", ".hdf5", ".parquet", ".feather", ".onnx", ".pt", ".json")


def follow_key(cache: Path, key: str) -> str:
    """Return `key`, or the one that takes its place since something noted under it has changed."""
    while changed := changed_files(cache, key):
        key = digest([key, changed])
    return key


def has_note(cache: Path, key: str) -> bool:
    return _noted(cache, key) is not None


def changed_files(cache: Path, key: str) -> dict[str, str | None]:
    """Return the present identity of each file that is not as it was noted under `key`."""
    noted = _noted(cache, key) or {}
    present = {name: _identity(Path(name), cache) for name in noted}
    return {name: found for name, found in present.items() if found != noted[name]}


class Watch:
    """An audit hook that notes under `key` each file that is read while the user's code runs.

    `modules` are in the key already, with their digests, and so are the `declared` paths.

    `earlier_work` has the keys of models and checkpoints that the same code made, each with the
    time after which a file cannot be the one that it was made with. If such work has no note, a
    newer file makes it out of date, and the job stops unless `accept_newer`. Otherwise it gets this
    job's note, if it is among the work that the job has `used`.
    """

    def __init__(
        self,
        cache: Path,
        key: str,
        modules: Mapping[Path, str],
        declared: Iterable[Path],
        earlier_work: Mapping[str, float],
        used: Collection[str],
        accept_newer: bool = False,
    ) -> None:
        self._cache, self._noted = cache.resolve(), _noted(cache, key) or {}
        self._key, self._used, self._accept_newer = key, used, accept_newer
        self._unnoted = {k: at for k, at in earlier_work.items() if not has_note(cache, k)}
        self._written: dict[str, float] = {}
        self._modules = {file.resolve(): found for file, found in modules.items()}
        places = (place.resolve() for place in (*map(Path, _SYSTEM), PACKAGE, cache, *declared))
        self._ignored = [place for place in places if not Path.cwd().is_relative_to(place)]
        self._project = Path.cwd()
        self._seen: set[Path] = set()
        self._lock = threading.RLock()
        self.changed: list[Path] = []
        self._newer: list[Path] = []
        self._write()

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        name = os.fsdecode(arguments[0])
        if "site-packages" in name or not self._is_users(file := Path(name).resolve()):
            return
        if file.parent.name == "__pycache__" and file.suffix == ".pyc":
            # Python then reads the source, which is what counts and may be newer.
            raise FileNotFoundError(name)
        if arguments[2] & (os.O_WRONLY | os.O_CREAT):
            self._seen.add(file)
        elif file in self._modules or self._called_by_user():
            self._follow(file)

    def follow_names(self, texts: Iterable[Any], *folders: Path) -> None:
        """Follow the files that `texts` name, in or just below the project or `folders`."""
        names = [t for t in texts if isinstance(t, str) and len(t) < 256 and t.endswith(_NATIVE)]
        for name, folder in product(names, (self._project, *folders)):
            below = folder.glob(f"*/{glob.escape(name)}") if "/" not in name else ()
            for file in filter(self._is_users, map(Path.resolve, (folder / name, *below))):
                self._follow(file)

    def refuse_newer_files(self) -> None:
        """Stop the job if it has read a file that is newer than some of the `earlier_work`."""
        if self._newer and not self._accept_newer:
            raise InputError(
                f"Your code reads {self._newer[0]}, which was written after models were trained "
                "with that code. Run again to train them again, or set keep_models to true if the "
                "file's content is what it was."
            )

    def _follow(self, file: Path) -> None:
        with self._lock:
            if file in self._seen or not file.is_file():
                return
            self._seen.add(file)
            inside = file.is_relative_to(self._project)
            name = str(file.relative_to(self._project) if inside else file)
            found = _identity(file, self._cache)
            if found != (self._modules.get(file) or self._noted.setdefault(name, found)):
                self.changed.append(file)
            elif file not in self._modules:
                self._written[name] = file.stat().st_mtime
                if any(self._written[name] > at for at in self._unnoted.values()):
                    self._newer.append(file)
                self._write()
                self.refuse_newer_files()
            if file.suffix == ".py" and found:
                self.follow_names(_constants(file), file.parent)

    def _write(self) -> None:
        for key, trained_at in {self._key: math.inf, **self._unnoted}.items():
            newer = [name for name, at in self._written.items() if at > trained_at]
            files = self._noted | dict.fromkeys(newer, _EARLIER_CONTENT)
            note = json.dumps({"format_version": FORMAT_VERSION, "files": files})
            # A job that stops has not seen all the files, so it vouches for no other work.
            stopping = self._newer and not self._accept_newer
            if newer or key == self._key or (key in self._used and not stopping):
                write_text(_note(self._cache, key), note)
            elif key in self._used:
                _note(self._cache, key).unlink(missing_ok=True)

    def _is_users(self, file: Path) -> bool:
        tools = any(map(_TOOLS.fullmatch, Path(os.path.relpath(file, self._project)).parts[:-1]))
        ignored = any(map(file.is_relative_to, self._ignored))
        return file in self._modules or not (tools or ignored or in_library(file))

    def _called_by_user(self) -> bool:
        frame: Any = sys._getframe()
        while frame and Path(frame.f_code.co_filename).resolve() not in self._seen:
            frame = frame.f_back
        return frame is not None


def _constants(module: Path) -> Iterator[Any]:
    return (
        n.value for n in ast.walk(ast.parse(module.read_bytes())) if isinstance(n, ast.Constant)
    )


def _identity(file: Path, cache: Path) -> str | None:
    """Hash a file. Return None if it is gone or broken: the job that needs it will say so."""
    try:
        return (
            source_digest(file.read_bytes())
            if file.suffix == ".py"
            else remembered_md5(file, cache)
        )
    except (OSError, SyntaxError, ValueError):
        return None


def _note(cache: Path, key: str) -> Path:
    return cache / "loaded" / f"{key}.json"


def _noted(cache: Path, key: str) -> dict[str, str | None] | None:
    try:
        return json.loads(_note(cache, key).read_bytes())["files"]
    except FileNotFoundError:
        return None
    except (ValueError, KeyError):
        raise InputError(
            f"{_note(cache, key)} is damaged. Delete it, and the entry whose name ends in {key}."
        ) from None
