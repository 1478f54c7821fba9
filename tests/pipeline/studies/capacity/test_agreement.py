"""The table of how far other scores order the representations as explicitness does."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from repdiff.pipeline.studies.capacity.agreement import agreement

COLUMNS = ["dataset", "factor", "probe", "measure", "seed", "representation", "value"]
SCORES = [
    ("mlp", "explicitness"),
    ("forest", "explicitness"),
    ("disentanglement", "mig"),
    ("dci_linear", "completeness"),
    ("dci_forest", "completeness"),
]


def table_of(values):
    rows = [
        ("set", "mean", *SCORES[score], seed, f"r{at}", value)
        for (score, seed, at), value in np.ndenumerate(values)
    ]
    return agreement(
        pd.DataFrame(rows, columns=COLUMNS)
        .sample(frac=1, random_state=0)
        .sort_values("probe", key=lambda probe: probe == "forest", kind="stable")
    ).frame


def test_it_is_spearmans_correlation_with_the_first_family_within_each_seed():
    values = np.random.default_rng(0).random((5, 3, 11))
    table = table_of(values).set_index("score")
    names = ["mig", "completeness_dci_linear", "completeness_dci_forest"]
    for name, own in zip(names, values[2:], strict=True):
        each = [spearmanr(a, b).statistic for a, b in zip(own, values[0], strict=True)]
        assert table.loc[name, "explicitness"] == pytest.approx(np.mean(each))
        assert table.loc[name, "explicitness_se"] == pytest.approx(np.std(each, ddof=1) / 3**0.5)
    # For 11 pairs, tables give 0.618 as the first value that is significant at 5 % on both sides.
    assert table["luck"].to_numpy() == pytest.approx(0.618 - 1 / 110, abs=0.002)


def test_three_representations_are_too_few():
    assert table_of(np.random.default_rng(0).random((5, 3, 3))).empty
