"""One run of Snakemake: which jobs it is shown, and what it must not be allowed to do.

Snakemake deletes or redoes whatever it likes of the jobs in its graph. So a finished entry of the
cache is left out of the graph, and a job that is due is forced. No file time decides anything.
"""

import gc
import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from repdiff.errors import InputError, describe_error
from repdiff.pipeline.cache.behaviour import stop_observer
from repdiff.pipeline.cache.claims import Claim
from repdiff.pipeline.cache.experiments import new_run_file, run_lock
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.progress import progress
from repdiff.pipeline.cache.rules import COSTLY_RULES, FOLDERS, SOURCE_RULES
from repdiff.pipeline.cache.stamps import STAMPS, listed_files, withdraw
from repdiff.pipeline.plan.claim import claim, warn_of_losses
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.machine import prepare_machine
from repdiff.pipeline.plan.publishing import PUBLISHING_RULES, study_job, sure_files
from repdiff.pipeline.plan.rule_inputs import RuleInputs, SubmittedPlan, any_of
from repdiff.pipeline.snakemake_adapter.workflow import (
    STATE_FOLDER,
    Lazy,
    SnakemakeWorkflow,
    ignore_times,
    require_supported_version,
)
from repdiff.settings import refuse_repeated_keys

# The environment variable in which a job on a cluster finds its run's file.
RUN_FILE = "REPDIFF_RUN_FILE"


