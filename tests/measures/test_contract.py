"""What the registry says of each measure, held against the measure."""

import json
import subprocess
import sys

import numpy as np
import pytest

import repdiff
from repdiff.measures.own import transform_columns
from repdiff.measures.registry import MEASURES, TRANSFORMATIONS, resolve_options

every_measure = pytest.mark.parametrize("name", MEASURES)


@pytest.fixture
def related(related, rng, request):
    """With a few units in common, so that no measure sits at the end of its range."""
    a, b = related
    b[:, :3] = a[:, :3] + 0.1 * rng.normal(size=(len(a), 3))
    name = getattr(request.node, "callspec", None) and request.node.callspec.params.get("name")
    if name == "cka_corrected":
        # It exists only for columns that are correlated.
        return a + a[:, :1], b + b[:, -1:]
    return (a[:30], b[:30]) if name == "rtd" else (a, b)


@every_measure
@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_claimed_invariances_hold_and_denied_ones_fail(name, transformation, related, rng, value):
    a, b = related
    before = value(name, a, b)
    changes = []
    for _ in range(3):
        changes.append(value(name, transform_columns(a, transformation, rng), b) - before)
        changes.append(value(name, a, transform_columns(b, transformation, rng)) - before)
    if transformation in MEASURES[name].invariances:
        assert np.abs(changes).max() < 1e-9
    else:
        assert np.abs(changes).max() > 1e-4


@every_measure
def test_the_order_of_the_inputs_matters_only_where_the_registry_says(name, related, value):
    a, b = related
    gap = abs(value(name, a, b) - value(name, b, a))
    assert gap < 1e-10 if MEASURES[name].symmetric else gap > 1e-6


@every_measure
def test_the_order_of_the_samples_never_matters(name, related, rng, value):
    a, b = related
    order = rng.permutation(len(a))
    assert value(name, a[order], b[order]) == pytest.approx(value(name, a, b), rel=1e-10)


@every_measure
def test_a_copy_scores_best_and_noise_worse(name, related, rng, value):
    a, _ = related
    similarity = MEASURES[name].direction == "similarity"
    noise = rng.normal(size=a.shape)
    if name == "cka_corrected":
        assert value(name, a, a.copy()) > 1 > 0.1 > value(name, a, noise + noise[:, :1])
        return
    same, other = value(name, a, a.copy()), value(name, a, noise)
    assert same == pytest.approx(float(similarity), abs=2e-6)
    assert other < same - 0.01 if similarity else other > same + 0.01


@every_measure
def test_a_measure_stays_in_its_range_without_being_clipped(name, related, monkeypatch, value):
    a, b = related
    low, high = MEASURES[name].bounds
    monkeypatch.setitem(vars(MEASURES[name]), "bounds", (-np.inf, np.inf))
    for other in (b, -a, b[::-1], -np.abs(b), a[:, :2]):
        assert low - 1e-9 <= value(name, a, other) <= high + 1e-9


@every_measure
def test_a_measure_leaves_its_inputs_alone(name, related, value):
    a, b = related
    a.flags.writeable = b.flags.writeable = False
    assert type(value(name, a, b)) is float


@every_measure
def test_resolved_options_survive_json_and_resolve_to_themselves(name):
    options = resolve_options(name)
    assert resolve_options(name, json.loads(json.dumps(options))) == options


def test_options_are_coerced_from_text():
    assert resolve_options("gulp", {"lambda": "1e-3", "squared": "False"}) == {
        "lambda": 0.001,
        "squared": False,
        "rank_tol": None,
    }
    assert resolve_options("jaccard", {"k": "5"})["k"] == 5


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ckaa", None, "Did you mean 'cka'"),
        ("td_cls", None, "repdiff.transfer"),
        ("gulp", {"lamda": 1}, "Did you mean 'lambda'"),
        ("cka", {"k": 1}, "It has none"),
        ("gulp", {"lambda": -1}, "a number from 0"),
        ("gulp", {"lambda": "nan"}, "a number from 0"),
        ("gulp", {"lambda": None}, "a number from 0"),
        ("gulp", 0.1, "must map names"),
        ("jaccard", {"k": 2.5}, "whole number"),
        ("jaccard", {"k": True}, "whole number"),
        ("rsa", {"outer": "kendall"}, '"spearman" or "pearson"'),
    ],
)
def test_impossible_options_are_refused_with_a_remedy(name, options, message):
    with pytest.raises(repdiff.InputError, match=message):
        resolve_options(name, options)


def test_options_for_a_measure_that_was_not_asked_for_are_refused(related):
    with pytest.raises(repdiff.InputError, match="'lambda', which is not among"):
        repdiff.compare(*related, ["gulp"], {"lambda": 0.1})


def test_the_registry_needs_no_numpy_and_the_measures_no_torch():
    code = (
        "import sys, repdiff.measures.registry; assert 'numpy' not in sys.modules; "
        "import repdiff.api.uncertainty; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
