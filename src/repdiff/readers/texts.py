"""The texts that models are shown: the lines of a file, or one or two columns of a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.cells import is_list
from repdiff.readers.column_names import LABEL, names_ids, plain_name
from repdiff.readers.columns import split_columns, with_ids
from repdiff.readers.location import Location, locate
from repdiff.readers.opening import FORMATS, open_table
from repdiff.readers.source import Source, format_names
from repdiff.readers.table import Table, choices_of, table_of


def holds_lines(where: Location) -> bool:
    """Whether this is a plain file with a text on each line, and no table."""
    suffix = where.path.suffix.lower()
    return where.key is None and (suffix == ".txt" or suffix not in FORMATS)


def open_texts(given: str, count: int | None = None) -> Source:
    """Read a vector of texts, pairs or chats, with ids if they come from a table that has some.

    `count`, the number of samples if it is known, tells whether a lone column has a header.
    """
    if not holds_lines(where := locate(given)):
        table = open_table(where, "texts", count)
        return _from_columns(table, _named_columns(where, table, count))
    if where.path.suffix.lower() == ".json":
        raise InputError(
            f"{given} is JSON, whose lines are no texts. Save it as JSON Lines, and name the field "
            f"that holds the texts, as in '{where.path.with_suffix('.jsonl')}:text'."
        )
    try:
        with where.path.open(encoding="utf-8-sig") as file:
            texts = [line.strip() for line in file if line.strip()]
    except (UnicodeDecodeError, IsADirectoryError) as error:
        raise InputError(f"{given} is not a file of UTF-8 text. Save it as one.") from error
    return Source.of(given, np.array(texts, object))


def frame_texts(frame: pd.DataFrame, name: str) -> Source:
    """Read the one or two columns that a data frame has beside its ids."""
    table = table_of(frame, name, "texts")
    names = dict(list(enumerate(table.names))[1:])
    found = [at for at, column in names.items() if not names_ids(column)] or list(names)
    labels = len(found) > 1 and any(LABEL.fullmatch(plain_name(names[at])) for at in found)
    if len(found) > 2 or labels:
        raise InputError(
            f"{name} has the columns {format_names(list(names.values()))}. Pick the texts, as in "
            "frame['text'], or for pairs frame[['query', 'document']]."
        )
    return _from_columns(table, found)


def _named_columns(where: Location, table: Table, count: int | None) -> list[int]:
    choices = choices_of(where)
    if choices.take and len(found := table.positions(choices.take)) <= 2:
        # A pattern may match the ids too, so both columns of a pair must be named in full.
        if len(found) == len(choices.take):
            return found
    elif len(table.names) == 1:
        of_text = FORMATS[where.path.suffix.lower()] in ("text", "Excel")
        if of_text and choices.header is None and count != len(table.columns[0]):
            raise InputError(
                f"The first line of {where.path} may be the name of its column, or a text. Name "
                f"the column, as in {where.adding('text')}, or pass {where.adding('header=no')}."
            )
        return [0]
    whole = Location(where.path)
    raise InputError(
        f"Name the one column of {where.path} that holds the texts, as in {whole.adding('text')}, "
        f"or the two of a pair, as in {whole.adding('query,document')}. Choose from: "
        f"{format_names(table.names)}."
    )


def _from_columns(table: Table, found: list[int]) -> Source:
    columns = {at: _checked_cells(table, at) for at in found}
    cells = zip(*columns.values(), strict=True) if len(found) > 1 else columns[found[0]]
    source = Source.of(table.origin, np.fromiter(cells, object))
    # The table's labels must find the same ids, even where those are a file's single texts.
    may_be_ids = table.frame is None and (len(found) == 1 or choices_of(table.origin).id)
    candidates = [columns.get(at, column) for at, column in enumerate(table.columns)]
    for at, column in enumerate(candidates):
        if (at in found and not may_be_ids) or any(map(is_list, column)):
            candidates[at] = np.empty((len(column), 0))  # A matrix is never taken for ids.
    table = replace(table, columns=candidates)
    _, ids, index = split_columns(table, "texts")
    return source if ids is None else with_ids(source, table, ids, index)


def _checked_cells(table: Table, at: int) -> np.ndarray:
    """Return a column's texts without the space around them. Lists stay as they are."""

    def checked(row: int, cell: Any) -> Any:
        if isinstance(cell, str) and cell.strip():
            return cell.strip()
        if is_list(cell) and len(cell):
            return cell
        raise InputError(
            f"{table}, row {row} (from 0), has no text in column {table.names[at]!r}. Remove that "
            "sample, or name another column."
        )

    return np.fromiter((checked(*each) for each in enumerate(table.columns[at])), object)
