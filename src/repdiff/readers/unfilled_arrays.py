"""Arrays that were made at their full size and never filled, so that the rest reads as zeros.

Those values may also be meant, so blank rows are refused only where the others make them unlikely.
"""

import math

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.readers.location import Location
from repdiff.readers.source import Array, LazyArray

KEEP_BLANK = "blank=keep"
_WINDOWS, _WINDOW_ROWS, _MOST_VALUES = 64, 16, 1 << 22
# A run of blank rows is taken for data if their share elsewhere makes it more likely than this.
_CHANCE_AT_THE_END, _CHANCE_ANYWHERE = 1e-2, 1e-4


def check_stored_chunks(
    name: object, values: LazyArray, stored: int, chunks: int, chunk_rows: int
) -> LazyArray:
    """Warn or refuse if fewer chunks are stored than the array has, and return the array."""
    if stored >= chunks:
        return values
    lack = f"{name} lacks {chunks - stored:,} of its {chunks:,} chunks"
    real_matrix = values.ndim > 1 and values.dtype.kind == "f"
    for start in range(0, values.shape[0] if real_matrix else 0, chunk_rows):
        if (values[start : start + chunk_rows] == values.fill).all():
            raise InputError(
                f"{lack}, so rows such as {start:,} read as {values.fill}. Write or copy it to the "
                "end. If those rows are meant, store their chunks too, or save it as .npy."
            )
    # Zarr leaves out a chunk of zeros, such as one of the first class among sorted labels.
    if values.ndim != 1 or values.dtype.kind not in "biu" or values[-1:] == values.fill:
        warn(
            f"{lack}, whose values all read as {values.fill}. Unless they were that, it was not "
            "written or copied to the end: do that again."
        )
    return values


def split_blank_choice(where: Location) -> tuple[Location, bool]:
    """Return a location without its `blank=keep`, and whether it had that choice."""
    items = (where.key or "").split(",")
    rest = [item for item in items if item.strip() != KEEP_BLANK]
    return Location(where.path, ",".join(rest) or None), len(rest) < len(items)


def refuse_blank_rows(name: object, values: Array, where: Location | None) -> None:
    """Refuse sampled rows of only the fill value, if the others make them unlikely.

    `where` is None for an array that the user has opened.
    """
    if place := _find_blank_rows(values):
        keep = where.adding(KEEP_BLANK) if where else "a copy in memory, np.array(...)"
        raise InputError(
            f"{name} holds nothing but {_fill_of(values)} in {place}, unlike its other rows. If "
            "those were never written, as when a job stops early, write the array again. If they "
            f"are meant, pass {keep}."
        )


def _fill_of(values: Array) -> object:
    return values.fill if isinstance(values, LazyArray) else 0


def _find_blank_rows(values: Array) -> str | None:
    """Say where the unlikely blank rows are, if there are any."""
    fill, width = _fill_of(values), math.prod(values.shape[1:])
    if fill is None or width < 2 or values.shape[0] < 2 or values.dtype.kind not in "biuf":
        return None
    rows = _sampled_rows(values.shape[0], width, isinstance(values, LazyArray) and values.chunked)
    empty = np.reshape(values[rows], (len(rows), width)) == fill
    blank = empty.all(axis=1)
    if blank.all() or not blank.any():
        return None
    # Sparse or rectified features come close to a blank row, so one at the end is no sign.
    sparse = (~empty[~blank]).sum(axis=1).min() <= max(1, width / 4)
    edges = np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in (edges[-1], edges[np.argmax(np.diff(edges))]):
        share = (blank.sum() - (stop - start) + 1) / (len(rows) - (stop - start) + 2)
        limit = (
            _CHANCE_AT_THE_END if stop == len(rows) and not sparse else _CHANCE_ANYWHERE / len(rows)
        )
        if share ** (stop - start) < limit:
            place = f"rows such as {rows[start]:,} and {rows[stop - 1]:,}"
            return place if stop - start > 1 else "its last row"
    # Workers that take turns leave no runs.
    if blank.sum() > max(4, len(rows) / 20) and not empty[~blank].any():
        return f"about {blank.mean():.0%} of its rows"
    return None


def _sampled_rows(count: int, width: int, chunked: bool) -> np.ndarray:
    """Choose evenly spread windows of rows. Chunks are slow to decode, so they get only two."""
    if count * width <= _MOST_VALUES:
        return np.arange(count)
    most = int(np.clip(_MOST_VALUES // width, 8, _WINDOWS * _WINDOW_ROWS))
    windows = 2 if chunked else min(_WINDOWS, most // 4)
    size = min(count, most // windows)
    return np.unique(np.linspace(0, count - size, windows, dtype=int)[:, None] + np.arange(size))
