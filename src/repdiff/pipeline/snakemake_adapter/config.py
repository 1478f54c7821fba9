"""Config files and `--config`, read and merged by the code that does so for the Snakefile."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from snakemake.cli import parse_config
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError
from snakemake.utils import update_config

from repdiff.errors import InputError
from repdiff.settings import read_yaml, refuse_repeated_keys


def merge_config(files: Sequence[Path], overrides: Sequence[str]) -> dict[str, Any]:
    """Merge the files in order, and then the `KEY=VALUE` overrides. Sections merge deeply."""
    settings: dict[str, Any] = {}
    for file in files:
        update_config(settings, _read(file))
    try:
        update_config(settings, parse_config(overrides))
    except ValueError as error:
        given = " ".join(overrides)
        raise InputError(f"--config {given}: write each as KEY=VALUE, such as seeds=3.") from error
    return settings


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
