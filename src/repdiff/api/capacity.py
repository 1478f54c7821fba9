"""How easy a representation is to use: curves over capacity and data, and disentanglement."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from repdiff.comparison.similarity import resolve_settings
from repdiff.errors import InputError, check_choice
from repdiff.measures.heads import Head
from repdiff.measures.registry import resolve_score_options
from repdiff.measures.sweep import Settings
from repdiff.probes import curves, usability
from repdiff.probes.registry import FAMILIES


def capacity_curve(
    features: Any,
    factors: Any,
    *,
    probe: str = "mlp",
    categorical: Sequence[str | int] = (),
    seeds: Sequence[int] = (0,),
    split: Sequence[float] = (0.8, 0.1, 0.1),
    split_seed: int = 0,
    importance: str | None = None,
    pool: str = "flatten",
    device: str = "auto",
    **settings: Any,
) -> pd.DataFrame:
    """Train probes of growing capacity to read the factors out of the features.

    Args:
        features: n × L; an array, tensor, data frame, Zarr array or path.
        factors: n × K, likewise. They are named by a table's columns, or else "0", "1", ….
        probe: "mlp", "mlp_per_factor", "linear", "least_squares", "fourier" or "forest".
        categorical: names or positions of the factors that also get an accuracy.
        seeds: one curve is trained for each.
        split: the shares of training, validation and test rows, drawn with `split_seed`.
        importance: "linear" or "forest" adds disentanglement and completeness.
        pool: for features with more than two axes, "flatten", "mean", "cls" or "last".
        device: "auto", "cpu" or "cuda".
        **settings: those of docs/probes.md, such as `steps`, `width_multipliers` and `scaling`.

    Returns:
        The columns probe, capacity, width, seed, factor, measure and value. The held-out score is
        the measure "r2", and the average over factors is the factor "mean".

    Example:
        curve = repdiff.capacity_curve(features, factors, seeds=[0, 1, 2])
        curve.query("measure == 'r2' and factor == 'mean'").groupby("capacity")["value"].mean()
    """
    check_choice("probe", probe, FAMILIES)
    check_choice("importance", importance or "linear", ("linear", "forest"))
    check_choice("pool", pool, ("flatten", "mean", "cls", "last"))
    check_choice("device", device, ("auto", "cpu", "cuda"))
    names = [probe, *([f"dci_{importance}"] if importance else [])]
    checked, seeds = curves.checked_settings(settings, names), curves.checked_seeds(seeds)
    problem = curves.open_problem(features, factors, categorical, pool, split, split_seed)
    return curves.curve_of(problem, names, seeds, checked, device)


def disentanglement(
    codes: Any,
    factors: Any,
    measures: str | Sequence[str] = ("mig", "sap", "modularity", "irs"),
    options: Settings | None = None,
    *,
    categorical: Sequence[str | int] | None = None,
) -> dict[str, float]:
    """Score how far each code stands for one factor. Higher is better for all four measures.

    Args:
        codes, factors: n × d and n × K, as the features and factors of `capacity_curve`. "mig" and
            "modularity" take each value of a factor as a class, or put a continuous one into bins.
        options: by measure, such as ``{"mig": {"bins": 10}}``; docs/probes.md lists them.
        categorical: names or positions of the factors whose numbers stand for classes in no order.
            Factors of text always do.

    Example:
        >>> factors = np.indices((4, 5)).reshape(2, -1).T
        >>> round(disentanglement(3.0 * factors, factors)["mig"], 6)
        1.0
    """
    settings = resolve_settings(measures, options, resolve=resolve_score_options)
    return usability.scores_of(codes, factors, settings, categorical)


def data_curve(
    features: Any,
    labels: Any,
    *,
    sizes: Sequence[int] | None = None,
    seeds: Sequence[int] = (0, 1, 2),
    test_share: float = 0.2,
    split_seed: int = 0,
    C: float = 1.0,
    scaling: str = "scalar",
    pool: str = "mean",
) -> pd.DataFrame:
    """Fit a logistic head on growing numbers of rows, and score it on held-out ones.

    Args:
        features, labels: n × L and n classes, as `a` and `y` of `transfer`.
        sizes: the numbers of training rows. The default is ten, from 10 rows to all.
        seeds: each draws its own order of the training rows.
        test_share: the share of each class that is held out, drawn with `split_seed`.
        C, scaling, pool: as in `transfer`.

    Returns:
        The columns rows, seed, measure and value. The measures are "loss", in nats, and "accuracy".

    Example:
        losses = repdiff.data_curve(features, labels).query("measure == 'loss'")
        repdiff.description_length(losses["rows"], losses["value"], classes=10).mdl
    """
    if C == "auto":
        raise InputError('C="auto" needs more rows than a data curve starts with. Give a number.')
    head, seeds = Head(C=C, scaling=scaling, seed=split_seed), curves.checked_seeds(seeds)
    return usability.curve_over_rows(features, labels, sizes, seeds, test_share, head, pool)
