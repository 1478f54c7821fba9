"""A user's function of two arrays as a measure, and the contract that it is held to."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.measures.pair import Pair
from repdiff.measures.registry import TRANSFORMATIONS
from repdiff.rows import load
from repdiff.user_modules import importing_from

Function = Callable[[np.ndarray, np.ndarray], Any]


@dataclass(frozen=True)
class Contract:
    """How a user's measure behaved on random test features.

    Attributes:
        invariances: what could be done to the columns of either input without changing its value.
        symmetric: whether the order of the inputs made no difference.
        faults: each rule that it broke, in words.
    """

    invariances: frozenset[str]
    symmetric: bool
    faults: tuple[str, ...]


def call_measure(name: str, function: Function, pair: Pair) -> float:
    """Call a user's measure on float64 copies, so that it cannot alter another measure's input."""
    found = function(load(pair.a.rows), load(pair.b.rows))
    try:
        if isinstance(found, str | bytes):
            raise TypeError
        return float(np.asarray(found).item())
    except (TypeError, ValueError):
        raise InputError(f"{name} must return one number, not {reprlib.repr(found)}.") from None


@cache
def import_measure(entry: str, kind: str) -> Function:
    """Import `module:function` from the current folder or Python's path, and check its contract."""
    try:
        with importing_from(Path.cwd()):
            function = resolve_name(entry)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The measure {entry} cannot be imported: {error}. Fix its name."
        ) from error
    check_contract(entry, function, kind)
    return function


def check_contract(name: str, function: Function, kind: str) -> Contract | None:
    """Try a measure on random features, and warn of each rule that it breaks.

    Return what was found, or None if the measure has no value on those features.
    """
    if not callable(function):
        raise InputError(f"The measure {name} must be a function of two arrays, a and b.")
    try:
        contract = _try_on_random_features(function, kind)
    except Exception:
        # It may need other shapes. If it fails on the real features too, that error is raised.
        return None
    for fault in contract.faults:
        warn(f"The measure {name} {fault}.")
    return contract


def transform_columns(x: np.ndarray, transformation: str, rng: np.random.Generator) -> np.ndarray:
    """Apply one of the registry's `TRANSFORMATIONS` to the columns of a matrix."""
    p = x.shape[1]
    return {
        "permutation": np.roll(x, 2, axis=1),
        "rotation": x @ np.linalg.qr(rng.normal(size=(p, p)))[0],
        "scale": 3.7 * x,
        "shift": x + 5 * rng.normal(size=p),
        "column scales": x * np.geomspace(0.03, 3, p),
        "linear": x @ rng.normal(size=(p, p)) * np.geomspace(0.03, 3, p),
    }[transformation]


def _try_on_random_features(function: Function, kind: str) -> Contract:
    def value(a: np.ndarray, b: np.ndarray) -> float:
        if not math.isfinite(found := float(function(a.copy(), b.copy()))):
            raise ValueError
        return found

    def keeps(other: float) -> bool:
        return math.isclose(other, first, rel_tol=1e-5, abs_tol=1e-9)

    rng = np.random.default_rng(0)
    a = rng.normal(size=(200, 8)) @ (np.eye(8) + 0.3 * rng.normal(size=(8, 8))) + rng.normal(size=8)
    b, order = a + np.linspace(0.2, 2, 8) * rng.normal(size=a.shape), rng.permutation(len(a))
    first, faults = value(a, b), []
    if not keeps(value(a, b)):
        faults.append("gives another value each time. Seed its random numbers")
    elif not keeps(value(a[order], b[order])):
        faults.append("changes with the order of the samples")
    lead = value(a, a) - value(a, rng.normal(size=a.shape))
    if (lead if kind == "similarity" else -lead) < -1e-9:
        other = "distance" if kind == "similarity" else "similarity"
        faults.append(
            f'is a {kind} that finds noise more alike than a copy. Give it kind "{other}"'
        )
    invariances = frozenset(
        name
        for name in TRANSFORMATIONS
        if keeps(value(transform_columns(a, name, rng), b))
        and keeps(value(a, transform_columns(b, name, rng)))
    )
    return Contract(invariances, keeps(value(b, a)), tuple(faults))
