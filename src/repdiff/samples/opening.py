"""Open what a user gives as samples: a path, an array, a tensor, a list, or saved outputs."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.folders import list_images, load_image
from repdiff.readers.location import locate
from repdiff.readers.opening import FORMATS, holds_table, open_input, open_table
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.readers.table import choices_of
from repdiff.readers.texts import open_texts
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import SampleIndex

PathKind = Literal["images", "text", "arrays"]


def open_dataset(given: Any, kind: PathKind | None = None) -> Dataset:
    """Open all the samples of `given`, without reading their inputs.

    Args:
        given: a path; an array, a data frame or a tensor; a list of texts or images; or a
            `Source` of saved outputs, whose samples have no inputs. Not what `holds_batches`.
        kind: what a path holds. By default its format and its columns tell.
    """
    if isinstance(given, Source):
        return Dataset.of(SampleIndex.of(given), reference=given)
    if isinstance(given, str | os.PathLike):
        return _open_path(os.fspath(given), kind)
    if _is_array(given):
        return _open_array(given, "data")
    if hasattr(given, "detach"):
        index = SampleIndex("data", len(given))
        return Dataset.of(index, reader=lambda rows: lambda i, j: given[rows[i:j]])
    return _open_list(given)


def holds_batches(given: Any) -> bool:
    """Whether this can only be a loader or a list of batches, which `BatchStream` reads."""
    if isinstance(given, Source | str | os.PathLike) or _is_array(given):
        return False
    if isinstance(given, list | tuple | np.ndarray | pd.Series):
        return not (_are_images(given) or any(isinstance(item, str) for item in given))
    return not hasattr(given, "detach")


def choose_samples(data: Dataset, most: int | None) -> Dataset:
    """Draw at most so many samples to run models on, from the data's test split if there is one."""
    if data.is_test is not None:
        data = data.subset(np.flatnonzero(data.is_test))
    if (data := data.draw(most)).count < 2:
        raise InputError(f"{data.name} gives {data.count} sample(s). Give at least two.")
    return data


def is_zarr_folder(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ("zarr.json", ".zgroup", ".zarray"))


def array_reader(values: Any, rows: np.ndarray) -> Callable[[int, int], np.ndarray]:
    """Return a function that reads a range of these rows of an array, as inputs."""
    # Flattened rows come with a reader that decodes each chunk of the file about once.
    flat, shape = pooled_rows("", values, 0, rows, "flatten"), values.shape[1:] or (1,)
    return lambda start, stop: _channels_first(flat.read(start, stop).reshape(-1, *shape))


def _open_path(given: str, kind: PathKind | None) -> Dataset:
    if kind is None and (kind := _kind_of(given)) == "images":
        given = str(locate(given).path)
    if kind == "images":
        return _open_images(given)
    if kind == "text":
        texts = open_texts(given)
        return _of_items(SampleIndex.of(texts), texts.values)
    return _open_array(given, given)


def _kind_of(given: str) -> PathKind:
    where = locate(given)
    suffix = where.path.suffix.lower()
    if where.path.is_dir():
        return "arrays" if is_zarr_folder(where.path) else "images"
    if suffix in FORMATS and not holds_table(where):
        return "arrays"
    if where.key is None and (suffix == ".txt" or suffix not in FORMATS):
        return "text"
    table = open_table(where, "texts")
    named = table.positions(choices_of(where).take)
    if len(named) == 1 and isinstance(table.columns[named[0]][0], str | None):
        return "text"
    if not named and any(isinstance(x[0], str) and " " in x[0].strip() for x in table.columns):
        raise InputError(f"Name the column that holds the texts, as in {where.adding('text')}.")
    return "arrays"


def _open_images(given: str) -> Dataset:
    folder = list_images(Path(given))
    paths = folder.paths
    return Dataset.of(
        SampleIndex(given, len(paths), pd.Index(folder.ids, dtype=object)),
        reader=lambda rows: lambda i, j: [load_image(paths[row]) for row in rows[i:j]],
        classes=None if folder.labels is None else np.array(folder.labels),
        is_test=None if folder.splits is None else np.array(folder.splits) == "test",
    )


def _open_array(given: Any, name: str) -> Dataset:
    source = open_input(given, name, "features")
    return Dataset.of(SampleIndex.of(source), reader=partial(array_reader, source.values))


def _open_list(given: Any) -> Dataset:
    items = given.tolist() if isinstance(given, np.ndarray | pd.Series) else list(given)
    for row, text in () if _are_images(items) else enumerate(items):
        if not (isinstance(text, str) and text.strip()):
            raise InputError(f"Row {row} of data is no text, but {text!r}. Remove that sample.")
    ids = given.index if isinstance(given, pd.Series) else None
    return _of_items(SampleIndex("data", len(items), ids), items)


def _of_items(index: SampleIndex, items: Any) -> Dataset:
    """Wrap texts or images that are in memory."""
    first = items[0] if index.count else None
    return Dataset.of(
        index,
        reader=lambda rows: lambda i, j: [items[row] for row in rows[i:j]],
        texts_are_ids=(
            index.ids is not None and isinstance(first, str) and first == str(index.ids[0]).strip()
        ),
    )


def _is_array(given: Any) -> bool:
    numbers = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    return numbers or isinstance(given, pd.DataFrame)


def _are_images(items: Any) -> bool:
    return all(hasattr(item, "getbands") for item in items)


def _channels_first(block: np.ndarray) -> np.ndarray:
    """Bytes are images, which people keep as n×H×W, n×H×W×C or n×C×H×W."""
    if block.dtype != np.uint8 or block.ndim not in (3, 4):
        return block
    if block.ndim == 3:
        return block[:, None]
    last = block.shape[3] in (1, 3) and block.shape[1] not in (1, 3)
    return block.transpose(0, 3, 1, 2) if last else block
