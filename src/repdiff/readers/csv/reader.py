"""CSV and TSV files, as programs, spreadsheets and people write them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress, islice
from typing import TextIO

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.cells import PrintedLists, are_printed
from repdiff.readers.column_names import names_ids
from repdiff.readers.csv.layout import (
    CsvLayout,
    detect_layout,
    lines_by_row,
    ragged_row_error,
    rows_of,
)
from repdiff.readers.location import Location
from repdiff.readers.numerals import (
    FRACTION,
    is_missing,
    is_truth,
    mostly_numbers,
    normalise_cell,
    python_spelling,
    value_of,
)
from repdiff.readers.source import ANNOTATIONS, FEW_VALUES, Role, check_held
from repdiff.readers.table import Table, choices_of
from repdiff.readers.word_vectors import read_printed_vectors, vector_shape

MOST_TEXT_BYTES = 1 << 30
MOST_LINE_CHARACTERS = 8 << 20
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS = 1 << 17, 128
_SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_LONG = re.compile(r"-?\d{15,20}")
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0*)?")
_PADDED = re.compile(r"0\d+")
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
# Before 3.1, pandas gets the last digits wrong unless it is asked. Since then, asking warns.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}
_EMPTY_CELL = '""'  # As a row of a table that has one column.
_POINT = "\uffff"  # No character, and so in no text.


def read_text(where: Location, role: Role, count: int | None) -> Table:
    """Read a text file as a table. The number of samples, `count`, can decide about a header."""
    with open_text(where) as file:
        if role == "features" and (shape := vector_shape(where, lines_of(where, file))):
            return read_printed_vectors(where, lines_of(where, file), *shape)
        return read_table(where, file, role, count)


def check_text_size(where: Location, size: int) -> None:
    """Refuse more text than is reasonable to parse."""
    if size > MOST_TEXT_BYTES:
        raise InputError(
            f"{where.path} has {size / 2**30:.1f} GiB of text, and the limit is "
            f"{MOST_TEXT_BYTES / 2**30:.0f} GiB. Save it as .npy, Zarr or HDF5."
        )


@contextmanager
def open_text(where: Location) -> Iterator[TextIO]:
    """Open a file as UTF-8, and explain an error of decoding within the block."""
    check_text_size(where, where.path.stat().st_size)
    try:
        with where.path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(
            f"{where.path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from error


def read_table(
    where: Location, file: TextIO, role: Role, count: int | None, separator: str | None = None
) -> Table:
    """Read the table in an open file. Its `separator` is detected unless it is given."""
    limit = csv.field_size_limit(MOST_LINE_CHARACTERS)  # A list in a cell can be long.
    try:
        spare = None
        if count is not None:
            spare = (
                sum(_is_filled(row[0]) for row in lines_by_row(_lines_without_fences(where, file)))
                - count
            )
        layout = detect_layout(where, _lines_without_fences(where, file), role, spare, separator)
        if role == "texts":
            return _read_text_columns(where, file, layout)
        return _parse_table(where, _data_rows(where, file, layout), layout, role)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{where.path} is not a table ({str(error).strip()}). Check its quotes."
        ) from error
    finally:
        csv.field_size_limit(limit)


def _is_filled(line: str) -> bool:
    return bool(line.strip(' \t\n,;|"')) or line.strip() == _EMPTY_CELL


def lines_of(where: Location, file: TextIO) -> Iterator[str]:
    """Yield every line from the start of the file, refusing a huge one or one with NUL bytes."""
    file.seek(0)
    while line := file.readline(MOST_LINE_CHARACTERS + 1):
        if len(line) > MOST_LINE_CHARACTERS:
            raise InputError(
                f"{where.path} has a line of more than {MOST_LINE_CHARACTERS:,} characters. Give "
                "each sample a line, or save it as .npy."
            )
        if "\0" in line:  # pandas would end the cell there.
            raise InputError(
                f"{where.path} has NUL bytes: it is damaged or not UTF-8. Save it again."
            )
        yield line


def _lines_without_fences(where: Location, file: TextIO) -> Iterator[str]:
    """Yield the lines with Markdown's code fences blanked out."""
    return ("\n" if line.startswith("```") else line for line in lines_of(where, file))


