"""The version of each costly rule's code, which stands in its keys in place of a digest.

No tool can prove two programs equal, so a person decides whether an edit changes a rule's files.
If it does not, `make pins` checks that on golden cases, and rewrites `reviewed` and `commit`. If it
does, `version` is raised by hand first, and users' data sets or models are made again.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pin:
    """`reviewed` is the rule's digest when it was last pinned, which was at `commit`."""

    version: int
    reviewed: str
    commit: str


# `make pins` rewrites these lines, so each rule keeps to one. This module is in no digest.
PINS = {
    "prepare": Pin(version=1, reviewed="0000000000000000", commit="5835c51"),
    "prepare_factors": Pin(version=1, reviewed="0000000000000000", commit="5835c51"),
    "prepare_own": Pin(version=1, reviewed="0000000000000000", commit="5835c51"),
    "train": Pin(version=1, reviewed="0000000000000000", commit="5835c51"),
    "train_encoder": Pin(version=1, reviewed="0000000000000000", commit="5835c51"),
}


def code_key(rule: str, digest: str) -> int | tuple[int, str]:
    """What a key holds of the rule's code. An edit that nobody reviewed gets keys of its own."""
    pin = PINS[rule]
    return pin.version if digest == pin.reviewed else (pin.version, digest)
