"""Setting up this machine for a run that it schedules, and whose jobs it may run itself."""

import shlex
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from snakemake.shell import shell

from repdiff.errors import InputError, warn
from repdiff.gpus import Gpus, gpus_from_outside
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.snakemake_adapter import forkserver


def prepare_machine(plan: Plan, workflow: Any, due: Collection[Job]) -> None:
    _lift_default_rate_limit(workflow.scheduling_settings)
    if not workflow.local_exec:
        if (plan.config.jobs_per_gpu or 1) > 1:
            raise InputError(
                "jobs_per_gpu: a cluster gives each job a GPU of its own. Remove that key, or run "
                "without the cluster's profile inside one allocation."
            )
    elif any(job.rule in FOLDERS for job in due):
        # Jobs in conda environments or containers have a Python and a torch of their own.
        in_this_python = not workflow.deployment_settings.deployment_method
        if plan.config.device != "cpu":
            _share_gpus(
                plan, workflow, report_waste=in_this_python and plan.config.device == "auto"
            )
        if in_this_python:
            _start_jobs_warm(plan, workflow)


def _lift_default_rate_limit(scheduling: Any) -> None:
    """Under a limit, each finished job leaves Snakemake a timer that reschedules every second.

    After 120 jobs these take a fifth of a core. Its default, 100 jobs a second, protects nothing.
    """
    limit = scheduling.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduling.max_jobs_per_timespan = None


def _share_gpus(plan: Plan, workflow: Any, report_waste: bool) -> None:
    given = workflow.global_resources.get("gpu")
    # Asking starts torch, which takes seconds.
    found = (
        gpus_from_outside() if report_waste or (plan.config.jobs_per_gpu and not given) else Gpus()
    )
    if report_waste and found.waste:
        warn(found.warning)
    if plan.config.jobs_per_gpu and (count := given.value if given else len(found.names)):
        workflow.global_resources["gpu"] = count * plan.config.jobs_per_gpu


def _start_jobs_warm(plan: Plan, workflow: Any) -> None:
    """Not where the rules of another workflow share the shell. Only Linux forks torch safely."""
    alone = Path(workflow.main_snakefile).samefile(plan.book.scripts.with_name("Snakefile"))
    if alone and sys.platform == "linux":
        shell.prefix("exec " + shlex.join(forkserver.start()).replace("{", "{{").replace("}", "}}"))
