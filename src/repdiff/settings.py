"""What all sections of the configuration share: strictness, kinds of value, and error messages."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    model_validator,
)

from repdiff.errors import InputError, suggest

Item = TypeVar("Item")
# The context of a dump that is published or hashed, and so must not say where files lie.
PORTABLE = {"portable": True}


class Section(BaseModel):
    """A section of the configuration, which refuses unknown keys.

    Text is coerced to numbers, since YAML reads `1e-3` as text, and so does Snakemake's `--config`.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        if not isinstance(given := refuse_unknown_keys(given, cls.model_fields), Mapping):
            return given
        headings = [key for key, field in cls.model_fields.items() if field.default == {}]
        return {k: {} if v is None and k in headings else v for k, v in given.items()}


def refuse_unknown_keys(given: Any, known: Collection[str]) -> Any:
    """Check a section's keys. A heading with nothing under it is an empty section."""
    for key in given if isinstance(given, Mapping) else ():
        if key not in known:
            raise ValueError(f"unknown key {key!r}. {suggest(key, known)}")
    return {} if given is None else given


def require(names: Iterable[str], known: Collection[str], what: str, where: str = "") -> None:
    """Refuse any of `names` that is not `known`, and suggest the nearest one that is."""
    for name in names:
        if name not in known:
            raise InputError(f"{where}there is no {what} {name!r}. {suggest(name, known)}")


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"a number is needed, not {str(value).lower()}.")
    return value


def _none_from_text(value: Any) -> Any:
    return None if value in ("null", "None") else value


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(
            f"{name!r} becomes part of file names. Use at most 64 letters, digits, '_', '.' or "
            "'-', and start with a letter or digit."
        )
    return name


def _local_path(path: str) -> str:
    if not path.strip() or "{" in path or "}" in path:
        raise ValueError("give a path that is not empty and has no braces, which Snakemake reads.")
    return Path(path).expanduser().as_posix()


def _dumped_path(path: str, info: SerializationInfo) -> str:
    return Path(path).name if info.context == PORTABLE else path


def number_from_text(value: Any) -> Any:
    """Turn text such as `1e-3`, which YAML does not read as a number, into a float."""
    exponent = isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d+", value)
    return float(value) if exponent else value


def _refuse_repeats(items: list[Item]) -> list[Item]:
    for position, item in enumerate(items):
        if item in items[:position]:
            raise ValueError(f"{item!r} is listed twice. List it once.")
    return items


Count = Annotated[int, BeforeValidator(_refuse_boolean)]
Number = Annotated[float, BeforeValidator(_refuse_boolean)]
RowLimit = Annotated[Annotated[Count, Field(ge=10)] | None, BeforeValidator(_none_from_text)]
Seeds = Annotated[Count, Field(ge=2, le=100)]
Name = Annotated[str, AfterValidator(_check_name)]
LocalPath = Annotated[str, AfterValidator(_local_path), PlainSerializer(_dumped_path)]
Distinct = Annotated[list[Item], AfterValidator(_refuse_repeats)]
Several = Annotated[list[Item], Field(min_length=1), AfterValidator(_refuse_repeats)]


def explain(error: ValidationError, heading: str = "Configuration: ") -> InputError:
    """Turn a validation error into an `InputError` with a line for each faulty key."""
    lines = []
    for fault in error.errors():
        key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        if fault["type"] == "value_error":
            cause = fault["msg"].removeprefix("Value error, ")
        elif fault["type"] == "missing":
            cause = "this key is needed. Add it."
        else:
            wanted = re.sub(r" or instance of \w+", "", fault["msg"])
            cause = f"{fault['input']!r} will not do. {wanted}."
        lines.append(f"{key}: {cause}" if key else cause)
    return InputError(heading + "\n  and ".join(lines))


def read_yaml(file: Path) -> Any:
    """Parse a YAML file, and name the line of a syntax error."""
    try:
        return yaml.safe_load(file.read_bytes())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise InputError(
            f"{file}, line {mark.line + 1 if mark else 1}: this is not YAML ({error.problem}). "
            "Indent with spaces, close every bracket and quote, and quote a value that has ': '."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not YAML. Save it again as plain UTF-8 text.") from None


def refuse_repeated_keys(file: Path) -> None:
    """Refuse a YAML file that sets a key twice. The parser would silently keep the last value."""
    try:
        waiting = [yaml.compose(file.read_bytes())]
    except yaml.YAMLError:
        return  # Snakemake has read the file, so it is JSON that is not YAML too.
    while waiting:
        if isinstance(node := waiting.pop(), yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if (first := lines.setdefault(str(key.value), line)) != line:
                    raise InputError(
                        f"{file}: {key.value!r} is set on line {first} and again on line {line}. "
                        "Keep one, or merge them."
                    )
                waiting.append(value)
