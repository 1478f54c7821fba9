"""What the releases before 0.2 called things, and how their own code is recognised.

Their keys held digests of code, and their settings named code as `module:function`. The facts are
in `releases.json`, which `tests/pipeline/migration/make.py` took from checkouts of the releases.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from repdiff.checksums import digest

LATEST = "5835c51"
# The pinned version of every costly rule whose code gives the numbers of these releases.
VERSION = 1
ALTERED = "repdiff.datasets.altered:read"
IN_ROUNDS = "repdiff.training.plateau:Plateau"


@dataclass(frozen=True)
class ReleasedCode:
    """The code of one kind of job, which ran the `module:function` `entries`.

    `keyed_as` is what its keys held of repdiff. 5835c51 could give edited code the same keys, so
    only `modules` tells: for each release, the digest of what its records list of repdiff.
    """

    rule: str
    entries: list[str]
    keyed_as: dict[str, str]
    modules: dict[str, str]

    def keyed(self, users_modules: Mapping[str, str]) -> str:
        """Return the digest of the code in a job's key."""
        return digest({**self.keyed_as, **users_modules})


def released_code(rule: str) -> list[ReleasedCode]:
    """Return the code of each kind of job of that rule, the latest release's first."""
    found = [ReleasedCode(**line) for line in _table()["code"] if line["rule"] == rule]
    return sorted(found, key=lambda code: LATEST not in code.modules)


def former_entries(rule: str) -> dict[str, str]:
    """Return the `module:function` that stood in the rule's settings for each registry name."""
    return _table()["entries"].get(rule, {})


def former_titles() -> dict[str, str]:
    """Return the title that stood in settings and results for each built-in data set."""
    return _table()["titles"]


def users_modules(modules: Mapping[str, str]) -> dict[str, str]:
    """Return those of a record's `modules` that are not repdiff's."""
    return {
        name: found
        for name, found in modules.items()
        if name != "script" and not name.startswith("repdiff.")
    }


def is_released(rule: str, modules: Mapping[str, str]) -> bool:
    """Return whether a record's `modules` show a release's own code for a costly rule."""
    users = users_modules(modules)
    ours = digest({name: found for name, found in modules.items() if name not in users})
    return any(ours in code.modules.values() for code in released_code(rule))


@cache
def _table() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("releases.json").read_bytes())
