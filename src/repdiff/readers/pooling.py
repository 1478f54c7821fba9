"""Read arrays of any rank as rows of features, in any order of their samples."""

import math
from collections.abc import Callable

import numpy as np

from repdiff.errors import InputError, check_choice
from repdiff.readers.source import Array, LazyArray
from repdiff.rows import BLOCK_VALUES, Rows

POOLS = ("mean", "flatten", "positions", "cls", "last")
_SCATTERED_BYTES = 64 << 20

_Reader = Callable[[int, int], np.ndarray]


def pooled_rows(
    name: str,
    values: Array,
    eps: float,
    order: np.ndarray | None = None,
    pool: str = "mean",
    mask: np.ndarray | None = None,
) -> Rows:
    """Pool maps (n, c, h, w) or token sequences (n, t, d) into rows of features, on demand.

    Plain features pass through. `order` picks and orders the samples, and `mask` is 0 at padding.
    """
    check_choice("pool", pool, POOLS)
    shape = values.shape
    count = shape[0] if order is None else len(order)
    read = _reader(values, order)

    def origin(row: int) -> int:
        return int(row if order is None else order[row])

    if len(shape) <= 2:
        if mask is not None and (mask.ndim == 1 or mask.shape == shape):
            raise InputError(
                f"{name} has no tokens or positions, and a mask marks padding among those. To "
                "leave out samples or features, index the inputs."
            )
        width = math.prod(shape[1:])
        return Rows(name, count, width, eps, lambda i, j: read(i, j).reshape(-1, width), origin)
    if pool == "cls" and len(shape) > 3:
        raise InputError(f'{name} holds maps of shape {shape}, with no class token. Use "mean".')
    if pool == "last" and len(shape) > 3:
        raise InputError(f'{name} holds maps of shape {shape}, with no last token. Use "mean".')
    if mask is None and pool != "flatten" and isinstance(values, LazyArray) and values.padded:
        raise InputError(
            f"{name} was stored with zeros for its padding, which pooling would count. Pass its "
            f"mask=, or extract it with pool={pool!r}."
        )
    width, grid = (shape[2], shape[1:2]) if len(shape) == 3 else (shape[1], shape[2:])
    real = _real_positions(name, mask, (shape[0], *grid))
    real = real if order is None else real[order]

    def positions(start: int, stop: int) -> np.ndarray:
        """Return a block as samples × positions × features, with zeros for the padding."""
        block = read(start, stop)
        if len(shape) > 3:
            block = block.reshape(len(block), width, -1).transpose(0, 2, 1)
        return block if mask is None else np.where(real[start:stop, :, None], block, 0)

    if pool == "positions":
        ends = np.cumsum(real.sum(axis=1))

        def read_positions(start: int, stop: int) -> np.ndarray:
            first, last = np.searchsorted(ends, [start, stop - 1], side="right")
            skipped = ends[first - 1] if first else 0
            block = positions(first, last + 1)[real[first : last + 1]]
            return block[start - skipped : stop - skipped]

        def sample(row: int) -> int:
            return origin(int(np.searchsorted(ends, row, side="right")))

        return Rows(name, int(ends[-1]), width, eps, read_positions, sample)

    def pool_block(start: int, stop: int) -> np.ndarray:
        block, kept = positions(start, stop), real[start:stop]
        if pool == "mean":
            return block.sum(axis=1, dtype=np.float64) / kept.sum(axis=1, keepdims=True)
        if pool == "cls":
            return block[np.arange(len(block)), kept.argmax(axis=1)]
        if pool == "last":
            return block[np.arange(len(block)), -1 - kept[:, ::-1].argmax(axis=1)]
        return (block if len(shape) == 3 else block.transpose(0, 2, 1)).reshape(len(block), -1)

    def in_steps(start: int, stop: int) -> np.ndarray:
        step = max(1, BLOCK_VALUES // math.prod(shape[1:]))
        return np.concatenate(
            [pool_block(i, min(i + step, stop)) for i in range(start, stop, step)]
        )

    features = math.prod(shape[1:]) if pool == "flatten" else width
    return Rows(name, count, features, eps, in_steps, origin)


def _real_positions(name: str, mask: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if mask is None:
        return np.broadcast_to(True, (shape[0], math.prod(shape[1:])))
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"The mask of {name} must have shape {shape}, with 1 for real positions and 0 for "
            f"padding. It has shape {mask.shape} and values from {mask.min()} to {mask.max()}."
        )
    real = mask.reshape(shape[0], -1).astype(bool)
    if not real.any(axis=1).all():
        row = np.argmin(real.any(axis=1))
        raise InputError(f"Row {row} of {name} is all padding. Remove that sample.")
    return real


def _reader(values: Array, order: np.ndarray | None) -> _Reader:
    if not isinstance(values, LazyArray):
        return lambda i, j: values[i:j] if order is None else values[order[i:j]]
    # Whole chunks are decoded, so hold on to a window of them. Scattered rows touch every chunk
    # each time, which calls for few, large windows.
    row_bytes = math.prod(values.shape[1:]) * values.dtype.itemsize
    step = values.step if order is None else max(1, _SCATTERED_BYTES // row_bytes)
    held: dict[int, np.ndarray] = {}

    def window(start: int) -> np.ndarray:
        if start not in held:
            held.clear()
            rows = slice(start, start + step)
            held[start] = values[rows if order is None else order[rows]]
        return held[start]

    def read(start: int, stop: int) -> np.ndarray:
        starts = range(start - start % step, stop, step)
        parts = [window(at)[max(start - at, 0) : stop - at] for at in starts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return read
