"""A plan as the inputs, outputs, parameters and resources that the Snakefile's rules ask for."""

import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.pipeline.cache.experiments import read_run
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.plan.config import MACHINE_KEYS, resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.publishing import PUBLISHING_RULES
from repdiff.pipeline.snakemake_adapter.workflow import Lazy, ignore_times, include_in_report
from repdiff.pipeline.studies.registry import STUDIES


class RuleInputs(Plan):
    """A plan that fills in the directives of the rules. The wildcard `entry` names a job.

    The methods that take wildcards, and the `Lazy` functions that others return, are called only
    for the jobs of Snakemake's graph.
    """

    run_file: Path
    # A lock that is held for as long as the jobs are to go on, if they run on this machine.
    lifeline = ""

    def job_config(self) -> dict[str, Any]:
        """Return the settings that scripts find in their config, and that are part of no key."""
        given = self.config.model_dump(include={*MACHINE_KEYS, "verify_checksums"})
        return given | {"lifeline": self.lifeline}

    def targets(self, _wildcards: Any) -> list[str]:
        return [file for rule in PUBLISHING_RULES for file in (*self.files(rule), self.stamp(rule))]

    def upstream(self, rule: str) -> Lazy:
        return lambda wildcards: self.inputs(self.job(rule, wildcards))

    def inputs(self, job: Job) -> list[str]:
        return [self.path(need) for need in job.needs]

    def data_files(self, rule: str) -> Lazy:
        """List a job's input files. Its key says whether it is current, and their times do not."""
        return lambda wildcards: ignore_times(str(f.path) for f in self.job(rule, wildcards).files)

    def output(self, rule: str) -> str:
        return str(self.cache / FOLDERS[rule] / "{entry}")

    def reported_files(self, rule: str) -> list[str]:
        """List a publishing rule's files, marked for `snakemake --report` under their study."""

        def mark(file: str) -> str:
            if Path(file).parent.name == ".previews":
                return file
            study = Path(file).stem.partition("-")[0]
            title = STUDIES[study].title if study in STUDIES else "All"
            return include_in_report(file, self.category(title))

        return [mark(file) for file in self.files(rule)]

    def category(self, title: str) -> str | Lazy:
        return title

    def log(self, rule: str) -> str:
        entry = "{entry}" if rule in (*FOLDERS, "download", "wait") else self.config.name
        return str(self.cache / "logs" / rule / f"{entry}.log")

    def spec(self, rule: str) -> Lazy:
        return lambda wildcards: self.job(rule, wildcards).spec

    def download_pattern(self) -> str:
        """Match only the files to download, since Snakemake may delete any output of a rule."""
        return any_of(self.data.missing)

    def published(self) -> list[str]:
        return [file for rule in PUBLISHING_RULES for file in self.files(rule)]

    def download_inputs(self, _wildcards: Any) -> list[str]:
        return []

    def download_spec(self, wildcards: Any) -> str:
        return json.dumps(asdict(self.data.missing[wildcards.entry]), sort_keys=True)

    def gpus(self, rule: str) -> Lazy:
        """Say how many GPUs a job needs. Measures gain too little from one to take it unasked."""
        if self.config.device != "cuda" and (self.config.device == "cpu" or rule == "measure"):
            return lambda _wildcards: 0
        spec = self.spec(rule)
        return lambda wildcards: int(json.loads(spec(wildcards))["settings"].get("uses_torch", 1))

    @property
    def conda(self) -> str:
        """The environment for `--sdm conda`."""
        found = self.config.device == "auto" and shutil.which("nvidia-smi")
        name = "cuda" if found or self.config.device == "cuda" else "cpu"
        return str(self.book.scripts.with_name("envs") / f"{name}.yaml")

    def job(self, rule: str, wildcards: Any) -> Job:
        if rule not in FOLDERS:
            return self.book.of(rule)[0]
        if (rule, wildcards.entry) not in self.book.jobs:
            raise InputError(f"{wildcards.entry} is no job of this experiment. Check the name.")
        return self.book.jobs[rule, wildcards.entry]


class SubmittedPlan(RuleInputs):
    """The plan that a run wrote down as it began, whatever has been edited since.

    A job on a cluster reads the Snakefile with this one.
    """

    def __init__(self, run_file: Path, scripts: Path) -> None:
        self.run_file, self._run = run_file, read_run(run_file)
        super().__init__(resolve(self._run["config"]), scripts)

    def _add_jobs(self) -> None:
        self.book.load(self._run["jobs"])

    def jobs_to_make(self) -> list[Job]:
        """Return the jobs whose entries the run set out to make."""
        places = set(self._run["making"])
        return [job for job in self.book.jobs.values() if job.place in places]


def any_of(names: Iterable[str]) -> str:
    """Return a regular expression that matches these names and no other."""
    return "|".join(map(re.escape, names)) or "(?!)"
