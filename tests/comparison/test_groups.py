"""Samples that come in groups."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.measures import intervals
from repdiff.measures.grouped_cka import hsic
from repdiff.samples.holdout import draw_groups


def grouped(rng, count, width, inputs=2):
    """Groups of 1 to 9 rows that have 80 % of their variance in common, in a random order."""
    ids = rng.permutation(np.repeat(np.arange(count), rng.integers(1, 10, count)))
    own, common = (
        rng.normal(size=(inputs, len(ids), width)),
        rng.normal(size=(inputs, count, width)),
    )
    return ids, *(0.2**0.5 * own + 0.8**0.5 * common[:, ids])


def test_hsic_is_the_mean_over_all_rows_of_four_different_groups(rng):
    sizes = np.array([1, 3, 2, 1, 4])
    x, y = (z - z.mean(axis=0) for z in rng.normal(size=(2, 11, 3)))
    k, m, group = x @ x.T, y @ y.T, np.repeat(range(5), sizes)

    def apart(count):
        rows = permutations(range(11), count)
        return np.array([each for each in rows if len(set(group[list(each)])) == count]).T

    (a, b), (c, d, e), (f, g, h, i) = map(apart, (2, 3, 4))
    means = np.mean(k[a, b] * m[a, b]), np.mean(k[c, d] * m[c, e]), np.mean(k[f, g] * m[h, i])
    assert hsic(x, y, sizes)[0] == pytest.approx(means[0] - 2 * means[1] + means[2])


@pytest.mark.parametrize("measure", ["cka_debiased", "td_cls", "td_soft", "td_sq"])
@pytest.mark.parametrize("width", [5, 900])
def test_copies_of_a_row_in_its_group_add_no_certainty(measure, width, rng):
    a, noise = rng.normal(size=(2, 200, 5)) @ rng.normal(size=(5, width))
    b, y, ids = a + noise, a[:, 0] > 0, np.tile(np.arange(200), 4)

    def interval(rows, **keywords):
        if measure == "cka_debiased":
            return repdiff.interval(a[rows], b[rows], **keywords)
        keywords |= {"ridge": 1.0} if measure == "td_sq" else {}
        test = (a[rows], b[rows], y[rows])
        return repdiff.interval(measure=measure, train=(a, b, y), test=test, **keywords)

    once, copied = interval(slice(None)), interval(ids, groups=[f"p{i}" for i in ids])
    assert copied.value == pytest.approx(once.value)
    assert copied.high - copied.low == pytest.approx(once.high - once.low, rel=0.1)


def test_intervals_of_shares_and_means_cover_the_true_value(rng):
    covered = []
    for _ in range(600):
        ids, x, y = (each.ravel() for each in grouped(rng, 40, 1))
        found = (
            (intervals.share(x > 0.6745, 0.95, ids), 0.25),
            (intervals.share_difference(x > 1, y > 1, 0.95, ids), 0),
            (intervals.positive_mean(np.abs(x), 0.95, ids), np.sqrt(2 / np.pi)),
            (intervals.mean_difference(x, y, 0.95, ids), 0),
            (intervals.share(x > 0.6745, 0.95), 0.25),
        )
        covered.append([each.low <= truth <= each.high for each, truth in found])
    *with_groups, without = np.mean(covered, axis=0)
    assert 0.92 <= min(with_groups) <= max(with_groups) <= 0.98
    assert without < 0.8


@pytest.mark.long
def test_intervals_of_debiased_cka_cover_the_true_value(rng):
    covered = []
    for _ in range(500):
        ids, a, noise = grouped(rng, 50, 12)
        found = repdiff.interval(a, 0.6 * a + 0.8 * noise, groups=ids)
        covered.append(found.low <= 0.36 <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_where_nothing_differs_each_group_counts_as_one_row():
    found = intervals.share(np.zeros(300, bool), 0.95, np.arange(300) // 10)
    assert found == intervals.share(np.zeros(30, bool), 0.95)


def test_shuffles_move_whole_groups(rng):
    ids, a, b = grouped(rng, 40, 6)
    assert repdiff.interval(a, b, shuffles=39).chance.p_value == 0.025
    assert repdiff.interval(a, b, shuffles=39, groups=ids).chance.p_value > 0.05
    rows = {"train": (a, a + b, a[:, 0] > 0), "test": (a, a + b, a[:, 0] > 0)}
    found = repdiff.interval(measure="td_cls", **rows, groups=ids, shuffles=39, versus=(b, b))
    assert (found.chance.p_value, found.closer) == (0.025, "b")


def test_a_hold_out_keeps_groups_whole_and_classes_in_proportion(rng):
    ids = grouped(rng, 40, 1)[0]
    held = draw_groups(ids, ids % 2, 0.25, 0)
    assert not set(ids[held]) & set(ids[~held])
    assert np.bincount(np.unique(ids[held]) % 2).tolist() == [5, 5]
    assert np.array_equal(draw_groups(ids[::-1], ids[::-1] % 2, 0.25, 0), held[::-1])


def test_penalties_and_the_floor_are_not_fooled_by_labels_that_belong_to_groups(rng):
    ids = np.repeat(np.arange(40), 8)
    x, y = rng.normal(size=(40, 60))[ids] + 0.05 * rng.normal(size=(320, 60)), ids % 2

    def both(**keywords):
        rows = (x, x, y)
        return [repdiff.transfer(rows, rows, groups=g, **keywords) for g in (None, (ids, None))]

    fooled, wary = both(C="auto")
    assert wary.C_a < 1 < fooled.C_a
    fooled, wary = both(task="regression", ridge="auto")
    assert wary.ridge_a > 10 * fooled.ridge_a
    fooled, wary = both(floor=True)
    assert (fooled.floor_a["td_cls"], fooled.td_soft) == (0, wary.td_soft)
    assert wary.floor_a["td_cls"] > 0.2


def test_groups_are_matched_by_id_and_checked(rng):
    ids, a, b = grouped(rng, 40, 3)
    names = [f"s{i}" for i in range(len(ids))]
    named = (pd.DataFrame(x, names) for x in (a, b))
    found = repdiff.interval(*named, groups=pd.Series(ids, names)[::-1])
    assert found.low == pytest.approx(repdiff.interval(a, b, groups=ids).low)
    for groups, message in (
        (ids[1:], "rows and groups has"),
        (ids % 4, "at least 5 groups"),
        (np.where(ids, ids, np.nan), "no group at row"),
        (a, "one group for each sample"),
    ):
        with pytest.raises(InputError, match=message):
            repdiff.interval(a, b, groups=groups)
    with pytest.warns(ReliabilityWarning, match="from 10 groups"):
        repdiff.interval(a, b, groups=ids % 10)
    rows = (a, b, a[:, 0] > 0)
    with pytest.warns(ReliabilityWarning, match="both training and test rows"):
        repdiff.transfer(rows, rows, groups=(ids, ids))
    with pytest.raises(InputError, match="groups must be a pair"):
        repdiff.transfer(rows, rows, groups=ids)
