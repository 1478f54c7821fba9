"""A job and its key: the hash of its settings, its code, its files and the jobs before it."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from repdiff.checksums import digest
from repdiff.pipeline.cache.behaviour import Behaviour, needs_observing
from repdiff.pipeline.cache.code import Code, job_code
from repdiff.pipeline.cache.pins import keyed_settings
from repdiff.pipeline.cache.records import Finished
from repdiff.pipeline.cache.rules import FOLDERS, TRAINING_RULES
from repdiff.pipeline.cache.runtime_deps import follow_key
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
    A job that has adopted an earlier release's work has that work's key, and in `adopted_for` the
    key that it would have had. `former_lineage` is its lineage in the records of such releases.
    """

    rule: str
    name: str
    key: str
    spec: str = field(compare=False)
    needs: tuple["Job", ...] = field(compare=False, repr=False)
    files: tuple[File, ...] = field(compare=False)
    lineage: str = field(default="", compare=False)
    kept_for: str = field(default="", compare=False)
    adopted_for: str = field(default="", compare=False)
    former_lineage: str = field(default="", compare=False)

    @property
    def entry(self) -> str:
        return f"{self.name}-{self.key}"

    @property
    def place(self) -> str:
        """Its folder within the cache or, if it publishes, its stamp within the results."""
        if self.rule == "study":
            return f"studies/{self.name}/{STAMPS}/{FOUNDATION}-{self.key}"
        return f"{FOLDERS.get(self.rule, STAMPS)}/{self.entry}"

    @property
    def lineages(self) -> tuple[str, str]:
        return self.lineage, self.former_lineage

    def adopting(self, key: str) -> "Job":
        """Return this job under the key that an earlier release gave it."""
        return replace(self.under(key), adopted_for=self.key)

    def under(self, key: str) -> "Job":
        spec = json.dumps(json.loads(self.spec) | {"key": key}, sort_keys=True)
        return replace(self, key=key, spec=spec, adopted_for="")


@dataclass(frozen=True)
class JobBook:
    """The jobs of one experiment. Asking for the same job twice lists it once.

    `registries` has, for each costly rule, the `module:function` behind each name that its settings
    can give. `adopt` lets a job of such a rule take over an earlier release's work.
    """

    scripts: Path
    finished: Finished
    keep_models: bool
    registries: Mapping[str, Mapping[str, str]]
    adopt: Callable[[Job, Code], Job]
    behaviour: Behaviour
    jobs: dict[tuple[str, str], Job] = field(default_factory=dict)
    _code: dict[tuple[str, ...], Code] = field(default_factory=dict)

    def add(self, rule: str, name: str, code: Iterable[str] = (), **settings: Any) -> Job:
        """Add a job of `scripts/<rule>.py`, which also runs each `module:function` in `code`.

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

        entries, registry = sorted(set(code)), self.registries.get(rule, {})
        if (kind := (rule, *entries)) not in self._code:
            self._code[kind] = job_code(self.scripts / f"{rule}.py", entries, registry)
        found = self._code[kind]
        told = json.loads(json.dumps(settings, sort_keys=True, default=refer))
        keyed, code_digest = keyed_settings(rule, settings), found.keyed
        key = digest([rule, name, _dump(keyed, _own_key if registry else _key), code_digest])
        key = follow_key(self.finished.cache, key) if found.users else key
        lineage = digest([rule, name, _dump(keyed, _lineage)])
        spec = {
            "rule": rule,
            "name": name,
            "key": key,
            "lineage": lineage,
            "settings": told,
            "code": code_digest,
            "pin": found.pin,
            "entries": entries,
            "registry": registry,
            "needs": [need.place for need in needs],
            "files": [file.identity for file in files],
        }
        text = json.dumps(spec, sort_keys=True)
        job = Job(rule, name, key, text, tuple(needs), tuple(files), lineage)
        if registry:
            job = self.adopt(job, found)
        if needs_observing(rule, told, found):
            job = self._as_the_code_behaves(job)
        if self.keep_models and rule in TRAINING_RULES:
            job = self._keep_model(job)
        return self.jobs.setdefault((rule, job.entry), job)

    def _as_the_code_behaves(self, job: Job) -> Job:
        """Return the job under the key of the work that the user's code reproduces, or a free one.

        Each further thing that the same text has computed has the next key of a series.
        """
        taken: list[Job] = []
        free, own_key = [], job.adopted_for or job.key
        for number in count():
            key = follow_key(self.finished.cache, digest([own_key, number]))
            each = job.under(key) if number else job
            if self.behaviour.is_taken(each.key, each.place):
                taken.insert(0, each)
                continue
            free.append(each)
            # An adopted model may have been deleted, though later ones of the series were not.
            if number:
                break
        files = {file.identity: file.path for file in job.files}
        verdicts = {x: self.behaviour.reproduces(json.loads(x.spec), files) for x in taken}
        reproduced = (x for x in taken if verdicts[x])
        adopted = (
            x for x in taken if verdicts[x] is None and self.behaviour.adopts(json.loads(x.spec))
        )
        return next(chain(reproduced, adopted, free))

    def _keep_model(self, job: Job) -> Job:
        """Put the latest model of the job's lineage in its place, unless its own is finished."""
        records = self.finished.of_lineage(job.rule, job.lineages)
        if not records or any(record["key"] == job.key for record in records):
            return job
        planned = json.loads(job.spec)
        kept = {name: records[0][name] for name in ("key", "settings", "code", "pin")}
        spec = json.dumps(planned | kept | {"needs": []}, sort_keys=True)
        return replace(job, key=kept["key"], spec=spec, needs=(), kept_for=planned["code"])

    def of(self, *rules: str) -> list[Job]:
        return [job for job in self.jobs.values() if job.rule in rules]

    def dump(self) -> list[dict[str, Any]]:
        """Return the jobs as JSON, for `load`."""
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


def _dump(settings: Mapping[str, Any], name_job: Callable[[Job], str]) -> str:
    def name(value: Job | File) -> str:
        return name_job(value) if isinstance(value, Job) else value.identity

    return json.dumps(settings, sort_keys=True, default=name)


def _key(job: Job) -> str:
    return job.key


def _own_key(job: Job) -> str:
    """A training's key must not change when an adopted data set is deleted and made again."""
    return job.adopted_for or job.key


def _lineage(job: Job) -> str:
    return job.lineage
