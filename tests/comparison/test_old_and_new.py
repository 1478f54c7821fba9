"""An old representation against a new one: the excess of TD, a kept head, and maps."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import orthogonal_procrustes
from sklearn.linear_model import LogisticRegression

import repdiff
from repdiff import InputError
from repdiff.samples.holdout import places_in_class

RNG = np.random.default_rng(0)
A, NOISE = RNG.normal(size=(2, 1600, 6)) + 1
Y = (A[:, :3] + RNG.normal(size=(1600, 3))).argmax(axis=1)
TURN = stats.ortho_group.rvs(6, random_state=RNG)


def transfer(b, **keywords):
    parts = ((A[rows], b[rows], Y[rows]) for rows in (slice(600), slice(600, None)))
    return repdiff.transfer(*parts, **{"floor": True} | keywords)


def said(fitted_on, rows, shown):
    x = fitted_on[rows]
    centre, scale = x.mean(axis=0), np.sqrt(x.var(axis=0).mean())
    head = LogisticRegression(tol=1e-10).fit((x - centre) / scale, Y[rows])
    return head.predict((shown[600:] - centre) / scale)


def test_the_excess_and_the_kept_head_follow_their_definitions():
    b = A + 0.5 * NOISE
    first = (places_in_class(Y[:600], 0) + Y[:600]) % 2 == 0
    a1, a2, b1, b2 = (said(x, np.flatnonzero(half), x) for x in (A, b) for half in (first, ~first))
    gaps = (1 * (a1 != b2) + (a2 != b1) - (a1 != a2) - (b1 != b2)) / 2
    found = transfer(b)
    expected = (gaps.mean(), *stats.ttest_1samp(gaps, 0).confidence_interval())
    excess = found.td_excess
    assert (excess.value, excess.low, excess.high) == pytest.approx(expected, abs=1e-3)
    assert excess.low > 0
    assert found.td_kept == np.mean(said(A, slice(600), A) != said(A, slice(600), b))


def test_a_rotated_copy_has_no_excess_and_needs_only_a_map():
    found = transfer(3 * A @ TURN)
    assert (found.td_excess.low, found.td_excess.high, found.td_aligned) == (0, 0, 0)
    assert found.td_kept > 0.3


def test_other_widths_have_no_kept_head_and_the_map_is_that_of_align():
    b = (A + NOISE)[:, :4]
    mapped = repdiff.align(A[:600], b[:600], "ridge").apply(b)
    found = transfer(b)
    assert (found.td_kept, found.td_aligned) == (None, transfer(mapped).td_kept)
    assert transfer(b, floor=False).td_excess is transfer(b, task="regression").td_aligned is None


def test_the_interval_of_the_excess_is_over_groups():
    b, ids = A + NOISE, np.repeat(np.arange(600, 900), 4)
    train = (A[:600], b[:600], Y[:600])
    once, copied = (
        repdiff.transfer(train, (A[rows], b[rows], Y[rows]), floor=True, groups=groups).td_excess
        for rows, groups in ((ids[::4], None), (ids, (None, ids)))
    )
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize("width", [4, 6, 9])
def test_procrustes_is_scipys_on_centred_and_padded_inputs(width):
    b = A @ RNG.normal(size=(6, width)) + RNG.normal(size=(1600, width))
    x, y = (np.pad(z - z.mean(axis=0), ((0, 0), (0, 9 - z.shape[1]))) for z in (A, b))
    turn, total = orthogonal_procrustes(y, x)
    expected = (y @ turn * total / np.sum(y**2))[:, :6] + A.mean(axis=0)
    found = repdiff.align(A, b)
    assert found.apply(b) == pytest.approx(expected)
    assert found.apply(b[7]) == pytest.approx(expected[7])


def test_a_ridge_map_undoes_any_linear_map_and_r2_is_held_out():
    b = A * [1, 2, 4, 8, 16, 32] @ TURN
    assert repdiff.align(A, b, "ridge").apply(b) == pytest.approx(A, abs=1e-3)
    assert repdiff.align(A, b).r2 < 0.8
    unrelated = RNG.normal(size=(100, 200))
    assert max(repdiff.align(A[:100], unrelated, how).r2 for how in ("ridge", "procrustes")) < 0.05


def test_what_cannot_be_mapped_is_refused():
    found = repdiff.align(A, frame := pd.DataFrame(NOISE).add_prefix("f"))
    for call, message in (
        (lambda: found.apply(A[:, :5]), "takes the 6 of b"),
        (lambda: found.apply(frame.iloc[:, ::-1]), "different orders"),
        (lambda: repdiff.align(A, A, "rigde"), "Did you mean 'ridge'"),
        (lambda: repdiff.align(A[:5], A[:5]), "at least 10"),
        (lambda: repdiff.align(0 * A, A), "of a are constant"),
        (lambda: repdiff.align(A, 0 * A), "of b are constant"),
    ):
        with pytest.raises(InputError, match=message):
            call()
