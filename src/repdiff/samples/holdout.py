"""The hold-out of every comparison, and the draws behind it. Published numbers depend on them."""

import re

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.readers.missing_labels import unlabelled
from repdiff.samples.dataset import Dataset


def hold_out(data: Dataset, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw the places of the training and the test samples, among those that have a label.

    `share` of each class is held out, but never all of it. Samples are drawn, and returned, in the
    order of their ids, so the order of the files changes nothing. If there are groups, `share` of
    the groups is held out instead, each as a whole. Otherwise, duplicates
    go to the side that the first of them has drawn.
    """
    known = labelled_places(data)
    classes = strata(np.asarray(data.labels)[known])
    if data.groups is not None:
        held = draw_groups(data.groups[known], classes, share, seed)
        return known[~held], known[held]
    keys = data.ids if data.index.sort_keys is None else data.index.sort_keys[data.rows]
    order = _natural_order(pd.Index(keys[known]))
    sizes, known, classes = np.bincount(classes), known[order], classes[order]
    held = places_in_class(classes, seed) < np.minimum(np.round(share * sizes), sizes - 1)[classes]
    if data.duplicates is not None:
        _, firsts, own = np.unique(data.duplicates[known], return_index=True, return_inverse=True)
        held = held[firsts][own]
    if not held.any():
        raise InputError(
            f"The labels have {len(sizes)} classes for {len(known)} samples, which leaves no test "
            f"rows at a share of {share}. Check that they are classes, and not ids."
        )
    return known[~held], known[held]


def labelled_places(data: Dataset) -> np.ndarray:
    """Find the samples that have a label, and refuse data without any."""
    if not len(known := np.flatnonzero(~unlabelled(data.labels))):
        raise InputError(f"No sample of {data.name} has a label. Give some of them one.")
    return known


def strata(y: np.ndarray) -> np.ndarray:
    """Number the classes that draws keep in proportion. Sets of labels are too many for that."""
    return np.unique(y, return_inverse=True)[1] if y.ndim == 1 else np.zeros(len(y), int)


def places_in_class(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's place, from 0, in a random order of the rows of its class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    places = np.empty(len(labels), dtype=int)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


def places_of_groups(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Return the place of each row's group, in a random order within its commonest class.

    Every k-th place is thus a draw of whole groups that keeps the classes about in proportion.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    counts = pd.DataFrame({"group": codes, "label": labels}).groupby(["group", "label"]).size()
    ranked = counts.sort_values(ascending=False, kind="stable").reset_index()
    commonest = ranked.drop_duplicates("group").sort_values("group")["label"].to_numpy()
    order = np.lexsort((np.random.default_rng(seed).random(len(commonest)), commonest))
    return np.argsort(order)[codes]


def draw_folds(labels: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Return each row's fold, from 0 to 4, for choosing a penalty."""
    if groups is None:
        return places_in_class(labels, seed) % 5
    return places_of_groups(groups, labels, seed) % 5


def draw_groups(groups: np.ndarray, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Tell of each row whether it is in a random `share` of the groups."""
    places = places_of_groups(groups, labels, seed)
    held = np.floor((places + 1) * share) > np.floor(places * share)
    if held.all() or not held.any():
        raise InputError(
            f"A share of {share} of {places.max() + 1} group(s) leaves one side without rows. Give "
            "more groups."
        )
    return held


def warn_if_groups_shared(train: np.ndarray, test: np.ndarray) -> None:
    """Warn of groups that are on both sides of a split that the user made."""
    if len(shared := np.intersect1d(train.astype(str), test.astype(str))):
        warn(
            f"{len(shared):,} group(s), such as {shared[0].item()!r}, have both training and test "
            "rows, which flatters the heads. Keep each group on one side, or name different "
            "groups differently."
        )


def _natural_order(ids: pd.Index) -> np.ndarray:
    """Return the positions of the sorted ids, with "img_2" before "img_10"."""
    if ids.dtype.kind in "iuf":
        return np.asarray(ids.argsort())
    keys = [(re.sub(r"\d+", lambda run: run[0].zfill(24), text), text) for text in map(str, ids)]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))
