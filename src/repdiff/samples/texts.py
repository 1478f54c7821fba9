"""Samples of text that are more than one string."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class TextPair:
    """Two texts that a model reads together, such as a query and a document."""

    first: str
    second: str

    def __str__(self) -> str:
        return f"{self.first} ‖ {self.second}"


class Turn(NamedTuple):
    """One message of a chat."""

    role: str
    content: str


@dataclass(frozen=True)
class Chat:
    """A conversation, which each model renders by its own template."""

    turns: tuple[Turn, ...]

    def __str__(self) -> str:
        return "\n".join(f"{role}: {content}" for role, content in self.turns)
