"""Word vectors as word2vec, GloVe and fastText write them. The words are the ids.

They are no ordinary table: a word may be a quotation mark, a comma or "nan".
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from repdiff.errors import InputError
from repdiff.readers.cells import PrintedLists
from repdiff.readers.csv.layout import ragged_row_error
from repdiff.readers.file_errors import decoding, require_extra
from repdiff.readers.location import Location
from repdiff.readers.numerals import is_number_like, mostly_numbers
from repdiff.readers.source import Role, check_held
from repdiff.readers.table import Table, choices_of

_SHAPE = re.compile(r"(\d{1,12}) (\d{1,9})\s*")
_ENTRY = re.compile(r"([^ ]+)((?: [-+]?[\d.]+(?:[eE][-+]?\d+)?){2,}+)\s*")
_HEAD_LINES, _FEWEST_WORDS = 20, 6


def vector_shape(where: Location, lines: Iterable[str]) -> tuple[int | None, int] | None:
    """Recognise word vectors from the first lines of a text, and return None for any other text.

    The result is the number of words, if a first line gives it, and the width of the vectors.
    """
    choices, head = choices_of(where), list(islice(filter(str.strip, lines), _HEAD_LINES))
    if choices.sep or choices.header or choices.decimal or choices.take or choices.drop:
        return None
    shape = _SHAPE.fullmatch(head[0]) if head else None
    entries = [_ENTRY.fullmatch(line) for line in head[bool(shape) :]]
    if not entries or entries[0] is None:
        return None
    width = len(entries[0][2].split())
    if shape:
        return (int(shape[1]), width) if int(shape[2]) == width else None
    words = [entry[1] for entry in entries if entry]
    # A header, row numbers, classes, quoted names or another separator make it a table.
    plain = [word for word in words if not re.search(r'^".*"$|.[\t,;|]', word)]
    distinct = len(set(words)) == len(entries) >= _FEWEST_WORDS and not mostly_numbers(words)
    vectors = distinct and "." in entries[0][2] and 2 * len(plain) > len(words)
    return (None, width) if vectors else None


def read_printed_vectors(
    where: Location, lines: Iterable[str], count: int | None, width: int
) -> Table:
    """Read lines that each hold a word and `width` numbers."""
    rows: Iterator[tuple[int, str]] = (row for row in enumerate(lines, 1) if row[1].strip())
    words, lists = [], PrintedLists()
    for number, line in islice(rows, count is not None, None):
        word, *cells = line.rstrip().rsplit(" ", width)
        # A few of GloVe's words have spaces.
        if len(cells) < width or (" " in word and is_number_like(word.rpartition(" ")[2])):
            raise ragged_row_error(where, number, len(line.split()), width + 1)
        words.append(word)
        check_held(len(words) * width, where.path)
        lists.extend([" ".join(cells)], [number])
        if lists.fault:
            raise InputError(f"{where.path}, line {number}, {lists.fault[1]}")
    if count not in (None, len(words)):
        raise InputError(
            f"{where.path} has {len(words):,} words, and its first line says {count:,}. If it is "
            "not truncated, correct that line."
        )
    return _table(where, words, lists.matrix(), lists.printed)


def read_binary_vectors(where: Location, role: Role, count: int | None) -> Table:
    """Read word2vec's binary format, and check that it holds the words that it announces."""
    with where.path.open("rb") as file:
        first = file.readline(100)
    if not (shape := _SHAPE.fullmatch(first.decode("latin-1"))):
        raise InputError(
            f"{where.path} is not in word2vec's binary format, which is what .bin stands for here. "
            "Of a fastText model, give the .vec file. Name a torch file .pt."
        )
    check_held(int(shape[1]) * int(shape[2]), where.path)
    require_extra(where.path, "gensim", "word2vec")
    from gensim.models import KeyedVectors

    with decoding(where.path, "word2vec's binary format"):
        found = KeyedVectors.load_word2vec_format(str(where.path.resolve()), binary=True)
    words = [word for word in found.index_to_key if word is not None]
    # gensim passes over repeated words, and over all that follows the last one that it expects.
    used = len(first) + found.vectors.nbytes + sum(len(word.encode()) + 1 for word in words)
    if len(words) != int(shape[1]) or where.path.stat().st_size - used not in (0, len(words)):
        raise InputError(
            f"{where.path} does not hold the {shape[1]} different words that its first line "
            "promises. Save it again, or name it .txt if it is text."
        )
    return _table(where, words, found.vectors, [])


def _table(where: Location, words: list[str], vectors: np.ndarray, printed: list[str]) -> Table:
    columns = [np.array(words, object), vectors]
    return Table(where, ["word", "vector"], columns, printed=[[], printed], named_index=True)
