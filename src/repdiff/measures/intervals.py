"""Confidence intervals over samples, and paired tests.

None resamples rows: a repeated row is the same in both representations, which makes them look
more alike than they are. `groups` has a number from 0 for each row, and makes the group the unit.
With `sizes`, each value is the total of that many rows of its group, such as a text's tokens.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import betaincinv, expit, logit, ndtri, stdtrit

from repdiff.measures.cka import cka_of_distinct_rows, kernel_diagonal, unbiased_hsic
from repdiff.measures.grouped_cka import Grouped, grouped_cka
from repdiff.measures.pair import Pair
from repdiff.measures.predictions import Terms, mcnemar_p
from repdiff.measures.representation import Representation
from repdiff.measures.streaming import View
from repdiff.rows import spans

Numbers = np.ndarray | None
_SAMPLED_ROWS = 1000
_SAMPLED_IN_GROUPS = 2000


@dataclass(frozen=True)
class Estimate:
    """A value with its confidence interval. A difference also has the two-sided p-value of 0."""

    value: float
    low: float
    high: float
    p_value: float | None = None


@dataclass(frozen=True, eq=False)
class Jackknife:
    """A CKA, its values with each row or group left out, and what sampled pairs add to it."""

    value: float
    left_out: np.ndarray
    pair_terms: np.ndarray


def share(
    hits: np.ndarray,
    level: float,
    groups: Numbers = None,
    sizes: Numbers = None,
    exact: bool = False,
) -> Estimate:
    """Return Wilson's interval for a proportion, which has a width even if no hit was seen.

    Groups count as the number of independent rows that would give their error. Where all rows
    agree, each group counts as one row. `exact` gives Clopper and Pearson's interval, which also
    holds for a handful of rows at a level near 1.
    """
    tail, n = (1 - level) / 2, float(len(hits) if sizes is None else sizes.sum())
    # Each of a thousand classes may ask, and `scipy.stats` takes 100 times as long for a quantile.
    value, z = float(hits.sum()) / n, -ndtri(tail)
    if groups is not None:
        if not np.ptp(groups):
            return Estimate(value, 0.0, 1.0)
        _, error, units = _mean_and_error(hits, groups, sizes)
        spread = max(error**2, value * (1 - value) / n if exact else 0)
        spread *= (stdtrit(units - 1, tail) / z) ** 2
        n = value * (1 - value) / max(spread, value * (1 - value) / n) if 0 < value < 1 else units
    k = n * value
    if exact:
        low = betaincinv(k, n - k + 1, tail) if value else 0
        high = 1 - betaincinv(n - k, k + 1, tail) if value < 1 else 1
    else:
        centre, reach = k + z**2 / 2, z * np.sqrt(k * (1 - value) + z**2 / 4)
        low, high = np.clip(np.array([centre - reach, centre + reach]) / (n + z**2), 0, 1)
    return Estimate(value, min(float(low), value), max(float(high), value))


def share_difference(
    first: np.ndarray,
    second: np.ndarray,
    level: float,
    groups: Numbers = None,
    sizes: Numbers = None,
) -> Estimate:
    """Return Bonett and Price's interval for paired proportions, and McNemar's exact test.

    With groups it is Student's interval and test, with their two added rows as two more groups.
    """
    gaps, n = first.astype(int) - second, len(first) if sizes is None else int(sizes.sum())
    if groups is None:
        more, fewer = int(np.sum(gaps > 0)), int(np.sum(gaps < 0))
        centre, p = (more - fewer) / (n + 2), mcnemar_p(more, fewer)
        reach = stats.norm.isf((1 - level) / 2) * np.sqrt(
            ((more + fewer + 2) / (n + 2) - centre**2) / (n + 2)
        )
        found = Estimate(centre, centre - reach, centre + reach, p)
    else:
        groups = np.append(groups, groups.max() + np.array([1, 2]))
        sizes = None if sizes is None else np.append(sizes, [1, 1])
        found = mean(np.append(gaps, [1, -1]), level, groups, sizes)
    low, high = np.clip([found.low, found.high], -1, 1)
    return Estimate(int(gaps.sum()) / n, float(low), float(high), found.p_value)


def positive_mean(
    values: np.ndarray, level: float, groups: Numbers = None, sizes: Numbers = None
) -> Estimate:
    """Return Student's interval on the log of the mean, which suits skewed positive values."""
    return _positive(*_mean_and_error(values, groups, sizes), level)


def mean(
    values: np.ndarray, level: float, groups: Numbers = None, sizes: Numbers = None
) -> Estimate:
    """Return Student's interval for a mean, with the t-test of its being 0."""
    return _student(*_mean_and_error(values, groups, sizes), level)


