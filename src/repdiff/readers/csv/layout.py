"""How a text table is laid out: its separator, decimal mark, title rows and header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from repdiff.errors import InputError
from repdiff.readers.cells import are_printed
from repdiff.readers.csv.header import header_evidence, is_header, names_classes
from repdiff.readers.location import Location
from repdiff.readers.numerals import FRACTION, is_number_like, mostly_numbers, normalise_cell
from repdiff.readers.source import Role
from repdiff.readers.table import SEPARATORS, Choices, choices_of

Row = tuple[int, list[str]]

_MOST_TITLE_ROWS = 20
_HEAD_LINES, _FEWEST_HEAD_LINES, _HEAD_CHARACTERS = 200, 12, 1 << 19
_MOST_LINES = 20_000  # Of one row, so that a quote which is never closed does not take them all.
# The group is empty for a cell that is still open at the end of the line.
_QUOTED_CELL = re.compile(r'(?:^|(?<=[\t;|,])) *"(?:[^"]+|"")*+("|\Z)')
_NAMES = {mark: name for name, mark in SEPARATORS.items()}
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class CsvLayout:
    """How to parse a text table.

    `comma` is whether decimals follow a comma. `sample` has the first rows of data, which begin
    after `lines_above` lines.
    """

    separator: str
    comma: bool
    header: list[str] | None
    lines_above: int
    sample: list[list[str]]

    @property
    def width(self) -> int:
        return len(self.header or self.sample[0])


def rows_of(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield each row that holds anything, as the number of its last line and its cells."""
    if separator == " ":
        lines = (f"{line.strip()}\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(map(str.strip, cells)):
            yield reader.line_num, cells


def detect_layout(
    where: Location, lines: Iterable[str], role: Role, spare: int | None, separator: str | None
) -> CsvLayout:
    """Work out a table's layout from its first lines.

    `spare` is how many more rows the file holds than there are samples, where that is known.
    """
    choices, head = choices_of(where), _head(lines)
    flat = ["".join(row).replace("\n", " ", len(row) - 1) for row in head]
    separator = separator or _detect_separator(where, flat, choices, role)
    rows = [
        (line, list(map(normalise_cell, cells))) for line, cells in rows_of(chain(*head), separator)
    ]
    if not rows:
        raise InputError(f"{where.path} is empty. Export it again.")
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    if separator == "," and width == 2 and choices.decimal is None:
        _refuse_split_numbers(where, rows)
    named = _naming_row(rows, choices, width)
    skipped = _title_rows(rows, width) if named is None else named
    (line, first), *rest = rows[skipped:]
    body = [cells for _, cells in rest if len(cells) == width]
    names = [first[0].removeprefix("#").strip(), *first[1:]]
    if _names_all_but_row_names(first, body):
        names, headed = ["", *names], True
    elif len(names) != width:
        raise ragged_row_error(where, line, len(names), width)
    elif choices.header is not None:
        headed = choices.header == "yes"
    elif named is not None:
        headed = True
    else:
        spare = None if spare is None else spare - skipped
        headed = is_header(where, line, names, body, spare, role)
    if headed and not rest:
        raise InputError(f"{where.path} has a header, but no rows. Export it again.")
    sample = body if headed else [first, *body]
    comma = _has_decimal_comma(where, sample, separator, choices)
    above = [0, *(line for line, _ in rows)][skipped + headed]
    return CsvLayout(separator, comma, names if headed else None, above, sample)


def ragged_row_error(where: Location, line: int, cells: int, width: int) -> InputError:
    """Return the error for a row of another length than the rest."""
    return InputError(
        f"{where.path}, line {line}, has {cells} cell(s) where the table has {width}. Fix or "
        "remove that line. If it is the last, the file may be truncated."
    )


def lines_by_row(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield the lines of each row, whatever the separator. A quoted cell may span lines."""
    row: list[str] = []
    for line in lines:
        within = '"' * bool(row) + line
        row.append(line)
        if '"' not in within or "" not in _QUOTED_CELL.findall(within) or len(row) > _MOST_LINES:
            yield row
            row = []
    if row:
        yield row


def _head(lines: Iterable[str]) -> list[list[str]]:
    taken, room = [], _HEAD_CHARACTERS
    for row in islice(lines_by_row(lines), _HEAD_LINES):
        taken.append(row)
        if (room := room - sum(map(len, row))) < 0 and len(taken) >= _FEWEST_HEAD_LINES:
            break
    return taken


def _naming_row(rows: Sequence[Row], choices: Choices, width: int | None = None) -> int | None:
    """Find the first row that names all the columns that were asked for, and so is the header."""
    wanted = {name.casefold() for name in choices.take if not is_number_like(name)}
    if wanted and choices.header != "no":
        for at, (_, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
            if wanted <= {normalise_cell(cell).casefold() for cell in cells} and width in (
                None,
                len(cells),
            ):
                return at
    return None


def _detect_separator(where: Location, head: Sequence[str], choices: Choices, role: Role) -> str:
    """Return a character that splits most rows. A single column gets a tab, which cells lack."""
    if choices.sep is not None:
        return SEPARATORS[choices.sep]
    # Prose is full of marks, but a header that is known shows the one that counts.
    for mark in "\t;|,":
        rows = list(rows_of(head, mark))
        if (at := _naming_row(rows, choices)) is not None:
            width = len(rows[at][1])
            alike = [len(cells) == width for _, cells in rows[at + 1 :]]
            if (width > 1 or role == "texts") and 2 * sum(alike) > len(alike):
                return mark
    filled = [line for line in head if line.strip()]
    lines = filled[-20:]
    if role == "features" and are_printed(lines) and all(x.strip()[-1] in "])}" for x in lines[1:]):
        return "\t"  # A list on each line.
    candidates = [mark for mark in "\t;|," if _splits_most_lines(lines, mark)]
    if choices.decimal == "comma" and '"' not in "".join(lines):
        candidates = [mark for mark in candidates if mark != ","]
    if len(candidates) > 1 and "\t" not in candidates:
        return _choose_separator(where, filled, candidates)
    spaced = not candidates and _splits_most_lines(lines, " ") and _spaced_numbers(lines)
    return " " if spaced else [*candidates, "\t"][0]


def _choose_separator(where: Location, lines: Sequence[str], candidates: Sequence[str]) -> str:
    """Choose among several characters that each split most rows, or refuse if that stays unclear.

    The first is taken unless quotes or a header show another, since the later ones are more common
    within cells.
    """
    first, last = candidates[0], lines[len(lines) // 2 :]
    cells = (cell.strip() for _, row in rows_of(last, first) for cell in row)
    words = "".join(cell for cell in cells if not is_number_like(cell))
    if not (rivals := [mark for mark in candidates[1:] if mark in words]):
        return first
    from clevercsv.normal_form import detect_dialect_normal  # It is slow to import.

    if quoted := detect_dialect_normal("".join(last[-5:]), delimiters=candidates):
        return str(quoted.delimiter)
    # A separator parts every line below the titles, and parts them alike.
    top = {m: max((at for at, x in rows_of(lines, m) if len(x) < 2), default=0) for m in candidates}
    widths = {m: {len(row) for _, row in rows_of(lines[top[first] :], m)} for m in rivals}
    if not (rivals := [m for m in rivals if top[m] <= top[first] and len(widths[m]) < 2]):
        return first
    taken, other = first, rivals[0]
    # A line that only the other mark parts is a header, unless that mark is used as in prose.
    if top[other] < top[first] and f"{other} " not in lines[top[first] - 1] + words:
        taken, other = other, first
        head, *body = (row for _, row in rows_of(lines[top[taken] :], taken))
        if header_evidence(head, body):
            return taken
    raise InputError(
        f"The cells of {where.path} may be parted by a {_NAMES[taken]}, or by a {_NAMES[other]}. "
        f"Say which, as in {where.adding(f'sep={_NAMES[taken]}')}."
    )


def _splits_most_lines(lines: Sequence[str], mark: str) -> bool:
    parted = [len(cells) > 1 for _, cells in rows_of(lines, mark)]
    return 2 * sum(parted) > len(parted)


def _spaced_numbers(lines: Sequence[str]) -> bool:
    """Return whether spaces separate numbers, as in `numpy.savetxt`, and not a label's words."""
    rows = [cells for _, cells in rows_of(lines[len(lines) // 2 :], " ")]
    cells = [cell for row in rows for cell in row]
    numbers = all(len(row) > 1 and all(map(is_number_like, row[1:])) for row in rows)
    return numbers and (mostly_numbers(cells) or len({row[0] for row in rows}) == len(rows) > 5)


def _title_rows(rows: Sequence[Row], width: int) -> int:
    """Count the rows above the table. A row that begins with a number is never among them."""
    top = rows[: min(len(rows) - 1, _MOST_TITLE_ROWS)]

    def body(at: int) -> list[list[str]]:
        return [cells for _, cells in rows[at + 1 :] if len(cells) == width]

    def header(at: int) -> bool:
        cells = rows[at][1]
        full = len(cells) == width and (width == 1 or bool(cells[1]))
        return full and (header_evidence(cells, body(at)) or names_classes(cells, body(at)))

    # Above a header may stand anything that is set off: by a gap, a "#" or empty cells.
    for at, ((line, cells), (below, following)) in enumerate(pairwise(top)):
        if is_number_like(cells[0]) or any(cells[0] == row[0] != "" for row in body(at)):
            break
        gap = below > line + 1 and not (width > 1 and at == 0 and header(at))
        remark = cells[0].startswith(("# ", "sep=")) or (all(following[1:]) and not all(cells[1:]))
        if (gap or remark) and not following[0].startswith("# ") and header(at + 1):
            return at + 1
    for at, (_, cells) in enumerate(top):
        padded = (width > 2 or cells[0] == "sep=") and not any(cells[1:])
        words = len(cells) != width and not mostly_numbers(cells[1:])
        title = cells[0] and not is_number_like(cells[0]) and (padded or words)
        if not title or _names_all_but_row_names(cells, body(at)):
            return at
    return 0


def _names_all_but_row_names(cells: list[str], body: list[list[str]]) -> bool:
    """Return whether the row is a header from R's write.table, which lacks the first cell."""
    if len(cells) < 2 or not body or len(cells) != len(body[0]) - 1:
        return False
    row_names = {row[0] for row in body}
    if len(row_names) < len(body) or any(map(FRACTION.fullmatch, row_names)):
        return False
    return not any(map(is_number_like, cells)) and not header_evidence(body[0], body[1:])


def _refuse_split_numbers(where: Location, rows: Sequence[Row]) -> None:
    """Refuse two columns of whole numbers that may be one column with decimal commas."""
    pairs = [cells for _, cells in rows if len(cells) == 2]
    if not all(re.fullmatch(r"-?\d+,\d+", ",".join(cells)) for cells in pairs):
        return
    wholes, fractions = zip(*pairs, strict=True)
    padded = any(len(cell) > 1 and cell.startswith("0") for cell in fractions)
    if len(set(wholes)) < len(wholes) and (padded or "-0" in wholes or len(pairs) < len(rows)):
        raise InputError(
            f"{where.path} has lines such as {','.join(pairs[0])!r}, which may be one number or "
            f"two. Pass {where.adding('decimal=comma')} for one, or decimal=point for two."
        )


def _has_decimal_comma(
    where: Location, sample: list[list[str]], separator: str, choices: Choices
) -> bool:
    """Decide whether decimals follow a comma, and refuse ambiguous numbers such as 1,234."""
    if choices.decimal is not None:
        return choices.decimal == "comma"
    fractions = [found for row in sample for cell in row if (found := FRACTION.fullmatch(cell))]
    if not fractions:
        return False
    clear = [found[1] for found in fractions if not _GROUPED.fullmatch(found[0])]
    if not clear and (separator == ";" or fractions[0][1] == ","):
        mark = "comma" if fractions[0][1] == "," else "point"
        raise InputError(
            f"{where.path} has numbers such as {fractions[0][0]!r}, whose {mark} may mark decimals "
            f"or thousands. For decimals, pass {where.adding(f'decimal={mark}')}. For thousands, "
            "export it without the mark."
        )
    return 2 * clear.count(",") > len(clear)
