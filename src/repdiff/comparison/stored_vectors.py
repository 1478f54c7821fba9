"""Whether vectors that the old model has stored can be searched with those of the new one."""

from typing import NamedTuple

import numpy as np

from repdiff.measures.neighbours import search, share_kept
from repdiff.measures.points import points
from repdiff.outputs.embedding import NEIGHBOURS
from repdiff.rows import Rows, checked_blocks, subset

_QUERIES = 1000


class StoredVectors(NamedTuple):
    """How the new vectors fit among the old. Between different widths, only those are known.

    Attributes:
        overlap: of a sample's `k` nearest old vectors, the share that its new vector finds.
        length_change: the mean change of a vector's length, as a share of the old length.
    """

    widths: tuple[int, int]
    k: int = NEIGHBOURS
    overlap: float = 0.0
    length_change: float = 0.0


def search_stored_vectors(old: Rows, new: Rows, duplicates: np.ndarray | None) -> StoredVectors:
    """Search the distinct old vectors by cosine, with both vectors of a fixed draw of samples."""
    if old.width != new.width:
        return StoredVectors((old.width, new.width))
    if duplicates is not None:
        old, new = (subset(rows, np.unique(duplicates)) for rows in (old, new))
    # Among few samples, any query would find most of the ten.
    k = min(NEIGHBOURS, old.count // 4)
    drawn = np.sort(np.random.default_rng(0).permutation(old.count)[:_QUERIES])
    stored = points(old, "cosine")
    before = search(stored, stored[drawn], drawn, k)
    after = search(stored, points(subset(new, drawn), "cosine"), drawn, k)
    overlap = share_kept(stored, drawn, before, after).mean()
    length_change = np.abs(_lengths(new) / _lengths(old) - 1).mean()
    return StoredVectors((old.width, new.width), k, float(overlap), float(length_change))


def _lengths(rows: Rows) -> np.ndarray:
    blocks = checked_blocks(rows)
    return np.concatenate([np.linalg.norm(block.astype(np.float64), axis=1) for block in blocks])
