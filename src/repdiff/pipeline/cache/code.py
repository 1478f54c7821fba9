"""The digest of a job's code: its script, its entries, and all that they import."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import Any

from repdiff.atomic import write_text
from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.pipeline.cache import syntax

PACKAGE = Path(__file__).resolve().parents[2]
# For a digest of our code, what an earlier release that gives the same numbers put into its keys.
LEDGER = Path(__file__).with_name("same_numbers.json")
_OWN_TEXT = Path(__file__).read_bytes() + Path(syntax.__file__).read_bytes()
# These keep the jobs' books, and choose their hardware. All else that they decide is a setting.
_UNHASHED = ("pipeline.cache", "errors", "atomic", "checksums", "names", "settings", "gpus")


@dataclass(frozen=True)
class Code:
    """`own` stands for repdiff's part. It stays the same when a module is moved or renamed."""

    own: str
    modules: dict[str, str]
    users_files: dict[Path, str]

    @property
    def users(self) -> dict[str, str]:
        return {m: found for m, found in self.modules.items() if m != "script" and not is_ours(m)}

    @property
    def keyed(self) -> str:
        """The digest that goes into keys."""
        line = _ledger().get(self.own, {})
        return digest(line.get("keyed_as", {"repdiff": self.own}) | self.users)


@cache
def code_of(script: Path, entries: tuple[str, ...]) -> Code:
    """Hash a script, the modules of its `module:function` entries, and all that they import.

    An entry without a colon names a package, all of whose modules count. A user's entry counts
    with what it imports of repdiff and of the user's own code, but not with installed libraries.
    """
    modules: dict[str, str] = {}
    files: dict[Path, str] = {}
    links = {"": [(m, e.partition(":")[2], "") for e in entries for m in _entry_modules(e)]}
    waiting = ["script", *(module for module, _, _ in links[""])]
    while waiting:
        module = waiting.pop()
        file = script if module == "script" else _file_of(module)
        if file is None or module in modules:
            continue
        ours, parent = module == "script" or is_ours(module), module.rpartition(".")[0]
        found, imported = _read(file, module if file.stem == "__init__" else parent, ours)
        modules[module] = found
        imported = [_link(*each) for each in imported if is_ours(f"{each[0]}.") or not ours]
        if ours:
            links[module] = imported
        else:
            files[file] = found
        waiting += [*(other for other, _, _ in imported), parent]
    shape = [
        [modules.get(module, ""), sorted([modules[m], *names] for m, *names in to if m in links)]
        for module, to in links.items()
        if modules.get(module) != _EMPTY
    ]
    return Code(digest(sorted(shape)), modules, files)


def is_ours(module_or_entry: str) -> bool:
    return module_or_entry.startswith("repdiff.")


def source_digest(source: str | bytes) -> str:
    """The digest of a user's module. It is the same in every version of Python."""
    return digest(syntax.plain(ast.parse(source)))


def in_library(place: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


_EMPTY = source_digest("")


@cache
def _ledger() -> dict[str, Any]:
    return json.loads(LEDGER.read_bytes())


def _link(module: str, member: str, local: str) -> tuple[str, str, str]:
    """`from a import b` may name a module."""
    inner = f"{module}.{member}"
    return (inner, "", local) if member and _file_of(inner) else (module, member, local)


@cache
def _read(file: Path, package: str, ours: bool) -> tuple[str, list[Any]]:
    """A module's digest and imports, remembered beside its bytecode: parsing takes seconds in all.

    What is remembered holds for exactly this text, read by exactly this module.
    """
    text = file.read_bytes()
    with suppress(OSError):
        # Python would take old bytecode for current if an edit kept the size and the second.
        if (bytecode := Path(cache_from_source(str(file)))).stat().st_mtime < file.stat().st_ctime:
            bytecode.unlink()
    state = [hashlib.sha256(_OWN_TEXT + text).hexdigest(), package, ours]
    memo = file.parent / "__pycache__" / f"{file.stem}.repdiff.json"
    with suppress(OSError, ValueError):
        known_state, found, imported = json.loads(memo.read_bytes())
        if known_state == state:
            return found, imported
    try:
        tree = ast.parse(text, filename=str(file))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}. Mend it and rerun.") from error
    imported = list(syntax.imports(tree, package))
    found = digest(syntax.plain(tree))
    if not sys.dont_write_bytecode:
        with suppress(OSError):
            write_text(memo, json.dumps([state, found, imported]))
    return found, imported


def _entry_modules(entry: str) -> Iterable[str]:
    module, colon, _ = entry.partition(":")
    if (file := _file_of(module)) is None:
        if is_ours(module):
            raise InputError(f"{entry!r} names no module of repdiff. Mend the name.")
        if not _is_installed(module.partition(".")[0]):
            raise InputError(
                f"{entry!r} needs {module.replace('.', '/')}.py, which is neither in {Path.cwd()} "
                "nor installed. Mend the name, or put the file there."
            )
        return []
    if colon:
        return [module]
    below = (path.relative_to(file.parent).with_suffix("") for path in file.parent.rglob("*.py"))
    return [".".join((module, *path.parts)).removesuffix(".__init__") for path in below]


def _file_of(module: str) -> Path | None:
    top = module.partition(".")[0]
    return _our_file(module) if top == "repdiff" else _file_below(_users_roots(top), module)


@cache
def _our_file(module: str) -> Path | None:
    """None for what does not count: our books, and the package itself with its lazy names."""
    unhashed = tuple(f"repdiff.{name}." for name in _UNHASHED)
    counts = is_ours(module) and not f"{module}.".startswith(unhashed)
    return _file_below([PACKAGE.parent], module) if counts else None


def _file_below(roots: list[Path], module: str) -> Path | None:
    stems = [root.joinpath(*module.split(".")) for root in roots]
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def _users_roots(top: str) -> list[Path]:
    """The project's folder, then wherever PYTHONPATH or an editable install provides `top`."""
    if not top.isidentifier() or top in sys.stdlib_module_names:
        return []
    return [Path.cwd(), *(place.parent for place in _places(top) if not in_library(place))]


def _is_installed(top: str) -> bool:
    return top.isidentifier() and any(map(in_library, _places(top)))


def _places(top: str) -> list[Path]:
    """Where Python would find a top-level module. Nothing is imported."""
    try:
        spec = find_spec(top)
    except ValueError:
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place) for place in places if place]
