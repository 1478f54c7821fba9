"""What repdiff raises and warns, and how its messages suggest a name."""

import errno
import inspect
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot give a trustworthy number. The message has the cause and the remedy."""


class ReliabilityWarning(UserWarning):
    """A number was computed, but it may be unreliable for the reason that the message gives."""


def warn(message: str) -> None:
    """Warn from the first frame outside repdiff, where Python also folds repeats into one."""
    frame, level = inspect.currentframe(), 1
    # contextlib stands between a `with` block of ours and the generator that warns as it ends.
    while frame and frame.f_globals.get("__name__", "").startswith(("repdiff.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ReliabilityWarning, stacklevel=level)


def rough_percent(share: float) -> str:
    """Write a share in percent for a message, with two significant digits and no exponent."""
    return f"{Decimal(f'{100 * share:.2g}'):f} %"


def suggest(name: object, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else lists all of them."""
    choices = list(known)
    if nearest := get_close_matches(str(name), choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def check_choice(what: str, given: object, known: Iterable[str]) -> None:
    """Refuse a value that is not among the `known` ones."""
    if given not in (choices := list(known)):
        raise InputError(f"Unknown {what} {given!r}. {suggest(given, choices)}")


@contextmanager
def error_context(subject: str, *, cause: str | None = None, remedy: str = "") -> Iterator[None]:
    """Begin the message of any `InputError` with the setting or model that it is about.

    With a `cause`, the block runs a user's code, so any other error becomes an `InputError` too,
    but for a lack of memory.    It reads "`subject` `cause` (the error and its place). `remedy`".
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error
    except Exception as error:
        if cause is None or is_out_of_memory(error):
            raise
        first_line = next(iter(str(error).strip().splitlines()), "")
        detail = f"{type(error).__name__}{_place_of(error)}: {first_line}"
        raise InputError(f"{subject} {cause} ({detail}). {remedy}") from error


def _place_of(error: Exception) -> str:
    """The last line of the user's own code says more than one deep within a library."""
    places = [
        f" at {frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] != "repdiff"
    ]
    own = [place for place in places if "-packages" not in place]
    return (own or places or [""])[-1]


def describe_error(error: Exception) -> str | None:
    """Return the cause and the remedy of an error that a user can fix, or None for any other."""
    if isinstance(error, InputError):
        return str(error)
    if is_out_of_memory(error):
        detail = str(error).partition("\n")[0][:200].rstrip(".") or "an allocation failed"
        return (
            f"There is not enough memory ({detail}). Use fewer samples or features, a smaller "
            "batch, or fewer jobs at once."
        )
    if not isinstance(error, OSError):
        return None
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return cause + remedy_for(error)


def remedy_for(error: OSError) -> str:
    """Return the advice to append to the message of a system error."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return ". The disk is full: free some space (see `repdiff clean`) and run again."
    return ". Fix that and run again."


def is_out_of_memory(error: Exception) -> bool:
    """Return whether an allocation failed. On a CPU, torch raises a plain RuntimeError for that."""
    on_gpu = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    mapping = isinstance(error, OSError) and error.errno == errno.ENOMEM
    return isinstance(error, (MemoryError, on_gpu)) or on_cpu or mapping
