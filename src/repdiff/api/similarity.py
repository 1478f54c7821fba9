"""Compare representations without labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from repdiff.comparison.linear_map import Alignment, fit_alignment
from repdiff.comparison.similarity import (
    check_rank_tol,
    has_layers,
    list_pairs,
    measure_best_layers,
    measure_spectrum,
    measure_table,
    open_matched,
    resolve_settings,
    without_mirrored_rows,
)
from repdiff.errors import InputError, check_choice, warn
from repdiff.measures import own, registry
from repdiff.measures.spectrum import Spectrum
from repdiff.measures.sweep import Settings, sweep
from repdiff.samples.join import ReadOptions, check_count

DEFAULT_MEASURES = ("cka", "cca_r2")


def compare(
    a: Any,
    b: Any,
    measures: str | Sequence[str] = DEFAULT_MEASURES,
    options: Settings | None = None,
    *,
    pool: str | Mapping[str, str] = "mean",
    mask: Any = None,
    subsample: int | None = None,
    rank_tol: float | None = None,
    seed: int = 0,
) -> dict[str, float]:
    """Measure how alike two representations of the same samples are.

    Args:
        a, b: arrays, tensors, data frames, Zarr arrays or paths, of shapes (n, p) and (n, q).
            A path may end in ":key"; docs/files.md has the formats.
            Rows are matched by id where both have ids, and otherwise by position.
        measures: names from docs/measures.md. Linear measures share one pass over the rows.
        options: settings by measure, such as ``{"gulp": {"lambda": 0.01}}``.
        pool: what becomes of maps (n, c, h, w) and token sequences (n, t, d): "mean", "flatten",
            "positions" (each is a sample), "cls" or "last". Or one for each input, as in
            ``{"a": "cls", "b": "mean"}``.
        mask: of shape (n, t) or (n, h, w), with 0 for padding. Or one each, like `pool`.
        subsample: use only this many samples, drawn with `seed`.
        rank_tol: the singular value up to which a direction of the centred, unit-length columns
            counts as noise, for all measures that have this option. The default suits the type.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 5))
        >>> round(compare(x, 3 * x + 1)["cka"], 6)
        1.0
    """
    settings = resolve_settings(measures, options, rank_tol)
    (x, y), _ = open_matched({"a": a, "b": b}, ReadOptions(pool, mask, subsample, seed))
    values = {}
    for name, outcome in sweep([(x, y)], settings)[x, y].items():
        if isinstance(outcome, InputError):
            raise outcome
        values[name] = outcome
    return values


def compare_all(
    inputs: Mapping[str, Any],
    measures: str | Sequence[str] = DEFAULT_MEASURES,
    options: Settings | None = None,
    *,
    shuffles: int = 0,
    pool: str | Mapping[str, str] = "mean",
    mask: Any = None,
    subsample: int | None = None,
    rank_tol: float | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Compare every two of some named representations, factoring each only once.

    Returns a frame with the columns a, b, measure, value and error. An asymmetric measure has a
    row for each order. A value that cannot be had is NaN, with the reason in `error`, which is
    otherwise missing; the other values are still computed, and a warning counts the failures.

    `shuffles` adds the columns chance, p_value and calibrated, from that many random matchings of
    the rows. An input may be a dictionary of a model's layers. Each row is then that of the most
    alike pair of layers, named in layer_a and layer_b, and its chance level allows for that choice.
    The other arguments are those of `compare`, with `pool` and `mask` keyed by these names.
    """
    if not isinstance(inputs, Mapping) or len(inputs) < 2:
        raise InputError('compare_all needs at least two named inputs, as in {"x": a, "y": b}.')
    check_count("shuffles", shuffles, 0)
    settings = resolve_settings(measures, options, rank_tol)
    reading = ReadOptions(pool, mask, subsample, seed)
    if any(map(has_layers, inputs.values())):
        table = measure_best_layers(inputs, settings, reading, shuffles)
    else:
        table = measure_table(
            inputs, list_pairs(list(inputs), settings), settings, reading, shuffles
        )
    table = without_mirrored_rows(table)
    if len(errors := table["error"].dropna()):
        warn(
            f"{len(errors)} of {len(table)} values could not be computed; the column 'error' "
            f"lists them. The first: {errors.iloc[0]}"
        )
    return table


def register_measure(
    name: str, function: Callable[[Any, Any], float], kind: str = "similarity"
) -> own.Contract | None:
    """Add `function(a, b)` to the measures of `compare` and `compare_all`, in this process.

    It gets two float64 arrays with matching rows, and returns a number. `kind` is "similarity" or
    "distance". It is first tried on made-up features, with a warning if it is not repeatable,
    depends on the order of the samples, or is of the other kind. The result says what it ignores
    there and whether it is symmetric, or is None if it had no value there. `compare_all`
    measures it in both orders, and lists one only if it is symmetric on those inputs too.

    Example:
        >>> def gap(a, b):
        ...     return abs(a.std() - b.std())
        >>> register_measure("gap", gap, kind="distance").symmetric
        True
        >>> compare(np.eye(2), 3 * np.eye(2), "gap")
        {'gap': 1.0}
    """
    check_choice("kind", kind, ("similarity", "distance"))
    taken = (
        *registry.MEASURES,
        *registry.NEED_LABELS,
        *registry.WITH_TRUTH,
        *registry.WITHOUT_TRUTH,
    )
    if not isinstance(name, str) or not name.strip() or ":" in name or name in taken:
        raise InputError(f"A measure cannot be called {name!r}. Give a new name, without a colon.")
    contract = own.check_contract(name, function, kind)
    # No trial can show that it is symmetric on all inputs.
    registry.REGISTERED[name] = registry.own_measure(
        name, kind, symmetric=False, function=function, contract=contract
    )
    return contract


def spectrum(
    a: Any,
    b: Any,
    *,
    pool: str | Mapping[str, str] = "mean",
    mask: Any = None,
    rank_tol: float | None = None,
) -> Spectrum:
    """The canonical correlations of a and b, and the transferred discrepancy that they imply.

    The arguments are those of `compare`. `worst_task` follows the order of a's rows.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 5))
        >>> round(spectrum(x, x[:, :3]).td_worst, 6)
        1.0
    """
    return measure_spectrum(a, b, ReadOptions(pool, mask), check_rank_tol(rank_tol))


def align(
    a: Any,
    b: Any,
    method: str = "procrustes",
    *,
    pool: str | Mapping[str, str] = "mean",
    mask: Any = None,
    seed: int = 0,
) -> Alignment:
    """Fit a map from b's space into a's, so that a head or an index built on a can take b.

    `method` is "procrustes" for a rotation with one scale, or "ridge" for any linear map. `seed`
    draws the rows that `r2` is measured on. The other arguments are those of `compare`.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 5))
        >>> found = align(x, 3 * x[:, ::-1] + 1)
        >>> round(found.r2, 6), np.allclose(found.apply(3 * x[:, ::-1] + 1), x)
        (1.0, True)
    """
    return fit_alignment(a, b, method, ReadOptions(pool, mask, seed=seed))
