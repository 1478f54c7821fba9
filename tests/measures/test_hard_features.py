"""Features on which a careless implementation returns a wrong number without a word."""

import numpy as np
import pytest
import torch
from scipy.stats import ortho_group

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.measures.registry import MEASURES


def invariant_to(*transformations):
    return [name for name, m in MEASURES.items() if set(transformations) <= m.invariances]


@pytest.mark.parametrize("name", invariant_to("linear"))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dead_duplicated_and_tiny_columns_change_no_invariant_measure(name, dtype, related, value):
    a, b = (x.astype(dtype) for x in related)
    # The span of uncentred columns does gain from a constant one.
    uncentred = name == "eigenspace_overlap"
    options = {"divisor": "rank"} if uncentred else {}
    dead = np.full((len(a), 2), 0 if uncentred else 0.1, dtype)
    spoilt = np.hstack([dead, a, a[:, :2], a[:, :1] - 3 * a[:, 2:3]])
    spoilt[:, 5] *= 1e-6
    expected = value(name, a, b, **options)
    assert value(name, spoilt, b, **options) == pytest.approx(expected, rel=1e-6)
    assert value(name, b, spoilt, **options) == pytest.approx(expected, rel=1e-6)


def test_dead_duplicated_and_tiny_columns_change_no_spectrum_and_get_no_warning(related):
    a, b = related
    found = repdiff.spectrum(np.hstack([a * [1, 1e-6, 1, 1, 1], a[:, :2], np.ones_like(a)]), b)
    assert (found.rank_a, found.rank_b) == (5, 7)
    assert found.sigma == pytest.approx(repdiff.spectrum(a, b).sigma, rel=1e-10)


@pytest.mark.parametrize("name", ["hard_correlation_match", "soft_correlation_match"])
def test_correlation_matches_drop_constant_columns(name, related, value):
    a, b = related
    assert value(name, np.insert(a, 2, 0.1, axis=1), b) == pytest.approx(value(name, a, b))


def test_eigenspace_overlap_warns_when_it_counts_columns_that_add_nothing(related):
    a = np.tile(related[0], 2)
    with pytest.warns(ReliabilityWarning, match='divisor="rank"'):
        assert repdiff.compare(a, a, "eigenspace_overlap")["eigenspace_overlap"] == pytest.approx(
            0.5
        )


@pytest.mark.parametrize("name", invariant_to("scale"))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e20, 1e-20])
def test_extreme_scales_change_no_scale_free_measure(name, dtype, scale, related, value):
    a, b = ((scale * x).astype(dtype) for x in related)
    expected = value(name, a.astype(float) / scale, b.astype(float) / scale)
    assert value(name, a, b) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_scales_beyond_float64_squares_are_refused_or_right(name, scale, related, value):
    a, b = related
    try:
        with np.errstate(all="ignore"):
            found = value(name, scale * a, scale * b)
    except InputError:
        return
    expected = value(name, a, b) * (1 if "scale" in MEASURES[name].invariances else scale)
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("name", invariant_to("shift"))
def test_a_large_offset_in_float32_changes_no_centred_measure(name, related, value):
    a, b = ((x + 1e6).astype(np.float32) for x in related)
    expected = value(name, *(x - x.mean(axis=0, dtype=float) for x in (a, b)))
    assert value(name, a, b) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", MEASURES)
def test_narrow_types_give_the_values_of_their_float64_copy(name, rng, value):
    a, noise = rng.normal(size=(2, 30 if name == "rtd" else 150, 12))
    a += 0.7 * a[:, :1] * (name == "cka_corrected")
    b = a + noise
    for narrow in (
        torch.tensor(a).half(),
        torch.tensor(a).bfloat16(),
        torch.tensor(30 * a).to(torch.int8),
        torch.tensor(30 * a + 128).to(torch.uint8),
        torch.tensor(np.hstack([a, -a[:, :1] + noise[:, :1], -a[:, :1], noise]) > 0)[:, 1:],
    ):
        expected = value(name, narrow.double().numpy(), b)
        assert value(name, narrow, b) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_rounding_is_not_counted_as_rank(dtype, rng):
    x = torch.tensor(rng.normal(size=(3000, 96)))
    normed = torch.nn.functional.layer_norm(x.relu().to(dtype), (96,))
    low_rank = x[:, :6].to(dtype) @ torch.tensor(rng.normal(size=(6, 96))).to(dtype)
    found = repdiff.spectrum(normed, low_rank)
    assert (found.rank_a, found.rank_b) == (95, 6)