def _read_text_columns(where: Location, file: TextIO, layout: CsvLayout) -> Table:
    """Read a table of texts.

    The chosen column stays as written, so "NA" is a text, and a stray quote is an error.
    """
    names = layout.header or [str(at) for at in range(layout.width)]
    body = islice(lines_of(where, file), layout.lines_above, None)
    reader = csv.reader(body, delimiter=layout.separator, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in reader:
            blank = not any(map(str.strip, cells)) and not (cells == [""] and len(names) == 1)
            if blank or cells == ["```"]:
                continue
            if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
                raise ragged_row_error(
                    where, layout.lines_above + reader.line_num, len(cells), len(names)
                )
            rows.append(cells[: len(names)])
    except csv.Error as error:
        raise csv.Error(f"line {layout.lines_above + reader.line_num}: {error}") from error
    table = Table(where, names, [], layout.header is not None)
    chosen = table.positions(choices_of(where).take) or ([0] if len(names) == 1 else [])
    for at, column in enumerate(zip(*rows, strict=True)):
        typed = np.array(column, object)
        if at not in chosen:
            typed, _ = _convert_column(
                list(map(normalise_cell, column)), layout.comma, names_ids(names[at]), True
            )
        table.columns.append(typed)
    return table


def _data_rows(where: Location, file: TextIO, layout: CsvLayout) -> Iterator[tuple[int, str]]:
    """Yield the line number and the text of each row of data.

    A short row is refused, since pandas would silently pad it.
    """
    separator, width = layout.separator, layout.width
    lines = islice(enumerate(_lines_without_fences(where, file), 1), layout.lines_above, None)
    for number, line in lines:
        if not (filled := line.strip()):
            continue
        if width == 1 and filled == _EMPTY_CELL:
            yield number, filled
            continue
        bare = _QUOTED.sub("_", line) if '"' in line else line
        found = len(bare.split()) if separator == " " else bare.count(separator) + 1
        if found == width and '"' not in bare and filled.strip(f'{separator} \t"').strip():
            yield number, filled if separator == " " else line.rstrip("\n")
            continue
        # A cell may go on in the next line, and empty cells may follow the last.
        for used, cells in islice(rows_of(chain([line], (x for _, x in lines)), separator), 1):
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise ragged_row_error(where, number + used - 1, len(cells), width)
            escaped = (cell.replace('"', '""') for cell in cells[:width])
            yield number + used - 1, separator.join(f'"{cell}"' for cell in escaped)


def _parse_block(rows: Sequence[str], layout: CsvLayout, texts: dict[int, list[str]]) -> np.ndarray:
    """Parse rows into a matrix with NaN for what is no number.

    The cells of the columns in `texts` are appended there instead.
    """
    # Among decimal commas a point may mark thousands, and pandas would take it for decimals.
    point = _POINT if layout.comma else "."
    frame = pd.read_csv(
        io.BytesIO("\n".join(rows).replace(".", point).encode()),
        sep=layout.separator,
        header=None,
        skipinitialspace=True,
        skip_blank_lines=False,
        na_filter=False,
        low_memory=False,
        decimal="," if layout.comma else ".",
        converters=dict.fromkeys(texts, lambda cell: normalise_cell(cell.replace(point, "."))),
        **_EXACT,
    )
    if frame.shape != (len(rows), layout.width):
        raise csv.Error("a quote stands within a cell")
    for at, dtype in enumerate(frame.dtypes):
        if at in texts:
            texts[at] += frame[at].tolist()
            frame[at] = np.nan
        elif dtype.kind not in "biuf":
            cells = [str(cell).strip() for cell in frame[at].tolist()]
            percent = all(cell.endswith("%") or is_missing(cell) for cell in cells)
            values = [value_of(x.removesuffix("%") if percent else x, layout.comma) for x in cells]
            frame[at] = np.array(values) / (100 if percent else 1)
    return frame.to_numpy(np.float64)


def _parse_table(
    where: Location, body: Iterator[tuple[int, str]], layout: CsvLayout, role: Role
) -> Table:
    """Parse the rows of data, a block at a time, into columns of numbers, lists or text."""
    names = layout.header or [str(at) for at in range(layout.width)]
    samples, chosen = list(zip(*layout.sample, strict=True)), choices_of(where).id
    ids = {at for at, name in enumerate(names) if name == chosen or names_ids(name)}
    # A float cannot hold an id that is a long hash.
    ids |= {at for at, cells in enumerate(samples) if all(map(_LONG.fullmatch, cells[:8]))}
    lists = {
        at: PrintedLists()
        for at, cells in enumerate(samples)
        if role == "features" and at not in ids and are_printed(cells)
    }
    # Labels may mix digits and letters, which the first rows need not show.
    numeric = [
        at
        for at, cells in enumerate(samples)
        if at not in ids and at not in lists and mostly_numbers(cells)
        if role == "features" or not _may_be_codes(cells, role)
    ]
    texts: dict[int, list[str]] = {at: [] for at in sorted({*range(len(names))} - {*numeric})}
    faults: dict[int, str] = {}
    lines: list[int] = []
    held = bytearray()  # It grows in place, where joining blocks would take twice the memory.

    def cells_of(row: str) -> list[str]:
        found = [cell.strip() for _, cells in rows_of([row], layout.separator) for cell in cells]
        return found or [""]

    # pandas is slow on few rows, and takes ten times the memory of the numbers that it gives.
    weight = layout.width + sum(len(samples[at][0]) // 8 for at in lists)
    fewest = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // weight)
    while block := list(islice(body, max(fewest, 0 if lists else len(lines) // 16))):
        lines += [line for line, _ in block]
        check_held(len(lines) * layout.width, where.path)
        values = _parse_block([row for _, row in block], layout, texts)[:, numeric]
        held += values.tobytes()
        for at, column in lists.items():
            column.extend(texts[at], lines[-len(block) :])
            texts[at].clear()
        bad, last = ~np.isfinite(values), cells_of(block[-1][1])
        for faulty in np.flatnonzero(bad.any(axis=0)):
            at = numeric[faulty]
            for line, text in compress(block, bad[:, faulty]):
                if at in faults:
                    break
                if not is_missing(cell := cells_of(text)[at]) or role not in ANNOTATIONS:
                    faults[at] = _describe_bad_cell(where, line, names[at], cell, layout.comma)
    matrix = np.frombuffer(held).reshape(len(lines), len(numeric))
    columns = dict(zip(numeric, matrix.T, strict=True))
    printed = [[python_spelling(cell, layout.comma) for cell in cells] for cells in samples]
    for at, column in lists.items():
        del texts[at]
        columns[at], printed[at] = column.matrix(), column.printed
        if column.fault:
            line, cause = column.fault
            faults[at] = f"{where.path}, line {line}, column {names[at]!r}, {cause}"
    for at, cells in texts.items():
        if role == "slices" and at not in ids:
            columns[at], row = _convert_slices(cells, layout.comma)
        else:
            columns[at], row = _convert_column(cells, layout.comma, at in ids, role in ANNOTATIONS)
        if row is not None:
            faults[at] = _describe_bad_cell(where, lines[row], names[at], cells[row], layout.comma)
    first = last[0]
    if _SUMMARY.fullmatch(first) and last[1:] and texts.get(0, [first]).count(first) == 1:
        raise InputError(f"{where.path}, line {lines[-1]}, is a row of {first!r}. Remove it.")
    # A separator at the end of each line leaves a column with no name and no values.
    kept = [
        at for at, name in enumerate(names) if any(texts.get(at, "?")) or (layout.header and name)
    ]
    place = {at: new for new, at in enumerate(kept)}
    return Table(
        where,
        [names[at] for at in kept],
        [columns[at] for at in kept],
        layout.header is not None,
        {place[at]: faults[at] for at in kept if at in faults},
        [printed[at] for at in kept],
        {tuple(place[at] for at in numeric): matrix},
    )


def _may_be_codes(cells: Sequence[str], role: Role) -> bool:
    """Whether a column that begins with these numbers must be seen as it is written."""
    return role == "slices" or all(map(str.isalnum, cells)) or any(map(_PADDED.fullmatch, cells))


def _convert_slices(cells: list[str], comma: bool) -> tuple[np.ndarray, int | None]:
    """Convert measurements to numbers. Codes stay text, such as 007, or 3.1 beside 3.10."""
    if all(map(_WHOLE.fullmatch, cells)):
        return _convert_column(cells, comma, ids=False, gaps=True)
    numbers = {
        cell: float(cell) if _INFINITE.fullmatch(cell) else value_of(cell, comma)
        for cell in set(cells)
        if not is_missing(cell)
    }
    fractions = [number for number in numbers.values() if not number.is_integer()]
    versions = len(set(fractions)) < len(fractions) <= FEW_VALUES
    codes = any(_PADDED.fullmatch(x) or _LONG.fullmatch(x) or is_truth(x) for x in numbers)
    words = {cell for cell, number in numbers.items() if np.isnan(number)}
    if not (versions or codes or words):
        return np.array([numbers.get(cell, np.nan) for cell in cells]), None
    # Among words, NA may be North America. Among many measurements, a word is a fault.
    texts = [cell.title() if is_truth(cell) else cell or None for cell in cells]
    faulty = words if len(numbers) > FEW_VALUES and _are_mostly_fractions(cells) else ()
    return np.array(texts, object), next((row for row, x in enumerate(cells) if x in faulty), None)


def _are_mostly_fractions(cells: list[str]) -> bool:
    return 2 * sum(bool(FRACTION.fullmatch(cell)) for cell in cells) > len(cells)


def _convert_column(
    cells: list[str], comma: bool, ids: bool, gaps: bool
) -> tuple[np.ndarray, int | None]:
    """Convert cells to integers, floats or text, and return them with the first faulty row, if any.

    With `gaps`, missing numbers are no fault.
    """
    if all(map(_WHOLE.fullmatch, cells)):
        return np.array([int(re.split("[.,]", cell)[0]) for cell in cells]), None
    counts = Counter(cells)
    numbers = {cell: value_of(cell, comma) for cell in counts}
    words = {cell for cell in counts if not np.isfinite(numbers[cell])}
    if gaps and not ids:
        words = {cell for cell in words if not is_missing(cell)}
    # As numbers, the codes 01 and 1 would be one.
    codes = [numbers[cell] for cell in counts if cell.isdecimal()]
    if not words and gaps and not ids and len(set(codes)) < len(codes):
        return np.array([None if is_missing(cell) else cell for cell in cells], object), None
    if not words and not (ids and all(cell.lstrip("-").isalnum() for cell in counts)):
        return np.array([numbers[cell] for cell in cells]), None
    odd = {cell for cell in words if is_missing(cell)}
    if not ids and mostly_numbers(cells) and all(counts[cell] == 1 for cell in words):
        odd = words
    row = next((row for row, cell in enumerate(cells) if cell in odd), None)
    return np.array([None if is_missing(cell) else cell for cell in cells], dtype=object), row


def _describe_bad_cell(where: Location, line: int, name: str, cell: str, comma: bool) -> str:
    place = f"{where.path}, line {line}, column {name!r},"
    if is_missing(cell):
        held = f"holds {cell!r}" if cell else "is empty"
        return f"{place} {held}. Fill in the value, or remove that sample from every input."
    example = "-1234,5" if comma else "-1234.5"
    return (
        f"{place} holds {cell[:40]!r}, which is not a finite number written like {example}. Fix "
        "the value, or remove the line if it is no sample."
    )
