"""What commands share of their flags."""

from pathlib import Path
from typing import Annotated, Any

import typer


def flag(metavar: str | None, help: str, *names: str) -> Any:
    """Declare an option, which is named after its parameter unless `names` are given."""
    return typer.Option(*names, metavar=metavar, help=help)


ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option("--configfile", metavar="FILE", help="In place of ./config.yaml."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="A setting on top of it. Can be repeated."),
]
