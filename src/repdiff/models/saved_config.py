"""A folder's `config.json` as plain data, and the names of classes that such files list."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.models.imagenet import imagenet_classes


def read_saved_config(folder: Path | None) -> dict[str, Any]:
    """Read it without any library. A folder without one gives an empty dictionary."""
    if folder is None or not (file := folder / "config.json").is_file():
        return {}
    about = json.loads(file.read_bytes())
    return about if isinstance(about, dict) else {}


def is_timm_config(about: Mapping[str, Any]) -> bool:
    """timm writes it, and so does the wrapper that transformers has for timm's models."""
    has_transform = "pretrained_cfg" in about or "input_size" in about
    is_timms = about.get("model_type", "timm_wrapper") == "timm_wrapper"
    return "architecture" in about and has_transform and is_timms


def listed_classes(listed: Any) -> list[str] | None:
    """Read a list of names, or a mapping from positions to names. Placeholders name no class."""
    if isinstance(listed, Mapping):
        if not all(str(at).isdecimal() for at in listed):
            raise InputError(
                "the names of its classes are not listed by number. Number them from 0."
            )
        # A detector's config may skip numbers, which get the names that transformers makes up.
        known = {int(at): name for at, name in listed.items()}
        listed = [known.get(at, f"LABEL_{at}") for at in range(max(known, default=-1) + 1)]
    names = list(map(str, listed)) if isinstance(listed, list | tuple) else []
    if names == placeholders(len(names)):
        return None
    return imagenet_classes()[0] if len(names) == 1000 and names[0].startswith("tench") else names


def placeholders(count: int) -> list[str]:
    """List the names that transformers gives to classes that have none."""
    return [f"LABEL_{at}" for at in range(count)]
