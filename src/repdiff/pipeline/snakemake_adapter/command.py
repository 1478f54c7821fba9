"""Snakemake's command line, with repdiff's Snakefile, profiles and default number of cores."""

import io
import os
import re
import sys
from argparse import ArgumentError, ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path

from snakemake.cli import args_to_api, get_argument_parser, get_profile_dir, parse_args
from snakemake.exceptions import CliException, WorkflowError
from snakemake.settings.enums import Quietness
from snakemake.utils import available_cpu_count
from snakemake_interface_common.exceptions import InvalidPluginException

from repdiff.errors import InputError, suggest
from repdiff.pipeline.locations import workflow_folder

# Each job loads its own torch, and a large machine is usually shared.
MOST_DEFAULT_CORES = 8
# With these options, no job has finished by the time that Snakemake returns.
_WITHOUT_WAITING = ("dryrun", "touch", "immediate_submit")
_ABOUT_THE_LOG = ("verbose", "printshellcmds", "logger", "debug")


class SnakemakeCommand:
    """The arguments of `repdiff run`, as Snakemake reads them together with its profiles.

    Attributes:
        folder: where the run takes place.
        config_files, overrides: what `--configfile` and `--config` give.
        targets: the rules and files that were asked for.
        waits_for_jobs: whether the jobs are really run, and to their end.
        asks_for_log: whether Snakemake's own log is what the user wants to see.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        with _as_input_errors():
            self._parser, options = parse_options(arguments)
        self._options = options
        self.folder = Path(options.directory or ".")
        self.config_files = [Path(file) for file in options.configfile or ()]
        self.overrides: list[str] = options.config or []
        self.targets: list[str] = options.targets or []
        self.waits_for_jobs = not any(getattr(options, name) for name in _WITHOUT_WAITING)
        # The default profile sets --quiet to just this.
        sets_quiet = options.quiet != {Quietness.REASON}
        about_log = sets_quiet or any(getattr(options, name) for name in _ABOUT_THE_LOG)
        self.asks_for_log = about_log or not self.waits_for_jobs

    def execute(self) -> bool:
        """Run Snakemake in this process, and return whether it succeeded."""
        _make_python_safe_for_the_shell(self.folder)
        with _as_input_errors():
            return args_to_api(self._options, self._parser)


def parse_options(given: Sequence[str]) -> tuple[ArgumentParser, Namespace]:
    """Return Snakemake's parser and what it read. `profiles/default` lies under all others."""
    workflow, asked = workflow_folder(), _parse_as_given(given)
    default = workflow / "profiles" / "default"
    ours = ["--snakefile", str(workflow / "Snakefile"), "--profile", str(default)]
    own = Path("profiles/default")
    if asked.workflow_profile is None and not (own.is_dir() and not own.samefile(default)):
        ours += ["--workflow-profile", "none"]
    words = [part for word in given for part in re.split("(?<=^--profile)=", word)]
    if asked.profile and "--profile" not in words:
        # From SNAKEMAKE_PROFILE, which Snakemake ignores once we have named a profile.
        words = [*(part for name in asked.profile for part in ("--profile", name)), *words]
    for position in range(1, len(words)):
        if words[position - 1] == "--profile":
            words[position] = _find_profile(words[position], default)

    try:
        with redirect_stderr(said := io.StringIO()):
            parser, options = parse_args([*ours, *words])
    finally:
        # It would name our default profile as if the user had chosen it.
        sys.stderr.write(re.sub(r"Using .* for setting default .*\n", "", said.getvalue()))
    if options.cores is None and options.jobs is None and options.executor in (None, "local"):
        options.cores = min(available_cpu_count(), MOST_DEFAULT_CORES)
    return parser, options


def _parse_as_given(given: Sequence[str]) -> Namespace:
    """Refuse a wrong option in one line, which Snakemake would answer with pages of usage."""
    parser = get_argument_parser()
    parser.exit_on_error = False
    try:
        asked, unknown = parser.parse_known_args(list(given))
    except ArgumentError as error:
        raise InputError(f"{str(error).rstrip('.')}. See `snakemake --help`.") from error
    if wrong := [word for word in unknown if word.startswith("-")]:
        raise InputError(f"Snakemake has no option {wrong[0]}. See `snakemake --help`.")
    if asked.snakefile is not None:
        raise InputError("--snakefile: repdiff runs its own. Call snakemake to run another.")
    return asked


def _find_profile(name: str, default: Path) -> str:
    """Return the user's own profile of that name if there is one, and else the package's."""
    if name == "none":
        return str(default)
    name = os.path.normpath(name)
    short = name.removeprefix("profiles/")
    for candidate in (f"profiles/{short}", name, str(default.parent / short)):
        if found := get_profile_dir(candidate):
            _require_executor(found[1])
            return candidate
    known = {folder.name for folder in (*default.parent.iterdir(), *Path().glob("profiles/*"))}
    raise InputError(f"--profile {name}: there is no such profile. {suggest(short, sorted(known))}")


def _require_executor(profile: Path) -> None:
    on_slurm = re.search(r"^executor:\s*slurm\b", profile.read_text(errors="replace"), re.MULTILINE)
    if on_slurm and find_spec("snakemake_executor_plugin_slurm") is None:
        raise InputError(
            f"{profile} submits to SLURM, and Snakemake's plugin for that is missing. Install "
            "repdiff with its extra `slurm`, or `pip install snakemake-executor-plugin-slurm`."
        )


def _make_python_safe_for_the_shell(folder: Path) -> None:
    """Find a path to Python that needs no quotes, since Snakemake gives it none in commands."""
    for python in (sys.executable, os.path.relpath(sys.executable, folder.resolve())):
        if not re.search(r"[^\w@%+=:,./~-]", python):
            sys.executable = python
            return
    raise InputError(
        f"Snakemake cannot start jobs with {sys.executable}, as it does not quote that path. "
        "Install repdiff in an environment whose path has no spaces, quotes or brackets."
    )


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (CliException, InvalidPluginException, WorkflowError) as error:
        raise InputError(str(error)) from error
