"""`repdiff init`: a folder with a configuration to edit."""

import os
import re
import shlex
import textwrap
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from repdiff.atomic import write_text
from repdiff.errors import InputError
from repdiff.overwriting import check_folder

CLUSTER_PROFILE = Path("profiles/slurm")


class Preset(StrEnum):
    demo = "demo"
    cpu = "cpu"
    recipes = "recipes"
    paper = "paper"


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it is not there.")],
    preset: Annotated[
        Preset,
        typer.Option(
            help="demo: minutes, no download. cpu, recipes: real images, hours. paper: GPUs."
        ),
    ] = Preset.demo,
) -> None:
    """Start an experiment in a folder.

    It writes a commented config.yaml and a SLURM profile to edit, and overwrites nothing.

    \b
    Examples:
      repdiff init first && cd first && repdiff run
      repdiff init real --preset cpu
    """
    from repdiff.pipeline.locations import CONFIG, workflow_folder

    config = folder / CONFIG
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the experiment.")
    check_folder(folder)
    if config.exists() or config.is_symlink():
        raise InputError(f"{config} is already there. Edit it, or name another folder.")
    workflow = workflow_folder()
    source = workflow / (CONFIG if preset is Preset.demo else f"presets/{preset}.yaml")
    text = source.read_text(encoding="utf-8")
    text += _describe_other_keys(text)

    if not os.path.lexists(folder / CLUSTER_PROFILE):
        for file in (workflow / CLUSTER_PROFILE).glob("*.yaml"):
            write_text(folder / CLUSTER_PROFILE / file.name, file.read_text(encoding="utf-8"))
    write_text(config, text)
    print(f"Wrote {config}, the {preset} experiment. Edit it if you like, and then:\n")
    print(f"    cd {shlex.quote(str(folder))} && repdiff run\n")
    print(f"On a cluster, set partition and account in {folder / CLUSTER_PROFILE / CONFIG},")
    print("and add --profile slurm.")


def _describe_other_keys(preset: str) -> str:
    """Write as comments the top-level keys that the preset leaves out, with their defaults."""
    import yaml

    from repdiff.pipeline.plan.config import Config

    given = yaml.safe_load(preset)
    lines = [
        "",
        "# More keys, with their defaults. docs/configuration.md has those of each section.",
    ]
    for key, field in Config.model_fields.items():
        if key not in given:
            default = field.get_default(call_default_factory=True)
            plain = default is None or isinstance(default, str | int | float | list)
            about = re.sub(r"\[(.*?)\]\((.*?)(#.*?)?\)", r"\1 (docs/\2)", field.description or "")
            lines += [
                "",
                *(f"# {line}" for line in textwrap.wrap(about, 98, break_on_hyphens=False)),
                f"#{yaml.safe_dump({key: default if plain else {}}).rstrip()}".replace("\n", "\n#"),
            ]
    return "\n".join([*lines, ""])
