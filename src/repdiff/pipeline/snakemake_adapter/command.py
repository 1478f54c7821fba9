"""From the options of `repdiff run` to Snakemake's: the Snakefile, the profiles and the cores."""

import io
import os
import re
import sys
from argparse import ArgumentError, ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr
from importlib.util import find_spec
from pathlib import Path

from snakemake.cli import get_argument_parser, get_profile_dir, parse_args
from snakemake.utils import available_cpu_count

from repdiff.errors import InputError, suggest
from repdiff.pipeline.locations import workflow_folder

# Each job loads its own torch, and a large machine is usually shared.
MOST_DEFAULT_CORES = 8


def parse_options(given: Sequence[str]) -> tuple[ArgumentParser, Namespace]:
    """Snakemake's parser and what it read. `profiles/default` lies under all other profiles."""
    workflow, asked = workflow_folder(), _checked(given)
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
            words[position] = _profile(words[position], default)

    try:
        with redirect_stderr(said := io.StringIO()):
            parser, options = parse_args([*ours, *words])
    finally:
        # It would name our default profile as if the user had chosen it.
        sys.stderr.write(re.sub(r"Using .* for setting default .*\n", "", said.getvalue()))
    if options.cores is None and options.jobs is None and options.executor in (None, "local"):
        options.cores = min(available_cpu_count(), MOST_DEFAULT_CORES)
    return parser, options


def _checked(given: Sequence[str]) -> Namespace:
    """Snakemake would answer a wrong option with pages of usage."""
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


def _profile(name: str, default: Path) -> str:
    """The user's own profile of that name if there is one, and else the package's."""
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
