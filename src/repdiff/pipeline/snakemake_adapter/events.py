"""What a run does, as events that are read from Snakemake's log."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent


@dataclass(frozen=True)
class LogHidden:
    """From here on, Snakemake's log goes only to `file`."""

    file: Path


@dataclass(frozen=True)
class JobsCounted:
    """The graph is built, and `counts` has the number of jobs that each rule will run."""

    counts: Mapping[str, int]


@dataclass(frozen=True)
class NothingToDo:
    """The graph is built, and no job has to run."""


@dataclass(frozen=True)
class JobStarted:
    """A job was started or submitted. Later events name it by its `number`."""

    number: int
    rule: str
    wildcards: Mapping[str, str]


@dataclass(frozen=True)
class JobFinished:
    """A job has succeeded, perhaps after attempts that failed."""

    number: int


@dataclass(frozen=True)
class JobFailed:
    """An attempt at a job has failed. `log` is the one that its rule declares."""

    number: int
    rule: str
    log: Path


@dataclass(frozen=True)
class JobKilled:
    """The process of a job ended by SIGKILL, as it does when memory runs out."""


@dataclass(frozen=True)
class JobRefused:
    """The process of a job exited with 2, having said what is wrong with its input."""


@dataclass(frozen=True)
class Notice:
    """A line of the hidden log that the user should see all the same."""

    text: str


Event = (
    LogHidden
    | JobsCounted
    | NothingToDo
    | JobStarted
    | JobFinished
    | JobFailed
    | JobKilled
    | JobRefused
    | Notice
)

_STOPPING = "Terminating processes on user request"
_REFUSED = "returned non-zero exit status 2."
_KILLED = re.compile(r"SIGKILL|status 137\.")
_SLOW_STEP = "Creating conda environment"
# The one line that Snakemake logs before it opens its log file.
_PREAMBLE = "Assuming unrestricted"
# What follows any failed job, and says no more than that.
_AFTER_ANY_FAILURE = re.compile(
    r"returned non-zero exit status|died with <Signals|At least one job did not complete"
    r"|Exiting because a job|^Removing output files|^Complete log|Trying to restart job"
)


@contextmanager
def listen(on_event: Callable[[Event], None], hide_log: bool) -> Iterator[None]:
    """Report the events of a run in this process, from whichever thread logs them.

    With `hide_log`, the run's log goes only to its file, and not to the terminal.
    """
    reader = _LogReader(on_event, hide_log)
    logger.addFilter(reader)
    try:
        yield
    finally:
        logger.removeFilter(reader)


class _LogReader:
    """A filter on Snakemake's logger, which sees each record before any handler does."""

    def __init__(self, on_event: Callable[[Event], None], hide_log: bool) -> None:
        self._on_event, self._hide_log = on_event, hide_log
        self._hidden = self._stopping = False

    def filter(self, record: logging.LogRecord) -> bool:
        """Report what the record says, and return whether it is still to be logged."""
        kind, text = getattr(record, "event", None), record.getMessage()
        self._stopping |= text.startswith(_STOPPING)
        if kind == LogEvent.WORKFLOW_STARTED and self._hide_log:
            self._hide()
        # The jobs that end after a stop did not fail, and nothing is wrong with them.
        if not self._stopping and (event := _read_event(kind, text, vars(record))):
            self._on_event(event)
        if kind == LogEvent.ERROR and _REFUSED in text:
            # The job has said what is wrong. Where Snakemake was at that moment helps nobody.
            self._on_event(JobRefused())
            return False
        if not self._hidden:
            return not (self._hide_log and text.startswith(_PREAMBLE))
        if text == NOTHING_TO_BE_DONE_MSG:
            self._on_event(Notice("Nothing to be done."))
        elif text.startswith(_SLOW_STEP) or _is_unexplained_warning(record.levelno, kind, text):
            self._on_event(Notice(text))
        return True

    def _hide(self) -> None:
        handlers = {handler.name: handler for handler in logger.handlers}
        if isinstance(file := handlers.get("DefaultLogFileHandler"), logging.FileHandler):
            handlers["DefaultStreamHandler"].addFilter(lambda _record: False)
            self._hidden = True
            self._on_event(LogHidden(Path(file.baseFilename)))


def _read_event(kind: LogEvent | None, text: str, fields: Mapping[str, Any]) -> Event | None:
    match kind:
        case LogEvent.RUN_INFO:
            return JobsCounted({rule: n for rule, n in fields["stats"].items() if rule != "total"})
        case LogEvent.JOB_INFO:
            return JobStarted(fields["jobid"], fields["rule_name"], dict(fields["wildcards"]))
        case LogEvent.JOB_FINISHED:
            return JobFinished(fields["job_id"])
        case LogEvent.JOB_ERROR if fields["log"]:
            # The rule's own log comes first, and a cluster's after it.
            log = Path(fields["log"][0]).absolute()
            return JobFailed(fields["jobid"], fields["rule_name"], log)
        case LogEvent.ERROR if _KILLED.search(text):
            return JobKilled()
    return NothingToDo() if text == NOTHING_TO_BE_DONE_MSG else None


def _is_unexplained_warning(level: int, kind: LogEvent | None, text: str) -> bool:
    """Whether this is a warning or an error that no other event stands for."""
    plain = kind in (None, LogEvent.ERROR)
    return level >= logging.WARNING and plain and not _AFTER_ANY_FAILURE.search(text)