def among_neighbours(
    shares: np.ndarray, lists: Sequence[np.ndarray], level: float, groups: Numbers = None
) -> Estimate:
    """Return the interval of a mean over rows in which neighbouring rows are correlated.

    `lists` has each input's nearest neighbours of each row.
    """
    n, value = len(shares), float(shares.mean())
    if value in (0, 1):
        return share(shares, level, groups)
    _, error, units = _mean_and_error(shares.astype(float), groups, None)
    index = np.hstack(lists)
    ends = np.sort([np.repeat(np.arange(n), index.shape[1]), index.ravel()], axis=0)
    i, j = np.divmod(np.unique(ends[0] * n + ends[1]), n)
    apart = slice(None) if groups is None else groups[i] != groups[j]
    together = 2 * np.sum(((shares[i] - value) * (shares[j] - value))[apart]) / n**2
    error = np.sqrt(error**2 + max(0, together)) / (value * (1 - value))
    found = _student(logit(value), error, units, level)
    return Estimate(value, float(expit(found.low)), float(expit(found.high)))


def error_consistency(
    rows: Terms, level: float, groups: Numbers = None, sizes: Numbers = None
) -> Estimate:
    """Return the interval of 1 − flips / chance, by linearising that ratio."""
    old, new = rows["accuracy_old"], rows["accuracy_new"]
    flips = rows["negative_flip_rate"] + rows["positive_flip_rate"]
    a, b, rate = (_mean_and_error(each, groups, sizes)[0] for each in (old, new, flips))
    if not (chance := a + b - 2 * a * b):
        return Estimate(1.0, -1.0, 1.0)
    if not rate:
        return Estimate(1.0, max(-1.0, 1 - share(flips, level, groups, sizes).high / chance), 1.0)
    linear = (flips - rate / chance * ((1 - 2 * b) * old + (1 - 2 * a) * new)) / chance
    ratio = _positive(rate / chance, *_mean_and_error(linear, groups, sizes)[1:], level)
    return Estimate(1 - ratio.value, max(-1.0, 1 - ratio.high), 1 - ratio.low)


def _positive(value: float, error: float, units: float, level: float) -> Estimate:
    if not error:
        return Estimate(value, value, value)
    logs = _student(np.log(value), error / value, units, level)
    return Estimate(value, float(np.exp(logs.low)), float(np.exp(logs.high)))


def mean_difference(
    first: np.ndarray, second: np.ndarray, level: float, groups: np.ndarray | None = None
) -> Estimate:
    """Return Student's paired interval and test."""
    return mean(first - second, level, groups)


def _mean_and_error(
    values: np.ndarray, groups: Numbers, sizes: Numbers
) -> tuple[float, float, float]:
    """Return the mean, its standard error and the number of units, with a jackknife over groups.

    A few large groups decide the error, so groups count as Kish's number of equal ones.
    """
    if groups is None:
        return float(values.mean()), float(stats.sem(values)), len(values)
    sizes, totals = np.bincount(groups, sizes), np.bincount(groups, values)
    sizes, totals = sizes[sizes > 0], totals[sizes > 0]
    if len(sizes) < 2:
        return float(totals.sum() / sizes.sum()), np.nan, 2.0
    left_out = (totals.sum() - totals) / (sizes.sum() - sizes)
    error = np.sqrt((len(sizes) - 1) * np.var(left_out))
    return (
        float(totals.sum() / sizes.sum()),
        float(error),
        max(2.0, sizes.sum() ** 2 / np.sum(sizes**2)),
    )


def over_rows(pair: Pair, seed: int) -> Jackknife:
    """Return the jackknife of debiased CKA that leaves out one row at a time."""
    value = float(cka_of_distinct_rows(pair))
    return Jackknife(value, _without_each_row(pair), _pair_terms(pair, value, seed))


def over_groups(a: Grouped, b: Grouped, seed: int) -> Jackknife:
    """Return the jackknife of debiased CKA that leaves out one group at a time.

    If too few groups fit into the sample of pairs, its interval errs on the wide side.
    """
    value, left_out = grouped_cka(a, b)
    order = np.random.default_rng(seed).permutation(len(a.sizes))
    chosen = np.zeros(len(order), bool)
    chosen[order] = np.cumsum(a.sizes[order]) <= _SAMPLED_IN_GROUPS
    if chosen.sum() < 8:
        return Jackknife(value, left_out, np.zeros(1))
    rows, sizes = np.repeat(chosen, a.sizes), a.sizes[chosen]
    k, m = (x.rows[rows] @ x.rows[rows].T / np.sqrt(x.own[0]) for x in (a, b))
    terms, starts = k * m - value * (k**2 + m**2) / 2, np.cumsum(sizes) - sizes
    terms = np.add.reduceat(np.add.reduceat(terms, starts), starts, axis=1) / a.sizes.mean() ** 2
    # What one group adds alone grows with the size of the other.
    np.fill_diagonal(terms, 0)
    terms -= 2 * np.outer(terms.sum(axis=1) / (sizes.sum() - sizes), sizes)
    # Only half of this variance is given back. With all of it, 20 groups covered 91 % of the time.
    terms = (terms + terms.T) / 2 * np.sqrt(0.5)
    return Jackknife(value, left_out, _u_centred(terms)[np.triu_indices(len(sizes), 1)])


