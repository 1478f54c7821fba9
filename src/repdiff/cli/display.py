"""What `repdiff run` shows as its jobs run: bars in a terminal, or else a line now and then."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import TextIO

from repdiff.cli.terminal import duration, printable
from repdiff.pipeline.run_progress import RunProgress
from repdiff.progress import BarRow, stacked_bars

_MOST_NAMED = 4
# Without a terminal, lines come at a tenth of the time so far, within these seconds.
_PAUSES = (10, 600)


class Display:
    """Whoever changes `tally` holds `lock`."""

    def __init__(self, tally: RunProgress) -> None:
        self.tally, self.lock = tally, threading.RLock()
        self._began, self._last_line = time.monotonic(), 0.0
        self._complete: set[str] = set()

    @property
    def now(self) -> float:
        return time.monotonic() - self._began

    @contextmanager
    def shown(self, log: Path) -> Iterator[None]:
        """Meanwhile, what jobs print goes to `log`."""
        with _jobs_writing_to(log) as screen, redirect_stderr(screen), ExitStack() as stack:
            draw = stack.enter_context(stacked_bars(screen))
            ended = threading.Event()
            ticking = threading.Thread(target=self._tick, args=[draw, ended], daemon=True)
            ticking.start()
            stack.callback(ticking.join)
            stack.callback(ended.set)
            yield

    def _tick(
        self, draw: Callable[[Sequence[BarRow], str], None] | None, ended: threading.Event
    ) -> None:
        # A terminal that is gone must not end the run.
        with suppress(OSError):
            last = False
            while not last:
                last = ended.wait(0.5)
                if draw:
                    with self.lock:
                        rows, footer = self._bars(last)
                    draw(rows, footer)
                else:
                    with self.lock:
                        lines = self._lines(last)
                    print(*lines, sep="\n", end="\n" * bool(lines), file=sys.stderr)

    def _bars(self, last: bool) -> tuple[list[BarRow], str]:
        running = [] if last else list(self.tally.running())
        rows = [
            BarRow(stage, done, total, _few([name for own, name in running if own == stage]))
            for stage, (done, total) in self.tally.stages().items()
        ]
        return rows, f"{duration(self.now)} so far{'' if last else self._left()}."

    def _lines(self, last: bool) -> list[str]:
        stages, lines = self.tally.stages(), []
        for stage, (done, total) in stages.items():
            if done == total and stage not in self._complete:
                self._complete.add(stage)
                lines.append(f"{stage}: {total:,} of {total:,} done.")
        pause = min(max(self.now / 10, _PAUSES[0]), _PAUSES[1])
        if not last and self.now - self._last_line >= pause:
            self._last_line = self.now
            done, total = map(sum, zip(*stages.values(), strict=True))
            names = _few([f"{stage.lower()}: {name}" for stage, name in self.tally.running()])
            running = f" Running {'; '.join(names)}." if names else ""
            lines.append(f"{done:,} of {total:,} jobs done{self._left()}.{running}")
        return [f"[{duration(self.now)}] {line}" for line in lines]

    def _left(self) -> str:
        seconds, untimed = self.tally.left(self.now)
        if seconds < 1:
            return ""
        more = f", plus {untimed:,} job{'s' * (untimed > 1)} not yet timed" * bool(untimed)
        return f", about {duration(seconds)} left{more}"


def _few(names: list[str]) -> list[str]:
    more = [f"and {len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return [*map(printable, names[:_MOST_NAMED]), *more]


@contextmanager
def _jobs_writing_to(log: Path) -> Iterator[TextIO]:
    """Jobs inherit this process's two outputs. Yield what the second one was."""
    sys.stdout.flush()
    sys.stderr.flush()
    before = {number: os.dup(number) for number in (1, 2)}
    try:
        with log.open("ab") as file:
            for number in before:
                os.dup2(file.fileno(), number)
        with open(before[2], "w", 1, errors="backslashreplace", closefd=False) as screen:
            yield screen
    finally:
        for number, saved in before.items():
            os.dup2(saved, number)
            os.close(saved)
