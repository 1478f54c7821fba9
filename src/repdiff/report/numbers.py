"""How the numbers of a comparison are written in the terminal and on its page."""

import math


def format_number(value: float) -> str:
    """Write four decimals, or three digits of a very small or large value. NaN is left blank."""
    if math.isnan(value):
        return ""
    return f"{value:z.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"


def format_percent(share: float) -> str:
    """Write a share in percent, with more digits wherever fewer would read as none or all."""
    rest = min(abs(share), abs(1 - share))
    digits = 1 if not rest or rest >= 0.01 else min(6, 2 - math.ceil(math.log10(100 * rest)))
    return f"{100 * share:.{digits}f} %"


def format_share(value: float, low: float, high: float) -> str:
    """Write a share and its interval in percent."""
    return (
        f"{format_percent(value)} (95 % interval {format_percent(low)} to {format_percent(high)})"
    )