def test_the_rounding_of_a_wide_layer_norm_is_not_counted_as_rank(rng):
    x = torch.tensor(rng.normal(2, size=(6000, 512)), dtype=torch.float32)
    assert repdiff.spectrum(torch.nn.functional.layer_norm(x, (512,)), x[:, :2]).rank_a == 511


def test_float32_rounding_that_hides_in_float64_is_kept_with_a_warning(rng):
    x = (rng.normal(size=(500, 3)) @ rng.normal(size=(3, 8))).astype(np.float32).astype(float)
    with pytest.warns(ReliabilityWarning, match=r"5 of the 8 directions.*rank_tol"):
        assert repdiff.spectrum(x, x[:, :2]).rank_a == 8
    assert repdiff.spectrum(x, x[:, :2], rank_tol=1e-6).rank_a == 3


def test_a_column_that_may_be_noise_is_kept_with_a_warning_and_rank_tol_settles_it(related, rng):
    a, b = related
    a = np.column_stack([a, 1 + 1e-7 * rng.normal(size=len(a))]).astype(np.float32)
    with pytest.warns(ReliabilityWarning, match=r"Column 5 of a.*rank_tol=1e-06"):
        assert repdiff.spectrum(a, b).rank_a == 6
    assert repdiff.spectrum(a, b, rank_tol=1e-6).rank_a == 5
    assert repdiff.spectrum(a, b, rank_tol=0).rank_a == 6


def test_rounding_that_an_offset_has_enlarged_is_kept_with_a_warning(rng):
    x = (rng.normal(size=(500, 3)) @ rng.normal(size=(3, 5)) + 1e4).astype(np.float32)
    with pytest.warns(ReliabilityWarning, match=r"2 of the 5 directions.*rank_tol"):
        repdiff.compare(x, x[:, :1], "cca_r2")


@pytest.mark.parametrize(
    ("condition", "dtype"), [(1e3, "f8"), (1e6, "f8"), (1e9, "f8"), (1e4, "f4"), (1e5, "f4")]
)
def test_ill_conditioned_features_give_exact_canonical_correlations(condition, dtype, rng):
    z, noise = rng.normal(size=(2, 5000, 20))
    turns = ortho_group.rvs(20, size=2, random_state=rng)
    sizes = np.geomspace(1, 1 / condition, 20)
    a, b = ((x * sizes @ t).astype(dtype) for x, t in zip((z, z + noise), turns, strict=True))
    first, second = (np.linalg.qr(x - x.mean(axis=0, dtype=float))[0] for x in (a, b))
    assert repdiff.spectrum(a, b).sigma == pytest.approx(
        np.linalg.svdvals(first.T @ second), abs=1e-7
    )


@pytest.mark.parametrize(("n", "p"), [(400, 100), (60, 60), (30, 20_000)])
def test_many_features_for_few_samples_get_a_warning_that_predicts_the_bias(n, p, rng):
    a, b = rng.normal(size=(2, n, p))
    with pytest.warns(ReliabilityWarning, match=f"p = {p} .* n = {n} .*cka_debiased"):
        found = repdiff.compare(a, b)
    assert found == pytest.approx({"cka": p / (n + p), "cca_r2": min(1, p / n)}, abs=0.04)
    assert repdiff.compare(a, b, "cka_debiased")["cka_debiased"] == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("name", MEASURES)
