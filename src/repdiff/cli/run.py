"""`repdiff run`: the workflow that the package carries, in the current folder."""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, TextIO

import typer

from repdiff.cli.terminal import printable
from repdiff.progress import BarRow, format_duration, stacked_bars

if TYPE_CHECKING:
    from repdiff.pipeline.plan.experiment import Plan
    from repdiff.pipeline.run_progress import RunProgress
    from repdiff.pipeline.runner import RunOutcome

SHOW_LOG = "--show-log"
_MOST_CAUSES, _MOST_NAMED_JOBS = 5, 4
# Without a terminal, lines come at a tenth of the time so far, within these seconds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10, 600


def run(context: typer.Context) -> None:
    """Run the experiment in ./config.yaml.

    Only what is missing or stale is done. --show-log shows Snakemake's log in place of the
    progress. Every other option goes to Snakemake; `snakemake --help` lists them. Without --cores,
    it uses the machine's cores, up to 8.

    \b
    Examples:
      repdiff run --cores 2
      repdiff run --dry-run
      repdiff run --configfile other.yaml --config seeds=5
      repdiff run --resources gpu=4
      repdiff run --profile slurm
    """
    from repdiff.pipeline.plan.config_files import plan_of
    from repdiff.pipeline.runner import run_workflow

    arguments = [word for word in context.args if word != SHOW_LOG]
    outcome = run_workflow(arguments, None if SHOW_LOG in context.args else _show_progress, _notify)
    if not outcome.succeeded:
        _print_failure(outcome)
        raise typer.Exit(2 if outcome.refused else 1)
    if outcome.ran:
        with chdir(outcome.folder):
            print(_describe_results(plan_of(outcome.settings), outcome.targets))


def _notify(text: str) -> None:
    print(text, file=sys.stderr)


# While the jobs run.


@contextmanager
def _show_progress(progress: "RunProgress", log: Path) -> Iterator[None]:
    """Show bars on a terminal, or else a line now and then. What jobs print goes to `log`."""
    count = sum(total for _, total in progress.count_stages().values())
    _notify(
        f"Experiment {progress.experiment}: {count:,} job{'s' * (count != 1)} to run. "
        f"Ctrl-C stops it, and keeps what is finished.\nLog: {os.path.relpath(log)}\n"
    )
    with _redirect_jobs(log) as screen, redirect_stderr(screen), stacked_bars(screen) as draw:
        update = partial(_draw_bars, draw, progress) if draw else _ProgressLines(progress).update
        with _update_until_exit(update):
            yield


@contextmanager
def _redirect_jobs(log: Path) -> Iterator[TextIO]:
    """Point this process's two outputs, which jobs inherit, at `log`. Yield the old stderr."""
    sys.stdout.flush()
    sys.stderr.flush()
    before = {number: os.dup(number) for number in (1, 2)}
    try:
        with log.open("ab") as file:
            for number in before:
                os.dup2(file.fileno(), number)
        with open(before[2], "w", 1, errors="backslashreplace", closefd=False) as screen:
            yield screen
    finally:
        for number, saved in before.items():
            os.dup2(saved, number)
            os.close(saved)


@contextmanager
def _update_until_exit(update: Callable[[bool], None]) -> Iterator[None]:
    """Call `update` twice a second from another thread, and tell it which call is the last."""
    ended = threading.Event()

    def repeat() -> None:
        # A terminal that is gone must not end the run.
        with suppress(OSError):
            while not ended.wait(0.5):
                update(False)
            update(True)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _draw_bars(
    draw: Callable[[Sequence[BarRow], str], None], progress: "RunProgress", last: bool
) -> None:
    running = [] if last else progress.list_running()
    rows = [
        BarRow(stage, done, total, _name_a_few([name for own, name in running if own == stage]))
        for stage, (done, total) in progress.count_stages().items()
    ]
    time_left = "" if last else _describe_time_left(progress)
    draw(rows, f"{format_duration(progress.elapsed)} so far{time_left}.")


