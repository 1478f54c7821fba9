import numpy as np
import pytest
from probes.made_up import normal

from repdiff import InputError
from repdiff.measures import whitening
from repdiff.measures.representation import Representation
from repdiff.probes.principal import fit_principal_axes
from repdiff.rows import as_rows

X = normal(400, 12)
LOW = (X[:, :4] @ normal(4, 12, 1)).astype(np.float32)
# Sparse pixels: dead ones, duplicates, and one that is lit in a single image.
PIXELS = np.column_stack([X > 1, X[:, :3] > 1, X[:, 0] > 9, np.arange(400) == 7]) * np.uint8(255)
PLAIN = {
    "full": (X, 12),
    "low rank in float32": (LOW, 4),
    "pixels": (PIXELS, 13),
    "pixels in float32": ((PIXELS / 255).astype(np.float32), 13),
    "more columns than rows": (normal(30, 50) * np.linspace(1, 9, 50), 29),
}
HARD = {
    "tiny beside rounding": (np.column_stack([LOW, 1e-9 * X[:, 5]]).astype(np.float32), 5),
    "tiny beside duplicates": (np.column_stack([X, X[:, :2], 1e-20 * normal(400, 1, 3)]), 13),
    "low rank in float16": (LOW.astype(np.float16), 4),
    "tiny among more columns than rows": (normal(30, 40) * np.repeat([1, 1e-8], 20), 29),
}


def rank_of_measures(features):
    return whitening.silent_whitening(Representation(as_rows(features)), None).rank


def test_1100_columns_of_which_half_are_tiny_have_rank_1100_in_probes_as_in_measures():
    features = normal(1300, 1100) * np.repeat([1, 1e-8], 550)
    assert len(fit_principal_axes(features).sigma) == rank_of_measures(features) == 1100


@pytest.mark.parametrize("case", [*PLAIN, *HARD])
def test_probes_whiten_as_many_directions_as_measures_count(case):
    features, rank = (PLAIN | HARD)[case]
    found = fit_principal_axes(features)
    assert len(found.sigma) == rank_of_measures(features) == rank
    white = found.project(features, found.axes / found.sigma)
    assert white.T @ white / len(white) == pytest.approx(np.eye(rank), abs=1e-4)


@pytest.mark.parametrize("case", PLAIN)
def test_a_plain_rank_needs_no_whitening_and_has_the_same_axes(case, monkeypatch):
    features, rank = PLAIN[case]
    with monkeypatch.context() as patched:
        patched.delattr(whitening, "silent_whitening")
        quick = fit_principal_axes(features)
    monkeypatch.setattr(whitening, "_plainly_ranked", lambda x: None)
    slow = fit_principal_axes(features)
    assert quick.sigma == pytest.approx(slow.sigma)
    assert np.abs(quick.axes.T @ slow.axes) == pytest.approx(np.eye(rank), abs=1e-6)


def test_features_that_vary_only_in_their_last_bit_are_refused():
    with pytest.raises(InputError, match="no more than the rounding of float32"):
        fit_principal_axes((1e7 + (X > 0)).astype(np.float32))
