"""Which samples are held out. The draws differ, and published numbers depend on each."""

import re

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn


def strata(y: np.ndarray) -> np.ndarray:
    """The classes that draws keep in proportion. Sets of labels are too many for that."""
    return np.unique(y, return_inverse=True)[1] if y.ndim == 1 else np.zeros(len(y), int)


def places_in_class(labels: np.ndarray, seed: int) -> np.ndarray:
    """Each row's place, from 0, in a random order of the rows of its class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    places = np.empty(len(labels), dtype=int)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


def places_of_groups(groups: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """For each row, its group's place in an order that is random within a group's commonest class.

    Every k-th place is thus a draw of whole groups that keeps the classes about in proportion.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    counts = pd.DataFrame({"group": codes, "label": labels}).groupby(["group", "label"]).size()
    ranked = counts.sort_values(ascending=False, kind="stable").reset_index()
    commonest = ranked.drop_duplicates("group").sort_values("group")["label"].to_numpy()
    order = np.lexsort((np.random.default_rng(seed).random(len(commonest)), commonest))
    return np.argsort(order)[codes]


def fifths(labels: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's fold, from 0 to 4, for choosing a penalty."""
    if groups is None:
        return places_in_class(labels, seed) % 5
    return places_of_groups(groups, labels, seed) % 5


def held_groups(groups: np.ndarray, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Which rows are held out: those of `share` of the groups."""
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


def stratified_by_id(
    labels: np.ndarray, ids: pd.Index | None, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows, with `share` of each class held out, but never all of it.

    Samples with ids are drawn in the order of their ids, so the files' order changes nothing.
    """
    order = np.arange(len(labels)) if ids is None else _natural_order(ids)
    _, codes, sizes = np.unique(labels[order], return_inverse=True, return_counts=True)
    held = places_in_class(codes, seed) < np.minimum(np.round(share * sizes), sizes - 1)[codes]
    if not held.any():
        raise InputError(
            f"The labels have {len(sizes)} classes for {len(order)} samples, which leaves no test "
            f"rows at a share of {share}. Check that they are classes, and not ids."
        )
    return order[~held], order[held]


def held_evenly(count: int, labels: np.ndarray | None, share: float) -> np.ndarray:
    """Which rows are for testing: `share` of all, spread evenly over any classes."""
    order = np.random.RandomState(1).permutation(count)
    if labels is not None:
        order = order[np.argsort(labels[order], kind="stable")]
    held = np.empty(count, dtype=bool)
    held[order] = np.diff(np.floor(np.arange(count + 1) * share)) > 0
    return held


def _natural_order(ids: pd.Index) -> np.ndarray:
    """The positions of the sorted ids, with "img_2" before "img_10"."""
    if ids.dtype.kind in "iuf":
        return np.asarray(ids.argsort())
    keys = [(re.sub(r"\d+", lambda run: run[0].zfill(24), text), text) for text in map(str, ids)]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))
