"""The version of each costly rule's code, which stands in its keys in place of a digest.

No tool can prove two programs equal, so a person decides whether an edit changes a rule's files.
If it does not, `make pins` checks that on golden cases, and rewrites `reviewed`. If it does,
`make pins RAISE=<rule>` raises `version`, and users' data sets or models are made again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Pin:
    """`reviewed` is the rule's digest when it was last pinned. `commit` writes the same files."""

    version: int
    reviewed: str
    commit: str


# `make pins` rewrites these lines, so each rule keeps to one. This module is in no digest.
PINS = {
    "prepare": Pin(version=1, reviewed="cc6e2cd6aec145db", commit="5835c51"),
    "prepare_factors": Pin(version=1, reviewed="41f5eeaf2243d1bb", commit="5835c51"),
    "prepare_own": Pin(version=1, reviewed="2ec9045a1e108dd9", commit="5835c51"),
    "train": Pin(version=1, reviewed="ae4c200a52184120", commit="5835c51"),
    "train_encoder": Pin(version=1, reviewed="64d97369b2a06a6c", commit="5835c51"),
}

# For a costly rule, each setting that was added after its version was released, with the value by
# which the rule behaved until then, as in `{"train": {"recipe.optimizer": "sgd"}}`.
ADDED_SETTINGS: dict[str, dict[str, Any]] = {}


def code_key(rule: str, digest: str) -> int | tuple[int, str]:
    """What a key holds of the rule's code. An edit that nobody reviewed gets keys of its own."""
    pin = PINS[rule]
    return pin.version if digest == pin.reviewed else (pin.version, digest)


def keyed_settings(rule: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the settings without the added ones that have their old value. Scripts get all."""
    for name, value in ADDED_SETTINGS.get(rule, {}).items():
        settings = _without(settings, name, value)
    return settings


def _without(settings: Mapping[str, Any], dotted_name: str, value: Any) -> Mapping[str, Any]:
    name, _, inner = dotted_name.partition(".")
    if inner and name in settings:
        return {**settings, name: _without(settings[name], inner, value)}
    return {key: own for key, own in settings.items() if key != name or own != value}
