"""Seeded simulations, in which the true values are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from repdiff.comparison.slices import measure_slices
from repdiff.measures.intervals import share, share_difference
from repdiff.measures.predictions import class_terms
from repdiff.outputs.decisions import summarise_agreement, summarise_correctness
from repdiff.report.numbers import format_percent
from repdiff.report.verdict import describe_slices


def equal_models(rng, groups):
    """The terms of two equally good models. A group's rows share most of all randomness."""
    own, common = rng.normal(size=(4, len(groups), 3)), rng.normal(size=(4, groups.max() + 1, 3))
    z, first, second, chance = np.sqrt(0.3) * own + np.sqrt(0.7) * common[:, groups]
    p, q = (softmax(2 * z + noise, axis=1) for noise in (first, second))
    return class_terms(p, q, (z + chance / 2).argmax(1))


@pytest.mark.parametrize("grouped", [False, True])
def test_intervals_cover_and_equal_models_are_seldom_called_different(grouped):
    rng = np.random.default_rng(0)
    everyone = equal_models(rng, np.arange(400_000))
    truth = summarise_agreement(everyone, None) | summarise_correctness(everyone, None)
    del truth["mcnemar_p"]
    covered, different = [], []
    for _ in range(1000):
        groups = np.repeat(np.arange(100), rng.integers(1, 12, 100)) if grouped else None
        rows = equal_models(rng, np.arange(300) if groups is None else groups)
        found = summarise_agreement(rows, groups) | summarise_correctness(rows, groups)
        covered.append([found[k].low <= x.value <= found[k].high for k, x in truth.items()])
        different.append(found["mcnemar_p"].value < 0.05)
    assert np.mean(covered, axis=0) == pytest.approx(np.full(len(truth), 0.95), abs=0.03)
    assert np.mean(different) <= 0.06


def test_a_few_large_groups_among_many_small_ones_fool_neither_test_nor_interval():
    rng, different, covered = np.random.default_rng(0), [], []
    for _ in range(2000):
        groups = np.repeat(np.arange(30), 1 + rng.lognormal(2, 1.2, 30).astype(int))
        old, new = rng.random((2, len(groups))) < rng.beta(0.5, 2, (2, 30))[:, groups]
        different.append(share_difference(old, new, 0.95, groups).p_value < 0.05)
        rate = share(old, 0.95, groups)
        covered.append(rate.low <= 0.2 <= rate.high)
    assert np.mean(different) <= 0.05
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(("rate", "size"), [(0.2, 50), (0.005, 4)])
def test_among_many_slices_none_is_called_hit_by_chance(rate, size):
    rng, hits = np.random.default_rng(0), 0
    sites = {"site": pd.Categorical(np.arange(40 * size) // size)}
    for _ in range(100):
        changed = rng.random(40 * size) < rate
        slices = measure_slices({"disagreement": changed}, None, sites.items())
        hits += any("Hit" in each for each in describe_slices(slices, changed.mean()))
    assert hits <= 6


def test_a_rare_change_is_never_printed_as_none():
    printed = ["0.0 %", "0.0030 %", "0.46 %", "4.6 %", "99.9970 %", "100.0 %"]
    assert [*map(format_percent, (0, 3e-5, 0.0046, 0.046, 1 - 3e-5, 1))] == printed
