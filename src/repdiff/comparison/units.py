"""The independent units of an interval, which are samples or groups, and whether they suffice."""

import numpy as np

from repdiff.errors import InputError, warn

FEWEST_GROUPS = 5
_ENOUGH_GROUPS = 20
_FEWEST_SAMPLES, _ENOUGH_SAMPLES = 10, 100


def number_groups(groups: np.ndarray | None) -> np.ndarray | None:
    """Return groups as numbers from 0, and refuse too few of them for an interval."""
    if groups is None:
        return None
    names, numbers = np.unique(groups, return_inverse=True)
    _check_enough(len(names), "groups", FEWEST_GROUPS, _ENOUGH_GROUPS)
    return numbers


def check_sample_count(count: int) -> None:
    """Refuse too few samples for an interval."""
    _check_enough(count, "samples", _FEWEST_SAMPLES, _ENOUGH_SAMPLES)


def _check_enough(count: int, units: str, fewest: int, enough: int) -> None:
    if count < fewest:
        raise InputError(f"An interval needs at least {fewest} {units}, and got {count}.")
    if count < enough:
        warn(
            f"An interval from {count} {units} may cover the true value less often than it says. "
            f"Use at least {enough}."
        )