class _ProgressLines:
    """It prints a line for each stage that is complete, and now and then one for the whole run."""

    def __init__(self, progress: "RunProgress") -> None:
        self._progress, self._last_summary = progress, 0.0
        self._complete: set[str] = set()

    def update(self, last: bool) -> None:
        progress = self._progress
        stages, now = progress.count_stages(), progress.elapsed
        for stage, (done, total) in stages.items():
            if done == total and stage not in self._complete:
                self._complete.add(stage)
                _notify(f"[{format_duration(now)}] {stage}: {total:,} of {total:,} done.")
        pause = min(max(now / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if not last and now - self._last_summary >= pause:
            self._last_summary = now
            done, total = map(sum, zip(*stages.values(), strict=True))
            names = [f"{stage.lower()}: {name}" for stage, name in progress.list_running()]
            running = f" Running {'; '.join(_name_a_few(names))}." if names else ""
            summary = f"{done:,} of {total:,} jobs done{_describe_time_left(progress)}.{running}"
            _notify(f"[{format_duration(now)}] {summary}")


def _describe_time_left(progress: "RunProgress") -> str:
    seconds, untimed = progress.estimate_time_left()
    if seconds < 1:
        return ""
    more = f", plus {untimed:,} job{'s' * (untimed > 1)} not yet timed" if untimed else ""
    return f", about {format_duration(seconds)} left{more}"


def _name_a_few(names: list[str]) -> list[str]:
    named = [printable(name) for name in names[:_MOST_NAMED_JOBS]]
    return named if len(named) == len(names) else [*named, f"and {len(names) - len(named)} more"]


# Once they have ended.


def _print_failure(outcome: "RunOutcome") -> None:
    for cause in outcome.causes[:_MOST_CAUSES]:
        _notify(f"\n{cause}")
    if len(outcome.causes) > _MOST_CAUSES:
        _notify(f"\nrepdiff: {len(outcome.causes) - _MOST_CAUSES} more are in the log.")
    if outcome.killed:
        _notify("\nrepdiff: a job was killed. If memory ran out, lower --cores.")


def _describe_results(plan: "Plan", targets: Sequence[str]) -> str:
    """Give the first study's table and all findings, unless the run stopped short of them."""
    from repdiff.pipeline.plan.states import last_run, why_not_current
    from repdiff.report.manifest import FINDINGS

    results, study = plan.results, plan.config.studies[0]
    if targets and set(targets) <= set(plan.studies):
        results, study = results / "studies" / min(targets), min(targets)
    if results != plan.results and not (results / "report.html").exists():
        return f"\n{results} is not finished."
    if results == plan.results and (why := why_not_current(plan)):
        return f"\n{plan.results} is NOT current: {why}. `repdiff status` says what is left."
    lines = ["", *_fit_table(results / "tables" / f"{study}.md"), ""]
    if findings := (results / FINDINGS).read_text(encoding="utf-8").splitlines():
        lines.append(
            "Findings, with 95 % intervals over seeds. Each table names its scale and data."
        )
        lines += [*(_wrap(printable(f"- {text}"), "  ") for text in findings), ""]
    if count := len(last_run(results).get("warnings", ())):
        lines.append(f"The report lists {count} warning{'s' * (count > 1)} about these numbers.")
    lines.append(f"Tables and figures: {results.resolve()}")
    if (report := results / "report.html").is_file():
        lines.append(f"Report: {report.resolve()}")
    return "\n".join(lines)


def _fit_table(table: Path) -> list[str]:
    """Return a table and its captions, or only its path if a terminal would break its rows."""
    rows, *captions = table.read_text(encoding="utf-8").rstrip().split("\n\n")
    if not sys.stdout.isatty():
        return ["\n\n".join([rows, *captions])]
    if len(rows.partition("\n")[0]) > shutil.get_terminal_size().columns:
        return [_wrap(f"The first table is too wide for this terminal. It is in {table}.")]
    return ["\n\n".join([rows, *map(_wrap, captions)])]


def _wrap(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return fill(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
