"""Progress bars, all on standard error, and how a length of time is written.

rich draws them. It is imported when a bar first appears, so work without one never loads it.
"""

import io
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TextIO

When = Literal["always", "interactive", "slow", "never"]

# The seconds between two drawings of a bar, and between two lines in a log.
_BAR_PAUSE, _LOG_PAUSE = 0.5, 30.0
_TITLE_WIDTH, _BAR_WIDTH = 40, 20


def format_duration(seconds: float) -> str:
    """Write a time in seconds, minutes or hours, with a decimal where it would have one digit."""
    if seconds >= 6000:
        return f"{seconds / 3600:,.1f} h"
    amount, unit = (seconds, "s") if seconds < 100 else (seconds / 60, "min")
    return f"{amount:.1f} {unit}" if amount < 10 else f"{amount:.0f} {unit}"


@contextmanager
def progress_bar(
    title: str, total: int | None, unit: str, *, when: When = "slow", start: int = 0
) -> Iterator[Callable[[int], None]]:
    """Count work as it is done, and yield the function that is told how much more is.

    A terminal or a notebook gets one line that is drawn again and again. Any other stream gets
    a new line every half minute.

    Args:
        total: how much there is to do, if that is known.
        unit: what is counted, in the plural. "bytes" are shown as kB, MB or GB.
        when: "always" shows the bar from the start, and leaves its last state. "interactive" does
            so only on a terminal or in a notebook. "slow" shows nothing for short work, and
            erases the bar at the end.
        start: how much was done before.
    """
    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    if when == "never" or (when == "interactive" and not interactive):
        yield lambda _amount: None
        return
    bar = _Bar(title, total or None, unit, start, interactive)
    if when != "slow":
        bar.draw()
    try:
        yield bar.advance
    finally:
        bar.close(erase=when == "slow" and interactive)


@contextmanager
def step_bar(total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that names the next step. Only a terminal is shown the bar."""
    if not sys.stderr.isatty():
        yield lambda _step: None
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False, table_column=Column(max_width=50)),
        progress.BarColumn(),
        *([progress.MofNCompleteColumn()] if total else []),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=total, completed=-1)
        yield lambda step: bar.update(task, description=step, advance=1, refresh=True)


class BarRow(NamedTuple):
    """One of several bars. The `notes` stand beside it, one below the other."""

    title: str
    done: int
    total: int
    notes: Sequence[str] = ()


@contextmanager
def stacked_bars(screen: TextIO) -> Iterator[Callable[[Sequence[BarRow], str], None] | None]:
    """Yield a function that draws bars and a last line, or None if `screen` cannot redraw them.

    What is printed to standard error in the meantime appears above the bars.
    """
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(file=screen, highlight=False)
    if not screen.isatty() or console.is_dumb_terminal:
        yield None
        return

    def draw(rows: Sequence[BarRow], footer: str) -> None:
        columns = Column(width=18), Column(width=_BAR_WIDTH), Column(justify="right", no_wrap=True)
        table = Table.grid(*columns, Column(ratio=1, no_wrap=True), padding=(0, 2), expand=True)
        for row in rows:
            first, *others = map(Text, row.notes or [""])
            count = f"{row.done:,}/{row.total:,}"
            table.add_row(row.title, ProgressBar(row.total, row.done), count, first)
            for note in others:
                table.add_row("", "", "", note)
        live.update(Group(table, Text(footer)), refresh=True)

    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        yield draw


class _Bar:
    """One line of progress, which the thread that does the work draws.

    rich's own live display would need widgets in a notebook and prints nothing to a log until it
    ends, so rich only renders the line.
    """

    def __init__(
        self, title: str, total: int | None, unit: str, start: int, interactive: bool
    ) -> None:
        self._title, self._total, self._unit = title, total, unit
        self._start = self._done = start
        self._interactive, self._stream = interactive, sys.stderr
        self._began = self._drawn_at = time.monotonic()
        self._line = ""

    def advance(self, amount: int) -> None:
        self._done += amount
        if time.monotonic() - self._drawn_at >= (_BAR_PAUSE if self._interactive else _LOG_PAUSE):
            self.draw()

    def draw(self) -> None:
        self._drawn_at = time.monotonic()
        self._line = self._render().ljust(len(self._line) * self._interactive)
        self._write(f"\r{self._line}" if self._interactive else f"{self._line}\n")

    def close(self, erase: bool) -> None:
        if not self._line:
            return
        if erase:
            self._write(f"\r{' ' * len(self._line)}\r")
        else:
            self.draw()
            self._write("\n" * self._interactive)

    def _write(self, text: str) -> None:
        try:
            print(text, end="", file=self._stream, flush=True)
        except OSError:
            # A terminal that is gone must not end the work.
            self._stream = io.StringIO()

    def _render(self) -> str:
        from rich.console import Console
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        console = Console(file=self._stream, color_system=None, force_jupyter=False)
        line = Text(self._title)
        line.truncate(_TITLE_WIDTH, overflow="ellipsis")
        if self._total:
            segments = console.render(ProgressBar(self._total, self._done, width=_BAR_WIDTH))
            bar = "".join(segment.text for segment in segments)
            line.append(f" {100 * self._done // self._total:3}% {bar:{_BAR_WIDTH}}")
        line.append(f" {self._describe_amount()}, {self._describe_time()}")
        if self._stream.isatty():
            # A line that fills the terminal would wrap, and could not be drawn over.
            line.truncate(console.width - 1)
        return line.plain

    def _describe_amount(self) -> str:
        from rich.filesize import decimal

        amounts = [self._done, self._total] if self._total else [self._done]
        if self._unit == "bytes":
            return "/".join(map(decimal, amounts))
        return "/".join(f"{amount:,}" for amount in amounts) + f" {self._unit}"

    def _describe_time(self) -> str:
        elapsed, gained = self._drawn_at - self._began, self._done - self._start
        if not (gained and self._total and self._done < self._total):
            return format_duration(elapsed)
        left = elapsed * (self._total - self._done) / gained
        return f"{format_duration(elapsed)}, {format_duration(left)} left"
