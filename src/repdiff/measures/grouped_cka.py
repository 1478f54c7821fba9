"""Debiased CKA of samples that come in groups.

Two rows of one group are alike in any representation. So, as the debiased form leaves out the pair
of a row with itself, this one leaves out all pairs within a group.
"""

from functools import cached_property

import numpy as np

from repdiff.errors import InputError
from repdiff.measures.duplicates import find_duplicates, groups_for_cka, repeats_rows
from repdiff.measures.pair import Pair
from repdiff.measures.representation import Representation, memoised


class Grouped:
    """The centred rows of one input, sorted by their `groups`, which count from 0."""

    def __init__(self, x: Representation, groups: np.ndarray) -> None:
        self.name, self.sizes = x.name, np.bincount(groups)
        self.rows = x.whole()[np.argsort(groups, kind="stable")] / x.moments.norm
        if x.frame is not None:
            self.rows = self.rows @ x.frame

    @cached_property
    def own(self) -> tuple[float, np.ndarray]:
        """Return the input's HSIC with itself, and the same with each group left out in turn."""
        found = hsic(self.rows, self.rows, self.sizes)
        if min(found[0], found[1].min()) <= 0:
            raise InputError(
                f"cka_debiased does not exist for {self.name}: rows of different groups have "
                "nothing in common. Use more groups."
            )
        return found


def find_groups(pair: Pair) -> np.ndarray | None:
    """Number the groups of a pair's rows from 0: those that were given, or else its duplicates."""
    if (given := pair.a.groups) is None:
        if not (_repeats_rows(pair.a) and _repeats_rows(pair.b)):
            return None
        return groups_for_cka(find_duplicates([pair.a.rows, pair.b.rows]))
    if len(given) != pair.n:
        raise InputError(f'{pair.a.name} has groups for samples, not positions. Use pool="mean".')
    names, numbers = np.unique(given, return_inverse=True)
    if len(names) < 4:
        raise InputError(f"cka_debiased needs at least 4 groups, and got {len(names)}.")
    return numbers


@memoised
def _repeats_rows(x: Representation) -> bool:
    return repeats_rows(x.rows) if x.shuffle is None else _repeats_rows(x.shuffle[0])


def grouped_cka(a: Grouped, b: Grouped) -> tuple[float, np.ndarray]:
    """Return debiased CKA between groups, and its values with each group left out in turn."""
    value, left_out = hsic(a.rows, b.rows, a.sizes)
    return value / np.sqrt(a.own[0] * b.own[0]), left_out / np.sqrt(a.own[1] * b.own[1])


def hsic(x: np.ndarray, y: np.ndarray, sizes: np.ndarray) -> tuple[float, np.ndarray]:
    """Return HSIC between rows of different groups, and its values without each group in turn.

    It is the mean of K₁₂L₁₂ − 2K₁₂L₁₃ + K₁₂L₃₄.

    Only the first term is taken again without a group. The others are small for centred rows.
    """
    starts, n = np.cumsum(sizes) - sizes, len(x)
    cross, s, t = x.T @ y, np.add.reduceat(x, starts), np.add.reduceat(y, starts)
    blocks = zip(np.split(x, starts[1:]), np.split(y, starts[1:]), strict=True)
    within = np.array([_squared_cross(*block) for block in blocks])
    across = np.add.reduceat(np.sum(x @ cross * y, axis=1), starts) - within
    # Centred rows sum to 0, so the other groups sum to minus a group's own sum.
    of_sums, k, m = s.T @ t, np.sum(s**2, axis=1), np.sum(t**2, axis=1)
    with_own = [np.sum(z * np.repeat(sums, sizes, axis=0), axis=1) for z, sums in ((x, s), (y, t))]
    triples = 2 * with_own[0] @ with_own[1] - np.sum(cross * of_sums)
    quadruples = k.sum() * m.sum() - 6 * k @ m + 2 * np.sum(of_sums**2)
    p2, p3, p4 = (np.sum(sizes.astype(float) ** power) for power in (2, 3, 4))
    rest = quadruples / (n**4 - 6 * n**2 * p2 + 3 * p2**2 + 8 * n * p3 - 6 * p4)
    rest -= 2 * triples / (n**3 - 3 * n * p2 + 2 * p3)
    left_out = (across.sum() - 2 * across) / (n**2 - p2 - 2 * sizes * (n - sizes))
    return float(across.sum() / (n**2 - p2) + rest), left_out + rest


def _squared_cross(x: np.ndarray, y: np.ndarray) -> float:
    """Return ‖XᵀY‖², from whichever products are smaller."""
    few = len(x) < min(x.shape[1], y.shape[1])
    return float(np.sum((x @ x.T) * (y @ y.T)) if few else np.sum((x.T @ y) ** 2))
