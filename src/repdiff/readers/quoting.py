"""Quote a cell in a message, unless the user has asked that no input be shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_HIDDEN = ContextVar("texts_hidden", default=False)


def quote(cell: object) -> str:
    """Return an id or another cell as a message shows it. Any text may be a model's input."""
    is_text = isinstance(cell, str | tuple) and not str(cell).isdecimal()
    return "(hidden by examples=0)" if is_text and _HIDDEN.get() else repr(cell)


@contextmanager
def hiding_texts(hidden: bool) -> Iterator[None]:
    """Keep texts out of the messages that are made within the block, if they are `hidden`."""
    token = _HIDDEN.set(hidden)
    try:
        yield
    finally:
        _HIDDEN.reset(token)
