"""The paths for many columns or many rows must give what the plain ones give."""

import tracemalloc

import numpy as np
import pytest
from matrices import HARD, related
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import repdiff
from repdiff import rows
from repdiff.comparison.fitting import fit_halves, fit_head
from repdiff.comparison.heads import fit_with_floor
from repdiff.measures import kernels, logistic, pair, representation, whitening
from repdiff.measures.heads import Head
from repdiff.measures.registry import MEASURES
from repdiff.rows import as_rows

pytestmark = pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")
LINEAR = [name for name, measure in MEASURES.items() if measure.cost != "row pairs"]
# These choose among all pairs of units, and so need a value for each pair.
MATCHING = [
    "permutation_shape",
    "permutation_procrustes",
    "hard_correlation_match",
    "soft_matching",
]
HARDER = HARD | {
    "duplicates": lambda x: np.hstack([x, x[:, :2]]),
    "near duplicate": lambda x: np.hstack([x, x[:, :1] + 1e-5 * x[::-1, :1]]),
    "decaying": lambda x: (x * np.geomspace(1, 1e-3, x.shape[1])) @ np.linalg.qr(x.T @ x)[0],
    "white": lambda x: np.linalg.qr(x - x.mean(axis=0))[0],
}


def large_from(monkeypatch, columns):
    for module in (representation, whitening, pair):
        monkeypatch.setattr(module, "LARGE", columns)


def outcome(a, b, recwarn):
    recwarn.clear()
    table = repdiff.compare_all({"a": a, "b": b}, LINEAR)
    return table.set_index("measure")["value"].groupby(level=0).first(), {
        str(warning.message) for warning in recwarn
    }


@pytest.mark.filterwarnings("always::repdiff.ReliabilityWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("change", HARDER.values(), ids=HARDER)
def test_cheaper_decompositions_change_no_value_and_no_warning(change, dtype, monkeypatch, recwarn):
    a, b = related(500, 40)
    a, b = change(a).astype(dtype), b.astype(dtype)
    plain, warned = outcome(a, b, recwarn)
    large_from(monkeypatch, 4)
    cheap, also = outcome(a, b, recwarn)
    assert cheap.to_dict() == pytest.approx(plain.to_dict(), rel=1e-7, abs=1e-9, nan_ok=True)
    assert also == warned


def test_well_conditioned_features_need_no_full_decomposition(monkeypatch):
    a, b = related(500, 40)
    large_from(monkeypatch, 4)
    for name in ("eigh", "svd", "svdvals"):
        monkeypatch.setattr(np.linalg, name, None)
    assert 0 < repdiff.compare(a, b, ["cca_mean", "svcca", "procrustes", "gulp"])["svcca"] < 1


def test_svcca_does_without_the_routine_that_can_fail(monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError

    a, b = related(500, 40)
    plain = repdiff.compare(a, b, "svcca")
    large_from(monkeypatch, 4)
    monkeypatch.setattr(representation, "eigh_tridiagonal", fail)
    assert repdiff.compare(a, b, "svcca") == plain


def test_a_rotated_near_copy_keeps_its_small_distance(monkeypatch):
    a, b = related(500, 40)
    near, measures = (a + 1e-5 * b) @ np.linalg.qr(b[:40])[0], ["procrustes", "cka"]
    plain = repdiff.compare(a, near, measures)
    large_from(monkeypatch, 4)
    assert repdiff.compare(a, near, measures) == plain


@pytest.mark.parametrize("change", HARDER.values(), ids=HARDER)
def test_dead_columns_that_make_features_wide_change_nothing(change):
    """So the paths among the rows are held against those among the columns."""
    a, b = related(60, 20)
    names = [
        name
        for name in LINEAR
        if name not in (*MATCHING, "max_match", "eigenspace_overlap", "cka_corrected")
    ]
    tall = {"a": change(a), "b": b}
    wide = {key: np.pad(x, [(0, 0), (0, 90)]) for key, x in tall.items()}
    found = [repdiff.compare_all(inputs, names)["value"].to_numpy() for inputs in (tall, wide)]
    assert found[1] == pytest.approx(found[0], rel=1e-6, abs=1e-7, nan_ok=True)


@pytest.mark.parametrize("name", [name for name in LINEAR if name not in MATCHING])
def test_with_few_rows_nothing_of_features_by_features_is_made(name):
    a, b = (x + 1 for x in related(12, 8000))
    repdiff.compare(a[:, :20], b[:, :20], name)
    tracemalloc.start()
    repdiff.compare(a, b, name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2


@pytest.mark.parametrize("inner", ["euclidean", "cosine", "correlation"])
def test_ranks_from_inner_products_keep_the_ties_of_repeated_rows(inner, monkeypatch):
    a, b = related(300, 7)
    a[:3], b[5:7] = a[3:6], b[9:11]
    fast = repdiff.compare(a + 50, b, "rsa", options={"rsa": {"inner": inner}})["rsa"]
    assert kernels._sorted_by_products(a) is not None
    monkeypatch.setattr(kernels, "_sorted_by_products", lambda _: None)
    slow = repdiff.compare(a + 50, b, "rsa", options={"rsa": {"inner": inner}})["rsa"]
    assert fast == pytest.approx(slow, abs=1e-14)
    assert fast == pytest.approx(spearmanr(pdist(a + 50, inner), pdist(b, inner))[0], abs=1e-7)


@pytest.mark.parametrize("c", [1.0, "auto"])
def test_a_head_from_a_temporary_file_is_the_head_from_memory(c, monkeypatch):
    x, _ = related(900, 12)
    y = np.ma.masked_array(x[:, :3].argmax(axis=1) ^ (np.arange(900) % 9 == 0), x[:, 4] > 3)

    def whole_and_halves():
        task = as_rows(x), y, as_rows(x), Head(C=c)
        whole = fit_head(*task)
        return whole, np.array([half.outputs for half in fit_halves(whole, *task)])

    held, held_halves = whole_and_halves()
    monkeypatch.setattr(logistic, "MOST_HELD", 0)
    monkeypatch.setattr(logistic, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(rows, "BLOCK_VALUES", 1000)
    spilled, spilled_halves = whole_and_halves()
    assert spilled.C == held.C
    assert spilled.outputs == pytest.approx(held.outputs, abs=1e-4)
    assert spilled_halves == pytest.approx(held_halves, abs=1e-4)


def test_the_memory_of_a_head_and_its_floor_does_not_hold_the_rows(monkeypatch):
    monkeypatch.setattr(logistic, "MOST_HELD", 0)
    x = np.random.default_rng(0).standard_normal((60_000, 96), dtype=np.float32)
    y = np.arange(len(x)) % 2
    tracemalloc.start()
    fit_with_floor(as_rows(x), y, as_rows(x[:9]), Head())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes
