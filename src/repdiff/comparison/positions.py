"""What a record keeps of a layer's tokens or pixels, which are too many to store.

It keeps a fixed *draw* of whole positions, and a *sketch* of each sample, which is a small random
projection of all its positions. A position is known by its sample and by its rank among that
sample's real positions. All that is random is a hash of those two numbers, so each model's side is
made alone, and depends on neither batches, padding nor NumPy's generators.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from repdiff.rows import Rows, as_rows, checked_blocks

# A sketch sums positions into buckets by their rank, once for each modulus. Two positions that are
# less than 899 apart share at most one bucket, so a massive token cannot hide another.
MODULI = (29, 31, 32, 33)
BUCKETS = sum(MODULI)
_DRAWN_VALUES, _FEWEST_DRAWN, _MOST_DRAWN = 1 << 20, 128, 1 << 14
_NEVER = np.iinfo(np.uint64).max
# Each use of the hash has a stream of its own.
_SAMPLES, _RANKS, _WEIGHTS, _DIRECTIONS = range(4)


@dataclass(frozen=True, eq=False)
class Positions:
    """One layer of one model. Two of them can be compared if they have the same `grid`.

    Attributes:
        grid: a digest of how many real positions each sample has, and in which shape.
        drawn: a row for each position of the draw.
        sketches: for each sample, the projection of each bucket, and then each bucket's length.
        tokens: a digest of the tokens that the model read, if it read any.
    """

    grid: int
    drawn: np.ndarray
    sketches: Rows
    tokens: int | None = None


class PositionReducer:
    """Reduces one layer batch by batch. The draw is the positions with the smallest hashes."""

    def __init__(self, width: int) -> None:
        size = int(np.clip(_DRAWN_VALUES // width, _FEWEST_DRAWN, _MOST_DRAWN))
        self.directions = _weights(_DIRECTIONS, width)
        self._hashes = np.full(size, _NEVER, np.uint64)
        self._drawn: np.ndarray | None = None
        self._grid = 0

    def reduce(
        self,
        samples: np.ndarray,
        real: np.ndarray,
        projected: np.ndarray,
        lengths: np.ndarray,
        take: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Add a batch to the draw, and return its sketches.

        Args:
            samples: a number for each sample, which no other has.
            real: samples × the axes of the grid, false at padding.
            projected: samples × positions × moduli, the features times `directions`.
            lengths: samples × positions, the Euclidean length of the features.
            take: gives the features at these rows and positions of the batch.
        """
        by_column, real = real.reshape(len(real), -1, real.shape[-1]), real.reshape(len(real), -1)
        places = np.broadcast_to(np.arange(real.shape[1]), real.shape)
        if real.all():
            sizes, ranked = np.tile([real.shape[1], by_column.shape[2]], (len(real), 1)), real
        else:
            sizes = np.column_stack([real.sum(axis=1), by_column.any(axis=1).sum(axis=1)])
            ranked = places < sizes[:, :1]
        self._grid += digest(samples, sizes)
        if not np.array_equal(real, ranked):
            places = np.argsort(~real, axis=1, kind="stable")
            projected = np.take_along_axis(projected, places[:, :, None], axis=1)
            lengths = np.take_along_axis(lengths, places, axis=1)
        self._draw(samples, ranked, lambda rows, ranks: take(rows, places[rows, ranks]))
        return _sketch(projected, lengths, ranked)

    def finish(self, sketches: Rows, tokens: int | None = None) -> Positions:
        """Return the layer, given all sketches in the order of their samples."""
        assert self._drawn is not None
        order = np.argsort(self._hashes)[: np.count_nonzero(self._hashes != _NEVER)]
        self._hashes, self._drawn = self._hashes[order], self._drawn[order]
        return Positions(self._grid, self._drawn, sketches, tokens)

    def _draw(
        self,
        samples: np.ndarray,
        ranked: np.ndarray,
        take: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        size = len(self._hashes)
        hashes = _hash(_SAMPLES, samples)[:, None] + _hash(_RANKS, np.arange(ranked.shape[1]))
        below = np.flatnonzero((hashes < self._hashes.max()) & ranked)
        rows, ranks = np.divmod(below, ranked.shape[1])
        if not len(rows):
            return
        offered = hashes[rows, ranks]
        kept = np.zeros(size + len(rows), bool)
        kept[np.argpartition(np.concatenate([self._hashes, offered]), size - 1)[:size]] = True
        leaving, entering = ~kept[:size], kept[size:]
        features = take(rows[entering], ranks[entering])
        if self._drawn is None:
            self._drawn = np.empty((size, features.shape[1]), features.dtype)
        self._hashes[leaving], self._drawn[leaving] = offered[entering], features


def reduce_saved(flat: Rows, shape: tuple[int, ...]) -> Positions:
    """Reduce flattened samples of this `shape`: tokens × features, or channels × a grid."""
    width, grid = (shape[1], shape[:1]) if len(shape) == 2 else (shape[0], shape[1:])
    reducer, sketches, start = PositionReducer(width), [], 0
    for block in checked_blocks(flat):
        values = block.astype(np.float64).reshape(len(block), shape[0], -1)
        values = values if len(shape) == 2 else values.transpose(0, 2, 1)
        sketches.append(
            reducer.reduce(
                np.arange(start, start := start + len(block)),
                np.ones((len(block), *grid), bool),
                values @ reducer.directions,
                np.linalg.norm(values, axis=2),
                lambda rows, places, values=values: values[rows, places],  # type: ignore[misc]
            )
        )
    return reducer.finish(as_rows(np.concatenate(sketches), flat.name))


def digest(samples: np.ndarray, values: np.ndarray, real: np.ndarray | None = None) -> int:
    """Hash each sample's real whole numbers. The digests of batches add up to that of all."""
    real = np.ones(values.shape, bool) if real is None else real
    each = _hash(_RANKS, _hash(_RANKS, real.cumsum(axis=1)) + values.astype(np.uint64))
    rows = each.sum(axis=1, where=real) + _hash(_SAMPLES, samples)
    return sum(_hash(_SAMPLES, rows).tolist())


def _sketch(projected: np.ndarray, lengths: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """A bucket's projection moves by about as much as its positions do, in root sum of squares."""
    positions = ranked.shape[1]
    # Weights keep the changes of two positions from cancelling, as they would in a swap.
    weights = _weights(_WEIGHTS, 1 << positions.bit_length())
    if not ranked.all():
        projected, lengths = (
            np.where(ranked[:, :, None], projected, 0),
            np.where(ranked, lengths, 0),
        )
    squares, projections, sums = np.square(lengths), [], []
    for at, modulus in enumerate(MODULI):
        projections.append(_sum_buckets(projected[:, :, at] * weights[:positions, at], modulus))
        sums.append(_sum_buckets(squares, modulus))
    return np.hstack([*projections, np.sqrt(np.hstack(sums))])


def _sum_buckets(values: np.ndarray, modulus: int) -> np.ndarray:
    """Sum the columns whose numbers leave the same remainder."""
    rounds, rest = divmod(values.shape[1], modulus)
    whole = values[:, : rounds * modulus].reshape(len(values), rounds, modulus)
    # A product with ones is several times as fast as a sum over a middle axis.
    sums = np.ones(rounds, values.dtype) @ whole
    sums[:, :rest] += values[:, rounds * modulus :]
    return sums


@lru_cache(32)
def _weights(stream: int, count: int) -> np.ndarray:
    """Make count × moduli random numbers of either sign, from 0.5 to 1.5 in size."""
    uniform = _hash(stream, np.arange(count * len(MODULI))) / 2.0**63 - 1
    return (uniform + np.copysign(0.5, uniform)).astype(np.float32).reshape(count, -1)


def _hash(stream: int, numbers: np.ndarray) -> np.ndarray:
    """Return the values of the generator SplitMix64 at these steps."""
    x = (numbers.astype(np.uint64) + np.uint64(1 + (stream << 60))) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