class LaunchedPlan(RuleInputs):
    """The plan of the Snakemake process that the user started."""

    def __init__(
        self, given: Mapping[str, Any], scripts: Path, workflow: SnakemakeWorkflow
    ) -> None:
        super().__init__(resolve(given), scripts)
        stop_observer()
        self._given, self._workflow = dict(given), workflow
        self.run_file = new_run_file(self.cache, self.results)
        self.lifeline = str(run_lock(self.run_file))
        # For each study, the job that publishes it alone.
        self.study_jobs = {
            name: study_job(self.config, self.data, *own) for name, own in self.studies.items()
        }
        # A workflow that uses this one as a module may give its rules other names.
        rules = (*FOLDERS, *PUBLISHING_RULES, *self.study_jobs)
        self._our_rules = {workflow.name_of_rule(rule): rule for rule in rules}
        # The due jobs whose entries someone else is making.
        self._claims: dict[Job, Claim] = {}
        self._stopped_by = ""

    def targets(self, wildcards: Any) -> list[str]:
        """List cache entries too, or Snakemake would not miss one that a failed job deleted."""
        cached = (job for job in self.book.of(*FOLDERS) if job in self._in_graph)
        return [*map(self._input, cached), *super().targets(wildcards)]

    def inputs(self, job: Job) -> list[str]:
        in_graph, needs = self._in_graph, list(job.needs)
        if job.rule in FOLDERS and job not in in_graph and not self._only_keys_decide:
            _exit_with(
                f"{self.path(job)} is finished, and with these options Snakemake might delete it. "
                "Ask for the results, or run with the workflow's profile."
            )
        if job.rule in COSTLY_RULES:
            # No training starts until every data set has been read without fault.
            needs += [source for source in self.book.of(*SOURCE_RULES) if source in self._wanted]
        cached = {need: None for need in needs if need.rule in FOLDERS and {job, need} <= in_graph}
        stamps = [self.path(need) for need in needs if need.rule not in FOLDERS]
        return self._ignore_times_if_done(job, [*map(self._input, cached), *stamps])

    def download_inputs(self, wildcards: Any) -> list[str]:
        """List none, but let a run that asks for only that file begin as any other does."""
        _ = self._in_graph
        return super().download_inputs(wildcards)

    def study_inputs(self, study: str) -> Lazy:
        """List them, and the whole experiment's results if no other study has work left."""

        def paths(wildcards: Any) -> list[str]:
            own = self.inputs(self.study_jobs[study])
            left = self.progress.due.intersection(self.book.of(*FOLDERS))
            whole = [] if left - self._wanted else self.targets(wildcards)
            return own + self._ignore_times_if_done(self.study_jobs[study], whole)

        return paths

    def study_files(self, study: str) -> list[str]:
        stamp, alone = Path(self.path(self.study_jobs[study])), {"studies": [study]}
        config = self.config.model_copy(update=alone)
        sure = [name for rule in PUBLISHING_RULES for name in sure_files(config, rule)]
        names = dict.fromkeys([*sure, *listed_files(stamp)])
        return [str(stamp.parents[1] / name) for name in names]

    def study_spec(self, study: str) -> Lazy:
        return lambda _wildcards: self.study_jobs[study].spec

    def published(self) -> list[str]:
        return [
            *super().published(),
            *(f for study in self.study_jobs for f in self.study_files(study)),
        ]

    def former_pattern(self) -> str:
        """Match the files in the results that the present plan is not known to write."""
        stamps = self.results.glob(f"**/{STAMPS}/*")
        there = {str(stamp.parents[1] / name) for stamp in stamps for name in listed_files(stamp)}
        return any_of(os.path.relpath(f, self.results) for f in there - set(self.published()))

    def refuse_former(self, wildcards: Any) -> NoReturn:
        _exit_with(
            f"{self.results / wildcards.former} is from other settings or code, and these may not "
            "write it at all. Run the experiment or its study first, and then ask for that file."
        )

    def refuse_unlisted(self, study: str) -> Lazy:
        return lambda _: _exit_with(f"{study} is not among the config's studies. Add it there.")

    def category(self, title: str) -> Lazy:
        """Refuse a report of stale results. Snakemake asks for this only as it makes one."""

        def checked(_wildcards: Any) -> str:
            if self.progress.due.intersection(self.book.of(*PUBLISHING_RULES)):
                _exit_with(f"{self.results} is not current. Run the experiment, and then --report.")
            return title

        return checked

    def wait_output(self) -> str:
        """Name the file that tells this run that someone else has finished an entry."""
        return f"{STATE_FOLDER}/finished-elsewhere/{self.run_file.stem}/{{entry}}"

    def wait_spec(self, wildcards: Any) -> str:
        (job,) = (job for job in self._claims if job.entry == wildcards.entry)
        return json.dumps([self.path(job), asdict(self._claims[job])])

    def _stop_on_signals(self) -> None:
        """End the run at once. Snakemake would wait for its jobs, which can take hours."""

        def stop(number: int, _frame: Any) -> None:
            self._stopped_by = signal.Signals(number).name
            # That ends the jobs on this machine. Snakemake cancels those on a cluster.
            self._run_lock.close()
            raise KeyboardInterrupt

        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, stop)

    def failure_note(self) -> str:
        cause = f"stopped by {self._stopped_by}" if self._stopped_by else ""
        note = (
            f"repdiff: {cause or 'a job failed'}. Finished jobs are kept, "
            "and the same command goes on from there."
        )
        unpublished = self.progress.due.intersection(self.book.of(*PUBLISHING_RULES))
        if unpublished and self.results.exists():
            note += f" What is in {self.results} may NOT reflect the present settings and code."
        return note

    def _ignore_times_if_done(self, job: Job, inputs: list[str]) -> list[str]:
        # Snakemake would skip a due job, even a forced one, if it ignored its inputs' times.
        done = self._only_keys_decide and job not in self._in_graph
        return ignore_times(inputs) if done else inputs

    def _input(self, job: Job) -> str:
        return self.wait_output().format(entry=job.entry) if job in self._claims else self.path(job)

    @property
    def _only_keys_decide(self) -> bool:
        """Whether this is a run in which Snakemake has no reason of its own to redo a job."""
        return self._workflow.schedules_jobs and not self._workflow.has_own_rerun_triggers

    @cached_property
    def _wanted(self) -> set[Job]:
        """The jobs of the studies that were asked for, or else all."""
        asked = {self._our_rules.get(rule, "") for rule in self._workflow.target_rules}
        if self._workflow.has_target_files or not asked <= self.study_jobs.keys():
            return set(self.book.jobs.values())
        return {job for study in asked for job in self.studies[study][1].jobs.values()}

    @cached_property
    def _in_graph(self) -> frozenset[Job]:
        """The jobs that Snakemake is shown. Asking for them first is what begins the run.

        It cannot begin earlier, as Snakemake knows its options only once it has read the rules.
        """
        workflow = self._workflow
        with _exit_on_mistake():
            if workflow.runs_jobs:
                self._run_lock, self._claims = claim(
                    self, self._given, self._wanted, self._find_due_jobs
                )
                workflow.call_before_first_job(self._stop_on_signals)
                prepare_machine(self, workflow, self.progress.due & self._wanted)
            else:
                self._find_due_jobs()
            due = self.progress.due
            if workflow.only_touches and not due.isdisjoint(self.book.jobs.values()):
                raise InputError(
                    "--touch would pass off as current what is not. Run without it. After a change "
                    "of code that changes no number, keep_models spares the trainings."
                )
            warn_of_losses(self)
            current = {study for study, job in self.study_jobs.items() if job not in due}
            for folder in self.results.glob("studies/*") if workflow.runs_jobs else ():
                if folder.name not in current:
                    withdraw(folder)
        workflow.force(self.path(job) for job in due)
        if workflow.schedules_jobs:
            return due
        # Only to draw the graph is it safe to show what is finished. All else may be a deletion.
        return frozenset(self.book.jobs.values()) if workflow.draws_graph else self.progress.missing

    def _find_due_jobs(self) -> None:
        """Compare the plan with the cache and the results. What the user forces is due too."""
        rules = {self._our_rules.get(rule) for rule in self._workflow.forced_rules}
        paths = {
            job: Path(self.path(job))
            for job in (*self.book.jobs.values(), *self.study_jobs.values())
        }
        forced = {job for job in paths if (job.name if job.rule == "study" else job.rule) in rules}
        files = self._workflow.forced_files
        for job, path in paths.items():
            published = () if job.rule in FOLDERS else listed_files(path)
            if not files.isdisjoint([path, *(path.parents[1] / name for name in published)]):
                forced.add(job)
        self.progress = progress(paths, forced)


