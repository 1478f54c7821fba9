"""Deciding whether the first row of a text table holds the names of its columns, or a sample."""

import re

from repdiff.errors import InputError, warn
from repdiff.readers.cells import are_printed
from repdiff.readers.column_names import LABEL, names_ids, plain_name
from repdiff.readers.location import Location
from repdiff.readers.numerals import (
    is_broken_number,
    is_missing,
    is_number_like,
    is_truth,
    mostly_numbers,
)
from repdiff.readers.source import ANNOTATIONS, Role

_WHOLE = re.compile(r"-?\d+(\.0+)?")


def header_evidence(first: list[str], body: list[list[str]]) -> bool:
    """Return whether the row has words above numbers, or a known name that does not recur."""
    if len(first) > 1 and not first[0] and first[1]:
        # An index has no name, as pandas and R write it.
        index = {row[0] for row in body}
        counted = all(x.isdecimal() or not is_number_like(x) for x in index)
        recurs = not first[1].isdecimal() and any(first[1:2] == row[1:2] for row in body)
        if len(index) == len(body) and counted and not recurs:
            return True
    words = over_numbers = 0
    counting = _count_up(list(filter(is_number_like, first)))
    for at, cell in enumerate(first):
        column = [row[at] for row in body if at < len(row)]
        if is_missing(cell) or cell in column:
            over_numbers += is_number_like(cell) and not counting
            continue
        known = plain_name(cell) and (names_ids(cell) or LABEL.fullmatch(plain_name(cell)))
        if known and 2 * sum(map(names_ids, column)) <= len(column):
            return True
        if mostly_numbers(column) or are_printed(column[:8]):
            over_numbers += 1
            is_value = is_number_like(cell) or is_broken_number(cell) or are_printed([cell])
            # True and False are values among their like, and elsewhere the names of classes.
            words += not is_value or (is_truth(cell) and not any(map(is_truth, column)))
    return 2 * words > over_numbers


def names_classes(first: list[str], body: list[list[str]]) -> bool:
    """Return whether a row of words stands above columns of classes, in none of which it recurs."""
    columns = [(cell, [row[at] for row in body]) for at, cell in enumerate(first) if cell]
    classes = [(cell, column) for cell, column in columns if len(set(column)) < len(column)]
    words = not any(is_number_like(cell) or is_broken_number(cell) for cell in first)
    return words and bool(classes) and not any(cell in column for cell, column in classes)


def is_header(
    where: Location,
    line: int,
    first: list[str],
    body: list[list[str]],
    spare: int | None,
    role: Role,
) -> bool:
    """Decide whether the `first` row holds names, and refuse the file if that cannot be told.

    `spare` is the file's number of rows minus the number of samples, where that is known. So 1
    speaks for a header, and 0 against.
    """
    if not body:
        return not mostly_numbers(first)
    if header_evidence(first, body):
        return True
    numbers = {at: cell for at, cell in enumerate(first) if is_number_like(cell)}
    if not numbers:
        new = all(cell not in (row[at] for row in body) for at, cell in enumerate(first) if cell)
        return spare == 1 and new if spare in (0, 1) else names_classes(first, body)
    cells = list(numbers.values())
    if not all(cell.isdecimal() for cell in cells):
        if spare is None and role == "features" and _may_number_classes(first, body):
            raise _ambiguous_row(where, line, first)
        return False
    # Whole numbers are names if they count the columns, or stand above fractions.
    unlike = any(
        _are_fractions([row[at] for row in body], zeros=cell != "0")
        for at, cell in numbers.items()
        if cell != "0" or len(cells) == 1
    )
    counts = _count_up(cells)
    if counts and (unlike or len(cells) > 3):
        return True
    numbered = len(first) > 1 and _count_up([first[0], *(row[0] for row in body)])
    if numbered or not (counts or unlike):
        return False
    shown = _show_row(where, line, first)
    if spare == 1:
        warn(
            f"{shown}, which was taken for a header, since the file has one row more than there "
            f"are samples. Pass {where.adding('header=yes')} to confirm that."
        )
    # Labels often begin with 0, and a wrong guess shows in their number.
    if spare in (0, 1) or (role in ANNOTATIONS and len(cells) == 1 and not unlike):
        return spare == 1
    raise _ambiguous_row(where, line, first)


def _show_row(where: Location, line: int, cells: list[str]) -> str:
    return f"{where.path}, line {line}, is {','.join(cells)[:40]!r}"


def _ambiguous_row(where: Location, line: int, cells: list[str]) -> InputError:
    return InputError(
        f"{_show_row(where, line, cells)}, which may be the names of the columns or a sample. Pass "
        f"{where.adding('header=yes')} for names, or header=no for a sample."
    )


def _may_number_classes(first: list[str], body: list[list[str]]) -> bool:
    """Return whether the row has distinct whole numbers, as 2.0,0.0,1.0 has, and no other does."""
    whole = [all(map(_WHOLE.fullmatch, row)) for row in (first, *body)]
    return whole[0] and not any(whole[1:]) and len(set(map(float, first))) == len(first) > 1


def _are_fractions(column: list[str], zeros: bool) -> bool:
    """Return whether no cell is written as a whole number, except perhaps some `zeros`."""
    cells = [cell for cell in column if not (zeros and cell == "0")]
    return bool(cells) and not any(cell.lstrip("-").isdecimal() for cell in cells)


def _count_up(cells: list[str]) -> bool:
    """Return whether the cells are 0, 1, 2, …, as pandas names columns, or 1, 2, 3, …."""
    starts = (0, 1) if len(cells) > 1 else (0,)
    return any(cells == [str(start + at) for at in range(len(cells))] for start in starts)
