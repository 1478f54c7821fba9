"""Running the workflow in this process, and finding out how the run ended."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repdiff.pipeline.locations import workflow_folder
from repdiff.pipeline.plan.claim import require_writable
from repdiff.pipeline.plan.config_files import read_settings
from repdiff.pipeline.plan.launch import RUN_FILE
from repdiff.pipeline.plan.rule_inputs import SubmittedPlan
from repdiff.pipeline.run_progress import RunProgress
from repdiff.pipeline.snakemake_adapter import events
from repdiff.pipeline.snakemake_adapter.command import SnakemakeCommand
from repdiff.pipeline.snakemake_adapter.workflow import STATE_FOLDER

# Given a run's progress and its log file, it shows the progress for as long as it is entered.
ShowProgress = Callable[[RunProgress, Path], AbstractContextManager[None]]


@dataclass(frozen=True)
class RunOutcome:
    """How a run in `folder` ended.

    Attributes:
        ran: it ran the jobs that were due, if there were any. A dry run or `--dag` does not.
        causes: what the failed jobs ended with, each message once.
        refused: a job found a mistake in its input, which the user can fix.
        killed: a job ended by SIGKILL.
    """

    folder: Path
    settings: dict[str, Any]
    targets: Sequence[str]
    succeeded: bool
    ran: bool
    causes: Sequence[str]
    refused: bool
    killed: bool


def run_workflow(
    arguments: Sequence[str], show_progress: ShowProgress | None, notify: Callable[[str], None]
) -> RunOutcome:
    """Run Snakemake with these command-line arguments.

    `show_progress` takes the place of Snakemake's log, unless the arguments ask for that log.
    Meanwhile `notify` is given the few lines that the user must not miss.
    """
    command = SnakemakeCommand(arguments)
    settings = read_settings(command.config_files, command.overrides, command.folder)
    require_writable([command.folder / STATE_FOLDER])
    show_progress = None if command.asks_for_log else show_progress
    with ExitStack() as display:
        listener = _Listener(show_progress, notify, display)
        with events.listen(listener.handle, hide_log=show_progress is not None):
            succeeded = command.execute()
    causes = dict(filter(None, (_read_cause(*job) for job in listener.failed.values())))
    return RunOutcome(
        command.folder,
        settings,
        command.targets,
        succeeded,
        ran=listener.graph_built and command.waits_for_jobs,
        causes=list(causes),
        refused=listener.refused or any(causes.values()),
        killed=listener.killed,
    )


class _Listener:
    """It notes what the outcome needs of a run's events, and keeps its progress up to date."""

    def __init__(
        self, show_progress: ShowProgress | None, notify: Callable[[str], None], display: ExitStack
    ) -> None:
        self.graph_built = self.refused = self.killed = False
        # The name and the log of each job whose latest attempt failed, by its number.
        self.failed: dict[int, tuple[str, Path]] = {}
        self._show_progress, self._notify, self._display = show_progress, notify, display
        self._names: dict[int, str] = {}
        self._log: Path | None = None
        self._progress: RunProgress | None = None

    def handle(self, event: events.Event) -> None:
        match event:
            case events.LogHidden(file):
                self._log = file
            case events.NothingToDo():
                self.graph_built = True
            case events.JobsCounted(counts):
                self.graph_built = True
                if self._show_progress and self._log and not self._progress:
                    plan = SubmittedPlan(Path(os.environ[RUN_FILE]), workflow_folder() / "scripts")
                    self._progress = RunProgress(plan, counts, plan.jobs_to_make())
                    self._display.enter_context(self._show_progress(self._progress, self._log))
            case events.JobStarted(number, rule, wildcards):
                entry = wildcards.get("entry", "")
                self._names[number] = f"{rule} {entry.rpartition('-')[0]}".strip()
                if self._progress:
                    self._progress.start(number, rule, entry)
            case events.JobFinished(number):
                self.failed.pop(number, None)
                if self._progress:
                    self._progress.finish(number)
            case events.JobFailed(number, rule, log):
                name = self._names.get(number, rule)
                self.failed[number] = name, log
                if self._progress:
                    self._progress.fail(number)
                    self._notify(f"The job {name} failed.")
            case events.JobKilled():
                self.killed = True
            case events.JobRefused():
                self.refused = True
            case events.Notice(text):
                self._notify(text)


def _read_cause(job: str, log: Path) -> tuple[str, bool] | None:
    """Return what a failed job ended with, and whether that is a mistake in its input.

    On a cluster, only the job's log has it.
    """
    try:
        text = log.read_text(encoding="utf-8", errors="replace").rstrip()
    except OSError:
        return None
    if message := re.search(r"^repdiff: .*", text, re.MULTILINE | re.DOTALL):
        return message[0], True
    if "\nTraceback " in text:
        raised = re.split(r"^ .*\n", text, flags=re.MULTILINE)[-1][:1000]
        return f"repdiff: {job} raised {raised}\nSee {log}.", False
    return None
