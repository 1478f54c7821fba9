"""The reference of all keys, written from the configuration's model.

    python tools/key_reference.py docs/configuration.md

replaces what follows the page's `MARK`.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from repdiff.atomic import write_text
from repdiff.pipeline.plan.config import Config

MARK = "<!-- All below is written by: python tools/key_reference.py docs/configuration.md -->"


def keys(model: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every key with its field, each section before its own keys."""
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key, field
        for section, below in _sections(field.annotation):
            yield from keys(section, f"{key}{below}.")


def regenerated(page: str) -> str:
    """The page with its reference up to date: a table of plain keys, and one for each section."""
    tables: dict[str, list[str]] = {"": []}
    headings = {"": "## Top-level keys"}
    for key, field in keys():
        top = key.partition(".")[0]
        if key == top and any(_sections(field.annotation)):
            headings[top], tables[top] = f"## `{top}`\n\n{_meaning(field)}", []
        else:
            row = (f"`{key}`", _default(field), _meaning(field))
            cells = " | ".join(cell.replace("|", r"\|") for cell in row)
            tables[top if top in tables else ""].append(f"| {cells} |")
    parts = [
        "\n".join([headings[top], "", "| key | default | meaning |", "|---|---|---|", *rows])
        for top, rows in tables.items()
    ]
    return "\n\n".join([page.partition(MARK)[0] + MARK, *parts]) + "\n"


def _sections(annotation: Any, below: str = "") -> Iterator[tuple[type[BaseModel], str]]:
    """The models that a type holds, and what stands between their keys and the field's."""
    origin = get_origin(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, below
    step = {dict: ".<name>", list: "[]"}.get(origin, "")
    for argument in get_args(annotation):
        yield from _sections(argument, below + step)


def _meaning(field: FieldInfo) -> str:
    return " ".join((field.description or "").split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "needed"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel) or default in ("", {}):
        return ""
    return f"`{_yaml(to_jsonable_python(default))}`"


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, float):
        in_255ths = len(repr(value)) > 12 and round(value * 255) / 255 == value
        return f"{round(value * 255)}/255" if in_255ths else f"{value:g}"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    file = Path(sys.argv[1])
    write_text(file, regenerated(file.read_text(encoding="utf-8")))
