"""Setting up this machine for a run that it schedules, and whose jobs it may run itself."""

import sys
from collections.abc import Collection

from repdiff.errors import InputError, warn
from repdiff.gpus import Gpus, gpus_from_outside
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.snakemake_adapter import forkserver
from repdiff.pipeline.snakemake_adapter.workflow import SnakemakeWorkflow


def prepare_machine(plan: Plan, workflow: SnakemakeWorkflow, due: Collection[Job]) -> None:
    """Share out the GPUs and start the fork server, if the `due` jobs are to run here."""
    workflow.lift_default_rate_limit()
    if not workflow.runs_jobs_locally:
        if (plan.config.jobs_per_gpu or 1) > 1:
            raise InputError(
                "jobs_per_gpu: a cluster gives each job a GPU of its own. Remove that key, or run "
                "without the cluster's profile inside one allocation."
            )
    elif any(job.rule in FOLDERS for job in due):
        # Jobs in conda environments or containers have a Python and a torch of their own.
        in_this_python = not workflow.deploys_software
        if plan.config.device != "cpu":
            warn_if_unused = in_this_python and plan.config.device == "auto"
            _share_gpus(plan.config.jobs_per_gpu, workflow, warn_if_unused)
        if in_this_python:
            _start_fork_server(plan, workflow)


def _share_gpus(
    jobs_per_gpu: int | None, workflow: SnakemakeWorkflow, warn_if_unused: bool
) -> None:
    given = workflow.get_resource("gpu")
    # Asking starts torch, which takes seconds.
    found = gpus_from_outside() if warn_if_unused or (jobs_per_gpu and given is None) else Gpus()
    if warn_if_unused and found.waste:
        warn(found.warning)
    if jobs_per_gpu and (count := len(found.names) if given is None else given):
        workflow.set_resource("gpu", count * jobs_per_gpu)


def _start_fork_server(plan: Plan, workflow: SnakemakeWorkflow) -> None:
    # The rules of another workflow would share the shell. Only Linux forks torch safely.
    alone = workflow.main_snakefile.samefile(plan.book.scripts.with_name("Snakefile"))
    if alone and sys.platform == "linux":
        workflow.wrap_job_commands(forkserver.start())