def debiased_cka(found: Jackknife, level: float) -> Estimate:
    """Return a jackknife interval on Fisher's scale, which follows the skew of a value near 1."""
    value = float(np.clip(found.value, -1, 1))
    if abs(value) > 1 - 1e-12:
        return Estimate(value, value, value)
    error = _standard_error(found.left_out, found.pair_terms)
    fisher = _student(np.arctanh(value), error / (1 - value**2), len(found.left_out), level)
    return Estimate(value, float(np.tanh(fisher.low)), float(np.tanh(fisher.high)))


def debiased_cka_difference(first: Jackknife, second: Jackknife, level: float) -> Estimate:
    """Return the jackknife interval of the difference between two CKAs on the same samples."""
    gap = float(first.value - second.value)
    error = _standard_error(first.left_out - second.left_out, first.pair_terms - second.pair_terms)
    # Between a representation and its own rotation, only rounding is left to test.
    return _student(gap if abs(gap) > 1e-12 else 0.0, error, len(first.left_out), level)


def _student(value: float, error: float, n: float, level: float) -> Estimate:
    reach = float(stats.t.isf((1 - level) / 2, n - 1)) * error
    p = 2 * stats.t.sf(abs(value) / error, n - 1) if error else value == 0
    return Estimate(value, value - reach, value + reach, float(p))


def _standard_error(left_out: np.ndarray, pair_terms: np.ndarray) -> float:
    """Return the jackknife's standard error, corrected for a statistic of pairs of rows.

    A mean over pairs varies through single rows and through pairs. The jackknife counts the second
    part twice, and that is the larger one for wide, unlike inputs.
    """
    n = len(left_out)
    jackknife = (n - 1) * np.var(left_out)
    through_pairs = 2 * np.var(pair_terms) / (n * (n - 3))
    return float(np.sqrt(max(jackknife - through_pairs, min(through_pairs, jackknife))))


def _without_each_row(pair: Pair) -> np.ndarray:
    """Return debiased CKA with each row left out in turn, exactly, from two passes."""
    own_a, own_b = (_hsic_without_each_row(x, x, x.moments.gram) for x in (pair.a, pair.b))
    return _hsic_without_each_row(pair.a, pair.b, pair.cross) / np.sqrt(own_a * own_b)


def _hsic_without_each_row(a: Representation, b: Representation, cross: np.ndarray) -> np.ndarray:
    n, k, m = a.rows.count, kernel_diagonal(a), kernel_diagonal(b)
    ranges = list(spans(n, max(a.rows.width, b.rows.width)))
    a_m = sum(m[i:j] @ _coordinates(a, i, j) for i, j in ranges)
    b_k = sum(k[i:j] @ _coordinates(b, i, j) for i, j in ranges)
    # With diagonals of zero: each row's Σⱼ Kᵢⱼ Lᵢⱼ, and the sum of its entries of KL and of LK.
    traces, sums = -k * m, 2 * k * m
    for i, j in ranges:
        x, y = _coordinates(a, i, j), _coordinates(b, i, j)
        traces[i:j] += np.einsum("ij,ij->i", x @ cross, y)
        sums[i:j] -= x @ a_m + y @ b_k
    sum_kl = k @ m - k * m - sums + traces
    return unbiased_hsic(traces.sum() - 2 * traces, 2 * k - k.sum(), 2 * m - m.sum(), sum_kl, n - 1)


def _coordinates(x: Representation, start: int, stop: int) -> np.ndarray:
    return View(x.rows, x.moments.mean, x.frame).block(start, stop) / x.moments.norm


def _pair_terms(pair: Pair, value: float, seed: int) -> np.ndarray:
    """Return what pairs of sampled rows add to the linearised CKA, beyond their single rows."""
    chosen = np.zeros(pair.n, dtype=bool)
    chosen[np.random.default_rng(seed).permutation(pair.n)[:_SAMPLED_ROWS]] = True
    kernels = []
    for x in (pair.a, pair.b):
        ranges = spans(pair.n, x.rows.width)
        sample = np.concatenate([_coordinates(x, i, j)[chosen[i:j]] for i, j in ranges])
        kernel = _u_centred(sample @ sample.T)
        kernels.append(kernel / np.sqrt(np.mean(kernel**2)))
    k, m = kernels
    return _u_centred(k * m - value * (k**2 + m**2) / 2)[np.triu_indices(len(k), 1)]


def _u_centred(matrix: np.ndarray) -> np.ndarray:
    """Centre a symmetric matrix in place, so that its diagonal is 0 and its rows sum to 0."""
    n = len(matrix)
    np.fill_diagonal(matrix, 0)
    sums = matrix.sum(axis=1) / (n - 2)
    matrix += sums.sum() / (n - 1) - sums - sums[:, None]
    np.fill_diagonal(matrix, 0)
    return matrix
