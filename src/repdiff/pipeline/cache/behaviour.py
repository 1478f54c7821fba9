"""What a user's code computes, where its text does not settle that.

Code can ask for an environment variable, a folder's listing or a program's output. Most such
answers change no number, so they cannot go into keys. Instead, a job notes what the code gives on a
few inputs. A plan runs the code again, and passes over the work whose note it does not reproduce.
"""

import ast
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Any

from repdiff.atomic import write_text
from repdiff.errors import InputError, warn
from repdiff.pipeline.cache import syntax
from repdiff.pipeline.cache.code import Code, is_ours
from repdiff.pipeline.cache.locks import checkpoint_of
from repdiff.pipeline.cache.rules import FOLDERS

# Raise it when `jobs.observer` comes to observe anything else.
FORMAT_VERSION = 1
# The setting that holds an entry of `models`, in each rule that runs one.
_MODELS = {"read_layers": "model", "encode": "own_model"}
# Code that imports only these, and has none of the names below, computes what its text says.
_PURE_LIBRARIES = re.compile(
    "__future__|abc|collections|copy|dataclasses|einops|enum|functools|itertools|math|numpy|"
    "operator|scipy|timm|torch|torchvision|typing"
)
_OUTSIDE_NAMES = re.compile(
    r"(?i)^(os|sys|exec|input|__builtins__)$|open|load|read|file|from_?txt|memmap|path|environ|"
    "import|hub|cuda|backends|distributed|version|available"
)

# For each part that was observed, its `values` and their `tolerance`.
Parts = Mapping[str, Mapping[str, Any]]


def needs_observing(rule: str, settings: Mapping[str, Any], code: Code) -> bool:
    """Return whether a job's result may depend on more than its key and its noted files.

    Running the code takes seconds, which a plan is spared wherever the text rules that out. Jobs
    that load a trained network depend on its training's key, and check its fingerprint.
    """
    if rule in _MODELS:
        observed = settings.get(_MODELS[rule], {}).get("adapter", "trained") != "trained"
    else:
        observed = rule in ("train", "measure")
    return observed and any(_reaches_outside(file, code) for file in code.users_files)


def _reaches_outside(file: Path, code: Code) -> bool:
    tree = ast.parse(file.read_bytes())
    own = {module.partition(".")[0] for module in code.users} | {"relative"}
    imported = list(syntax.imports(tree, "relative"))
    libraries = {name.partition(".")[0] for name in imported} - own
    names = [*(name.rpartition(".")[2] for name in imported), *_names(tree)]
    return not all(map(_PURE_LIBRARIES.fullmatch, libraries)) or any(
        map(_OUTSIDE_NAMES.search, names)
    )


def _names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Name):
            # Unlike a module's method, the built-in `eval` can run anything.
            yield "exec" if node.id == "eval" else node.id


def note_behaviour(cache_dir: Path, spec: Mapping[str, Any], files: Mapping[str, Path]) -> None:
    """Note under a job's key what the user's code gives now, as that job begins."""
    found, noted = _ask_twice(_request(cache_dir, spec, files)), _noted(cache_dir, spec["key"])
    if checkpoint_of(cache_dir, spec["key"]).exists() and _agree(noted, found) is False:
        raise InputError(
            f"Your code now builds another network than the one whose training {spec['name']} "
            "was to go on with. Give the jobs the environment of the command, and run again."
        )
    if "error" in found:
        warn(
            f"Your code cannot be checked on a few inputs on the CPU ({found['error']}). So a "
            "change in its environment may go unseen. Put what it asks for under `arguments`."
        )
    write_text(_note(cache_dir, spec["key"]), json.dumps(found))


