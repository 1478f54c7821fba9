"""The configuration that a command is given, merged as Snakemake merges it for the Snakefile."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from snakemake.cli import parse_config
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError
from snakemake.utils import update_config

from repdiff.errors import InputError
from repdiff.pipeline.locations import CONFIG, workflow_folder
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.settings import read_yaml, refuse_repeated_keys


def read_settings(
    files: Sequence[Path] | None, overrides: Sequence[str] | None, folder: Path = Path()
) -> dict[str, Any]:
    """`--configfile`, or else the `folder`'s config.yaml, and then `--config` on top."""
    if not files and not (folder / CONFIG).exists():
        raise InputError(
            f"There is no {CONFIG} in {folder.resolve()}. Start an experiment with "
            "`repdiff init DIR`, or name its file with --configfile."
        )
    settings: dict[str, Any] = {}
    for file in files or [folder / CONFIG]:
        update_config(settings, _read(Path(file)))
    return overridden(settings, overrides)


def overridden(settings: dict[str, Any], overrides: Sequence[str] | None) -> dict[str, Any]:
    try:
        update_config(settings, parse_config(overrides))
    except ValueError as error:
        given = " ".join(overrides or ())
        raise InputError(f"--config {given}: write each as KEY=VALUE, such as seeds=3.") from error
    return settings


def plan_of(settings: dict[str, Any]) -> Plan:
    """The jobs that a run in the current folder would need."""
    return Plan(resolve(settings), workflow_folder() / "scripts")


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise InputError(f"--configfile {file}: there is no such file. Check the path.")
    try:
        settings = load_configfile(file)
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from error
    except WorkflowError as error:
        read_yaml(file)  # Snakemake says only that the file is invalid. The parser knows where.
        raise InputError(f"{file} has no settings. Write lines such as `seeds: 3`.") from error
    refuse_repeated_keys(file)
    return settings
