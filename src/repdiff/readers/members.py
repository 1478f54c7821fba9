"""Pick an array from a file of several, with what the others say of its rows and columns."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from repdiff.errors import InputError, suggest, warn
from repdiff.readers.ids import join_ids
from repdiff.readers.location import Location
from repdiff.readers.source import (
    Array,
    Keys,
    Source,
    as_ids,
    as_text,
    check_held,
    format_names,
)

ID_ARRAYS = ("sample_ids", "sample_id", "ids", "id", "index")
_CLASSES = ("classes", "classes_", "class_names", "label_names", "target_names")
_MASK = "attention_mask"
_MASKS = re.compile(r"(.*_)?masks?")
_LENGTHS = re.compile(r"((seq|sequence|token|input)_?)?len(gth)?s?|(n|num)_tokens")
_ID_CHOICE = re.compile(r"(?:^|,)id=([^,]+)")

Reader = Callable[[str], Array]


def pick(
    where: Location,
    shapes: Mapping[str, Sequence[int]],
    read: Reader,
    pickled: Mapping[str, int] | None = None,
) -> Source:
    """Open the array that `where` names, or else the only one, with what is stored beside it.

    Keys nest by slashes, and that of a file which is a single array is empty. `pickled` has the
    checksum of each array that cannot be read.
    """
    given, choice = where, _ID_CHOICE.search(where.key or "")
    where = replace(where, key=_ID_CHOICE.sub("", where.key or "").strip(",") or None)
    if "" in shapes and where.key is not None:
        raise InputError(f"{where.path} holds a single array. Leave out ':{where.key}'.")
    key = "" if "" in shapes else chosen_key(where, list(shapes), _describing(shapes))
    source = Source.of(given, read(key))
    if not source.values.ndim:
        return source
    # An array in the same group hides one of its name further up.
    beside = {
        path.name: other
        for folder in reversed(PurePosixPath(key).parents)
        for other in shapes
        if other != key and (path := PurePosixPath(other)).parent == folder
    }
    source = _with_mask(_with_classes(source, beside, shapes, read), beside, shapes, read)
    vectors = {name: x for name, x in beside.items() if _is_vector(shapes[x], source.count)}
    if choice is None:
        keys = _read_keys(where, vectors, read, pickled or {})
        return _with_ids(replace(source, keys=keys), where, key, beside, read)
    if choice[1] == "none":
        return source
    for name in (name for name in choice[1].split("+") if name not in vectors):
        raise InputError(
            f"{where.path} has no array {name!r} with a value for each row of {key!r}. Choose "
            f"from: {format_names([*vectors, 'none'])}."
        )
    parts = [np.asarray(read(vectors[name])[...]).ravel() for name in choice[1].split("+")]
    return replace(source, ids=join_ids(list(map(as_ids, parts))))


def chosen_key(where: Location, keys: Sequence[str], ids: Sequence[str]) -> str:
    """Return the key that `where` names, or else the only one that is not a name of `ids`."""
    if where.key is not None:
        if (key := where.key if where.key in keys else where.key.strip("/")) in keys:
            return key
        remedy = suggest(key, keys) if keys else "It has no arrays."
        remedy = remedy if len(remedy) < 200 else f"Choose from: {format_names(keys)}."
        raise InputError(f"{where.path} has no array {where.key!r}. {remedy}")
    candidates = [key for key in keys if key.rpartition("/")[2] not in ids]
    if not candidates:
        raise InputError(f"{where.path} holds no array of data. Check that it is the right file.")
    if len(candidates) > 1:
        raise InputError(
            f"{where.path} has {len(candidates)} arrays ({format_names(candidates)}). Pick "
            f"one, as in {where.adding('NAME')}."
        )
    return candidates[0]


def _describing(keys: Collection[str]) -> Sequence[str]:
    """Name the arrays that only describe another. A mask that is alone in its file is the data."""
    alone = all(key.rpartition("/")[2] in (*ID_ARRAYS, _MASK) for key in keys)
    return ID_ARRAYS if alone else (*ID_ARRAYS, _MASK)


def _is_vector(shape: Sequence[int], length: int) -> bool:
    return math.prod(shape) == length and length in shape


def _with_ids(
    source: Source, where: Location, key: str, beside: Mapping[str, str], read: Reader
) -> Source:
    found = [beside[name] for name in ID_ARRAYS if name in beside]
    for other in sorted(found, key=lambda other: -other.count("/")):
        ids = read(other)
        if not (ids.ndim == 1 or ids.shape[1:] == (1,)):
            continue
        if ids.shape[0] == source.count:
            check_held(source.count, f"{where.path}:{other}")
            return replace(source, ids=as_ids(np.asarray(ids[...]).ravel()))
        mismatch = (
            f"{where.path} has {ids.shape[0]} ids in {other!r}, but {key!r} has the shape "
            f"{source.values.shape}"
        )
        if source.values.shape[1:] == ids.shape[:1]:
            raise InputError(
                f"{mismatch}, with a column for each id. Rows must be samples: save its "
                f"transpose, or rename {other!r} if those are not the samples' ids."
            )
        warn(f"{mismatch}, so the ids were not used.")
    return source


def _read_keys(
    where: Location, vectors: Mapping[str, str], read: Reader, pickled: Mapping[str, int]
) -> Keys:
    columns = {}
    for name, key in vectors.items():
        # An array that nobody asked for must not stop the work.
        with suppress(InputError):
            columns[name] = as_text(np.asarray(read(key)[...]).ravel())
    return Keys(where, columns, {name: pickled[x] for name, x in vectors.items() if x in pickled})


def _with_classes(
    source: Source, beside: Mapping[str, str], shapes: Mapping[str, Sequence[int]], read: Reader
) -> Source:
    """Name the columns, if an array of classes has a different name for each."""
    shape = source.values.shape
    width = shape[2] if len(shape) == 3 else math.prod(shape[1:2])
    for key in _present(_CLASSES, beside) if width > 1 else ():
        if _is_vector(shapes[key], width):
            names = tuple(map(str, as_ids(np.asarray(read(key)[...]).ravel())))
            return replace(source, columns=names) if len(set(names)) == width else source
    return source


def _with_mask(
    source: Source, beside: Mapping[str, str], shapes: Mapping[str, Sequence[int]], read: Reader
) -> Source:
    """Only sequences have padding: a vector, a name or a whole number at each token."""
    shape, kind = source.values.shape, source.values.dtype.kind
    if len(shape) == 3 or (len(shape) == 2 and kind != "f"):
        for key in _present([_MASK], beside):
            if tuple(shapes[key]) == shape[:2]:
                return replace(source, mask=np.asarray(read(key)[...]) != 0)
    possible = {}
    for name, key in beside.items() if len(shape) in (2, 3) else ():
        are_lengths = _LENGTHS.fullmatch(name) and _is_vector(shapes[key], shape[0])
        if are_lengths or (_MASKS.fullmatch(name) and tuple(shapes[key]) == shape[:2]):
            # An array that nobody asked for must not stop the work.
            with suppress(InputError):
                values = np.asarray(read(key)[...])
                possible[name] = values.ravel() if are_lengths else values
    return replace(source, possible_masks=possible)


def _present(names: Collection[str], beside: Mapping[str, str]) -> list[str]:
    return [beside[name] for name in names if name in beside]
