"""The sentences that answer each study's question."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from made_up_results import AMPERSAND, PAIR, compare_rows, measured, robustness_rows

from repdiff.report.findings import finding
from repdiff.report.settings import Style


def said(study, rows, **show):
    return finding(measured(study, rows, **show), Style())


def pairs(means, seeds=5, noise=0.01, draw=0, measure="td_cls"):
    rng, rows = np.random.default_rng(draw), []
    for model, mean in means.items():
        own = rng.normal(0, noise, seeds)
        for i, j in permutations(range(seeds), 2):
            rows.append((model, model, i, j, "", measure, mean + own[i] + own[j]))
    return pd.DataFrame(rows, columns=[*PAIR, "task", "measure", "value"])


def test_a_span_names_its_ends_and_says_whether_they_differ():
    text = said("initialisation", pairs({"mid": 0.3, "far": 0.6, "near": 0.1}, noise=1e-4))
    assert text == (
        "TD_cls runs from 0.100 for two seeds of near to 0.600 for two seeds of far. That gap is "
        "more than the luck of the seeds."
    )


def test_the_extremes_of_equal_models_are_seldom_called_different():
    equal = dict.fromkeys("abcdef", 0.3)
    texts = [said("initialisation", pairs(equal, draw=draw)) for draw in range(60)]
    assert sum("cannot tell that gap" in text for text in texts) >= 56


@pytest.mark.parametrize(
    ("rows", "show", "words"),
    [
        (pairs({"a": 0.1, "b": 0.9}, seeds=2), {}, "cannot be told from fewer than 3 seeds"),
        (pairs({"a": 0.1, "b": 0.9}), {"models": ["b"]}, "TD_cls is 0.9"),
        (pairs({"a": 0.8}, noise=0, measure="cka"), {}, "D_CKA is 0.200 for two seeds of a."),
    ],
)
def test_it_follows_the_seeds_the_style_and_the_measures(rows, show, words):
    assert words in said("initialisation", rows, **show)


def test_recipes_are_sorted_into_clear_changes_and_unclear_ones():
    clear, unclear = said("robustness", robustness_rows()).split("The seeds cannot tell")
    assert "for Crop" in clear
    assert "−0.100" in clear
    assert "Flip" in unclear
    assert "Flip" not in clear
    alone = robustness_rows().query("recipe == 'plain'")
    assert said("robustness", alone).startswith("TD_cls is 0.400")


def test_shared_directions_are_counted():
    rows = pd.DataFrame({"index": [1, 2, 3], "value": [0.99, 0.91, 0.2]})
    rows = rows.assign(a="m", b="m", seed_a=0, seed_b=1, task="", measure="sigma")
    assert said("spectrum", rows).endswith("above 0.9 is 2 for m (of 3).")


def test_own_models_keep_their_names():
    assert AMPERSAND in said("compare", compare_rows(), models=[AMPERSAND])


def test_an_effect_that_follows_the_errors_is_not_beyond_accuracy():
    rows = robustness_rows().query("recipe in ('plain', 'crop')")
    assert "more than the change in the heads' accuracy would bring for: Crop" in said(
        "robustness", rows
    )
    # Each pair's heads now err as often as they disagree.
    td = rows.assign(value=rows["value"].where(rows["measure"] == "td_cls")).groupby(
        ["recipe", *PAIR]
    )
    accurate = rows["measure"].str.startswith("accuracy")
    rows = rows.assign(value=rows["value"].mask(accurate, 1 - td["value"].transform("max")))
    assert "cannot tell that from what the change in the heads' accuracy" in said(
        "robustness", rows
    )


def test_the_benchmark_discounts_the_output_tests_and_names_a_test_that_tells_nothing():
    places = {"accuracy": (2, 1), "outputs_js": (1, 2), "outputs_disagreement": (1, 2)}
    rows = [
        row
        for test, ranks in places.items()
        for entrant, rank in zip([("td_soft", "cifar5"), ("cka", "")], ranks, strict=True)
        for row in (
            (test, *entrant, "rank", rank, "", ""),
            (
                test,
                *entrant,
                "output_correlation",
                0.5,
                "-0.1" if test == "accuracy" else "0.1",
                "0",
            ),
        )
    ]
    columns = ["test", "measure", "task", "score", "value", "low", "chance"]
    rows = pd.DataFrame(rows, columns=columns)
    assert said("benchmark", rows) == (
        "Among 2 measures, the best median rank is 1 for td_soft (Cifar-5), with 1 to 2 by test. "
        "The output tests favour TD: without them, td_soft (Cifar-5) has a median rank of 2. "
        "The seeds cannot tell any measure from chance in: Accuracy."
    )
    assert said("benchmark", rows.query("test != 'accuracy'")).count(". ") == 0
