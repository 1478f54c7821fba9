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
from repdiff.names import importing_from
from repdiff.rows import load

Function = Callable[[np.ndarray, np.ndarray], Any]


@dataclass(frozen=True)
class Contract:
    """What a measure did on made-up features.

    Attributes:
        invariances: what could be done to the columns of either input without changing its value.
        symmetric: whether the order of the inputs made no difference.
        faults: each rule that it broke, in words.
    """

    invariances: frozenset[str]
    symmetric: bool
    faults: tuple[str, ...]


def value_of(name: str, function: Function, pair: Pair) -> float:
    """The function gets float64 copies, so it can spoil no other measure's input."""
    found = function(load(pair.a.rows), load(pair.b.rows))
    try:
        if isinstance(found, str | bytes):
            raise TypeError
        return float(np.asarray(found).item())
    except (TypeError, ValueError):
        raise InputError(f"{name} must return one number, not {reprlib.repr(found)}.") from None


@cache
def imported(entry: str, kind: str) -> Function:
    """`module:function`, from the current folder or wherever Python finds it."""
    try:
        with importing_from(Path.cwd()):
            function = resolve_name(entry)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The measure {entry} cannot be imported: {error}. Mend its name."
        ) from error
    checked(entry, function, kind)
    return function


def checked(name: str, function: Function, kind: str) -> Contract | None:
    """Warn of each fault. None if the function has no value on the made-up features."""
    if not callable(function):
        raise InputError(f"The measure {name} must be a function of two arrays, a and b.")
    try:
        contract = _tried(function, kind)
    except Exception:
        # It may need other shapes. If it fails on the real features too, that error is raised.
        return None
    for fault in contract.faults:
        warn(f"The measure {name} {fault}.")
    return contract


def transformed(x: np.ndarray, transformation: str, rng: np.random.Generator) -> np.ndarray:
    p = x.shape[1]
    return {
        "permutation": np.roll(x, 2, axis=1),
        "rotation": x @ np.linalg.qr(rng.normal(size=(p, p)))[0],
        "scale": 3.7 * x,
        "shift": x + 5 * rng.normal(size=p),
        "column scales": x * np.geomspace(0.03, 3, p),
        "linear": x @ rng.normal(size=(p, p)) * np.geomspace(0.03, 3, p),
    }[transformation]


def _tried(function: Function, kind: str) -> Contract:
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
        if keeps(value(transformed(a, name, rng), b)) and keeps(value(a, transformed(b, name, rng)))
    )
    return Contract(invariances, keeps(value(b, a)), tuple(faults))
