"""The plain pixels that a model takes if it does its own scaling, and the user's names for them."""

from dataclasses import dataclass, replace
from typing import Any

from repdiff.errors import InputError, check_choice


@dataclass(frozen=True)
class PixelRange:
    """The values of black and of white. `as_bytes` gives them as uint8, and `bgr` blue first."""

    black: int
    white: int
    as_bytes: bool = False
    bgr: bool = False

    def __str__(self) -> str:
        kind = "bytes" if self.as_bytes else "real numbers"
        return f"{kind} from {self.black} to {self.white}{', with blue first' * self.bgr}"


UNIT, BYTES = PixelRange(0, 1), PixelRange(0, 255, as_bytes=True)
_RGB = {"0-1": UNIT, "0-255": PixelRange(0, 255), "bytes": BYTES}
RANGES = _RGB | {f"{name}-bgr": replace(each, bgr=True) for name, each in _RGB.items()}
_AS_USUAL = "auto"


def parse_pixels(given: Any, side: int) -> dict[str, PixelRange | None]:
    """Turn `pixels=` into the fields of the spec of the old model (0) or the new one (1)."""
    if given is None:
        return {}
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, tuple | list) or len(names) not in (1, 2):
        raise InputError('pixels= takes one range or one for each model, as in "0-1,0-255".')
    for name in names:
        check_choice("pixels", name, [*RANGES, _AS_USUAL])
    if len(names) == 1:
        return {"default_pixels": RANGES.get(names[0])}
    return {"pixels": RANGES.get(names[side])}
