"""Parquet, Feather, JSON Lines and Excel files, as tables."""

import json
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.csv.reader import check_text_size, lines_of, open_text, read_table
from repdiff.readers.file_errors import decoding, require_extra
from repdiff.readers.location import Location
from repdiff.readers.source import Role, check_held, format_names
from repdiff.readers.table import Table, choices_of, table_of

_BLOCK_RECORDS, _PRINTED_VALUES = 512, 5000


def read_parquet(where: Location, role: Role, count: int | None) -> Table:
    """Read a Parquet file, after checking from its metadata that it fits in memory."""
    from pyarrow import parquet

    with where.path.open("rb") as stream, decoding(where.path, "Parquet"):
        file = parquet.ParquetFile(stream)
        about = file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        counts = (g.column(at).num_values for g in groups for at in range(g.num_columns))
        check_held(sum(counts), where.path)
        table = file.read()
    return _from_arrow(where, table, role)


def read_feather(where: Location, role: Role, count: int | None) -> Table:
    """Read a Feather or Arrow file."""
    from pyarrow import feather

    with where.path.open("rb") as stream, decoding(where.path, "Feather"):
        check_held(where.path.stat().st_size // 8, where.path)
        table = feather.read_table(stream)
        table.validate(full=True)  # Arrow trusts the offsets in a file.
    return _from_arrow(where, table, role)


def _from_arrow(where: Location, table: Any, role: Role) -> Table:
    """Convert an Arrow table. An index from pandas becomes a column, as does each struct field."""
    with decoding(where.path, "a table"):
        indexed = (table.schema.pandas_metadata or {}).get("index_columns")
        frame = table.flatten().to_pandas()
    return table_of(frame, where, role, bool(indexed))


def read_json_lines(where: Location, role: Role, count: int | None) -> Table:
    """Read a file with a JSON object on each line. Other values go into a column named `0`."""
    blocks = []
    with open_text(where) as file:
        records = _records(where, lines_of(where, file))
        while block := list(islice(records, _BLOCK_RECORDS)):
            blocks.append(pd.DataFrame(block))
    frame = pd.concat(blocks, ignore_index=True).infer_objects() if blocks else pd.DataFrame()
    table = table_of(frame, where, role, indexed=False)
    # JSON is text, so its numbers may have been rounded too.
    most = max(2, _PRINTED_VALUES // max(1, len(table.columns)))
    printed = [
        found or (list(map(repr, x.flat[:most].tolist())) if x.dtype.kind == "f" else [])
        for found, x in zip(table.printed, table.columns, strict=True)
    ]
    return replace(table, printed=printed)


def _records(where: Location, lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            found = json.loads(line, object_pairs_hook=_flatten_fields)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{where.path}, line {number}, is not JSON ({getattr(error, 'msg', error)}). Give "
                "each sample one line with one object. If it is the last, the file may be "
                "truncated."
            ) from error
        yield found if isinstance(found, dict) else {"0": _compact(found)}


def _flatten_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Flatten a JSON object, naming the fields of an inner object as in `meta.label`."""
    fields = {}
    for key, value in pairs:
        for inner, cell in value.items() if isinstance(value, dict) else [(None, value)]:
            if (name := key if inner is None else f"{key}.{inner}") in fields:
                raise ValueError(f"it has {name!r} twice")
            fields[name] = _compact(cell)
    return fields


def _compact(value: Any) -> Any:
    """Turn a list of floats into an array, which takes a quarter of the memory."""
    floats = isinstance(value, list) and {float} <= set(map(type, value)) <= {float, int}
    return np.array(value, np.float64) if floats else value


def read_excel(where: Location, role: Role, count: int | None) -> Table:
    """Read a sheet of a workbook as a text table, since it has titles and headers as those do."""
    require_extra(where.path, "openpyxl", "excel")
    with decoding(where.path, "an Excel workbook"):
        with zipfile.ZipFile(where.path) as archive:
            check_text_size(where, sum(entry.file_size for entry in archive.infolist()))
        with pd.ExcelFile(where.path, engine="openpyxl") as book:
            cells = pd.read_excel(
                book, _choose_sheet(where, book), header=None, dtype=object, na_filter=False
            )
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        filled = cells.loc[:, (cells != "").any()]
        filled.to_csv(file, sep="\t", header=False, index=False, lineterminator="\n")
        return read_table(where, file, role, count, "\t")


def _choose_sheet(where: Location, book: pd.ExcelFile) -> str:
    chosen = choices_of(where).sheet
    if chosen in book.sheet_names:
        return str(chosen)
    names = [
        sheet.title
        for sheet in book.book.worksheets
        if any(cell is not None for row in sheet.values for cell in row)
    ] or book.sheet_names[:1]
    if chosen is not None:
        raise InputError(
            f"{where.path} has no sheet {chosen!r}. Choose from: {format_names(names)}."
        )
    if len(names) > 1:
        raise InputError(
            f"{where.path} has {len(names)} sheets ({format_names(names)}). Pick one, as in "
            f"{where.adding(f'sheet={names[0]}')}."
        )
    return names[0]
