"""Pages from templates, in which a user's text stays text."""

from pathlib import Path
from typing import Any

import jinja2


def render_template(template: Path, **values: Any) -> str:
    """Fill a Jinja template, escaping all values and refusing undefined ones."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(template.read_text(encoding="utf-8"), values).render()
