"""One pass over the rows of several matrices, which yields their means and products."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg.blas import strmm

from repdiff.errors import InputError
from repdiff.rows import EPS32, Rows, check_finite, spans

_DEVICE: ContextVar[Any] = ContextVar("device", default=None)
# Below this many multiplications, float32 would save too little to pay for its digits.
LEAST_FLOAT32_WORK = 1e9


@dataclass(frozen=True, eq=False)
class View:
    """The matrix (rows − shift) @ projection, centred exactly unless `shift` is None.

    The shift is only near the mean. It keeps a large offset out of the products, where it would
    cancel the digits that matter. A float32 shift selects float32 products, and then a projection
    must be upper triangular. Sums over blocks are float64 either way.
    """

    rows: Rows
    shift: np.ndarray | None
    projection: np.ndarray | None = None

    def block(self, start: int, stop: int) -> np.ndarray:
        """Return the rows from `start` to `stop`, shifted and projected."""
        return NumPyArithmetic().block(self.rows.read(start, stop), self.shift, self.projection)


@dataclass
class Products:
    """What a pass yields: XᵀY for each pair of views, and each view's column means or its error.

    `squares` has ‖X‖²_F of each view, if that was asked for.
    """

    of: dict[tuple[View, View], np.ndarray] = field(default_factory=dict)
    means: dict[View, np.ndarray] = field(default_factory=dict)
    squares: dict[View, float] = field(default_factory=dict)
    failures: dict[View, InputError] = field(default_factory=dict)


class NumPyArithmetic:
    """The arithmetic of a pass. `TorchArithmetic` does the same on a device."""

    def block(
        self, raw: np.ndarray, shift: np.ndarray | None, projection: np.ndarray | None
    ) -> np.ndarray:
        """Shift and project a block of raw rows, in the type of `shift`."""
        dtype = np.dtype(np.float64) if shift is None else shift.dtype
        block = np.subtract(raw, 0 if shift is None else shift, dtype=dtype, order="C")
        if projection is None:
            return block
        if dtype == np.float32:
            return strmm(1.0, projection, block.T, trans_a=1, overwrite_b=1).T
        return block @ projection

    def totals(self, block: np.ndarray) -> np.ndarray:
        """Return the sum of each column, in float64."""
        return (np.ones(len(block), block.dtype) @ block).astype(np.float64)

    def to_float64(self, product: np.ndarray) -> np.ndarray:
        """Convert a block's product to the type in which products are summed."""
        return product.astype(np.float64, copy=False)

    def to_numpy(self, values: np.ndarray) -> np.ndarray:
        """Return a finished product as a NumPy array."""
        return values


@contextmanager
def computing_on(device: Any) -> Iterator[None]:
    """Have the passes within this block compute on a torch device, in float64. None means NumPy."""
    token = _DEVICE.set(device)
    try:
        yield
    finally:
        _DEVICE.reset(token)


def on_device() -> bool:
    """Return whether `computing_on` has selected a device."""
    return _DEVICE.get() is not None


def suits_float32(work: int, *inputs: Rows) -> bool:
    """Return whether float32 pays for `work` multiplications, and no input has more digits."""
    return work >= LEAST_FLOAT32_WORK and all(rows.eps >= EPS32 for rows in inputs)


def stream(wanted: Sequence[tuple[View, View]], squares: bool = False) -> Products:
    """Multiply pairs of views in one pass over their rows. A view that fails affects no other."""
    views = list(dict.fromkeys(view for pair in wanted for view in pair))
    n = views[0].rows.count
    sums: dict[View, np.ndarray] = {}
    result = Products()
    arithmetic: Any = NumPyArithmetic()
    if on_device():
        from repdiff.measures.torch_arithmetic import TorchArithmetic

        arithmetic = TorchArithmetic(_DEVICE.get())
    # A sweep holds a block of every view at once.
    width = max(max(view.rows.width for view in views), sum(v.rows.width for v in views) // 16)
    # Each block's products are added to their sums, which takes long unless it has enough rows.
    narrowest = min(min(view.rows.width for view in views), n)
    least = 2048 if narrowest >= 2048 and width <= 4 * narrowest else 16
    with np.errstate(over="ignore", invalid="ignore"):
        for start, stop in spans(n, width, least):
            blocks = {}
            for view in (view for view in views if view not in result.failures):
                try:
                    block = arithmetic.block(
                        view.rows.read(start, stop), view.shift, view.projection
                    )
                    total = arithmetic.totals(block)
                    if not np.isfinite(total).all():
                        check_finite(view.rows, view.rows.read(start, stop), start)
                except InputError as error:
                    result.failures[view] = error
                    continue
                blocks[view] = block
                sums[view] = sums.get(view, 0) + total
                if squares:
                    added = np.einsum("ij,ij->i", block, block).sum(dtype=np.float64)
                    result.squares[view] = result.squares.get(view, 0) + added
            for x, y in dict.fromkeys(wanted):
                if x not in blocks or y not in blocks:
                    result.of.pop((x, y), None)
                elif start:
                    result.of[x, y] += blocks[x].T @ blocks[y]
                else:
                    result.of[x, y] = arithmetic.to_float64(blocks[x].T @ blocks[y])
        result.of = {pair: arithmetic.to_numpy(product) for pair, product in result.of.items()}
        result.means = {view: total / n for view, total in sums.items()}
        for view in result.squares:
            result.squares[view] -= n * result.means[view] @ result.means[view]
        for (x, y), product in result.of.items():
            if x.shift is not None:
                product -= n * np.outer(result.means[x], result.means[y])
    return result


def product(x: View, y: View) -> np.ndarray:
    """Return XᵀY for one pair of views."""
    result = stream([(x, y)])
    for error in result.failures.values():
        raise error
    return result.of[x, y]
