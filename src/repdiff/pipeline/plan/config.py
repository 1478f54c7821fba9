"""The configuration of an experiment: the shared keys, a section for each study, and the style."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, create_model, field_validator, model_validator

from repdiff.models.config import ModelSection
from repdiff.pipeline.jobs.config import Shared
from repdiff.pipeline.studies.registry import STUDIES
from repdiff.report.settings import Selection, Style
from repdiff.settings import PORTABLE, Several, explain, read_yaml, refuse_repeated_keys, require

# Where and on what a run happens. No key and no result depends on these.
MACHINE_KEYS = {"cache_dir", "data_dir", "device", "compile", "jobs_per_gpu", "keep_models"}


def _make_section_fields(by_default: bool) -> dict[str, Any]:
    return {
        name: (study.section, Field(study.section(), description=study.description or study.title))
        for name, study in STUDIES.items()
        if study.by_default == by_default
    }


_USUAL, _OTHERS = _make_section_fields(by_default=True), _make_section_fields(by_default=False)
_MODELS: Any = Field(
    default={},
    description="Your own models and feature files, for the "
    + " and ".join(f"`{name}`" for name in (*_OTHERS, *_USUAL) if STUDIES[name].own_models)
    + " studies.",
)
_Keys: Any = create_model(
    "Keys", __base__=Shared, **_USUAL, models=(dict[str, ModelSection], _MODELS), **_OTHERS
)


class KnownStyle(Style):
    """A style that selects only from studies that exist."""

    show: dict[Literal[*STUDIES], Selection] = Field(  # type: ignore[valid-type]
        default={}, description=Style.model_fields["show"].description
    )


class Config(_Keys):
    studies: Several[str] = Field(
        default=list(_USUAL),
        description="The [studies](results.md#the-studies) to run: any of these, and "
        f"{', '.join(f'`{name}`' for name in _OTHERS)}.",
    )
    style: KnownStyle = Field(default=KnownStyle(), description="How tables and figures look.")

    @field_validator("studies")
    @classmethod
    def _known_studies(cls, studies: list[str]) -> list[str]:
        require(studies, STUDIES, "study")
        return studies

    @model_validator(mode="after")
    def _studies_fit_the_rest(self) -> Self:
        faults = []
        for name in STUDIES:
            try:
                if hasattr(section := getattr(self, name), "check"):
                    section.check(name, self)
            except ValueError as error:
                faults.append(str(error))
        if faults:
            raise ValueError("\n  and ".join(faults))
        return self

    def portable(self) -> dict[str, Any]:
        """Return every setting that says what is computed, as JSON."""
        return self.model_dump(mode="json", exclude={*MACHINE_KEYS, "style"}, context=PORTABLE)


def resolve(given: Mapping[str, Any]) -> Config:
    """Check a configuration and fill in its defaults, or raise `InputError`."""
    try:
        return Config.model_validate(given)
    except ValidationError as error:
        raise explain(error) from None


def read_style(file: Path) -> Style:
    """Read a file of style settings, or a whole configuration with a `style` section."""
    given = read_yaml(file)
    refuse_repeated_keys(file)
    return KnownStyle.checked(
        given.get("style", given) if isinstance(given, dict) else given, where=str(file)
    )
