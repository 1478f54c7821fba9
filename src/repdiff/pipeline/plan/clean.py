"""What in a cache no experiment needs. Only what repdiff itself has written there can qualify."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.pipeline.cache.experiments import experiments, read_run, register_lock
from repdiff.pipeline.cache.locks import entry_lock, holding, is_held
from repdiff.pipeline.cache.records import RECORD, read_record
from repdiff.pipeline.cache.rules import FOLDERS, TRAINING_RULES
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.states import last_run

_KEY, _PARTIAL = r"(?P<key>[0-9a-f]{16})", r"\.[0-9a-f]{8}\.partial"
# Each kind of thing, with the folders that hold it and the form of its name.
_KINDS = {
    "entry": (FOLDERS.values(), rf".+-{_KEY}"),
    "partial": ([*FOLDERS.values(), "checkpoints"], rf"(.+-)?{_KEY}(\.safetensors)?{_PARTIAL}"),
    "checkpoint": (["checkpoints"], rf"{_KEY}\.safetensors"),
    "log": ([f"logs/{rule}" for rule in (*FOLDERS, "wait")], rf".+-{_KEY}\.log"),
}


@dataclass(frozen=True)
class Leftover:
    kind: str
    path: Path
    size: int


@dataclass
class _Needs:
    """Keys that are `used`, and among them those of `running` and of `unfinished` work."""

    cache: Path
    used: set[str] = field(default_factory=set)
    running: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    untrained_lineages: set[str] = field(default_factory=set)
    # Input files, and the folders above them: a config may name a file of the cache as its own.
    inputs: set[Path] = field(default_factory=set)

    def add(self, folder: Path, jobs: Iterable[Mapping[str, Any]], running: bool) -> None:
        """Count an experiment's jobs, and whatever the results in its folder came from."""
        for results in folder.glob("results/*"):
            places = last_run(results).get("provenance", ())
            self.used.update(place.rpartition("-")[2] for place in places)
        cached = {(j["rule"], f"{j['name']}-{j['key']}"): j for j in jobs if j["rule"] in FOLDERS}
        for job in cached.values():
            key = job["key"]
            self.used.add(key)
            if running:
                self.running.add(key)
            if not (self.cache / FOLDERS[job["rule"]] / f"{job['name']}-{key}").exists():
                self.unfinished.add(key)
                if job["rule"] in TRAINING_RULES:
                    # An old data set stays with its old models, since its record says whether
                    # they may be adopted.
                    alike = [job, *(cached[rule, entry] for rule, entry in job["needs"])]
                    self.untrained_lineages.add(job["lineage"])
                    self.untrained_lineages.update(each["former_lineage"] for each in alike)
            for path, _ in job["files"]:
                file = (folder / path).resolve()
                self.inputs.update([file, *file.parents])

    def covers(self, kind: str, path: Path, key: str) -> bool:
        if key in self.running or is_held(entry_lock(self.cache, key)):
            return True
        if kind == "entry":
            return key in self.used or path.resolve() in self.inputs or self._can_be_kept(path)
        return key in {"checkpoint": self.unfinished, "log": self.used, "partial": ()}[kind]

    def _can_be_kept(self, entry: Path) -> bool:
        """Return whether `keep_models` could use this in place of a training after an edit."""
        with suppress(InputError):
            return read_record(entry)["lineage"] in self.untrained_lineages
        return False


def leftovers(plan: Plan) -> list[Leftover]:
    """Return all that neither `plan` nor the latest run of any experiment on its cache needs."""
    needs = _Needs(plan.cache)
    needs.add(Path(), plan.book.dump(), running=False)
    for experiment in experiments(plan.cache):
        needs.add(experiment.folder, read_run(experiment.file)["jobs"], experiment.running)
    return [
        Leftover(kind, path, _size(path))
        for kind, path, key in _contents(plan.cache)
        if not needs.covers(kind, path, key)
    ]


def remove_leftovers(plan: Plan) -> list[Leftover]:
    """Remove what no experiment needs, while no run can start and lay claim to it."""
    if not plan.cache.is_dir():
        return []
    with holding(register_lock(plan.cache)):
        found = leftovers(plan)
        for leftover in found:
            path = leftover.path
            if leftover.kind == "entry":
                # If this is interrupted, half an entry must not pass for a finished one.
                path = path.rename(f"{path}.{uuid.uuid4().hex[:8]}.partial")
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    return found


def _contents(cache: Path) -> Iterator[tuple[str, Path, str]]:
    for kind, (folders, pattern) in _KINDS.items():
        for path in sorted(path for folder in folders for path in (cache / folder).glob("*")):
            named = re.fullmatch(pattern, path.name)
            if named and (kind != "entry" or (path / RECORD).is_file()):
                yield kind, path, named["key"]


def _size(path: Path) -> int:
    """A link counts as itself, since removing it frees nothing else."""
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_size
    return sum(Path(top, name).lstat().st_size for top, _, names in os.walk(path) for name in names)
