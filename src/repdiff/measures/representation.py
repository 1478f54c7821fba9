"""What belongs to one representation, computed once and shared by all its pairs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal
from scipy.linalg.lapack import dormqr, dsytrd

from repdiff.errors import InputError, warn
from repdiff.measures.streaming import Products, View, stream
from repdiff.rows import Rows, check_fits, checked_blocks, load, spans, varies

_Function = TypeVar("_Function", bound=Callable[..., Any])

# From this many columns on, a decomposition takes long enough to try a cheaper one first.
LARGE = 768


def memoised(function: _Function) -> _Function:
    """Cache a function's result in the `memo` of its first argument, so that both die together."""

    @wraps(function)
    def recall(owner: Any, *settings: Any) -> Any:
        key = (function, *settings)
        if key not in owner.memo:
            owner.memo[key] = function(owner, *settings)
        return owner.memo[key]

    return cast(_Function, recall)


@dataclass(frozen=True)
class Moments:
    """The column means, ‖X‖_F, and XᵀX / ‖X‖²_F. A trace of 1 keeps powers from overflowing."""

    mean: np.ndarray
    norm: float
    gram: np.ndarray


@dataclass(eq=False)
class Representation:
    """The matrix X of some rows, with its columns centred unless `centred` is false.

    A `shuffle` is another representation and an order of its rows, which are these. `groups`
    names the group of each row, where rows are not independent.
    """

    rows: Rows
    centred: bool = True
    memo: dict[Any, Any] = field(default_factory=dict)
    shuffle: tuple["Representation", np.ndarray] | None = None
    groups: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.rows.name

    @cached_property
    def uncentred(self) -> "Representation":
        return Representation(self.rows, centred=False)

    @cached_property
    def shift(self) -> np.ndarray | None:
        """Return the first block's mean.

        It is exact for a constant column, whose variance is then 0.
        """
        if not self.centred:
            return None
        block = next(checked_blocks(self.rows))
        constant = (block == block[0]).all(axis=0)
        return np.where(constant, block[0], block.mean(axis=0, dtype=np.float64)).astype(np.float64)

    @cached_property
    def frame(self) -> np.ndarray | None:
        """Return n orthonormal directions that span all rows if p > n, so moments are n × n."""
        n, p = self.rows.count, self.rows.width
        if p <= n:
            check_fits(p * p, f"The {p} × {p} covariance of {self.name}")
            return None
        return np.linalg.qr(self.whole().T)[0]

    @cached_property
    def view(self) -> View:
        return View(self.rows, self.shift, self.frame)

    @cached_property
    def moments(self) -> Moments:
        """Compute the moments in a pass of their own, unless a sweep has assigned them."""
        return self.moments_from(stream([(self.view, self.view)]), self.view)

    def moments_from(self, products: Products, view: View) -> Moments:
        """Return the moments from a pass that had this view, or raise the error that it met."""
        if view in products.failures:
            raise products.failures[view]
        gram = products.of[view, view]
        total = float(np.trace(gram))
        if not 1e-250 < total < 1e250:
            check_varies(self)
            raise InputError(
                f"The squares of the values of {self.name} are beyond what float64 can hold. "
                "Multiply it by a constant that brings it nearer to 1."
            )
        if view.shift is None:
            mean = np.zeros(self.rows.width)
        elif self.frame is None:
            mean = view.shift + products.means[view]
        else:
            mean = view.shift + np.mean(load(self.rows) - view.shift, axis=0)
        return Moments(mean, total**0.5, gram / total)

    def whole(self) -> np.ndarray:
        """Load all of X into memory."""
        x = load(self.rows)
        if self.shift is not None:
            x -= self.shift
            x -= x.mean(axis=0)
        return x

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the rows of X in blocks of float64."""
        view = View(self.rows, self.moments.mean)
        return (view.block(*span) for span in spans(self.rows.count, self.rows.width))

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """Return X @ matrix."""
        return np.concatenate([block @ matrix for block in self.blocks()])


@memoised
def check_varies(x: Representation) -> None:
    """Refuse a representation that says nothing about its samples."""
    if x.shuffle is None and not varies(x.rows):
        raise InputError(
            f"All features of {x.name} are constant, so there is nothing to compare. Check the "
            "layer and the model that they came from."
        )


@memoised
def column_lengths(x: Representation) -> np.ndarray:
    """Return the length of each column of X, which is exactly 0 where it is constant."""
    if x.frame is None:
        return np.sqrt(np.maximum(np.diag(x.moments.gram), 0)) * x.moments.norm
    return np.linalg.norm(x.whole(), axis=0)


@memoised
def _varying_columns(x: Representation) -> int:
    first, varying = x.rows.read(0, 1), np.zeros(x.rows.width, bool)
    for block in checked_blocks(x.rows):
        varying |= (block != first).any(axis=0)
        if varying.all():
            break
    return int(varying.sum())


def warn_if_few_samples(x: Representation, remedy: str) -> None:
    """Warn where the features that are not constant can fit the samples by chance."""
    n = x.rows.count
    if x.rows.width > n / 10 and (p := _varying_columns(x)) > n / 10:
        warn(
            f"{x.name} has p = {p} varying features for n = {n} samples, more than a tenth. Pure "
            f"noise of that shape has a CCA of about {min(1, p / n):.2f} and a CKA of "
            f"{p / (n + p):.2f}. {remedy}"
        )


@memoised
def principal_axes(x: Representation) -> tuple[np.ndarray, np.ndarray]:
    """Return each principal axis's share of the variance, descending, and the axes as columns."""
    shares, axes = np.linalg.eigh(x.moments.gram)
    return np.maximum(shares[::-1], 0), np.ascontiguousarray(axes[:, ::-1])


def leading_axes(
    x: Representation, count_of: Callable[[np.ndarray], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return only the leading shares and axes. `count_of` takes all shares, and says how many."""
    if (width := len(x.moments.gram)) >= LARGE:
        mirrors, diagonal, beside, factors, _ = dsytrd(x.moments.gram.T, lower=1, lwork=64 * width)
        shares = np.maximum(eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[::-1], 0)
        last = {"select": "i", "select_range": (width - count_of(shares), width - 1)}
        # That routine can fail on tight clusters of eigenvalues.
        with suppress(np.linalg.LinAlgError):
            axes = eigh_tridiagonal(diagonal, beside, lapack_driver="stemr", **last)[1]
            axes[1:] = dormqr("L", "N", mirrors[1:, :-1], factors, axes[1:], 128 * width)[0]
            return shares[: axes.shape[1]], np.ascontiguousarray(axes[:, ::-1])
    shares, axes = principal_axes(x)
    return shares[: count_of(shares)], axes[:, : count_of(shares)]
