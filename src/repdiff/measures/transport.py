"""Matching the units of two representations by optimal transport, whatever their numbers."""

import numpy as np
from scipy.optimize import linear_sum_assignment, linprog
from scipy.sparse import eye_array, kron, vstack

from repdiff.errors import InputError
from repdiff.measures.pair import Pair, cross_of_columns
from repdiff.measures.representation import column_lengths
from repdiff.measures.shapes import unit_correlations

# Up to this many copies of units are matched one to one. Past that, a linear program has a variable
# for each of at most so many pairs.
_MOST_COPIES, _MOST_PAIRS = 512, 1 << 20


def soft_matching(pair: Pair, cost: str) -> float:
    """Return the best mean correlation of matched units, or their 2-Wasserstein distance."""
    if cost == "correlation":
        return -_cheapest(pair, -unit_correlations(pair))
    a, b = (x.moments.norm for x in (pair.a, pair.b))
    squares = column_lengths(pair.a)[:, None] ** 2 + column_lengths(pair.b) ** 2
    return np.sqrt(max(0, _cheapest(pair, squares - 2 * a * b * cross_of_columns(pair))))


def _cheapest(pair: Pair, costs: np.ndarray) -> float:
    """Return the least Σ P·costs over P ≥ 0 whose p rows each sum to 1/p and q columns to 1/q."""
    p, q = costs.shape
    if (copies := np.lcm(p, q)) <= max(p, q, _MOST_COPIES):
        costs = costs.repeat(copies // p, axis=0).repeat(copies // q, axis=1)
        return float(costs[linear_sum_assignment(costs)].mean())
    if p * q > _MOST_PAIRS:
        raise InputError(
            f"soft_matching would weigh all {p * q:,} pairs of the units of {pair.a.name} and "
            f"{pair.b.name}, and its limit is {_MOST_PAIRS:,} unless one width divides the other. "
            "Take a random subset of the units."
        )
    sums = vstack([kron(eye_array(p), np.ones((1, q))), kron(np.ones((1, p)), eye_array(q))])
    # In whole numbers, and with costs near 1, the solver's absolute tolerances mean what they say.
    masses, scaled = np.repeat([q, p], [p, q]), costs.ravel() / (np.abs(costs).max() or 1)
    tight = {"dual_feasibility_tolerance": 1e-10, "presolve": False}
    plan = linprog(scaled, A_eq=sums, b_eq=masses, method="highs-ipm", options=tight)
    return float(plan.x @ costs.ravel()) / (p * q) if plan.success else np.nan
