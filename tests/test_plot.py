"""The public plotting functions, on frames as a notebook has them."""

import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from made_up_results import AMPERSAND, PUBLISHED, TAG, compare_rows, robustness_rows
from matplotlib import pyplot
from matplotlib.figure import Figure
from projects import ROOT

import repdiff
from repdiff import plot


@pytest.fixture
def ax():
    return Figure().add_subplot()


def reread(rows):
    """Empty tasks become NaN, and layers that look like numbers become floats."""
    return pd.read_csv(io.StringIO(rows.to_csv(index=False)))


def published(name):
    return pd.read_csv(PUBLISHED / "measurements" / f"{name}.csv")


def test_pairs_are_drawn_at_their_means(ax):
    rows = published("sanity")
    assert plot.pairs(rows, ax, measure="d_cka") is ax
    means = rows.query("measure == 'cka'").groupby(["a", "b"], sort=False)["value"].mean()
    assert list(ax.containers[0][0].get_xdata()) == pytest.approx(list(1 - means))


def test_the_frames_of_the_python_functions_can_be_drawn(ax):
    a, b, c = np.random.default_rng(0).normal(size=(3, 2000, 3))
    scores = repdiff.compare_all({"x": a, "y": a + b, "z": c}, measures=["cka"])
    plot.pairs(scores, ax, measure="cka", style={"names": {"x": "$ours"}})
    assert ax.get_yticklabels()[0].get_text() == r"\$ours vs y"
    curve = repdiff.capacity_curve(a + b, a, probe="least_squares")
    (line,) = plot.capacity(curve, ax.figure.add_subplot()).lines
    expected = curve.query("measure == 'r2' and factor == 'mean'")["value"].mean()
    assert list(line.get_ydata()) == pytest.approx([expected])


def test_pairs_draws_td_by_default_or_else_the_first_measure(ax):
    a, b = np.random.default_rng(0).normal(size=(2, 200, 3))
    scores = repdiff.compare_all({"x": a, "y": a + b})
    (drawn,) = plot.pairs(scores, ax).containers[0][0].get_xdata()
    assert drawn == pytest.approx(scores["value"][0])
    rows, (left, right) = published("sanity")[::-1], Figure().subplots(2)
    assert (
        plot.pairs(rows, left).get_xlabel()
        == plot.pairs(rows, right, measure="td_cls").get_xlabel()
    )


def test_recipes_and_their_differences(ax):
    rows = reread(robustness_rows())
    assert len(plot.recipes(rows, ax, measure="d_cka").containers) == 8
    (dots,) = plot.differences(rows, ax.figure.add_subplot()).containers
    assert list(dots[0].get_xdata()[:2]) == pytest.approx([0, -0.1])


def test_layers_keep_their_numbers_as_names(ax):
    rows = compare_rows({AMPERSAND: (["10", "2"], 1), TAG: (["0"], 1)})
    plot.layers(reread(rows), ax)
    assert {label.get_text() for label in ax.get_yticklabels()} == {"10", "2"}
    assert list(ax.collections[0].get_array().ravel()) == pytest.approx([0.55, 0.8])


def test_a_spectrum_and_a_log_are_drawn(ax):
    assert len(plot.spectrum(published("spectrum"), ax).lines[0].get_xdata()) == 64
    log = published("training/cifar5-seed0")
    (line,) = plot.training(log, ax.figure.add_subplot(), column="test_accuracy").lines
    assert list(line.get_ydata()) == list(log["test_accuracy"])


@pytest.mark.parametrize(
    ("draw", "said"),
    [
        (lambda: plot.layers(compare_rows()), "more than one a"),
        (lambda: plot.pairs(robustness_rows()), "more than one recipe"),
        (lambda: plot.pairs(compare_rows(), measure="ckaa"), "Did you mean 'cka'"),
        (lambda: plot.recipes(compare_rows()), "no column 'recipe'"),
        (lambda: plot.pairs("sanity.csv"), "Give a data frame"),
    ],
)
def test_what_cannot_be_one_panel_is_refused(draw, said):
    with pytest.raises(repdiff.InputError, match=said):
        draw()


def test_the_manuals_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/figures.md").read_text(), re.S)
    exec(example, names := {})
    assert len(names["right"].lines) == 2
    assert plot.spectrum(published("spectrum")).figure is pyplot.gcf()
    pyplot.close("all")


def test_importing_repdiff_imports_no_matplotlib():
    check = "import repdiff, sys; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
