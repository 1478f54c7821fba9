"""Intervals, paired tests and chance levels."""

import numpy as np
import pytest

import repdiff
from repdiff import InputError
from repdiff.measures import intervals
from repdiff.measures.pair import Pair
from repdiff.measures.representation import Representation
from repdiff.rows import as_rows


@pytest.fixture
def views(rng):
    """A representation, a near one, a far one, and labels."""
    z = rng.normal(size=(600, 5))
    return *(z + s * rng.normal(size=z.shape) for s in (0.1, 0.3, 1)), z[:, :3].argmax(axis=1)


@pytest.mark.parametrize("width", [4, 40])
def test_the_closed_form_jackknife_equals_leaving_each_row_out(width, rng, value):
    a = rng.normal(size=(15, width))
    b = a[:, :3] + rng.normal(size=(15, 3))
    pair = Pair(Representation(as_rows(a)), Representation(as_rows(b)))
    expected = [value("cka_debiased", np.delete(a, i, 0), np.delete(b, i, 0)) for i in range(15)]
    assert intervals._without_each_row(pair) == pytest.approx(expected)


@pytest.mark.parametrize(("p", "weight"), [(6, 0.7), (60, 0.2)])
def test_intervals_of_debiased_cka_cover_the_true_value(p, weight, rng):
    # With white features that each correlate by `weight`, the population's CKA is its square.
    covered = []
    for _ in range(500):
        a, noise = rng.normal(size=(2, 120, p))
        found = repdiff.interval(a, weight * a + np.sqrt(1 - weight**2) * noise)
        covered.append(found.low <= weight**2 <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_intervals_of_td_cls_cover_the_true_value(rng):
    # Each head cuts its one feature at 0, so for a correlation r they disagree on arccos(r) / π.
    x = np.array([-2.0, -1, 1, 2] * 5)
    covered = []
    for _ in range(500):
        a, noise = rng.normal(size=(2, 300))
        test = (a, 0.8 * a + 0.6 * noise, a > 0)
        found = repdiff.interval(measure="td_cls", train=(x, x, x > 0), test=test)
        covered.append(found.low <= np.arccos(0.8) / np.pi <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_an_interval_is_seeded_and_surrounds_the_value_of_compare(rng, value):
    a, noise = rng.normal(size=(2, 1500, 4))
    found = repdiff.interval(a, a + noise)
    assert found == repdiff.interval(a, a + noise)
    assert found.value == pytest.approx(value("cka_debiased", a, a + noise))
    wider = repdiff.interval(a, a + noise, level=0.99)
    assert wider.low < found.low < found.value < found.high < wider.high


def test_the_paired_test_finds_the_closer_representation(views):
    a, near, far, _ = views
    found = repdiff.interval(a, near, versus=far)
    assert (found.closer, repdiff.interval(a, far, versus=near).closer) == ("b", "versus")
    assert found.difference.value == pytest.approx(found.value - repdiff.interval(a, far).value)
    assert found.difference.low > 0
    assert repdiff.interval(a, near, versus=3 * near[:, ::-1]).closer is None


@pytest.mark.parametrize("measure", ["td_cls", "td_soft", "td_sq"])
def test_a_td_has_an_interval_a_paired_test_and_a_chance_level(measure, views):
    a, near, far, y = views
    rows = {"train": (a, near, y), "test": (a, near, y)}
    found = repdiff.interval(measure=measure, **rows, versus=(far, far), shuffles=19)
    task = "regression" if measure == "td_sq" else "classification"
    assert found.value == getattr(repdiff.transfer(**rows, task=task), measure)
    assert found.low < found.value < found.high < found.chance.mean
    assert (found.closer, found.chance.p_value) == ("b", 0.05)
    assert found.difference.high < 0
    assert repdiff.interval(measure=measure, **rows, versus=(near, near)).closer is None


def test_heads_that_always_agree_still_get_an_interval_with_a_width(views):
    a, _, _, y = views
    found = repdiff.interval(measure="td_cls", train=(a, a, y), test=(a, a, y))
    assert (found.low, found.value, found.high) == pytest.approx((0, 0, 3.84 / 603.84), abs=1e-5)


def test_shuffled_rows_give_the_chance_levels_that_theory_predicts(views):
    a, near, _, _ = views
    measures = ["cca_r2", "td_mean", "mutual_knn", "magnitude_difference"]
    table = repdiff.compare_all({"a": a[:200], "b": near[:200]}, measures, shuffles=49)
    expected = [5 / 199, 2 - 10 / 199, 10 / 199, table["value"].iloc[3]]
    assert table["chance"].tolist() == pytest.approx(expected, abs=0.006)
    assert table["p_value"].tolist() == [0.02, 0.02, 0.02, 1]
    assert repdiff.interval(a, near, shuffles=30).chance.mean == pytest.approx(0, abs=0.005)


def test_intervals_that_could_mislead_are_refused(views):
    a, b, _, y = views
    for arguments, keywords, message in (
        ((a, b, "cka"), {}, "no interval for cka.*cka_debiased"),
        ((a, b, "cca_r2"), {}, "no interval for cca_r2"),
        ((a, b, "cak"), {}, "Unknown measure"),
        ((a, b, "td_cls"), {}, "pass train="),
        ((), {"train": (a, b, y)}, "pass a and b"),
        ((a, b), {"level": 95}, "such as 0.95"),
        ((a, b), {"pool": "positions"}, "not independent"),
        ((a[:5], b[:5]), {}, "at least 10 samples"),
    ):
        with pytest.raises(InputError, match=message):
            repdiff.interval(*arguments, **keywords)
    with pytest.warns(repdiff.ReliabilityWarning, match="from 30 samples"):
        repdiff.interval(a[:30], b[:30])
