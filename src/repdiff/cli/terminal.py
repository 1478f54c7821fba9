"""What commands share of their output: tables, steps, and messages in terms of flags.

Every command's start imports this module, so it imports what is slow only where that is used.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from repdiff.errors import InputError
from repdiff.progress import step_bar

# Not as part of a file's name, such as runs/C=1.npy.
_KEYWORD = re.compile(
    r"(?<![\w:,/-])(scaling|pool|subsample|rank_tol|mask|C|kind|data|slices|rows|layers|device"
    r"|image_size|mean|std|examples|labels|groups|pixels|output|scores|batch_size|test_share"
    r'|context|generate)(?:="([\w,.-]+)"|=(\d[\d.e+-]*\d|\d)?)'
    r"(?![\w/]|\.\w)"
)


def printable(text: str) -> str:
    """Escape in a user's text what the terminal would act on or cannot show."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """Print a table in which text is never markup, and nothing is cut short. None is blank."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    rows = list(rows)
    for at, title in enumerate(header):
        numbers = any(isinstance(row[at], int | float) for row in rows)
        table.add_column(Text(printable(title)), justify="right" if numbers else "left")
        table.columns[at].overflow = "fold"
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    print()
    # What goes to a file or a pipe has no width to keep to.
    Console(width=None if sys.stdout.isatty() else 1000, highlight=False).print(table)


@contextmanager
def steps(total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that starts the next step. Only a terminal is shown the bar."""
    with step_bar(total) as start:
        yield lambda step: start(printable(step))


def as_flags(message: str) -> str:
    """Reword a message of the library, with `scaling="whiten"` as `--scaling whiten`, and so on."""

    def flag(found: re.Match[str]) -> str:
        return f"--{found[1].replace('_', '-')} {found[2] or found[3] or ''}".rstrip()

    return _KEYWORD.sub(flag, message)


@contextmanager
def messages_in_flags() -> Iterator[None]:
    """Reword errors and warnings by `as_flags`. Warnings wait until the progress bar is gone."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except InputError as error:
        raise InputError(as_flags(str(error))) from error
    finally:
        for each in caught:
            message = as_flags(str(each.message))
            warnings.warn_explicit(message, each.category, each.filename, each.lineno)


def _format_cell(value: str | float | None) -> str:
    from repdiff.report.numbers import format_number

    if isinstance(value, float):
        return format_number(value)
    return f"{value:,}" if isinstance(value, int) else printable(value or "")
