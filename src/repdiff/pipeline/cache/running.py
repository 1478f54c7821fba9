"""What every script does around its work: check its code, log, and finish whole or not at all."""

import gc
import glob
import json
import logging
import os
import re
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import import_module
from itertools import filterfalse
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from repdiff.atomic import atomic
from repdiff.errors import InputError, ReliabilityWarning, describe_error
from repdiff.migration.releases import users_modules
from repdiff.pipeline.cache.behaviour import needs_observing, note_behaviour, stop_observer
from repdiff.pipeline.cache.code import Code, is_ours, job_code
from repdiff.pipeline.cache.digests import identity_of
from repdiff.pipeline.cache.locks import checkpoint_of, entry_lock, holding, is_held
from repdiff.pipeline.cache.machine import keep_freed_memory, peak_memory_mb, use_a_free_gpu
from repdiff.pipeline.cache.records import (
    RECORD,
    check_contents,
    hardware,
    last_written,
    library_versions,
    read_record,
    write_record,
)
from repdiff.pipeline.cache.rules import FOLDERS, TRAINING_RULES
from repdiff.pipeline.cache.runtime_deps import Watch, has_note
from repdiff.pipeline.cache.stamps import publish

log = logging.getLogger("repdiff")
# Set once a job has done its work. Snakemake would delete the output of one that failed after that.
_finishing = threading.Event()


@dataclass(frozen=True)
class Run:
    """A job as its script sees it. The script fills `out`, and adds to `facts` what it found."""

    settings: dict[str, Any]
    out: Path
    cache: Path
    files: dict[str, Path]
    provenance: dict[str, Any]
    registry: dict[str, str]
    facts: dict[str, Any] = field(default_factory=dict)

    def entry(self, setting: str) -> Path:
        """Return the cache entry that a setting refers to."""
        return self.cache / self.settings[setting]

    def registered(self, name: str) -> Callable[..., Any]:
        """Import the function that has this name in a costly rule's registry."""
        return resolve_name(self.registry[name])

    @property
    def checkpoint(self) -> Path:
        return checkpoint_of(self.cache, self.provenance["key"])


@contextmanager
def reporting(snakemake: Any) -> Iterator[None]:
    """Log to the rule's file, and end on a user's mistake with a message and no traceback."""
    log.setLevel(logging.INFO)
    log.propagate = False
    # On a full disk, the log's own complaints would bury the message.
    logging.raiseExceptions = False
    if lifeline := snakemake.config["lifeline"]:
        threading.Thread(target=_end_with_the_run, args=[Path(lifeline)], daemon=True).start()
    try:
        log.addHandler(logging.FileHandler(snakemake.log[0], mode="w", encoding="utf-8"))
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if (cause := describe_error(error)) is None:
            log.exception("The job failed.")
            raise
        log.error(message := f"repdiff: {cause}")
        print(f"\n{message}\n", file=sys.stderr)
        sys.exit(2)


