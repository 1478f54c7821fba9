"""Learning from Snakemake's log what a run does, and showing that in the log's place."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from repdiff.cli.display import Display
from repdiff.pipeline.locations import workflow_folder
from repdiff.pipeline.plan.launch import RUN_FILE
from repdiff.pipeline.plan.rule_inputs import Submitted
from repdiff.pipeline.run_progress import RunProgress

_STOPPING = "Terminating processes on user request"
_SLOW = re.compile(r"Creating conda environment")
_KILLED = re.compile(r"SIGKILL|status 137\.")
# What follows any failed job, and says no more than that.
_AFTERMATH = re.compile(
    r"returned non-zero exit status|died with <Signals|At least one job did not complete"
    r"|Exiting because a job|^Removing output files|^Complete log|Trying to restart job"
)


class Watcher:
    """A filter on Snakemake's log. With `replacing`, a run's log goes only to its file."""

    def __init__(self, replacing: bool, stack: ExitStack) -> None:
        self.executed = self.mistaken = self.killed = self._stopping = False
        self.log: Path | None = None
        self._replacing, self._stack = replacing, stack
        self._display: Display | None = None
        self._names: dict[int, str] = {}
        self._failed: dict[int, Path] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        event, text = getattr(record, "event", None), record.getMessage()
        self.executed |= event == LogEvent.RUN_INFO or text == NOTHING_TO_BE_DONE_MSG
        self._stopping |= text.startswith(_STOPPING)
        # The jobs that end after that were stopped, and nothing is wrong with them.
        if not self._stopping:
            self.killed |= event == LogEvent.ERROR and bool(_KILLED.search(text))
            self._follow(event, vars(record))
        # The job has said what is wrong. Where Snakemake was at that moment helps nobody.
        if event == LogEvent.ERROR and "returned non-zero exit status 2." in text:
            self.mistaken = True
            return False
        if self.log is None:
            return not (self._replacing and text.startswith("Assuming unrestricted"))
        if text == NOTHING_TO_BE_DONE_MSG:
            print("Nothing to be done.", file=sys.stderr)
        elif _SLOW.match(text) or (
            record.levelno >= logging.WARNING
            and event in (None, LogEvent.ERROR)
            and not _AFTERMATH.search(text)
        ):
            print(text, file=sys.stderr)
        return True

    def causes(self) -> Iterator[tuple[str, bool]]:
        """What each failed job ended with, and whether that is a mistake that a user can mend.

        On a cluster, only their logs have it.
        """
        for number, log in self._failed.items():
            with suppress(OSError):
                text = log.read_text(encoding="utf-8", errors="replace").rstrip()
                if said := re.search(r"^repdiff: .*", text, re.MULTILINE | re.DOTALL):
                    yield said[0], True
                elif "\nTraceback " in text:
                    raised = re.split(r"^ .*\n", text, flags=re.MULTILINE)[-1][:1000]
                    yield f"repdiff: {self._names[number]} raised {raised}\nSee {log}.", False

    def _follow(self, event: LogEvent | None, facts: dict[str, Any]) -> None:
        if event == LogEvent.WORKFLOW_STARTED and self._replacing:
            handlers = {handler.name: handler for handler in logger.handlers}
            if isinstance(file := handlers.get("DefaultLogFileHandler"), logging.FileHandler):
                self.log = Path(file.baseFilename)
                handlers["DefaultStreamHandler"].addFilter(lambda _record: False)
        elif event == LogEvent.RUN_INFO and self.log and not self._display:
            self._begin(self.log, facts["stats"])
        elif event == LogEvent.JOB_INFO:
            entry = dict(facts["wildcards"]).get("entry", "")
            self._names[facts["jobid"]] = f"{facts['rule_name']} {entry.rpartition('-')[0]}".strip()
            if display := self._display:
                with display.lock:
                    display.tally.start(facts["jobid"], facts["rule_name"], entry, display.now)
        elif event == LogEvent.JOB_FINISHED:
            self._failed.pop(facts["job_id"], None)
            if display := self._display:
                with display.lock:
                    display.tally.finish(facts["job_id"], display.now)
        elif event == LogEvent.JOB_ERROR and facts["log"]:
            # The rule's own log comes first, and a cluster's after it.
            self._failed[facts["jobid"]] = Path(facts["log"][0]).absolute()
            name = self._names.setdefault(facts["jobid"], facts["rule_name"])
            if display := self._display:
                with display.lock:
                    display.tally.fail(facts["jobid"])
                print(f"The job {name} failed.", file=sys.stderr)

    def _begin(self, log: Path, stats: dict[str, int]) -> None:
        plan = Submitted(Path(os.environ[RUN_FILE]), workflow_folder() / "scripts")
        tally = RunProgress(
            plan, {rule: n for rule, n in stats.items() if rule != "total"}, plan.making()
        )
        count = sum(total for _, total in tally.stages().values())
        print(
            f"Experiment {plan.config.name}: {count:,} job{'s' * (count != 1)} to run. "
            f"Ctrl-C stops it, and keeps what is finished.\nLog: {os.path.relpath(log)}\n",
            file=sys.stderr,
        )
        self._display = Display(tally)
        self._stack.enter_context(self._display.shown(log))
