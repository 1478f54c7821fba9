"""A plan in the terms that the Snakefile's rules ask for."""

import json
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from snakemake.io import ancient, report

from repdiff.errors import InputError
from repdiff.pipeline.cache.experiments import read_run
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.plan.config import MACHINE_KEYS, resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.publishing import PUBLISHING_RULES
from repdiff.pipeline.studies.registry import STUDIES

Lazy = Callable[[Any], Any]


class Wiring(Plan):
    """Each rule's inputs, output, parameters and resources. Wildcards hold a job's `entry`.

    The methods that take wildcards are called only for the jobs of the graph.
    """

    run_file: Path
    # A lock that is held for as long as the jobs are to go on, if they run on this machine.
    lifeline = ""

    def machine(self) -> dict[str, Any]:
        """The settings that jobs need, and that are part of no key."""
        given = self.config.model_dump(include={*MACHINE_KEYS, "verify_checksums"})
        return given | {"lifeline": self.lifeline}

    def targets(self, _wildcards: Any) -> list[str]:
        return [file for rule in PUBLISHING_RULES for file in (*self.files(rule), self.stamp(rule))]

    def upstream(self, rule: str) -> Lazy:
        return lambda wildcards: self.inputs(self.job(rule, wildcards))

    def inputs(self, job: Job) -> list[str]:
        return [self.path(need) for need in job.needs]

    def data_files(self, rule: str) -> Lazy:
        """Keys say what is current, so a file's time says nothing."""
        return lambda wildcards: [ancient(str(f.path)) for f in self.job(rule, wildcards).files]

    def output(self, rule: str) -> str:
        return str(self.cache / FOLDERS[rule] / "{entry}")

    def reported(self, rule: str) -> list[str]:
        """A publishing rule's files, marked for `snakemake --report` under their study's title."""
        titles = {file: Path(file).stem.partition("-")[0] for file in self.files(rule)}
        return [
            report(file, category=self.category(STUDIES[name].title if name in STUDIES else "All"))
            if Path(file).parent.name != ".previews"
            else file
            for file, name in titles.items()
        ]

    def category(self, title: str) -> str | Lazy:
        return title

    def log(self, rule: str) -> str:
        entry = "{entry}" if rule in (*FOLDERS, "download", "wait") else self.config.name
        return str(self.cache / "logs" / rule / f"{entry}.log")

    def spec(self, rule: str) -> Lazy:
        return lambda wildcards: self.job(rule, wildcards).spec

    def missing_files(self) -> str:
        """A pattern of the files to download. Snakemake may delete outputs, so no other is one."""
        return any_of(self.data.missing)

    def published(self) -> list[str]:
        return [file for rule in PUBLISHING_RULES for file in self.files(rule)]

    def before_download(self, _wildcards: Any) -> list[str]:
        return []

    def download(self, wildcards: Any) -> str:
        return json.dumps(asdict(self.data.missing[wildcards.entry]), sort_keys=True)

    def gpus(self, rule: str) -> Lazy:
        """How many GPUs to ask for. Moments gain too little from one to take it unasked."""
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


class Submitted(Wiring):
    """The plan of a job on a cluster: that of its run, whatever has been edited since."""

    def __init__(self, run_file: Path, scripts: Path) -> None:
        self.run_file, self._run = run_file, read_run(run_file)
        super().__init__(resolve(self._run["config"]), scripts)

    def _add_jobs(self) -> None:
        self.book.load(self._run["jobs"])

    def making(self) -> list[Job]:
        """The jobs whose entries the run set out to make."""
        places = set(self._run["making"])
        return [job for job in self.book.jobs.values() if job.place in places]


def any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names)) or "(?!)"
