"""Measures between two models' saved class probabilities, read a block of rows at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError, warn
from repdiff.measures.predictions import Terms, labelled_terms, measured, terms
from repdiff.measures.registry import WITH_TRUTH
from repdiff.measures.sweep import Settings
from repdiff.readers.missing_labels import unlabelled
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source, format_names
from repdiff.rows import Rows, checked_blocks
from repdiff.samples.join import ReadOptions, choose_reference, join_rows, join_values
from repdiff.samples.metadata import open_classes

# Probabilities in half precision, or printed with two digits, sum to 1 no better than this.
_SLACK = 0.03


def between_predictions(p: Any, q: Any, y: Any, settings: Settings) -> dict[str, float]:
    """Rows without a label count only in the measures that need none."""
    if y is None and (lacking := [name for name in settings if name in WITH_TRUTH]):
        raise InputError(f"{lacking[0]} needs the true classes. Pass them as y.")
    old, new = open_input(p, "p", "features"), open_input(q, "q", "features")
    _check_classes(old, new)
    (first, second), _ = join_rows({"p": old, "q": new}, ReadOptions())
    truth = None if y is None else _true_columns(y, choose_reference([old, new]), old.columns)
    plain, labelled, start = [], [], 0
    for u, v in zip(probabilities_in(first), probabilities_in(second), strict=True):
        plain.append(terms(u, v))
        if truth is not None:
            known = (own := truth[start : start + len(u)]) >= 0
            labelled.append(labelled_terms(u[known], v[known], own[known]))
        start += len(u)
    rows = {False: joined_terms(plain), True: joined_terms(labelled)}
    if "kl" in settings and (count := np.isinf(rows[False]["kl"]).sum()):
        warn(
            f"kl is infinite, since in {count:,} row(s) {new.name} gives the probability 0 to a "
            f"class that {old.name} does not. Take the softmax in float64, or use js."
        )
    return {
        name: measured(name, rows[name in WITH_TRUTH], first.width, options)
        for name, options in settings.items()
    }


def joined_terms(batches: Sequence[Terms]) -> Terms:
    names = batches[0] if batches else ()
    return {name: np.concatenate([batch[name] for batch in batches]) for name in names}


def _check_classes(old: Source, new: Source) -> None:
    for source in (old, new):
        if len(shape := source.values.shape) != 2 or shape[1] < 2:
            raise InputError(
                f"{source.name} has the shape {shape}, but needs a row for each sample and a "
                "column for each class. For two classes, pass np.column_stack([1 - p, p]). For "
                "predicted classes, pass np.eye(classes)[predicted]."
            )
    if old.values.shape[1] != new.values.shape[1]:
        raise InputError(
            f"{old.name} has {old.values.shape[1]} classes and {new.name} has "
            f"{new.values.shape[1]}. Give both the same classes, in the same order."
        )
    places = {name: at for at, name in enumerate(old.columns or ())}
    for at, name in enumerate(new.columns or ()):
        if places.get(name, at) != at:
            raise InputError(
                f"The class {name!r} is column {places[name]} of {old.name} and column {at} of "
                f"{new.name}. Give both the same classes, in the same order."
            )


def are_probabilities(block: np.ndarray) -> np.ndarray:
    """Whether each row can be one."""
    return (np.abs(block.sum(axis=1, dtype=np.float64) - 1) <= _SLACK) & (block >= 0).all(axis=1)


def probabilities_in(rows: Rows) -> Iterator[np.ndarray]:
    start = 0
    for block in checked_blocks(rows):
        sums = block.sum(axis=1, dtype=np.float64)
        if (odd := ~are_probabilities(block)).any():
            at = int(np.argmax(odd))
            raise InputError(
                f"Row {rows.origin(start + at)} of {rows.name} holds no probabilities: its sum is "
                f"{sums[at]:.3g} and its least value {block[at].min():.3g}. If these are logits, "
                "pass their softmax."
            )
        start += len(block)
        yield block / sums[:, None]


def _true_columns(y: Any, reference: Source, names: Sequence[str] | None) -> np.ndarray:
    source = open_classes(y, "y", reference.count)
    return columns_of(source.name, join_values(reference, source), reference.values.shape[1], names)


def columns_of(
    name: str, labels: np.ndarray, classes: int, names: Sequence[str] | None
) -> np.ndarray:
    """The column of each row's class, by its name or else its number. −1 is for no label."""
    known = ~unlabelled(labels)
    found = np.asarray(labels)[known]
    text = found.dtype.kind not in "biuf"
    found = found.astype(str) if text else found.astype(np.int64)
    # Columns that are named by numbers are classes, whose numbers need not be their places.
    named = names is not None and (text or all(n.lstrip("-").isdecimal() for n in names))
    known_as = pd.Series(list(names if named and names else map(str, range(classes))))
    places = np.full(len(found), -1)
    for spelt in (str, str.casefold):
        single = known_as.map(spelt).drop_duplicates(keep=False)
        place_of = dict(zip(single, single.index, strict=True))
        places = np.where(places < 0, [place_of.get(spelt(str(x)), -1) for x in found], places)
    if (places < 0).any():
        tables = "give the outputs as tables or data frames whose columns are the classes"
        by_name = f"use their names ({format_names(names)})" if names else tables
        raise InputError(
            f"{name} has the label {found[np.argmin(places)].item()!r}, which names no single "
            f"column of the outputs. Number the classes from 0 to {classes - 1}, or {by_name}. "
            "Put None or an empty cell where a sample has no label."
        )
    columns = np.full(len(labels), -1)
    columns[known] = places
    return columns
