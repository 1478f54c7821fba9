"""The true class of each token or pixel, and how it meets a tagger's positions."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.extraction.sample_output import SampleOutput
from repdiff.readers.tag_padding import PAD_TAGS, require_closing_pads

# torch's losses ignore this label. As a column it becomes `UNSCORED`.
IGNORED, UNSCORED = -100, -1


def find_position_columns(
    name: str,
    labels: np.ndarray,
    find: Callable[[str, np.ndarray], np.ndarray],
    ignored: Collection[int],
) -> np.ndarray:
    """Make a vector with an array for each sample: the column that `find` gives each label."""
    rows = [np.asarray(() if row is None else row) for row in labels]
    if not all(row.ndim for row in rows):
        raise InputError(
            f"{name} has one class for each sample, and a tagger has one for each token or pixel. "
            "Give a list or a map of those for each sample, or pass these as slices=."
        )
    given = pd.Series(np.concatenate([pd.unique(row.ravel()).astype(object) for row in rows]))
    given = given.dropna().drop_duplicates()
    if (pads := given.isin(PAD_TAGS)).any():
        require_closing_pads(name, (np.isin(row.astype(str), PAD_TAGS) for row in rows))
        given = given[~pads]
    # NumPy turns a mark in a list of names into text.
    given = given[~given.isin([*ignored, *map(str, ignored)])]
    names = np.array(given.tolist())
    if names.dtype.kind == "f" and (names % 1).any():
        raise InputError(f'{name} has real numbers, which are no classes. Pass kind="regression".')
    # What is not among the labels is found at −1, and so is unscored.
    columns = np.append(find(name, names) if len(names) else [], UNSCORED)
    columns = columns.astype(np.min_scalar_type(-max(1, int(columns.max()) + 1)))
    index = pd.Index(given.tolist())
    found = (columns[index.get_indexer(pd.Index(row.ravel()))].reshape(row.shape) for row in rows)
    return np.fromiter(found, object, len(rows))


def fit_to_tokens(truth: np.ndarray, output: SampleOutput, count: int) -> np.ndarray:
    """Give a label for each of `count` real positions. Any further ones must be padding."""
    if truth.shape == (count,):
        return truth
    if output.real is not None and truth.shape in (output.real.shape, (1, *output.real.shape)):
        return truth.reshape(output.real.shape)[output.real]
    if truth.ndim == 1 and len(truth) > count and (truth[count:] == UNSCORED).all():
        return truth[:count]
    raise InputError(
        f"A sample has {count:,} tokens, and its labels have the shape {truth.shape}. Give a label "
        f"for each token, not for each word, with {IGNORED} for special tokens, padding and all "
        "others that are not to be scored."
    )


def count_to_last_label(truth: np.ndarray, count: int) -> int:
    """Count the positions of saved scores before the padding, as far as padded labels show it."""
    if truth.ndim != 1 or len(truth) < count:
        return count
    return min(count, len(np.trim_zeros(truth != UNSCORED, "b"))) or count


def enlarge(scores: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """Interpolate a map of scores to another grid, as torch does without `align_corners`."""
    for axis, size in enumerate(grid):
        last = scores.shape[axis] - 1
        places = ((np.arange(size) + 0.5) * (last + 1) / size - 0.5).clip(0, last)
        below = places.astype(int)
        share = (places - below).astype(scores.dtype).reshape(-1, *[1] * (scores.ndim - axis - 1))
        lower, upper = scores.take(below, axis), scores.take(np.minimum(below + 1, last), axis)
        scores = lower + share * (upper - lower)
    return scores
