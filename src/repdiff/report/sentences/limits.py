"""How a measure stands against a limit, in words."""

import math

from repdiff.comparison.limits import Limit


def describe_limit(limit: Limit, value: float) -> str:
    """Write the value with as many digits as it takes to tell it from the limit."""
    bound = f"the limit of {limit.value:.15g}"
    if math.isnan(value):
        return f"{limit.measure} is not a number, so it does not meet {bound}."
    shown = f"{value:.6g}"
    if float(shown) == limit.value != value:
        shown = repr(float(value))
    side = limit.side if limit.outcome(value) == "fail" else f"not {limit.side}"
    return f"{limit.measure} is {shown}, {side} {bound}."