@dataclass(frozen=True)
class Behaviour:
    """The user's code as one plan finds it. Each network is built once, whatever its seeds.

    With `lenient`, work stands if the code cannot run here.
    """

    cache: Path
    lenient: bool
    _answers: dict[str, Any] = field(default_factory=dict)

    def is_taken(self, key: str, place: str) -> bool:
        """Return whether any job has run under this key."""
        return _note(self.cache, key).exists() or (self.cache / place).exists()

    def reproduces(self, spec: Mapping[str, Any], files: Mapping[str, Path]) -> bool | None:
        """Return whether the code gives what is noted for the job, or None if no note can tell."""
        if "parts" not in (noted := _noted(self.cache, spec["key"])):
            return None
        inputs = [self.cache / place for place in spec["needs"] if spec["rule"] in _MODELS]
        return all(map(Path.exists, inputs)) and _agree(noted, self._observe(spec, files))

    def adopts(self, spec: Mapping[str, Any]) -> bool:
        """Judge work that no note can tell about by its fingerprint, and note it if it passes."""
        entry = self.cache / FOLDERS[spec["rule"]] / f"{spec['name']}-{spec['key']}"
        if spec["rule"] != "train" or not entry.exists():
            return True
        if "error" in self._observe(spec, {}):
            return True
        # Damaged weights give no answer here. The job that needs them says so.
        fits = _ask({"rule": "fits", "entry": str(entry)}).get("fits")
        if fits and "error" not in _noted(self.cache, spec["key"]):
            found = _ask_twice(_request(self.cache, spec, {}))
            with suppress(OSError):
                write_text(_note(self.cache, spec["key"]), json.dumps(found))
        return fits is not False

    def _observe(self, spec: Mapping[str, Any], files: Mapping[str, Path]) -> dict[str, Any]:
        request = _request(self.cache, spec, files)
        if (text := json.dumps(request, sort_keys=True)) not in self._answers:
            self._answers[text] = _ask(request)
        found = self._answers[text]
        ran_before = "error" not in _noted(self.cache, spec["key"])
        if "error" in found and ran_before and not self.lenient:
            raise InputError(
                f"Your code for {spec['rule']} {spec['name']} fails here ({found['error']}), so "
                "that job may be out of date. Give this command the environment that the code "
                "needs, or set keep_models to true to use what there is."
            )
        return found


def _agree(noted: Mapping[str, Any], found: Mapping[str, Any]) -> bool | None:
    """Return None if they cannot be compared: other libraries may draw other random weights."""
    if "parts" not in noted or "parts" not in found:
        return None
    if _are_close(noted["parts"], found["parts"]):
        return True
    return False if noted["libraries"] == found["libraries"] else None


def _are_close(noted: Parts, found: Parts) -> bool:
    return noted.keys() == found.keys() and all(
        len(part["values"]) == len(found[name]["values"])
        and all(
            math.isclose(a, b, abs_tol=part["tolerance"])
            for a, b in zip(part["values"], found[name]["values"], strict=True)
        )
        for name, part in noted.items()
    )


def _request(cache_dir: Path, spec: Mapping[str, Any], files: Mapping[str, Path]) -> dict[str, Any]:
    """Leave out all that the observation does not depend on, so that jobs can share one."""
    if spec["rule"] == "train":
        return {"rule": "train", "network": spec["settings"]["network"]}
    if spec["rule"] == "measure":
        return {"rule": "measure", "entries": [e for e in spec["entries"] if not is_ours(e)]}
    paths = {identity: str(path) for identity, path in files.items()}
    return {key: spec[key] for key in ("rule", "settings")} | {
        "cache": str(cache_dir),
        "files": paths,
    }


def _note(cache_dir: Path, key: str) -> Path:
    return cache_dir / "observed" / f"{key}.json"


def _noted(cache_dir: Path, key: str) -> dict[str, Any]:
    try:
        noted = json.loads(_note(cache_dir, key).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        raise InputError(f"{_note(cache_dir, key)} is damaged. Delete it.") from None
    return noted if noted.get("format_version") == FORMAT_VERSION else {}


@cache
def _observer() -> tuple[subprocess.Popen[str], IO[bytes]]:
    """Start the process that runs the code, so that neither a plan nor a job is changed by it."""
    errors = tempfile.TemporaryFile()  # noqa: SIM115
    process = subprocess.Popen(
        [sys.executable, "-B", "-P", "-m", "repdiff.pipeline.jobs.observer"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        text=True,
        env=os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"},
    )
    return process, errors


def _ask(request: Mapping[str, Any]) -> dict[str, Any]:
    process, errors = _observer()
    assert process.stdin
    assert process.stdout
    place = {"folder": str(Path.cwd()), "variables": dict(os.environ)}
    with suppress(BrokenPipeError):
        print(json.dumps({**request, **place}), file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        ended = f"its process ended with the status {process.wait()}"
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip().splitlines()[-1:]
        answer = json.dumps({"error": ": ".join([ended, *said])})
        stop_observer()
    return json.loads(answer) | {"format_version": FORMAT_VERSION}


def _ask_twice(request: Mapping[str, Any]) -> dict[str, Any]:
    """Return what may be noted. Code that draws unseeded numbers would never reproduce that."""
    if "parts" in (found := _ask(request)) and not _agree(found, _ask(request)):
        return {"error": "it gives other values each time", "format_version": FORMAT_VERSION}
    return found


def stop_observer() -> None:
    """End that process, which holds torch in memory. It also ends with this one."""
    if _observer.cache_info().currsize:
        process, errors = _observer()
        process.kill()
        process.communicate()
        errors.close()
        _observer.cache_clear()
