"""Ways to spell a sample id, and hashes by which text ids are looked up as quickly as numbers."""

import re
import unicodedata
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from repdiff.readers.folders import SUFFIXES

DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(rf"({DAY.pattern})[ T](\d\d:\d\d)(:\d\d)?(?:\.0+(?!\d))?")


def _cached_per_index(derive: Callable[..., Any]) -> Callable[..., Any]:
    """Cache a result while its index lives, since each input is matched with many others."""
    results: dict[tuple, Any] = {}

    @wraps(derive)
    def recall(ids: pd.Index, *how: Any) -> Any:
        if (key := (id(ids), *how)) not in results:
            results[key] = derive(ids, *how)
            weakref.finalize(ids, results.pop, key)
        return results[key]

    return recall


def is_text(values: np.ndarray | pd.Index) -> bool:
    """Return whether all values that are not missing are strings."""
    return pd.api.types.infer_dtype(values) == "string"


@_cached_per_index
def _hashes(ids: pd.Index) -> pd.Index | None:
    if not is_text(ids):
        return None
    hashes = pd.Index(np.fromiter(map(hash, ids.to_numpy(object)), np.int64, len(ids)))
    return hashes if hashes.is_unique else None


def are_unique(ids: pd.Index) -> bool:
    """Return whether no id occurs twice."""
    return _hashes(ids) is not None or ids.is_unique


def places_in(known: pd.Index, names: pd.Index) -> np.ndarray:
    """Return the position of each name among the unique `known` ones, or −1.

    Text goes by its 64-bit hash. A name that is missing passes for one of a million others once
    in 10¹³ times.
    """
    hashes, wanted = _hashes(known), _hashes(names)
    if hashes is None or wanted is None:
        return known.get_indexer(names)
    return hashes.get_indexer(wanted)


def text_of(value: Any) -> str:
    """Return an id as text in one form: 3.0 as "3", with forward slashes and composed accents."""
    whole = isinstance(value, float) and value.is_integer()
    text = str(int(value) if whole else value).replace("\\", "/").removeprefix("./")
    return unicodedata.normalize("NFC", text)


def with_plain_times(value: Any) -> str:
    """Return an id as text that is the same for a time and for the ways in which it is printed."""

    def plain(time: re.Match[str]) -> str:
        return f"{time[1]} {time[2]}{time[3] or ':00'}".removesuffix(" 00:00:00")

    return _TIME.sub(plain, text_of(value))


def stem_of(value: Any) -> str:
    """Return an id without the folders and the suffix that it has if it is a path."""
    return _without_leading_zeros(text_of(value))


@_cached_per_index
def texts_of(ids: pd.Index, spell: Callable[[Any], str] = text_of) -> pd.Index:
    """Return all ids as the text that `spell` makes of them."""
    # As objects, since pandas' own strings cannot hold the name of every file.
    return pd.Index(list(map(spell, ids.tolist())), dtype=object)


@_cached_per_index
def are_row_numbers(ids: pd.Index) -> bool:
    """Return whether the ids are the numbers from 0, in any order."""
    texts = texts_of(ids)
    return all(map(str.isdecimal, texts)) and set(texts) == set(map(str, range(len(ids))))


def join_ids(parts: Sequence[pd.Index]) -> pd.Index:
    """Make one id of each row's values in several columns, as a frame's levels are joined."""
    if len(parts) == 1:
        return parts[0]
    return pd.Index(list(map("/".join, zip(*map(texts_of, parts), strict=True))), dtype=object)


def without_shared_folders(ids: pd.Index) -> Iterator[pd.Index]:
    """Spell paths from each folder that all lie in, as absolute ones do. The deepest is first."""
    first, last = min(ids), max(ids)
    cuts = [at + 1 for at, sign in enumerate(first) if sign == "/"]
    for cut in (cut for cut in reversed(cuts) if first[:cut] == last[:cut]):
        yield pd.Index([name[cut:] for name in ids], dtype=object)


def counts_rows(values: np.ndarray | pd.Index) -> bool:
    """Return whether the values count the rows in order, from 0 or from 1."""
    return values.dtype.kind in "iuf" and values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def _file_name(name: str) -> str:
    return name.rpartition("/")[2]


def _without_leading_zeros(name: str) -> str:
    """Return a file's stem as a spreadsheet keeps it, which turns the name 0012 into 12."""
    return str(int(stem)) if (stem := _without_suffix(_file_name(name))).isdecimal() else stem


SHORTER: tuple[Callable[[str], str], ...] = (
    lambda name: name.partition("/")[2] or name,
    _file_name,
    _without_suffix,
    lambda name: _without_suffix(_file_name(name)),
    _without_leading_zeros,
)
