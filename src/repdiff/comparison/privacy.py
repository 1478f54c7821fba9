"""What a comparison holds of the user's inputs, and how they are left out."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.comparison.result import Comparison
from repdiff.errors import InputError
from repdiff.readers.location import locate
from repdiff.readers.opening import holds_table
from repdiff.readers.table import choices_of
from repdiff.samples.dataset import Dataset
from repdiff.samples.texts import Chat, TextPair


def hide_inputs(data: Dataset) -> Dataset:
    """Call the samples by their rows, and so the slices whose values are the samples' texts.

    Tables of saved outputs often have the inputs for their ids, and nothing in them says so.
    """
    slices = {name: _without_texts(column, data) for name, column in data.slices.items()}
    return replace(data, texts_are_ids=True, slices=slices)


def require_named_slices(slices: Any) -> None:
    """Refuse a whole table of slices. Without the inputs, nothing shows which column holds them."""
    if not isinstance(slices, str | os.PathLike) or not holds_table(where := locate(slices)):
        return
    if not choices_of(where).take:
        raise InputError(
            f"The values of slices are shown even with examples=0, and a column of {where.path} "
            f"may hold the inputs. Name the columns to show, as in {where.adding('site,age')}."
        )


def shows_inputs(found: Comparison) -> bool:
    """Whether the examples hold texts, tokens, images, or ids that may be texts."""
    return any(
        x.tokens or x.sample.text or x.sample.image or not x.sample.id.isdecimal()
        for x in found.examples
    )


def _without_texts(column: pd.Categorical, data: Dataset) -> pd.Categorical:
    column = column.remove_unused_categories()
    firsts = np.unique(column.codes, return_index=True)[1].tolist()
    if not _texts_in(data.inputs(firsts[:1])[0]):
        return column
    values = zip(column.categories, data.inputs(firsts), strict=True)
    if not any(str(value).strip() in _texts_in(given) for value, given in values):
        return column
    return column.rename_categories([f"as in row {row}" for row in data.rows[firsts]])


def _texts_in(given: Any) -> list[str]:
    if isinstance(given, TextPair):
        return [given.first.strip(), given.second.strip()]
    if isinstance(given, Chat):
        return [turn.content.strip() for turn in given.turns]
    return [given.strip()] if isinstance(given, str) else []
