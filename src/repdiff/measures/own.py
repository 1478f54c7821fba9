"""A user's function of two arrays as a measure, and the contract that it is held to."""

import math
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.measures.pair import Pair
from repdiff.measures.registry import TRANSFORMATIONS, is_entry, is_known, measure_of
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


def call_measure(name: str, options: Mapping[str, Any], pair: Pair) -> float:
    """Call a user's measure on float64 copies, so that it cannot alter another measure's input."""
    measure, contract = measure_of(name, options), _contract_of(name, options)
    if options.get("symmetric") and contract and not contract.symmetric:
        raise InputError(
            f"The measure {name} changes with the order of its inputs. Remove its option symmetric."
        )
    function = measure.function or import_measure(name, measure.direction)[0]
    found = function(load(pair.a.rows), load(pair.b.rows))
    try:
        if isinstance(found, str | bytes):
            raise TypeError
        return float(np.asarray(found).item())
    except (TypeError, ValueError):
        raise InputError(f"{name} must return one number, not {reprlib.repr(found)}.") from None


@cache
def import_measure(entry: str, kind: str) -> tuple[Function, Contract | None]:
    """Import `module:function` from the current folder or Python's path, and check its contract."""
    try:
        with importing_from(Path.cwd()):
            function = resolve_name(entry)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The measure {entry} cannot be imported: {error}. Fix its name."
        ) from error
    contract = check_contract(entry, function, kind)
    return function, contract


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


def _contract_of(name: str, options: Mapping[str, Any] | None) -> Contract | None:
    """Return what was found of a user's measure. A built-in one has no such trial."""
    measure = measure_of(name, options)
    if is_entry(name):
        return import_measure(name, measure.direction)[1]
    return measure.contract


def checked_direction(name: str, options: Mapping[str, Any] | None) -> str:
    """Return a measure's direction, for a number that would be wrong if the direction were."""
    if not is_known(name):
        # Measures between heads are in no registry.
        return "distance"
    kind, contract = measure_of(name, options).direction, _contract_of(name, options)
    if contract and _wrong_kind(kind) in contract.faults:
        raise InputError(f"The measure {name} {_wrong_kind(kind)}.")
    return kind


def _wrong_kind(kind: str) -> str:
    other = "distance" if kind == "similarity" else "similarity"
    return f'is a {kind} that finds noise more alike than a copy. Give it kind "{other}"'


def _agree(first: float, second: float) -> bool:
    """Return whether two values of a user's measure are the same but for rounding."""
    return math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-9)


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
        return _agree(other, first)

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
        faults.append(_wrong_kind(kind))
    invariances = frozenset(
        name
        for name in TRANSFORMATIONS
        if keeps(value(transform_columns(a, name, rng), b))
        and keeps(value(a, transform_columns(b, name, rng)))
    )
    symmetric = keeps(value(b, a))
    # Many measures take only equal widths.
    with suppress(Exception):
        symmetric &= _agree(value(a, b[:, :3]), value(b[:, :3], a))
    return Contract(invariances, symmetric, tuple(faults))
