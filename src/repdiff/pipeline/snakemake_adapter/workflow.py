"""What a plan asks of Snakemake, and tells it, from within the Snakefile."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import snakemake
from snakemake.io import ancient, report
from snakemake.settings.enums import RerunTrigger
from snakemake.shell import shell

from repdiff.errors import InputError

SUPPORTED_VERSION = "9.27"
# Where Snakemake keeps its own files, within the folder of a run.
STATE_FOLDER = Path(".snakemake")

# A function of a job's wildcards, which Snakemake calls only for the jobs of its graph.
Lazy = Callable[[Any], Any]


def require_supported_version() -> None:
    if not snakemake.__version__.startswith(f"{SUPPORTED_VERSION}."):
        raise InputError(
            f"repdiff works with Snakemake {SUPPORTED_VERSION}, and this is "
            f"{snakemake.__version__}. Run `pip install 'snakemake=={SUPPORTED_VERSION}.*'`."
        )


def ignore_times(inputs: Iterable[str]) -> list[str]:
    """Mark inputs, so that their being newer than a job's output does not rerun the job."""
    return [ancient(path) for path in inputs]


def include_in_report(output: str, category: str | Lazy) -> str:
    """Mark an output, so that `snakemake --report` shows it under `category`."""
    return report(output, category=category)


class SnakemakeWorkflow:
    """A typed view of the object that a Snakefile knows as `workflow`."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    # While Snakemake reads the Snakefile. The answers are about the module that it is reading.

    @property
    def is_main_process(self) -> bool:
        """Whether the user started this process. A job on a cluster reads the Snakefile too."""
        return self._workflow.is_main_process

    @property
    def was_given_config_file(self) -> bool:
        return bool(self._workflow.config_settings.configfiles)

    @property
    def config_files(self) -> list[Path]:
        """All that were read, whether the command line or a Snakefile named them."""
        return [Path(file) for file in self._workflow.configfiles]

    @property
    def module(self) -> str:
        """The name under which another workflow uses this one, or "" if none does."""
        return self._workflow.modifier.namespace or ""

    @property
    def folder(self) -> Path:
        """The folder of the Snakefile."""
        return Path(str(self._workflow.current_basedir))

    @property
    def plans(self) -> dict[str, Any]:
        """A store for each module's plan, which lasts for as long as the workflow does."""
        return vars(self._workflow).setdefault("repdiff_plans", {})

    @property
    def moves_outputs(self) -> bool:
        """Whether a module's prefix or a default storage changes the paths of outputs."""
        return self._workflow.modifier.modify_path("results/file", "output") != "results/file"

    @property
    def deletes_all_outputs(self) -> bool:
        """Whether --all-temp was given."""
        return self._workflow.storage_settings.all_temp

    def name_of_rule(self, rule: str) -> str:
        """Return the name that `use rule ... as ...` gives one of the module's rules."""
        return self._workflow.modifier.modify_rulename(rule)

    # While Snakemake builds its graph of jobs. Only then does it know what it was asked to do.

    @property
    def main_snakefile(self) -> Path:
        return Path(self._workflow.main_snakefile)

    @property
    def schedules_jobs(self) -> bool:
        """Whether this is a run, a dry run or --touch, as opposed to --dag or --summary, say."""
        return self._workflow.executor_plugin is not None

    @property
    def only_touches(self) -> bool:
        return self._workflow.touch

    @property
    def runs_jobs(self) -> bool:
        return self.schedules_jobs and not (self._workflow.dryrun or self.only_touches)

    @property
    def draws_graph(self) -> bool:
        return isinstance(self._workflow.dag_settings.print_dag_as, str)

    @property
    def has_own_rerun_triggers(self) -> bool:
        """Whether Snakemake may redo a job for a reason other than the times of files."""
        settings = self._workflow.dag_settings
        return bool(settings.rerun_triggers - {RerunTrigger.MTIME}) or settings.force_incomplete

    @property
    def runs_jobs_locally(self) -> bool:
        return self._workflow.local_exec

    @property
    def deploys_software(self) -> bool:
        """Whether jobs run in conda environments or containers."""
        return bool(self._workflow.deployment_settings.deployment_method)

    @property
    def target_rules(self) -> set[str]:
        return {rule.name for rule in self._workflow.dag.targetrules}

    @property
    def has_target_files(self) -> bool:
        return bool(self._workflow.dag.targetfiles)

    @property
    def forced_rules(self) -> set[str]:
        return {rule.name for rule in self._workflow.dag.forcerules}

    @property
    def forced_files(self) -> set[Path]:
        return {Path(file) for file in self._workflow.dag.forcefiles}

    def force(self, outputs: Iterable[str]) -> None:
        """Have the jobs of these outputs run, as --forcerun would."""
        self._workflow.dag.forcefiles.update(outputs)

    def get_resource(self, name: str) -> int | None:
        """Return how much --resources provides, if it names that resource."""
        given = self._workflow.global_resources.get(name)
        return given.value if given else None

    def set_resource(self, name: str, amount: int) -> None:
        self._workflow.global_resources[name] = amount

    def lift_default_rate_limit(self) -> None:
        """Remove the default limit of 100 new jobs a second, which protects nothing.

        Under a limit, each finished job leaves Snakemake a timer that reschedules every second.
        After 120 jobs these take a fifth of a core.
        """
        scheduling = self._workflow.scheduling_settings
        limit = scheduling.max_jobs_per_timespan
        if limit and (limit.max_jobs, limit.timespan) == (100, 1):
            scheduling.max_jobs_per_timespan = None

    def call_before_first_job(self, action: Callable[[], None]) -> None:
        """Add to `onstart`, which comes just after Snakemake has set its signal handlers.

        The directive of that name would not do, since it has no effect in a module.
        """
        onstart = self._workflow._onstart

        def both(log: Any) -> None:
            action()
            onstart(log)

        self._workflow._onstart = both

    def wrap_job_commands(self, wrapper: Sequence[str]) -> None:
        """Have each job's shell run `wrapper`, with the job's command as its last arguments."""
        # The shell fills in what stands between braces.
        shell.prefix("exec " + shlex.join(wrapper).replace("{", "{{").replace("}", "}}"))
