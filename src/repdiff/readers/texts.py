"""The texts that models are shown: the lines of a file, or a column of a table."""

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.readers.columns import split_columns, with_ids
from repdiff.readers.location import Location, locate
from repdiff.readers.opening import FORMATS, open_table
from repdiff.readers.source import Source, format_names
from repdiff.readers.table import Table, choices_of


def open_texts(given: str) -> Source:
    """Read a vector of texts, with ids if they come from a table that has some."""
    where = locate(given)
    suffix = where.path.suffix.lower()
    if where.key is not None or FORMATS.get(suffix, "text") != "text":
        return _text_column(where, open_table(where, "texts"))
    if suffix in (".csv", ".tsv"):
        warn(
            f"Each line of {where.path} was taken for one text, with any header and all columns. "
            f"If it is a table, name the column, as in {where.adding('text')}."
        )
    try:
        with where.path.open(encoding="utf-8-sig") as file:
            texts = [line.strip() for line in file if line.strip()]
    except (UnicodeDecodeError, IsADirectoryError) as error:
        raise InputError(f"{given} is not a file of UTF-8 text. Save it as one.") from error
    return Source.of(given, np.array(texts, object))


def _text_column(where: Location, table: Table) -> Source:
    take = choices_of(where).take
    found = table.positions(take) if take else range(len(table.names))
    if len(found) != 1:
        example = Location(where.path).adding("text")
        raise InputError(
            f"Name the one column of {where.path} that holds the texts, as in {example}. Choose "
            f"from: {format_names(table.names)}."
        )
    name, cells = table.names[found[0]], table.columns[found[0]]
    for row, cell in enumerate(cells):
        if not (isinstance(cell, str) and cell.strip()):
            raise InputError(
                f"{where.path}, row {row} (from 0), has no text in column {name!r}. Remove that "
                "sample, or name another column."
            )
    source = Source.of(where, np.array([cell.strip() for cell in cells], object))
    # The table's labels must find the same ids, even where those are the texts themselves.
    table.columns[found[0]] = np.asarray(source.values)
    _, ids, index = split_columns(table, "texts")
    return source if ids is None else with_ids(source, table, ids, index)
