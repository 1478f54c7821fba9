"""Texts as a model's input: batches of like lengths, and models of sentence-transformers."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from torch import nn

from repdiff.samples.batch import Batch
from repdiff.store.features import Block, joined

EMBEDDING = "sentence_embedding"
# How many batches are sorted together, and so how many blocks of rows are held.
_WINDOW = 128


def are_texts(given: Any) -> bool:
    listed = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    return listed and len(given) > 0 and all(isinstance(text, str) for text in given)


def by_length(batches: Iterable[Batch], read: Callable[[Batch], Block]) -> Iterator[Block]:
    """Read texts of like lengths together, which spares their padding. Rows keep their order."""
    stream = iter(batches)
    for first in stream:
        if not are_texts(first.inputs):
            yield read(first)
            continue
        window = [first, *islice(stream, _WINDOW - 1)]
        texts = list(chain.from_iterable(batch.inputs for batch in window))
        rows = np.concatenate([batch.rows for batch in window])
        order = np.argsort([len(str(text)) for text in texts], kind="stable")
        size = max(len(batch.rows) for batch in window)
        # The model is tried on the first batch, which should have padding for that.
        longer = [min(size, len(order)) - 1, len(order) // 2]
        order[longer] = order[longer[::-1]]
        groups = np.split(order, range(size, len(order), size))
        blocks = [read(Batch([texts[i] for i in group], rows[group])) for group in groups]
        yield joined(blocks, np.argsort(order))


def is_sentence_model(model: nn.Module) -> bool:
    library = sys.modules.get("sentence_transformers")
    return library is not None and isinstance(model, library.SentenceTransformer)


def sentence_inputs(model: Any, samples: Sequence[Any]) -> dict[str, Any]:
    """What `encode` makes of these samples, with the model's default prompt."""
    prompt = model.prompts.get(model.default_prompt_name)
    return dict(model.preprocess(list(samples), prompt=prompt))


def embed_sentences(model: Any, inputs: dict[str, Any]) -> Any:
    """Call the model, whose embedding `encode` then cuts to `truncate_dim`."""

    def cut(module: nn.Module, args: Any, output: dict[str, Any]) -> None:
        output[EMBEDDING] = output[EMBEDDING][..., : model.truncate_dim]

    with model.register_forward_hook(cut, prepend=True):
        return model(inputs)
