"""The digest of a job's code: its script, its entries, and all that they import."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.util import cache_from_source, find_spec
from pathlib import Path

from repdiff.atomic import write_text
from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.pipeline.cache import syntax
from repdiff.pipeline.cache.pins import code_key

PACKAGE = Path(__file__).resolve().parents[2]
_OWN_TEXT = Path(__file__).read_bytes() + Path(syntax.__file__).read_bytes()
# These record what jobs do, and choose their hardware. All else that they decide is a setting.
_UNHASHED = (
    "pipeline.cache",
    "errors",
    "atomic",
    "overwriting",
    "checksums",
    "user_modules",
    "settings",
    "gpus",
)


@dataclass(frozen=True)
class Code:
    """The digest of each module that a job can run, and of each such file of the user's.

    In a costly rule, `pin` stands for the rule's own modules, and only the `unpinned` ones count by
    their digests. In any other rule, all are unpinned.
    """

    modules: dict[str, str]
    users_files: dict[Path, str]
    unpinned: dict[str, str]
    pin: int | tuple[int, str] | None = None

    @cached_property
    def users(self) -> dict[str, str]:
        return {m: found for m, found in self.modules.items() if m != "script" and not is_ours(m)}

    @cached_property
    def keyed(self) -> str:
        """The digest that goes into keys."""
        return digest([self.pin, self.unpinned])


def job_code(script: Path, entries: Iterable[str], registry: Mapping[str, str]) -> Code:
    """Return the code of a job that runs `entries`. Only a costly rule has a `registry`."""
    code = code_of(script, tuple(sorted({*entries, *registry.values()})))
    if not registry:
        return code
    pinned = _rule_modules(script, registry)
    unpinned = {module: found for module, found in code.modules.items() if module not in pinned}
    return replace(
        code, unpinned=unpinned, pin=code_key(script.stem, digest_rule(script, registry))
    )


def digest_rule(script: Path, registry: Mapping[str, str]) -> str:
    """Hash all that a costly rule can run: its script, its registry, and what these import."""
    return digest([registry, _rule_modules(script, registry)])


def _rule_modules(script: Path, registry: Mapping[str, str]) -> dict[str, str]:
    return code_of(script, tuple(sorted(set(registry.values())))).modules


@cache
def code_of(script: Path, entries: tuple[str, ...]) -> Code:
    """Hash a script, the modules of its `module:function` entries, and all that they import.

    An entry without a colon names a package, all of whose modules count. A user's entry counts
    with what it imports of repdiff and of the user's own code, but not with installed libraries.
    """
    modules: dict[str, str] = {}
    files: dict[Path, str] = {}
    waiting = ["script", *(module for entry in entries for module in _entry_modules(entry))]
    while waiting:
        module = waiting.pop()
        file = script if module == "script" else _file_of(module)
        if file is None or module in modules:
            continue
        ours, parent = module == "script" or is_ours(module), module.rpartition(".")[0]
        modules[module], imported = _read(file, module if file.stem == "__init__" else parent)
        if not ours:
            files[file] = modules[module]
        waiting += [*(filter(is_ours, imported) if ours else imported), parent]
    return Code(modules, files, unpinned=modules)


def is_ours(module_or_entry: str) -> bool:
    return module_or_entry.startswith("repdiff.")


def source_digest(source: str | bytes) -> str:
    """Return the digest of a module. It is the same in every version of Python."""
    return digest(syntax.plain(ast.parse(source)))


def in_library(place: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


@cache
def _read(file: Path, package: str) -> tuple[str, list[str]]:
    """Return a module's digest and imports. They are saved beside its bytecode, to spare parsing.

    What is remembered holds for exactly this text, read by exactly this module.
    """
    text = file.read_bytes()
    with suppress(OSError):
        # Python would take old bytecode for current if an edit kept the size and the second.
        if (bytecode := Path(cache_from_source(str(file)))).stat().st_mtime < file.stat().st_ctime:
            bytecode.unlink()
    state = [hashlib.sha256(_OWN_TEXT + text).hexdigest(), package]
    memo = file.parent / "__pycache__" / f"{file.stem}.repdiff.json"
    with suppress(OSError, ValueError):
        known_state, found, imported = json.loads(memo.read_bytes())
        if known_state == state:
            return found, imported
    try:
        tree = ast.parse(text, filename=str(file))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}. Fix it and rerun.") from error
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
            raise InputError(f"{entry!r} names no module of repdiff. Fix the name.")
        if not _is_installed(module.partition(".")[0]):
            raise InputError(
                f"{entry!r} needs {module.replace('.', '/')}.py, which is neither in {Path.cwd()} "
                "nor installed. Fix the name, or put the file there."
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
    """Return None for what does not count: `_UNHASHED`, and the package with its lazy names."""
    unhashed = tuple(f"repdiff.{name}." for name in _UNHASHED)
    counts = is_ours(module) and not f"{module}.".startswith(unhashed)
    return _file_below([PACKAGE.parent], module) if counts else None


def _file_below(roots: list[Path], module: str) -> Path | None:
    stems = [root.joinpath(*module.split(".")) for root in roots]
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def _users_roots(top: str) -> list[Path]:
    """Return the project's folder, and where PYTHONPATH or an editable install provides `top`."""
    if not top.isidentifier() or top in sys.stdlib_module_names:
        return []
    return [Path.cwd(), *(place.parent for place in _places(top) if not in_library(place))]


def _is_installed(top: str) -> bool:
    return top.isidentifier() and any(map(in_library, _places(top)))


def _places(top: str) -> list[Path]:
    """Return where Python would find a top-level module. Nothing is imported."""
    try:
        spec = find_spec(top)
    except ValueError:
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place) for place in places if place]
