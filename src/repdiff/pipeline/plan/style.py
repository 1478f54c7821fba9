"""A style as a user gives it, in a file of its own or within a configuration."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from repdiff.pipeline.studies.registry import STUDIES
from repdiff.report.settings import Selection, Style
from repdiff.settings import explain, read_yaml, refuse_repeated_keys


class KnownStyle(Style):
    """One that selects only from studies that exist."""

    show: dict[Literal[*STUDIES], Selection] = Field(  # type: ignore[valid-type]
        default={}, description=Style.model_fields["show"].description
    )


def checked_style(given: Any, where: str) -> Style:
    try:
        return KnownStyle.model_validate(given)
    except ValidationError as error:
        raise explain(error, f"{where}: ") from None


def read_style(file: Path) -> Style:
    """A file of style settings, or a whole configuration with a `style` section."""
    given = read_yaml(file)
    refuse_repeated_keys(file)
    return checked_style(
        given.get("style", given) if isinstance(given, dict) else given, where=str(file)
    )
