"""Texts as a model's input, and how models of sentence-transformers take them."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from repdiff.samples.texts import Chat, TextPair

EMBEDDING = "sentence_embedding"


def are_texts(given: Any) -> bool:
    listed = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    return listed and len(given) > 0 and all(isinstance(x, str | TextPair | Chat) for x in given)


def is_sentence_model(model: Any) -> bool:
    library = sys.modules.get("sentence_transformers")
    return library is not None and isinstance(model, library.SentenceTransformer)


def sentence_inputs(model: Any, samples: Sequence[Any]) -> dict[str, Any]:
    """Tokenize these samples as `encode` does, with the model's default prompt."""
    prompt = model.prompts.get(model.default_prompt_name)
    return dict(model.preprocess(list(samples), prompt=prompt))


def embed_sentences(model: Any, inputs: dict[str, Any]) -> Any:
    """Call the model, whose embedding `encode` then cuts to `truncate_dim`."""

    def cut(module: Any, args: Any, output: dict[str, Any]) -> None:
        output[EMBEDDING] = output[EMBEDDING][..., : model.truncate_dim]

    with model.register_forward_hook(cut, prepend=True):
        return model(inputs)
