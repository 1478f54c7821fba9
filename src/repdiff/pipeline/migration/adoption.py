"""Which job of a plan takes over what an earlier release left in the cache.

A costly job whose code is pinned at the releases' version computes what they computed. So it works
out the keys that they would have given it, and takes one that has an entry or a checkpoint. Nothing
is moved or rewritten: an interruption loses nothing, the cache may be shared or read-only, and all
commands see the same plan.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.migration import releases
from repdiff.migration.releases import ReleasedCode
from repdiff.pipeline.cache.code import Code
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.locks import checkpoint_of
from repdiff.pipeline.cache.pins import keyed_settings
from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.cache.runtime_deps import follow_key
from repdiff.pipeline.migration.own_data import reads_the_same


@dataclass(frozen=True)
class _FormerJob:
    """A job under a key that a release would have given it, with the data set it would have had."""

    job: Job
    released: ReleasedCode
    data: "_FormerJob | None"


class Adoption:
    """The adoptions of one plan. Each job must be offered after the data set that it needs."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._adopted: dict[Job, Job] = {}
        self._former: dict[Job, list[_FormerJob]] = {}
        self._aliased: dict[str, bool] = {}

    def adopt(self, job: Job, code: Code) -> Job:
        """Return the job with its former lineage, and under a former key if it takes one over."""
        if job not in self._adopted:
            former = list(self._former_jobs(job, code)) if code.pin == releases.VERSION else []
            found = self._choose(job, former)
            self._adopted[job] = replace(found, former_lineage=_former_lineage(job))
            self._former[found] = former
        return self._adopted[job]

    def _former_jobs(self, job: Job, code: Code) -> Iterator[_FormerJob]:
        datasets: list[Any] = self._former[job.needs[0]] if job.needs else [None]
        for data in datasets:
            settings, entries = _former_settings(job, data and data.job.place)
            for released in releases.released_code(job.rule):
                if released.entries == entries:
                    keyed = {"rule": job.rule, "name": job.name, "settings": settings}
                    key = digest(keyed | {"code": released.keyed(code.unpinned)})
                    key = follow_key(self._cache, key) if code.users else key
                    yield _FormerJob(job.adopting(key), released, data)

    def _choose(self, job: Job, former: list[_FormerJob]) -> Job:
        """Finished work comes before unfinished work, and then the job's own key before others."""
        for is_there in (self._is_finished, self._is_begun):
            if is_there(job):
                return job
            for each in former:
                if is_there(each.job) and self._is_trusted(each, former):
                    return each.job
        return job

    def _is_finished(self, job: Job) -> bool:
        return (self._cache / job.place).exists()

    def _is_begun(self, job: Job) -> bool:
        """It may have finished since that was last asked, and then has no checkpoint."""
        return checkpoint_of(self._cache, job.key).exists() or self._is_finished(job)

    def _is_trusted(self, former: _FormerJob, others: list[_FormerJob]) -> bool:
        """Return whether what is under the former key, and all it came from, is a release's own.

        A checkpoint has no record, and neither has a data set that was deleted. Their key shows a
        release's code, unless this cache has seen edited code under such keys.
        """
        job = former.job
        if former.data and not self._is_trusted(former.data, self._former[job.needs[0]]):
            return False
        if self._is_finished(job):
            if read_record(self._cache / job.place)["code"] != json.loads(job.spec)["code"]:
                return False
        elif self._has_aliases(job.rule):
            return False
        return job.rule != "prepare_own" or reads_the_same(job, others[0].job.key, self._cache)

    def _has_aliases(self, rule: str) -> bool:
        """Return whether edited code has made an entry of this rule under a release's key."""
        if rule not in self._aliased:
            self._aliased[rule] = any(map(_is_alias, (self._cache / FOLDERS[rule]).glob("*")))
        return self._aliased[rule]


def _is_alias(entry: Path) -> bool:
    """`read_record` replaces the `code` of a release's own entry, so only an alias still has it."""
    with suppress(InputError):
        record = read_record(entry)
        users = releases.users_modules(record["modules"])
        codes = releases.released_code(record["rule"])
        return any(record["code"] == released.keyed(users) for released in codes)
    return False


def _former_lineage(job: Job) -> str:
    settings, _ = _former_settings(job, job.needs[0].former_lineage if job.needs else None)
    return digest([job.rule, job.name, json.dumps(settings, sort_keys=True)])


def _former_settings(job: Job, data: str | None) -> tuple[Mapping[str, Any], list[str]]:
    """Return the job's settings and entries as the releases wrote them. `data` names its input."""
    settings = dict(keyed_settings(job.rule, json.loads(job.spec)["settings"]))
    named = settings["network"] if job.rule == "train" else settings
    named["entry"] = releases.former_entries(job.rule).get(named["entry"], named["entry"])
    entries = [named["entry"]]
    if job.needs:
        settings["images" if job.rule == "train" else "factors"] = data
    if job.rule in ("prepare", "prepare_factors"):
        settings["title"] = releases.former_titles().get(settings["title"], settings["title"])
    if "altered" in settings:
        settings["arguments"] = {"reader": settings["entry"], **settings.pop("altered")}
        settings["entry"] = releases.ALTERED
        entries.append(releases.ALTERED)
    if job.rule == "train_encoder" and "rounds" in settings["settings"]:
        entries.append(releases.IN_ROUNDS)
    return settings, sorted(entries)
