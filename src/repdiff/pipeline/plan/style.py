"""A style as a user gives it, in a file of its own or within a configuration."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from repdiff.pipeline.studies.registry import STUDIES
from repdiff.report.settings import Selection, Style
from repdiff.settings import read_yaml, refuse_repeated_keys


class KnownStyle(Style):
    """One that selects only from studies that exist."""

    show: dict[Literal[*STUDIES], Selection] = Field(  # type: ignore[valid-type]
        default={}, description=Style.model_fields["show"].description
    )


def read_style(file: Path) -> Style:
    """A file of style settings, or a whole configuration with a `style` section."""
    given = read_yaml(file)
    refuse_repeated_keys(file)
    return KnownStyle.checked(
        given.get("style", given) if isinstance(given, dict) else given, where=str(file)
    )
