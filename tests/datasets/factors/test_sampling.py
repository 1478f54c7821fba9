import numpy as np
import pytest

from repdiff.datasets.factors.prepare import choose_rows

SHARES = (0.8, 0.1, 0.1)


@pytest.mark.parametrize(
    ("rows", "counts"), [(None, [800, 100, 100]), (5000, [800, 100, 100]), (333, [267, 33, 33])]
)
def test_the_splits_are_disjoint_and_hold_the_rows_asked_for(rows, counts):
    parts = choose_rows(1000, None, rows, SHARES)
    assert [len(part) for part in parts] == counts
    assert len(set(np.concatenate(parts))) == sum(counts)


def test_the_draw_always_gives_the_same_rows():
    # RandomState(0).permutation(10) is 2 8 4 9 1 6 7 3 0 5.
    parts = choose_rows(10, None, 8, (50, 25, 25))
    assert [part.tolist() for part in parts] == [[1, 3, 6, 7], [4, 9], [2, 8]]
