"""Running Snakemake for `repdiff run`, and saying how it ended."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from pathlib import Path
from textwrap import fill

from snakemake.cli import args_to_api
from snakemake.exceptions import CliException, WorkflowError
from snakemake.logging import logger
from snakemake.settings.enums import Quietness
from snakemake_interface_common.exceptions import InvalidPluginException

from repdiff.cli.terminal import printable
from repdiff.cli.watching import Watcher
from repdiff.errors import InputError
from repdiff.pipeline.plan.claim import require_writable
from repdiff.pipeline.plan.config_files import plan_of, read_settings
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.states import last_run, why_not_current
from repdiff.pipeline.snakemake_adapter.command import parse_options
from repdiff.report.manifest import FINDINGS

SHOW_LOG = "--show-log"
_MOST_CAUSES = 5
# With these, a run is not the point, or Snakemake's own words are.
_OWN_WORDS = ("dryrun", "touch", "immediate_submit", "verbose", "printshellcmds", "logger", "debug")


def launch(given: Sequence[str]) -> int:
    """Run the workflow. The exit status is 2 after a user's mistake, and 1 after other failures."""
    try:
        parser, options = parse_options([word for word in given if word != SHOW_LOG])
        folder = Path(options.directory or ".")
        settings = read_settings(options.configfile, options.config, folder)
        require_writable([folder / ".snakemake"])
        _make_python_safe_for_the_shell(folder)
        with ExitStack() as stack:
            quiet = options.quiet != {Quietness.REASON}
            as_it_is = SHOW_LOG in given or quiet or any(getattr(options, o) for o in _OWN_WORDS)
            logger.addFilter(watcher := Watcher(not as_it_is, stack))
            stack.callback(logger.removeFilter, watcher)
            succeeded = args_to_api(options, parser)
    except (CliException, InvalidPluginException, WorkflowError) as error:
        raise InputError(str(error)) from error

    if not succeeded:
        causes = dict(watcher.causes())
        for cause in list(causes)[:_MOST_CAUSES]:
            print(f"\n{cause}", file=sys.stderr)
        if len(causes) > _MOST_CAUSES:
            print(f"\nrepdiff: {len(causes) - _MOST_CAUSES} more are in the log.", file=sys.stderr)
        if watcher.killed:
            print("\nrepdiff: a job was killed. If memory ran out, lower --cores.", file=sys.stderr)
        return 2 if any(causes.values()) or watcher.mistaken else 1
    if watcher.executed and not (options.dryrun or options.touch or options.immediate_submit):
        with chdir(folder):
            print(_ending(plan_of(settings), options.targets))
    return 0


def _make_python_safe_for_the_shell(folder: Path) -> None:
    """Snakemake puts Python's path into each job's shell command without quotes."""
    for python in (sys.executable, os.path.relpath(sys.executable, folder.resolve())):
        if not re.search(r"[^\w@%+=:,./~-]", python):
            sys.executable = python
            return
    raise InputError(
        f"Snakemake cannot start jobs with {sys.executable}, as it does not quote that path. "
        "Install repdiff in an environment whose path has no spaces, quotes or brackets."
    )


def _ending(plan: Plan, targets: Sequence[str]) -> str:
    """The first study's table and all findings, unless the run was told to stop short of them."""
    results, study = plan.results, plan.config.studies[0]
    if targets and set(targets) <= set(plan.studies):
        results, study = results / "studies" / min(targets), min(targets)
    if results != plan.results and not (results / "report.html").exists():
        return f"\n{results} is not finished."
    if results == plan.results and (why := why_not_current(plan)):
        return f"\n{plan.results} is NOT current: {why}. `repdiff status` says what is left."
    lines = ["", *_fitted(results / "tables" / f"{study}.md"), ""]
    if findings := (results / FINDINGS).read_text(encoding="utf-8").splitlines():
        lines.append(
            "Findings, with 95 % intervals over seeds. Each table names its scale and data."
        )
        lines += [*(_wrapped(printable(f"- {text}"), "  ") for text in findings), ""]
    if count := len(last_run(results).get("warnings", ())):
        lines.append(f"The report lists {count} warning{'s' * (count > 1)} about these numbers.")
    lines.append(f"Tables and figures: {results.resolve()}")
    if (report := results / "report.html").is_file():
        lines.append(f"Report: {report.resolve()}")
    return "\n".join(lines)


def _fitted(table: Path) -> list[str]:
    """A table and its captions. Rows that a terminal would break are only pointed to."""
    rows, *captions = table.read_text(encoding="utf-8").rstrip().split("\n\n")
    if not sys.stdout.isatty():
        return ["\n\n".join([rows, *captions])]
    if len(rows.partition("\n")[0]) > shutil.get_terminal_size().columns:
        return [_wrapped(f"The first table is too wide for this terminal. It is in {table}.")]
    return ["\n\n".join([rows, *map(_wrapped, captions)])]


def _wrapped(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return fill(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
