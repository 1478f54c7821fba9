"""Many pairs at once give what each pair gives alone, for less work."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group

import repdiff
from repdiff import rows
from repdiff.measures import sharing, sweep, whitening
from repdiff.measures.registry import MEASURES
from repdiff.pipeline.jobs.pairwise import measure_features

LINEAR = [name for name, measure in MEASURES.items() if measure.cost == "moments"]
quietly = pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")


@pytest.fixture
def three(related, rng):
    a, b = related
    return {"x": a, "y": b, "z": b[:, :4] + rng.normal(size=(200, 4))}


@pytest.fixture
def float32_products(monkeypatch):
    """Make small inputs take the float32 paths, and list the types of the views that are read."""
    types, stream = [], sharing.stream

    def spy(wanted, **options):
        types.extend(x.shift.dtype for x, _ in wanted)
        return stream(wanted, **options)

    monkeypatch.setattr("repdiff.measures.streaming.LEAST_FLOAT32_WORK", 0)
    monkeypatch.setattr(sharing, "stream", spy)
    return types


@quietly
@pytest.mark.parametrize("batch", [1, 10**6])
def test_compare_all_equals_compare_with_both_orders_of_asymmetric_measures(
    batch, three, value, monkeypatch
):
    monkeypatch.setattr(sweep, "_BATCH_VALUES", batch)
    table = repdiff.compare_all(three, list(MEASURES))
    assert list(table) == ["a", "b", "measure", "value", "error"]
    assert table["error"].isna().all()
    counts = {name: 3 if measure.symmetric else 6 for name, measure in MEASURES.items()}
    assert table["measure"].value_counts().to_dict() == counts
    for row in table.itertuples():
        assert row.value == pytest.approx(value(row.measure, three[row.a], three[row.b]), rel=1e-10)


def test_an_option_that_makes_a_measure_asymmetric_gives_both_orders(three):
    name = "soft_correlation_match"
    assert repdiff.compare_all(three, name, {name: {"symmetric": False}})["value"].nunique() == 6


def test_each_representation_is_factored_once(three, monkeypatch):
    factored, svd = [], whitening._equilibrated_svd
    monkeypatch.setattr(
        whitening, "_equilibrated_svd", lambda x, *rest: factored.append(x.name) or svd(x, *rest)
    )
    repdiff.compare_all(three, ["cca_r2", "td_mean", "gulp", "pwcca_distance"])
    assert sorted(factored) == ["x", "y", "z"]


def test_a_study_measures_exactly_the_pairs_asked_for_and_stops_at_a_failure(three, value):
    name, inputs = "linear_regression", three | {"lost": "absent.npy"}
    pairs = {pair: pair for pair in [("z", "x"), ("x", "x"), ("x", "z")]}
    expected = [(a, b, "", name, pytest.approx(value(name, three[a], three[b]))) for a, b in pairs]
    assert list(measure_features(inputs, pairs, [name], {name: {}})) == expected
    with pytest.raises(repdiff.InputError, match=r"cka of x and lost failed.*absent\.npy"):
        list(measure_features(inputs, {("x", "lost"): ()}, ["cka"], {"cka": {}}))


def test_failed_pairs_are_listed_and_the_others_finish(three, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 1)
    late = three["x"].copy()
    late[150, 1] = np.nan
    bad = {"late": late, "short": late[:20], "absent": "absent.npy", "flat": np.ones(200)}
    with pytest.warns(repdiff.ReliabilityWarning, match="36 of 42 values"):
        table = repdiff.compare_all(bad | three)
    good = table[table["error"].isna()]
    assert good["value"].tolist() == pytest.approx(repdiff.compare_all(three)["value"].tolist())
    assert table.drop(good.index)["value"].isna().all()
    assert "late holds NaN at row 150, column 1" in table.query("b == 'x'")["error"].iloc[0]


def test_a_sweep_aligns_each_pair_as_compare_would(three, rng):
    inputs = {
        name: pd.DataFrame(x, index=np.arange(200) + 1).iloc[rng.permutation(200)]
        for name, x in three.items()
    }
    with pytest.warns(repdiff.ReliabilityWarning, match="plain does not name its rows"):
        table = repdiff.compare_all(inputs | {"plain": three["x"]}, "cka")
    assert table["value"].isna().tolist() == table["b"].eq("plain").tolist()
    for row in table.dropna(subset="value").itertuples():
        assert row.value == pytest.approx(repdiff.compare(inputs[row.a], inputs[row.b])["cka"])


@quietly
@pytest.mark.parametrize("scale", [1, 1e20, 1e-20])
def test_a_float32_sweep_agrees_with_float64(scale, float32_products, rng, value):
    z = rng.normal(size=(6000, 12))
    inputs = {}
    for name, condition in zip("abcd", (10, 300, 300, 1e4), strict=True):
        mixing = np.geomspace(1, 1 / condition, 12)[:, None] * ortho_group.rvs(12, random_state=rng)
        inputs[name] = (scale * ((z + rng.normal(size=z.shape)) @ mixing + 0.1)).astype("f4")
    inputs["dead"] = np.hstack([inputs["b"], inputs["b"][:, :2], np.ones((6000, 1), "f4")])
    inputs["copy"] = inputs["a"].copy()
    table = repdiff.compare_all(inputs, LINEAR)
    assert scale != 1 or np.float32 in float32_products
    for row in table.itertuples():
        expected = value(row.measure, inputs[row.a], inputs[row.b])
        assert row.value == pytest.approx(expected, rel=1e-6, abs=1e-7), row


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x,
        lambda x: x + 1e6,
        lambda x: x * 1e20,
        lambda x: x * 1e-20,
        lambda x: x * 1e-30,
        lambda x: x + 1e4 * (np.arange(len(x)) < 100)[:, None],
        lambda x: x * np.where(np.arange(len(x)) < 5000, 1, 1e25)[:, None],
    ],
)
def test_cka_from_float32_products_is_right_to_six_digits_or_eight_decimals(
    spoil, float32_products, rng
):
    z, noise = rng.normal(size=(2, 10_000, 16))
    a, b = spoil(z).astype("f4"), (z + noise).astype("f4")
    found = repdiff.compare(a, b, "cka")
    assert np.float32 in float32_products
    expected = repdiff.compare(a.astype(float), b.astype(float), "cka")
    # Rounding goes with the size of the products, not with what is left of their sum. Where a few
    # rows hold all variance, CKA is 0.0004, and is right to eight decimals but not to six digits.
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-8)
