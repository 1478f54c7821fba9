"""A measure that is asked for alone takes a shorter path, which must agree with the common one."""

import tracemalloc

import numpy as np
import pytest
from matrices import HARD, related

import repdiff
from repdiff import InputError
from repdiff.measures import streaming

pytestmark = pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")


@pytest.fixture(autouse=True)
def _float32_at_any_size(monkeypatch):
    monkeypatch.setattr(streaming, "LEAST_FLOAT32_WORK", 0)


def agree(a, b, measures, **tolerance):
    """Beside a measure that needs all moments, they come from those, in float64."""
    common = repdiff.compare(a, b, [*measures, "procrustes_size_and_shape"])
    alone = repdiff.compare(a, b, measures)
    assert alone == pytest.approx({name: common[name] for name in measures}, **tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("change", HARD.values(), ids=HARD)
def test_cka_among_the_rows_is_cka_among_the_columns(change, dtype):
    a, b = related(60, 5000)
    within = 1e-6 if dtype == np.float32 else 1e-10
    agree(change(a).astype(dtype), b.astype(dtype), ["cka", "cka_debiased"], abs=within)


@pytest.mark.parametrize("change", HARD.values(), ids=HARD)
def test_an_angle_from_one_product_is_that_from_all_moments(change):
    a, b = related(6000, 64)
    agree(
        change(a).astype(np.float32),
        b.astype(np.float32),
        ["procrustes", "angular_shape"],
        rel=3e-7,
    )


@pytest.mark.parametrize("rotated", [False, True])
def test_near_copies_keep_their_small_distance(rotated):
    a, b = related(6000, 64)
    near = (a + 1e-4 * b) @ (np.linalg.qr(b[:64])[0] if rotated else np.eye(64))
    agree(a.astype(np.float32), near.astype(np.float32), ["procrustes"], rel=1e-5)


@pytest.mark.parametrize(("shape", "measure"), [((60, 5000), "cka"), ((6000, 64), "procrustes")])
def test_a_shortcut_names_a_value_that_is_not_finite(shape, measure):
    a, b = (x.astype(np.float32) for x in related(*shape))
    a[-1, 7] = np.nan
    with pytest.raises(InputError, match=f"NaN at row {len(a) - 1}, column 7"):
        repdiff.compare(a, b, measure)


def test_wide_cka_makes_no_copy_of_its_inputs():
    a, b = (x.astype(np.float32) for x in related(200, 60_000))
    repdiff.compare(a[:, :9], b[:, :9], "cka")
    tracemalloc.start()
    repdiff.compare(a, b, ["cka", "cka_debiased"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4


@pytest.mark.parametrize(
    "measure", ["mutual_knn", "rank_similarity", "second_order_cosine", "cknna"]
)
def test_shuffled_neighbours_are_the_neighbours_of_shuffled_rows(measure):
    a, b = related(80, 6)
    rng = np.random.default_rng(0)
    direct = [repdiff.compare(a, b[rng.permutation(80)], measure)[measure] for _ in range(5)]
    table = repdiff.compare_all({"a": a, "b": b}, measure, shuffles=5)
    assert table["chance"][0] == pytest.approx(np.mean(direct))


@pytest.mark.parametrize("change", HARD.values(), ids=HARD)
@pytest.mark.parametrize("outlier", [1, 300])
def test_debiased_cka_from_float32_products_is_that_from_float64(change, outlier):
    a, b = related(2000, 64)
    a[0] *= outlier
    agree(change(a).astype(np.float32), b.astype(np.float32), ["cka_debiased"], abs=1e-6)
