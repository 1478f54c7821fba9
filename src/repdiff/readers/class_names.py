"""The class that a name stands for, however it is spelt and whatever a column adds to it."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

# A number, a word, or a sign such as the + of C++. Within a name, a hyphen is no minus.
_WORD = re.compile(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?|[^\W\d_]+|[^\w\s()\[\]=:./-]")
_WHOLE = re.compile(r"(-?\d+)(\.0+)?")
_WHOLE_NUMBER = re.compile(r"-?\d+")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TRUTHS = {"false": "0", "true": "1"}


def words_of(name: object) -> list[str]:
    """Split a name into words in lower case, with 1 for 1.0, for 01 and for True."""
    words = _WORD.findall(_CAMEL_CASE.sub(" ", str(name)).casefold())
    return [
        str(int(whole[1])) if (whole := _WHOLE.fullmatch(word)) else _TRUTHS.get(word, word)
        for word in words
    ]


def plain_spelling(name: object) -> str:
    """Spell a class so that case, blanks and the form of a number do not matter."""
    return "".join(f"{word} " if word[-1].isdigit() else word for word in words_of(name)).strip()


def plain_spellings(names: Iterable[object], *, in_columns: bool) -> list[list[str]]:
    """Spell the classes plainly, and then, `in_columns`, without the words that all names share.

    So prob_cat and prob_dog are also cat and dog. The last spelling is the shortest.
    """
    words = [words_of(name) or [str(name)] for name in names]
    spare = min(map(len, words)) - 1 if in_columns and len(words) > 1 else 0
    leading = _count_shared(words, spare)
    trailing = _count_shared([each[::-1] for each in words], spare - leading)
    return [
        [plain_spelling(" ".join(each[start : len(each) - end])) for each in words]
        for start, end in product(range(leading + 1), range(trailing + 1))
    ]


def whole_numbers(spelling: Sequence[str]) -> list[int] | None:
    """Return the numbers that plainly spelt names are, or None if any is no number."""
    return list(map(int, spelling)) if all(map(_WHOLE_NUMBER.fullmatch, spelling)) else None


def _count_shared(words: Sequence[Sequence[str]], most: int) -> int:
    return next((at for at in range(most) if len({each[at] for each in words}) > 1), most)
