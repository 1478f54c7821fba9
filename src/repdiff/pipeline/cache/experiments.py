"""The experiments that use a cache. Each run leaves a file in `experiments/` that never changes.

That file says which entries the experiment needs and which of them the run set out to make, so
that no other run makes them too. Jobs on a cluster take their plan from it, and not from a
configuration that may have been edited while they were queued.
"""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repdiff.atomic import write_text
from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.migration.upgrades import EXPERIMENT_VERSION, upgrade_experiment
from repdiff.pipeline.cache.locks import is_held
from repdiff.pipeline.cache.rules import FOLDERS

FOLDER = "experiments"


@dataclass(frozen=True)
class Experiment:
    """The latest run of the experiment `name` in `folder`. Entries are places in the cache."""

    file: Path
    name: str
    folder: Path
    entries: frozenset[str]
    making: frozenset[str]
    started: float

    @property
    def running(self) -> bool:
        return is_held(run_lock(self.file))


def experiments(cache: Path) -> Iterator[Experiment]:
    """Yield every experiment that has run with this cache."""
    for file in sorted((cache / FOLDER).glob("*.json")):
        with suppress(FileNotFoundError):
            run = _read(file)
            places = frozenset(map(_place, run["jobs"])), frozenset(run["making"])
            yield Experiment(file, run["name"], Path(run["folder"]), *places, run["started"])


def new_run_file(cache: Path, results: Path) -> Path:
    """Return a new name for a run of the experiment that publishes to `results`."""
    return cache / FOLDER / f"{digest(str(results.resolve()))}-{uuid.uuid4().hex[:12]}.json"


def run_lock(run_file: Path) -> Path:
    """Return the lock that is held for as long as a run of that experiment lives."""
    return run_file.with_name(f"{_experiment_of(run_file)}.lock")


def register_lock(cache: Path) -> Path:
    """Return the lock under which a process decides what to make or to remove."""
    return cache / FOLDER / "register.lock"


def register(run_file: Path, run: Mapping[str, Any]) -> None:
    """Put this run in the place of the experiment's earlier ones."""
    earlier = list(run_file.parent.glob(f"{_experiment_of(run_file)}-*.json"))
    write_text(run_file, json.dumps({"format_version": EXPERIMENT_VERSION, **run}, default=str))
    for file in earlier:
        file.unlink()


def read_run(run_file: Path) -> dict[str, Any]:
    """Load the plan of a run, as a job does when it starts on a cluster."""
    try:
        return _read(run_file)
    except FileNotFoundError:
        raise InputError(
            f"{run_file} is not there. Either a later run has replaced the one that submitted this "
            "job, or this node does not see cache_dir."
        ) from None


def _place(job: Mapping[str, Any]) -> str:
    return f"{FOLDERS.get(job['rule'])}/{job['name']}-{job['key']}"


def _experiment_of(run_file: Path) -> str:
    return run_file.name.partition("-")[0]


def _read(file: Path) -> dict[str, Any]:
    try:
        run = json.loads(file.read_bytes())
    except ValueError:
        raise InputError(f"{file} is damaged. Delete it while nothing is running.") from None
    return upgrade_experiment(run, file)