def plan_or_exit(given: Mapping[str, Any], workflow: SnakemakeWorkflow) -> tuple[RuleInputs, str]:
    """Return the plan, and the environment variable in which its jobs on a cluster find it.

    A mistake ends with a message and exit status 2, before any job has started.
    """
    # A graph of a thousand jobs has no garbage, and looking for some takes a fifth of the time.
    gc.set_threshold(100_000)
    module, scripts = workflow.module, workflow.folder / "scripts"
    variable = RUN_FILE + (f"_{module}" if module else "")
    # Each `use rule` reads a module's Snakefile again.
    plans = workflow.plans
    with _exit_on_mistake():
        require_supported_version()
        if module not in plans and not workflow.is_main_process:
            plans[module] = SubmittedPlan(Path(os.environ[variable]), scripts)
        elif module not in plans:
            _refuse_options(workflow, scripts)
            plans[module] = LaunchedPlan(given, scripts, workflow)
            os.environ[variable] = str(plans[module].run_file)
    return plans[module], variable


def _refuse_options(workflow: SnakemakeWorkflow, scripts: Path) -> None:
    for file in workflow.config_files:
        refuse_repeated_keys(file)
    if workflow.deletes_all_outputs:
        raise InputError("--all-temp would delete every model once it is trained. Leave it out.")
    if not scripts.is_dir():
        raise InputError(
            f"{scripts} is no folder here. Name the Snakefile of the installed repdiff."
        )
    if workflow.moves_outputs:
        raise InputError(
            "repdiff's jobs do not follow a module's prefix or a default storage. Remove that, and "
            "set name, cache_dir and data_dir."
        )


def _exit_with(message: str) -> NoReturn:
    print(f"repdiff: {message}", file=sys.stderr)
    sys.exit(2)


@contextmanager
def _exit_on_mistake() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (message := describe_error(error)) is None:
            raise
        _exit_with(message)
