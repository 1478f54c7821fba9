"""Samples of text: single texts, pairs and chats, and how what users give becomes those."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from repdiff.errors import InputError

_ROLES = ("system", "user", "assistant")
_PRINTED_CHAT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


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


Text = str | TextPair | Chat
_NAMES = {str: "a single text", TextPair: "a pair of texts", Chat: "a chat"}


def is_chat(item: Any) -> bool:
    """Whether this is meant as a chat: a list of dictionaries that begins with text in one."""
    first = item[0] if _is_list(item) and len(item) else None
    if not isinstance(first, Mapping):
        return False
    return any(isinstance(first.get(key), str) for key in ("role", "from", "content"))


def is_pair(item: Any) -> bool:
    """Whether this is meant as a pair: two items, of which the first is a text."""
    return _is_list(item) and len(item) == 2 and isinstance(item[0], str)


def parse_texts(name: str, items: Iterable[Any]) -> list[Text]:
    """Make a text, a pair or a chat of each item, and refuse whatever else is among them."""
    texts = [_parse(f"Row {row} of {name}", item) for row, item in enumerate(items)]
    forms = [next(said for form, said in _NAMES.items() if isinstance(x, form)) for x in texts]
    for row in (row for row, form in enumerate(forms) if form != forms[0]):
        raise InputError(
            f"Row {row} of {name} is {forms[row]}, and row 0 is {forms[0]}. Give all in one form."
        )
    return texts


def _parse(place: str, item: Any) -> Text:
    if isinstance(item, TextPair | Chat):
        return item
    if is_chat(item):
        return Chat(tuple(_parse_turn(place, message) for message in item))
    if is_pair(item):
        if not all(map(_is_text, item)):
            raise InputError(
                f"{place} is no pair of texts, but {tuple(item)!r:.80}. Remove that sample. If the "
                "second item is a label, give the texts alone, and the labels as labels=."
            )
        return TextPair(str(item[0]), str(item[1]))
    if not _is_text(item):
        raise InputError(f"{place} is no text, but {item!r:.80}. Remove that sample.")
    if _PRINTED_CHAT.match(item):
        raise InputError(
            f"{place} is a chat that was printed as text, brackets and all. Keep the messages as "
            "lists, which JSON Lines and Parquet can hold."
        )
    return item


def _parse_turn(place: str, message: Any) -> Turn:
    """Refuse all that a template would render and a `Turn` cannot hold, such as a tool call."""
    if not isinstance(message, Mapping):
        raise InputError(f"{place} is a chat, but {message!r:.80} is no message. Remove it.")
    # Parquet gives every message the fields of all, and leaves those empty that it lacks.
    fields = {key: value for key, value in message.items() if not _is_empty(value)}
    content: Any = fields.get("content")
    if _is_list(content) and len(content) == 1 and isinstance(content[0], Mapping):
        content = content[0].get("text") if content[0].get("type") == "text" else content
    if fields.keys() != {"role", "content"} or not isinstance(fields["role"], str):
        raise InputError(
            f"{place} has a message with the fields {', '.join(map(str, fields))}. Give each "
            "message of a chat a role and a content, and nothing else. For tools, render the "
            "chats with the model's template, and give those texts."
        )
    if not isinstance(content, str):
        raise InputError(
            f"{place} has a message whose content is {content!r:.80}. A chat can hold only one "
            "text in each message: remove that sample, or join its texts."
        )
    role = fields["role"]
    if role not in _ROLES and (meant := role.strip(" .").casefold()) in _ROLES:
        raise InputError(
            f"{place} has the role {role!r}, which no template knows. Write {meant!r}."
        )
    return Turn(role, content)


def _is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)


def _is_text(item: Any) -> bool:
    return isinstance(item, str) and bool(item.strip())


def _is_empty(value: Any) -> bool:
    return value is None or (_is_list(value) and not len(value))
