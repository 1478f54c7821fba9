"""The analyses that score a representation without a capacity curve: MIG and its kin, and MDL."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from repdiff.errors import warn
from repdiff.measures.heads import Head
from repdiff.measures.registry import resolve_score_options
from repdiff.probes.data_curves import (
    default_sizes,
    description_length,
    loss_and_accuracy,
    probabilities_by_size,
)
from repdiff.probes.disentanglement import SCORES, FactorValues, bin_numbers, compute_score
from repdiff.probes.problem import Problem, Settings
from repdiff.probes.records import Record, for_each_seed, frame, records
from repdiff.readers.factors import MEAN
from repdiff.rows import as_rows

_TEMPERATURES = 2.0 ** np.arange(-4, 10.5, 0.5)


def disentanglement(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Compute MIG, SAP, modularity and IRS on a sample of the training rows.

    Nothing is fitted, so no rows need to be held out.
    """
    chosen = np.random.RandomState(0).permutation(len(problem.train.factors))
    chosen = np.sort(chosen[: settings["disentanglement_rows"]])
    codes, factors = problem.train.features[chosen], problem.train.factors[chosen]
    values = {}
    if min(codes.shape[1], factors.shape[1]) < 2 or not np.ptp(factors, axis=0).all():
        warn("MIG, SAP, modularity and IRS need 2 features and 2 factors that vary: left out.")
    else:
        targets = FactorValues(factors, list(problem.classes))
        for name in SCORES:
            values[name] = compute_score(name, codes, targets, resolve_score_options(name, None))
    return frame(for_each_seed(records(MEAN, values), seeds), probe="disentanglement")


def data_curve(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object = None
) -> pd.DataFrame:
    """Measure a logistic head's test loss by training rows, and the labels' online code length."""
    train = as_rows(problem.train.features, "the features")
    shown = as_rows(np.concatenate([problem.validation.features, problem.test.features]))
    sizes = default_sizes(min(train.count, settings["data_rows"]))

    def measure_curve(factor: int, seed: int) -> list[Record]:
        labels = _classes(problem, factor, settings["data_bins"])
        (y, truth), classes = np.split(labels, [train.count]), int(labels.max()) + 1
        head, name = Head(scaling=settings["scaling"], seed=seed), problem.names[factor]
        curve = [
            (size, *_score_at_best_temperature(guess, truth, len(problem.validation.factors), size))
            for size, guess in probabilities_by_size(
                train, y, shown, np.arange(classes), sizes, head
            )
        ]
        length = description_length(sizes, [loss for _, loss, _ in curve], classes=classes).mdl
        lengths = {"mdl": length, "mdl_share": length / (sizes[-1] * math.log(classes))}
        rows = records(name, lengths, rows=sizes[-1], seed=seed)
        for size, loss, accuracy in curve:
            point = {"data_loss": loss, "data_accuracy": accuracy}
            rows += records(name, point, rows=size, seed=seed)
        return rows

    cases = [(factor, seed) for seed in seeds for factor in range(len(problem.names))]
    found = [row for case in cases for row in problem.checkpoint.once(measure_curve, *case)]
    each = frame(found, "rows", probe="data_curve")
    point = [column for column in each if column not in ("factor", "value")]
    means = each.groupby(point, as_index=False, sort=False)["value"].mean()
    return pd.concat([each, means.assign(factor=MEAN)], ignore_index=True)


def _classes(problem: Problem, factor: int, bins: int) -> np.ndarray:
    """Return a factor's class or bin, counted from 0, for the rows of all splits in turn."""
    splits = problem.train, problem.validation, problem.test
    values = np.concatenate([split.factors[:, factor] for split in splits])
    values = values if factor in problem.classes else bin_numbers(values, bins)
    return np.unique(values, return_inverse=True)[1]


def _score_at_best_temperature(
    guess: np.ndarray, truth: np.ndarray, cut: int, size: int
) -> tuple[float, float]:
    """Return the loss and accuracy after row `cut`, at the best temperature on the rows before.

    A head on wide features is sure of what it has learnt by heart. Its loss would grow with its
    rows, and say how wide the features are and not what they hold.
    """
    logits = np.log(np.maximum(guess, np.finfo(float).tiny))

    def at(heat: float, rows: slice) -> tuple[float, float]:
        return loss_and_accuracy(softmax(logits[rows] / heat, axis=1), truth[rows], size)

    return at(min(_TEMPERATURES, key=lambda heat: at(heat, slice(cut))[0]), slice(cut, None))
