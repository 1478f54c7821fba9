"""Centred kernel alignment with the linear kernel."""

from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.measures.grouped_cka import Grouped, find_groups, grouped_cka
from repdiff.measures.pair import Pair
from repdiff.measures.representation import Representation, memoised
from repdiff.measures.streaming import suits_float32
from repdiff.rows import check_fits

# Columns at a time. Float32 sums stay short, and a centred copy of them stays small.
_COLUMNS = 4096


def cka(pair: Pair) -> float:
    """Return ‖AᵀB‖²_F / (‖AᵀA‖_F ‖BᵀB‖_F)."""
    across, first, second = _kernels(pair)
    return float(across / (np.linalg.norm(first) * np.linalg.norm(second)))


def cka_debiased(pair: Pair) -> float:
    """Return CKA without the pairs of a row with itself, its duplicates or its group."""
    if (groups := find_groups(pair)) is None:
        return cka_of_distinct_rows(pair)
    return grouped_cka(Grouped(pair.a, groups), Grouped(pair.b, groups))[0]


def cka_of_distinct_rows(pair: Pair) -> float:
    """Return CKA from the unbiased HSIC, with no n × n matrix unless that is the smaller one."""
    if pair.n < 4:
        raise InputError(f"cka_debiased needs at least 4 rows, and got {pair.n}.")
    across, first, second = _kernels(pair)
    if "cross" in vars(pair):
        k, m = kernel_diagonal(pair.a), kernel_diagonal(pair.b)
    else:
        k, m = np.diag(first), np.diag(second)
    return _hsic(across, k, m) / np.sqrt(_own_hsic(pair.a, first, k) * _own_hsic(pair.b, second, m))


def cka_corrected(pair: Pair) -> float:
    """Return debiased CKA for columns that are a sample too: none is paired with itself."""
    p, q = pair.a.rows.width, pair.b.rows.width
    if pair.n < 4 or min(p, q) < 2:
        raise InputError("cka_corrected needs at least 4 rows, and 2 features in each input.")
    if find_groups(pair) is not None:
        raise InputError(
            "cka_corrected is biased where samples come in groups or have duplicates. Use "
            "cka_debiased."
        )
    across = _hsic(float(np.sum(pair.cross**2)), kernel_diagonal(pair.a), kernel_diagonal(pair.b))
    return across / (p * q) / np.sqrt(_between_columns(pair.a) * _between_columns(pair.b))


@memoised
def _between_columns(x: Representation) -> float:
    """Return the mean HSIC of two different columns of X / ‖X‖_F."""
    n, p, k = x.rows.count, x.rows.width, kernel_diagonal(x)
    squares, fourths = np.zeros(p), np.zeros(p)
    for block in ((block / x.moments.norm) ** 2 for block in x.blocks()):
        squares += block.sum(axis=0)
        fourths += np.sum(block**2, axis=0)
    own = unbiased_hsic(squares**2 - fourths, -squares, -squares, fourths, n).sum()
    if (value := _hsic(float(np.sum(x.moments.gram**2)), k, k) - own) <= 1e-12 * own:
        raise InputError(
            f"cka_corrected does not exist for {x.name}: its features are no more correlated than "
            "chance would make them. Use cka_debiased."
        )
    return value / (p * (p - 1))


def _kernels(pair: Pair) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the inner product of the two kernels of trace 1, and a matrix with the norm of each.

    That matrix is XXᵀ or XᵀX, whichever is cheaper.
    """
    if pair.is_wide and "cross" not in vars(pair):
        first, second = gram_of_rows(pair.a), gram_of_rows(pair.b)
        if first is not None and second is not None:
            return float(np.vdot(first, second)), first, second
    return float(np.sum(pair.cross**2)), pair.a.moments.gram, pair.b.moments.gram


def unbiased_hsic(trace: Any, sum_k: Any, sum_l: Any, sum_kl: Any, n: int) -> Any:
    """Return HSIC from tr(KL) and the sums of K, L and KL, for kernels with zero diagonals."""
    return (trace + sum_k * sum_l / ((n - 1) * (n - 2)) - 2 * sum_kl / (n - 2)) / (n * (n - 3))


@memoised
def kernel_diagonal(x: Representation) -> np.ndarray:
    """Return the diagonal of XXᵀ / ‖X‖²_F."""
    squares = np.concatenate([np.einsum("ij,ij->i", block, block) for block in x.blocks()])
    return squares / x.moments.norm**2


def _hsic(inner: float, k: np.ndarray, m: np.ndarray) -> float:
    # The rows of a centred kernel sum to 0, so without its diagonal they sum to minus that.
    return unbiased_hsic(inner - k @ m, -k.sum(), -m.sum(), k @ m, len(k))


def _own_hsic(x: Representation, gram: np.ndarray, diagonal: np.ndarray) -> float:
    value = _hsic(square := float(np.vdot(gram, gram)), diagonal, diagonal)
    if value * len(diagonal) ** 2 < 1e-10 * square:
        raise InputError(
            f"cka_debiased does not exist for {x.name}: no two of its rows have anything in "
            "common, or one row holds all of its variance. Remove outliers, or use more samples."
        )
    return value


@memoised
def gram_of_rows(x: Representation) -> np.ndarray | None:
    """Return XXᵀ / ‖X‖²_F, which is the smaller product when X has more columns than rows.

    The result is None if it is not finite or beyond float64. The moments then raise the error.
    """
    n, p = x.rows.count, x.rows.width
    check_fits(n * max(n, p), f"{x.name}, {n} × {p} in memory,")
    values = x.rows.read(0, n)
    if suits_float32(n * n * p, x.rows):
        gram, drift = _centred_products(values, np.asarray(x.shift, np.float32))
        # The shift comes from the first rows, and float32 needs it to be near the mean.
        if 1e-20 < (total := np.trace(gram)) / n < 1e30 and drift < 4 * total:
            return gram / total
    gram, _ = _centred_products(values, np.asarray(x.shift))
    return gram / total if 1e-250 < (total := np.trace(gram)) < 1e250 else None


def _centred_products(values: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centred XXᵀ, multiplied in the type of `shift`, and the trace lost in centring."""
    gram = np.zeros((len(values), len(values)))
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(shift), _COLUMNS):
            columns = slice(start, start + _COLUMNS)
            block = np.subtract(values[:, columns], shift[columns], dtype=shift.dtype)
            gram += block @ block.T
        means = gram.mean(axis=0)
        gram -= means
        gram -= (means - means.mean())[:, None]
        return gram, float(means.sum())
