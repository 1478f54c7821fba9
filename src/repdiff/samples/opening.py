"""Open what a user gives as samples: a path, an array, a tensor, a list, or saved outputs."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from repdiff.errors import InputError
from repdiff.readers.arrays import from_tensor
from repdiff.readers.cells import are_printed
from repdiff.readers.column_names import names_ids
from repdiff.readers.folders import list_images, load_image
from repdiff.readers.location import locate
from repdiff.readers.numerals import is_number_like
from repdiff.readers.opening import FORMATS, holds_table, open_input, open_table, open_unchecked
from repdiff.readers.pooling import pooled_rows
from repdiff.readers.source import Source
from repdiff.readers.table import choices_of
from repdiff.readers.texts import frame_texts, holds_lines, open_texts
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import SampleIndex
from repdiff.samples.sparse_rows import open_sparse
from repdiff.samples.texts import Chat, TextPair, is_chat, is_pair, parse_texts

PathKind = Literal["images", "text", "arrays"]
_Listed = list | tuple | np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray


def open_dataset(given: Any, kind: PathKind | None = None, count: int | None = None) -> Dataset:
    """Open all the samples of `given`, without reading their inputs.

    Args:
        given: a path; an array, a data frame or a tensor; a list of texts, pairs, chats, images or
            waveforms; or a `Source` of saved outputs, whose samples have no inputs. Not what
            `holds_batches`.
        kind: what a path holds. By default its format and its columns tell.
        count: the number of samples, if other inputs show it. It can decide about a header.
    """
    if isinstance(given, Source):
        return Dataset.of(SampleIndex.of(given), reference=given)
    if isinstance(given, str | os.PathLike):
        return _open_path(os.fspath(given), kind, count)
    if isinstance(given, pd.DataFrame) and _is_frame_of_texts(given):
        return _of_texts(frame_texts(given, "data"))
    if sparse.issparse(given):
        return open_sparse(given)
    if _is_array(given):
        return _open_array(given, "data")
    if hasattr(given, "detach"):
        index = SampleIndex("data", len(given))
        return Dataset.of(index, reader=lambda rows: lambda i, j: given[rows[i:j]])
    return _open_list(given)


def holds_batches(given: Any) -> bool:
    """Whether this can only be a loader or a list of batches, which `BatchStream` reads."""
    if isinstance(given, Source | str | os.PathLike) or _is_array(given) or sparse.issparse(given):
        return False
    if isinstance(given, _Listed):
        return not (_are_images(given) or _are_texts(given) or _are_vectors(given))
    if isinstance(given, Sequence):
        return not _are_texts(given[:1])  # It may load each item when that is asked for.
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


def _open_path(given: str, kind: PathKind | None, count: int | None) -> Dataset:
    if kind is None and (kind := _kind_of(given, count)) == "images":
        given = str(locate(given).path)
    if kind == "images":
        return _open_images(given)
    if kind == "text":
        return _of_texts(open_texts(given, count))
    return _open_array(given, given)


def _kind_of(given: str, count: int | None) -> PathKind:
    where = locate(given)
    if where.path.is_dir():
        return "arrays" if is_zarr_folder(where.path) else "images"
    if where.path.suffix.lower() in FORMATS and not holds_table(where):
        return "arrays"
    if holds_lines(where):
        return "text"
    table = open_table(where, "texts", count)
    first = [column[0] for column in table.columns]
    if named := [first[at] for at in table.positions(choices_of(where).take)]:
        if len(named) == 1 and isinstance(named[0], str | None):
            return "text"
        return "text" if any(map(_is_text_cell, named)) else "arrays"
    # One word beside numbers is an id or a class.
    beside = [x for x in first if not isinstance(x, str) or " " in x.strip()]
    texts = all(x is None or _is_text_cell(x) for x in first) or any(map(_is_text_cell, beside))
    return "text" if texts else "arrays"


def _is_text_cell(cell: Any) -> bool:
    if isinstance(cell, str):
        return not (is_number_like(cell.strip()) or are_printed([cell]))
    return _are_texts([cell])


def _is_frame_of_texts(frame: pd.DataFrame) -> bool:
    """Texts have no numbers beside them but ids. Among features, the text would be the ids."""
    cells = frame.iloc[0].items() if len(frame) else ()
    return any(_is_text_cell(cell) for name, cell in cells if not names_ids(str(name))) and not any(
        dtype.kind == "f" for dtype in frame.dtypes
    )


def _open_images(given: str) -> Dataset:
    folder = list_images(Path(given))
    if folder.unclear:
        raise InputError(folder.unclear)
    paths = folder.paths
    return Dataset.of(
        # Sorting puts test/ before train/, and people save them the other way round.
        SampleIndex(given, len(paths), pd.Index(folder.ids, dtype=object), not folder.splits),
        reader=lambda rows: lambda i, j: [load_image(paths[row]) for row in rows[i:j]],
        listed=False,
        fingerprinter=lambda rows: [hash(paths[row].read_bytes()) for row in rows],
        classes=None if folder.labels is None else np.array(folder.labels),
        is_test=None if folder.splits is None else np.array(folder.splits) == "test",
    )


def _open_array(given: Any, name: str) -> Dataset:
    source = open_input(given, name, "features")
    if source.mask is not None and source.values.ndim == 2:
        return Dataset.of(SampleIndex.of(source), reader=partial(_token_reader, source))
    return Dataset.of(SampleIndex.of(source), reader=partial(array_reader, source.values))


def _token_reader(source: Source, rows: np.ndarray) -> Callable[[int, int], Any]:
    """Read tokens with the mask that their file has, as a tokenizer gives them."""
    ids, mask = (array_reader(each, rows) for each in (source.values, source.mask))
    return lambda i, j: {"input_ids": ids(i, j), "attention_mask": mask(i, j).astype(np.int64)}


def _open_list(given: Any) -> Dataset:
    items = given.tolist() if hasattr(given, "tolist") else list(given)
    index = SampleIndex("data", len(items))
    if isinstance(given, pd.Series) and items:
        index = SampleIndex.of(open_unchecked(pd.Series(0, given.index), "data", "labels", None))
    if _are_images(items):
        return _of_items(index, items)
    if _are_vectors(items):
        return _of_vectors(index, items)
    return _of_items(index, parse_texts("data", items))


def _of_texts(source: Source) -> Dataset:
    return _of_items(SampleIndex.of(source), parse_texts(source.name, np.asarray(source.values)))


def _of_items(index: SampleIndex, items: Sequence[Any]) -> Dataset:
    """Wrap texts or images that are in memory."""
    first = items[0] if index.count else None
    texts = [first.first, first.second] if isinstance(first, TextPair) else [first]
    named = index.ids is not None and index.count > 0 and isinstance(texts[0], str)
    return Dataset.of(
        index,
        reader=lambda rows: lambda i, j: [items[row] for row in rows[i:j]],
        texts_are_ids=named and index.ids is not None and str(index.ids[0]).strip() in texts,
    )


def _of_vectors(index: SampleIndex, items: Sequence[Any]) -> Dataset:
    """Wrap waveforms or rows of features. None is padded, since models hear padding."""
    vectors = [np.asarray(from_tensor(x, "data")) if hasattr(x, "detach") else x for x in items]
    lengths = np.array(list(map(len, vectors)))
    if not lengths.all():
        raise InputError(f"Row {np.argmin(lengths)} of data is empty. Remove that sample.")

    def stack(rows: np.ndarray) -> np.ndarray:
        # Only the few samples that a model is tried on can differ in length.
        return np.stack([vectors[row][: lengths[rows].min()] for row in rows])

    return Dataset.of(index, reader=lambda rows: lambda i, j: stack(rows[i:j]), lengths=lengths)


def _is_array(given: Any) -> bool:
    numbers = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    return numbers or isinstance(given, pd.DataFrame)


def _are_images(items: Any) -> bool:
    return all(hasattr(item, "getbands") for item in items)


def _are_texts(items: Any) -> bool:
    """Lists of texts are pairs if all have two, and otherwise batches."""
    single = any(isinstance(item, str | TextPair | Chat) or is_chat(item) for item in items)
    twos = all(isinstance(item, list | tuple | np.ndarray) and len(item) == 2 for item in items)
    return single or (twos and any(map(is_pair, items)))


def _are_vectors(items: Any) -> bool:
    """Whether each item is one sample's vector. A tuple of tensors is what `split` gives."""

    def is_vector(item: Any) -> bool:
        if isinstance(item, np.ndarray):
            return item.ndim == 1 and item.dtype.kind in "iuf"
        is_tensor = hasattr(item, "detach") and not isinstance(items, tuple)
        return is_tensor and item.ndim == 1 and item.is_floating_point()

    return all(map(is_vector, items))


def _channels_first(block: np.ndarray) -> np.ndarray:
    """Bytes are images, which people keep as n×H×W, n×H×W×C or n×C×H×W."""
    if block.dtype != np.uint8 or block.ndim not in (3, 4):
        return block
    if block.ndim == 3:
        return block[:, None]
    last = block.shape[3] in (1, 3) and block.shape[1] not in (1, 3)
    return block.transpose(0, 3, 1, 2) if last else block