def test_every_measure_refuses_what_has_no_value(name, related, value):
    a, b = related
    for bad, word in ((np.nan, "NaN"), (-np.inf, "infinity")):
        spoilt = b.copy()
        spoilt[170, 3] = bad
        with pytest.raises(InputError, match=f"b holds {word} at row 170, column 3"):
            value(name, a, spoilt)
    for x, y, message in (
        (a, np.full_like(b, 0.1), "All features of b are constant"),
        (np.zeros_like(a), b, "All features of a are constant"),
        (a[:0], b[:0], "a has no rows"),
        (a[:1], b[:1], "one row"),
        (a, b[:-1], "a has 200 rows and b has 199"),
    ):
        with pytest.raises(InputError, match=message):
            value(name, x, y)


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("n", [2, 3, 4, 11])
def test_very_few_rows_give_a_value_or_a_refusal_and_never_nan(name, n, related, value):
    a, b = related
    try:
        found = value(name, a[:n], b[:n])
    except InputError:
        assert n < 11 or name == "cka_corrected"
    else:
        assert np.isfinite(found)


@pytest.mark.parametrize(
    "name", sorted(set(MEASURES) - {"rsa", "second_order_cosine", "cka_corrected"})
)
def test_a_vector_is_one_feature(name, related, value):
    a, b = (x[:40] for x in related)
    assert value(name, a[:, 0], b) == value(name, a[:, :1], b)


@pytest.mark.parametrize(
    "name",
    [
        "mutual_knn",
        "jaccard",
        "rank_similarity",
        "second_order_cosine",
        "cknna",
        "rsa",
        "concentricity_difference",
    ],
)
def test_a_zero_row_has_no_cosine_or_correlation(name, related, value):
    a, b = related
    a[17] = 0
    with pytest.raises(InputError, match="Row 17 of a"):
        value(name, a, b)


def test_one_feature_has_no_row_correlation_and_centred_features_no_mean_direction(related, value):
    a, b = related
    with pytest.raises(InputError, match='inner="euclidean"'):
        value("rsa", a[:, 0], b)
    with pytest.raises(InputError, match="mean row of a is zero"):
        value("concentricity_difference", a - a.mean(axis=0), b)


def test_aligned_cosine_leaves_out_zero_rows_and_says_so(related, value):
    a, b = related
    a[0] = 0
    with pytest.warns(ReliabilityWarning, match="left out 1 rows"):
        found = repdiff.compare(a, b, "aligned_cosine")["aligned_cosine"]
    assert found == pytest.approx(value("aligned_cosine", a[1:], b[1:]))


def test_uniformity_warns_where_it_cannot_tell_inputs_apart(related):
    with pytest.warns(ReliabilityWarning, match="unit_rows=True"):
        repdiff.compare(*(100 * x for x in related), "uniformity_difference")


def test_tied_neighbours_are_ordered_at_random_so_unrelated_inputs_score_chance(rng, value):
    a, b = np.dstack([rng.integers(2, size=(2, 1000, 3)), np.ones((2, 1000, 1))])
    with pytest.warns(ReliabilityWarning, match="tie at k = 10"):
        found = repdiff.compare(a, b, "mutual_knn")["mutual_knn"]
    assert found == pytest.approx(10 / 999, abs=0.004)
    assert found == value("mutual_knn", b, a) != value("mutual_knn", a, b, seed=1)


@pytest.mark.parametrize("name", [n for n, m in MEASURES.items() if "max_rows" in m.options])
def test_a_measure_on_row_pairs_refuses_300000_rows_and_offers_a_subsample(name, rng):
    a, b = rng.random((2, 300_000, 3), np.float32)
    with pytest.raises(InputError, match=r"300000 rows.*subsample="):
        repdiff.compare(a, b, name)
    rows = np.sort(np.random.default_rng(0).choice(len(a), 100, replace=False))
    assert repdiff.compare(a, b, name, subsample=100) == repdiff.compare(a[rows], b[rows], name)


def test_a_covariance_too_large_to_hold_is_refused():
    x = np.broadcast_to(np.arange(60_000.0)[:, None], (60_000, 50_000))
    with pytest.raises(InputError, match=r"GiB.*fewer features"):
        repdiff.compare(x, x)
