"""Values from public libraries. REPDIFF_SHARED names the folder that holds reference/."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import repdiff
from repdiff.measures.registry import MEASURES, resolve_options
from repdiff.measures.sweep import chance_of

ADDED = ("soft_matching", "cka_corrected", "rtd")


@pytest.fixture(scope="module")
def outside():
    if "REPDIFF_SHARED" not in os.environ:
        pytest.skip("REPDIFF_SHARED is not set")
    folder = Path(os.environ["REPDIFF_SHARED"]) / "reference"
    with np.load(folder / "measures.npz") as arrays:
        pairs = [(arrays[f"a{i}"], arrays[f"b{i}"]) for i in range(3)]
    return json.loads((folder / "measures.json").read_text()), pairs


@pytest.mark.parametrize(
    "name", sorted(set(MEASURES) - {"td_worst", "td_mean", "max_match", *ADDED})
)
def test_a_measure_matches_its_outside_values_under_every_setting(name, outside, value):
    reference, pairs = outside
    default = reference["measures"][name]
    assert resolve_options(name, default["settings"]) == resolve_options(name)
    assert MEASURES[name].direction == default["direction"]
    for entry in [default, *(e for e in reference["other_settings"] if e["measure"] == name)]:
        found = [value(name, a, b, **entry["settings"]) for a, b in pairs]
        assert found == pytest.approx(entry["values"], rel=entry["tolerance"], abs=0)


def test_canonical_correlations_match_their_outside_values(outside):
    reference, pairs = outside
    entry = reference["canonical_correlations"]
    for (a, b), expected in zip(pairs, entry["values"], strict=True):
        np.testing.assert_allclose(repdiff.spectrum(a, b).sigma, expected, rtol=entry["tolerance"])


def calibration(observed, null, **_):
    return chance_of(float(observed), null, "similarity")


def described(field, *keys):
    def found(ns, losses, *more, **_):
        given = {key: value.item() for key, value in zip(keys, more, strict=False)}
        return getattr(repdiff.description_length(ns, losses, **given), field)

    return found


def called(function, name):
    return lambda *arrays, **settings: function(*arrays, [name], {name: settings})[name]


ADDITIONS = {
    **{name: called(repdiff.compare, name) for name in ADDED},
    **{name: called(repdiff.disentanglement, name) for name in ("mig", "sap", "modularity", "irs")},
    "mdl": described("mdl", "classes"),
    "sdl": described("sdl", "epsilon"),
    "epsilon_sample_complexity": described("epsilon_sample_complexity", "epsilon"),
    "null_calibrated": lambda *arrays, **_: calibration(*arrays).calibrated,
    "null_p": lambda *arrays: calibration(*arrays).p_value,
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_matches_its_outside_values_under_every_setting(name, shared):
    reference = json.loads((shared / "reference/additions.json").read_text())
    others = [entry for entry in reference["other_settings"] if entry["measure"] == name]
    with np.load(shared / "reference/additions.npz") as arrays:
        for entry in [reference["measures"][name], *others]:
            inputs = ([arrays[f"{key}{i}"] for key in entry["arrays"]] for i in range(3))
            found = [ADDITIONS[name](*each, **entry["settings"]) for each in inputs]
            # As a float, None is NaN.
            np.testing.assert_allclose(
                *np.array([found, entry["values"]], float), entry["tolerance"]
            )
