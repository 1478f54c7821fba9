"""The settings and the plan that a command gets from `--configfile` and `--config`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.pipeline.locations import CONFIG, workflow_folder
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.snakemake_adapter.config import merge_config


def read_settings(
    files: Sequence[Path] | None, overrides: Sequence[str] | None, folder: Path = Path()
) -> dict[str, Any]:
    """Read `files`, or else the `folder`'s config.yaml, and put the `overrides` on top."""
    if not files and not (folder / CONFIG).exists():
        raise InputError(
            f"There is no {CONFIG} in {folder.resolve()}. Start an experiment with "
            "`repdiff init DIR`, or name its file with --configfile."
        )
    return merge_config(files or [folder / CONFIG], overrides or ())


def plan_of(settings: dict[str, Any]) -> Plan:
    """Plan the jobs that a run in the current folder would need."""
    return Plan(resolve(settings), workflow_folder() / "scripts")
