from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from repdiff.report.summaries import jackknife, pair_summary, spectrum_summary, summarise


def pairs_of(effects):
    """Each pair's value is the mean of its two seeds' effects, so pairs are not independent."""
    pairs = list(combinations(range(len(effects)), 2))
    rows = pd.DataFrame(pairs, columns=["seed_a", "seed_b"])
    return rows.assign(value=[(effects[i] + effects[j]) / 2 for i, j in pairs])


@pytest.mark.parametrize("seeds", [3, 4, 10])
def test_pairs_that_share_seeds_get_the_error_and_interval_of_their_seeds(seeds):
    effects = np.random.default_rng(seeds).normal(size=seeds)
    interval = stats.ttest_1samp(effects, 0).confidence_interval()
    for rows in (pairs_of(effects), pd.DataFrame({"seed": range(seeds), "value": effects})):
        found = jackknife(rows)
        assert (found["mean"], found["se"]) == pytest.approx((effects.mean(), stats.sem(effects)))
        assert (found["low"], found["high"]) == pytest.approx(tuple(interval))


def test_two_seeds_give_a_mean_and_no_error():
    found = jackknife(pairs_of([1.0, 2.0]))
    assert found["mean"] == 1.5
    assert np.isnan([found["se"], found["low"], found["high"]]).all()


def test_the_accuracy_of_one_models_heads_weighs_every_seed_alike():
    accuracy = np.array([0.5, 0.6, 1.0])
    rows = pairs_of(accuracy).assign(a="m", b="m", task="t")
    sides = [rows.assign(measure=f"accuracy_{s}", value=accuracy[rows[f"seed_{s}"]]) for s in "ab"]
    (found,) = pair_summary(pd.concat(sides, ignore_index=True)).to_dict("records")
    assert (found["mean"], found["se"]) == pytest.approx((0.7, stats.sem(accuracy)))


def test_a_spectrum_is_averaged_only_where_every_pair_has_it():
    rows = []
    for i, j, rank in ((0, 1, 3), (0, 2, 2), (1, 2, 2)):
        rows += [(i, j, "sigma", index, 1 / index) for index in range(1, rank + 1)]
        rows += [(i, j, "rank_a", None, 3), (i, j, "rank_b", None, rank)]
    frame = pd.DataFrame(rows, columns=["seed_a", "seed_b", "measure", "index", "value"])
    assert list(spectrum_summary(frame.assign(a="m"))["mean"]) == [1, 0.5]


def test_matched_seeds_get_the_standard_error_of_a_plain_mean():
    values = [0.1, 0.4, 0.2, 0.7]
    rows = pd.DataFrame(
        {"a": "x", "b": "y", "seed_a": range(4), "seed_b": range(4), "value": values}
    )
    (error,) = summarise(rows, ["a", "b"], crossed=True)["se"]
    assert error == pytest.approx(np.std(values, ddof=1) / 2)
