import re

import yaml
from key_reference import keys, regenerated
from projects import ROOT

from repdiff.pipeline.plan.config import resolve

PAGE = ROOT / "docs" / "configuration.md"


def test_the_reference_page_is_what_the_model_generates():
    page = PAGE.read_text(encoding="utf-8")
    assert page == regenerated(page), (
        "Bring it up to date with: python tools/key_reference.py docs/configuration.md"
    )


def test_every_key_has_a_description():
    assert [key for key, field in keys() if not field.description] == []


def test_the_printed_defaults_can_be_typed_into_a_configuration():
    typed = {}
    for key, default in re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", regenerated(""), re.MULTILINE):
        *sections, last = key.split(".")
        place = typed
        for section in sections:
            place = place.setdefault(section, {})
        place[last] = yaml.safe_load(default)
    assert typed["robustness"]["attack"]["epsilon"] == "8/255"
    assert resolve(typed).model_dump() == resolve({}).model_dump()
