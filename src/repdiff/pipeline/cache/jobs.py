"""A job and its key: the hash of its settings, its code, its files and the jobs before it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from repdiff.pipeline.cache.code import code_of, digest
from repdiff.pipeline.cache.records import Finished
from repdiff.pipeline.cache.rules import FOLDERS, TRAINING_RULES
from repdiff.pipeline.cache.runtime_deps import followed_key
from repdiff.pipeline.cache.stamps import FOUNDATION, STAMPS


@dataclass(frozen=True)
class File:
    """An input file. It counts in a key by `identity`, its MD5 or its URL, and never by `path`."""

    path: Path
    identity: str


@dataclass(frozen=True)
class Job:
    """One run of one rule. `spec` is all that its script is told, as sorted JSON.

    `lineage` is like `key`, but leaves out all code, here and upstream. A model that `keep_models`
    has kept has the key that it was trained under, and in `kept_for` the present code's digest.
    """

    rule: str
    name: str
    key: str
    spec: str = field(compare=False)
    needs: tuple["Job", ...] = field(compare=False, repr=False)
    files: tuple[File, ...] = field(compare=False)
    lineage: str = field(default="", compare=False)
    kept_for: str = field(default="", compare=False)

    @property
    def entry(self) -> str:
        return f"{self.name}-{self.key}"

    @property
    def place(self) -> str:
        """Its folder within the cache or, if it publishes, its stamp within the results."""
        if self.rule == "study":
            return f"studies/{self.name}/{STAMPS}/{FOUNDATION}-{self.key}"
        return f"{FOLDERS.get(self.rule, STAMPS)}/{self.entry}"


@dataclass(frozen=True)
class JobBook:
    """The jobs of one experiment. Asking for the same job twice lists it once.

    `own_data_key` gives a job that reads the user's data the key of an equal earlier entry.
    """

    scripts: Path
    finished: Finished
    keep_models: bool
    own_data_key: Callable[[Job], str]
    jobs: dict[tuple[str, str], Job] = field(default_factory=dict)

    def add(self, rule: str, name: str, code: Iterable[str] = (), **settings: Any) -> Job:
        """A job of `scripts/<rule>.py`, which also runs the registry entries in `code`.

        A `Job` among the settings becomes an input, and reaches the script as its place in the
        cache. A `File` becomes one too, and reaches the script as its identity.
        """
        needs: dict[Job, None] = {}
        files: dict[File, None] = {}

        def refer(value: Job | File) -> str:
            if isinstance(value, Job):
                needs[value] = None
                return value.place
            files[value] = None
            return value.identity

        entries = tuple(sorted(set(code)))
        found = code_of(self.scripts / f"{rule}.py", entries)
        spec: dict[str, Any] = {
            "rule": rule,
            "name": name,
            "settings": json.loads(json.dumps(settings, sort_keys=True, default=refer)),
            "code": found.keyed,
        }
        key = followed_key(self.finished.cache, digest(spec)) if found.users else digest(spec)
        lineage = digest([rule, name, json.dumps(settings, sort_keys=True, default=_without_code)])
        may_keep, kept_for = self.keep_models and rule in TRAINING_RULES, ""
        if may_keep and (kept := self.finished.kept(rule, key, lineage)):
            key, spec, kept_for = kept["key"], {field: kept[field] for field in spec}, found.keyed
            needs.clear()
        spec |= {"lineage": lineage, "entries": entries, "needs": [need.place for need in needs]}
        spec["files"] = [file.identity for file in files]

        def job_with(key: str) -> Job:
            text = json.dumps(spec | {"key": key}, sort_keys=True)
            return Job(rule, name, key, text, tuple(needs), tuple(files), lineage, kept_for)

        job = job_with(self.own_data_key(job_with(key)) if rule == "prepare_own" else key)
        return self.jobs.setdefault((rule, job.entry), job)

    def of(self, *rules: str) -> list[Job]:
        return [job for job in self.jobs.values() if job.rule in rules]

    def dump(self) -> list[dict[str, Any]]:
        """The jobs as JSON, for `load`."""
        return [
            vars(job)
            | {
                "needs": [[need.rule, need.entry] for need in job.needs],
                "files": [[str(file.path), file.identity] for file in job.files],
            }
            for job in self.jobs.values()
        ]

    def load(self, dumped: Iterable[dict[str, Any]]) -> None:
        for fields in dumped:
            needs = tuple(self.jobs[rule, entry] for rule, entry in fields["needs"])
            files = tuple(File(Path(path), identity) for path, identity in fields["files"])
            job = replace(Job(**fields), needs=needs, files=files)
            self.jobs[job.rule, job.entry] = job


def _without_code(value: Job | File) -> str:
    return value.lineage if isinstance(value, Job) else value.identity