@contextmanager
def cached(snakemake: Any) -> Iterator[Run]:
    """Run a job whose output is one folder of the cache."""
    started = time.monotonic()
    keep_freed_memory()
    entry = Path(snakemake.output[0])
    with reporting(snakemake), _alone_at(entry) as folder:
        folder.mkdir()
        with (
            _started(snakemake, folder) as (spec, code, run),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", ReliabilityWarning)
            if needs_observing(spec["rule"], spec["settings"], code):
                note_behaviour(run.cache, spec, run.files)
                stop_observer()
            yield run
        unreliable = [str(w.message) for w in caught if issubclass(w.category, ReliabilityWarning)]
        for message in dict.fromkeys(str(w.message) for w in caught):
            log.warning("Warning: %s", message)
        write_record(
            folder,
            **{name: spec[name] for name in ("rule", "name", "code", "pin", "lineage", "settings")},
            **run.provenance,
            modules=code.modules,
            facts=run.facts,
            warnings=list(dict.fromkeys(unreliable)),
            finished=datetime.now(UTC).isoformat(timespec="milliseconds"),
            seconds=round(time.monotonic() - started, 1),
            cpu_seconds=round(time.process_time(), 1),
            peak_memory_mb=peak_memory_mb(),
            hardware=hardware(),
            python=sys.executable,
            torch=getattr(sys.modules.get("torch"), "__file__", None),
        )
    # With what a kill left of one that was being written.
    for file in run.checkpoint.parent.glob(f"{run.checkpoint.name}*"):
        file.unlink()


@contextmanager
def published(snakemake: Any) -> Iterator[Run]:
    """Run a job whose files go to `results/<name>/`, in place of those it put there before."""
    with reporting(snakemake), tempfile.TemporaryDirectory() as folder:
        with _started(snakemake, Path(folder)) as (_, _, run):
            yield run
        publish(Path(folder), Path(snakemake.output.stamp))


@contextmanager
def _started(snakemake: Any, out: Path) -> Iterator[tuple[dict[str, Any], Code, Run]]:
    """Refuse to work, or to finish, with other code or inputs than those of the plan."""
    spec = json.loads(snakemake.params.spec)
    cache, entries = Path(snakemake.config["cache_dir"]), tuple(spec["entries"])
    # Import first: code that is edited after the check must not be what runs.
    for entry in filter(is_ours, entries):
        import_module(entry.partition(":")[0])
    code = job_code(Path(snakemake.scriptdir) / f"{spec['rule']}.py", entries, spec["registry"])
    if code.keyed != spec["code"]:
        raise InputError(
            f"The code of {spec['rule']} {spec['name']} is not the code that this run was planned "
            "with. It was edited meanwhile, or the job uses another installation. Run again."
        )
    files = dict(zip(spec["files"], map(Path, snakemake.input.get("files", [])), strict=True))
    for place in spec["needs"]:
        if place.partition("/")[0] in FOLDERS.values():
            check_contents(cache / place, cache)
    keep_models = bool(snakemake.config.get("keep_models"))
    watch = _watch(spec, code, cache, files, keep_models) if code.users else None

    def require_planned_files() -> None:
        if watch:
            watch.refuse_newer_files()
        changed = watch.changed if watch else []
        for path in changed + [p for md5, p in files.items() if identity_of(p, cache) != md5]:
            raise InputError(f"{path} has changed since this run was planned. Run again.")

    for entry in filterfalse(is_ours, entries):
        _import_users(entry.partition(":")[0])
    if snakemake.resources.get("gpu"):
        use_a_free_gpu()
    # Collecting the libraries' own objects, above all at exit, is a large part of a short job.
    gc.freeze()
    provenance = {"key": spec["key"], "versions": library_versions()}
    require_planned_files()
    yield spec, code, Run(spec["settings"], out, cache, files, provenance, spec["registry"])
    require_planned_files()
    _finishing.set()


def _watch(
    spec: dict[str, Any], code: Code, cache: Path, files: dict[str, Path], keep_models: bool
) -> Watch:
    """Begin to note the files that the user's code reads."""
    earlier, used = _unnoted_work(spec, code, cache), list(map(_key_of, spec["needs"]))
    watch = Watch(cache, spec["key"], code.users_files, files.values(), earlier, used, keep_models)
    watch.follow_names(re.findall(r'"([^"]*)"', json.dumps(spec["settings"], ensure_ascii=False)))
    sys.addaudithook(watch)
    return watch


def _unnoted_work(spec: dict[str, Any], code: Code, cache: Path) -> dict[str, float]:
    """Find the checkpoint or the models that a job builds on, if their files were never noted.

    Other models of the same code come along, so that one failed job settles the matter for all.
    """
    needs, own = [cache / place for place in spec["needs"]], spec["key"]
    models, work = cache / FOLDERS["train"], {}

    def code_of(entry: Path) -> dict[str, str]:
        return users_modules(read_record(entry)["modules"])

    unnoted = [x for x in needs if x.parent == models and not has_note(cache, _key_of(x))]
    codes = list(filter(None, map(code_of, unnoted)))
    checkpoint = checkpoint_of(cache, own)
    if spec["rule"] in TRAINING_RULES and checkpoint.exists() and not has_note(cache, own):
        work[own] = max(checkpoint.stat().st_mtime, *map(last_written, needs))
        codes.append(code.users)
    for record in models.glob(f"*/{RECORD}") if codes else ():
        if (entry := record.parent).suffix != ".partial" and code_of(entry) in codes:
            work[_key_of(entry)] = last_written(entry)
    return work


def _key_of(entry: str | Path) -> str:
    return str(entry).rpartition("-")[2]


def _end_with_the_run(run_lock: Path) -> None:
    """Exit once the run has ended, so that its jobs on this machine do not go on for hours."""
    while is_held(run_lock):
        time.sleep(1)
    if not _finishing.is_set():
        log.error("Stopped, since the run has ended.")
        os._exit(143)


def _import_users(module: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    try:
        import_module(module)
    except InputError:
        raise
    except Exception as error:
        log.exception("The import failed.")
        raise InputError(
            f"Importing {module} raised {type(error).__name__}: {error}. Fix that and run again."
        ) from error


@contextmanager
def _alone_at(entry: Path) -> Iterator[Path]:
    """Yield the place to build `entry`, once no other job is at it or at its checkpoint."""
    cache = entry.parents[1]
    with holding(entry_lock(cache, entry.name)) as lock:
        for left_by_a_kill in entry.parent.glob(f"{glob.escape(entry.name)}.*.partial"):
            shutil.rmtree(left_by_a_kill)
        if entry.exists():
            # Not a failure, after which Snakemake would delete the entry.
            log.info("Another job has made %s meanwhile.", entry)
            sys.exit(0)
        with atomic(entry) as folder:
            yield folder
            lock.require_held()
