"""What is known about how a network's layers are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Declaration:
    """What an adapter knows of its network. Whatever it leaves out is inferred."""

    root: Any = None
    whole_output: bool = False
    head: str | None = None
    layouts: Mapping[str, str] = field(default_factory=dict)
    masks: Sequence[str] | None = None
    fixed_padding: bool = False
