"""Limits on the measures of a comparison, by which it passes or fails a check."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from repdiff.errors import InputError, suggest, warn
from repdiff.outputs.kind import OutputMeasure
from repdiff.outputs.registry import list_measures

Side = Literal["above", "below"]
_OTHER_SIDE = {"above": "below", "below": "above"}
_FAILS_IF_BETTER = (("above", "higher"), ("below", "lower"))


class Limit(NamedTuple):
    """The check fails if a measure is on one `side` of a value."""

    side: Side
    measure: str
    value: float

    def __str__(self) -> str:
        return f"--fail-{self.side} {self.measure}={self.value:g}"

    def outcome(self, found: float) -> Literal["pass", "fail"]:
        """Judge the measure's value. NaN is on neither side of a limit, and fails."""
        within = found <= self.value if self.side == "above" else found >= self.value
        return "pass" if within else "fail"


def check_names(limits: Iterable[Limit], present: Collection[str]) -> None:
    """Refuse a limit on a measure that is not `present`."""
    known = list_measures()
    for side, name, _ in limits:
        if name in present:
            continue
        remedy = suggest(name, present)
        if name in known:
            remedy = (
                "It needs labels, or other models or outputs than these. "
                f"Choose from: {', '.join(present)}."
            )
        raise InputError(f"--fail-{side}: there is no measure {name!r} here. {remedy}")


def check_limits(limits: Collection[Limit], measures: Mapping[str, OutputMeasure]) -> None:
    """Refuse limits whose outcome is certain, whatever the models do."""
    check_names(limits, measures)
    for limit in limits:
        measure = measures[limit.measure]
        _check_range(limit, *measure.bounds)
        opposite = [x for x in limits if x.measure == limit.measure and x.side != limit.side]
        if limit.side == "above" and (higher := [x for x in opposite if x.value > limit.value]):
            raise InputError(f"No value passes both {limit} and {higher[0]}. Swap their numbers.")
        # One may well check that a model did change, so this is no mistake for certain.
        if not opposite and (limit.side, measure.better) in _FAILS_IF_BETTER:
            warn(
                f"{limit} fails only if {limit.measure} is too good, since {measure.better} is "
                f"better. To catch a worse model, use --fail-{_OTHER_SIDE[limit.side]}."
            )


def _check_range(limit: Limit, lowest: float, highest: float) -> None:
    if limit.side == "above":
        never, always = limit.value >= highest, limit.value < lowest
    else:
        never, always = limit.value <= lowest, limit.value > highest
    if never or always:
        in_percent = highest == 1 and 1 <= abs(limit.value) <= 100
        example = f" For {limit.value:g} %, write {limit.value / 100:g}." if in_percent else ""
        raise InputError(
            f"{limit} can never {'fail' if never else 'pass'}, since {limit.measure} lies between "
            f"{lowest:.4g} and {highest:.4g}. Give a limit within that range.{example}"
        )
