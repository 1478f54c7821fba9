"""What `repdiff diff` prints, and the limits that decide its exit status."""

import math
import sys
import textwrap
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from repdiff.cli.terminal import print_table, printable
from repdiff.comparison.diff.result import Diff, as_json
from repdiff.errors import InputError, suggest
from repdiff.report.labels import MEANINGS, number

_LISTED, _LETTERS = 5, 48


class Limits:
    def __init__(self, above: Sequence[str] | None, below: Sequence[str] | None) -> None:
        self.limits = [
            (side, *_limit(side, text))
            for side, given in (("above", above), ("below", below))
            for text in given or ()
        ]
        self.check(MEANINGS)

    def check(self, measures: Collection[str]) -> None:
        """A limit on a measure that is not there could never fail."""
        for side, name, _ in self.limits:
            if name not in measures:
                needs = "It needs labels, equal widths or another kind. " * (name in MEANINGS)
                remedy = (
                    f"Choose from: {', '.join(measures)}." if needs else suggest(name, measures)
                )
                raise InputError(
                    f"--fail-{side}: there is no measure {name!r} here. {needs}{remedy}"
                )

    def broken_by(self, found: Diff) -> bool:
        self.check(list(found.summary.index))
        broken = False
        for side, name, limit in self.limits:
            value = found.summary.loc[name, "value"]
            if not (value <= limit if side == "above" else value >= limit):
                print(
                    f"repdiff: {name} is {value:.6g}, {side} the limit of {limit:g}.",
                    file=sys.stderr,
                )
                broken = True
        return broken


def _limit(side: str, text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    (limit, *more) = numbers(f"fail-{side}", value) or [math.nan]
    if more or not math.isfinite(limit):
        raise InputError(f"--fail-{side} {text}: give one number, as in disagreement=0.01.")
    return name.strip(), limit


def numbers(name: str, text: str | None, kind: Callable[[str], Any] = float) -> list[Any] | None:
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        example = "disagreement=0.01" if name.startswith("fail") else "32" if kind is int else "0.5"
        raise InputError(f"--{name}: {text!r} is no number. Write it as in {example}.") from None


def print_diff(found: Diff, out: Path | None, only_json: bool) -> None:
    if only_json:
        print(as_json(found), end="")
        return
    details = found._details
    for sentence in (*details.sentences, *details.notes):
        print(textwrap.fill(printable(sentence), 100, subsequent_indent="  "))
    if changes := details.gallery[:_LISTED]:
        columns: dict[str, list[Any]] = {
            "changed most": [change.sample.id for change in changes],
            "old": [change.old for change in changes],
            "new": [change.new for change in changes],
            "label": [change.label for change in changes],
            "text": [_cut(change.sample.text) for change in changes],
        }
        columns = {title: cells for title, cells in columns.items() if any(cells)}
        print_table(list(columns), zip(*columns.values(), strict=True))
    rows = [
        [name, value, f"{number(low)} to {number(high)}" if number(low) else "", MEANINGS[name]]
        for name, value, low, high in found.summary.itertuples()
    ]
    print_table(["measure", "value", "95 % interval", "meaning"], rows)
    if out is not None:
        print(f"\nThe page is {printable(str(out.absolute() / 'diff.html'))}")


def _cut(text: str | None) -> str | None:
    short = text and " ".join(text.split())
    return short if not short or len(short) <= _LETTERS else f"{short[: _LETTERS - 1]}…"
