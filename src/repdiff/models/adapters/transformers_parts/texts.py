"""Texts as the input of a model from the transformers library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from repdiff.errors import InputError, warn
from repdiff.models.adapters.transformers_parts.pretrained import count_positions
from repdiff.models.modalities import Inputs
from repdiff.models.model import Preprocessing
from repdiff.models.spec import ModelSpec
from repdiff.samples.texts import Chat, TextPair

_NO_LIMIT = 1 << 20


@dataclass(frozen=True)
class TextTokenizer:
    """Cuts texts to `limit` tokens, and pads them to the longest, or to `limit` if `full`.

    Padding goes on the right unless a model needs it on the `left`, where it can shift positions.
    `usual_pad` is the tokenizer's own padding token, if the model's config names one too.
    """

    title: str
    tokenizer: Any
    limit: int
    pad: int
    left: bool = False
    full: bool = False
    usual_pad: int | None = None

    def __call__(self, inputs: Inputs) -> dict[str, Tensor]:
        texts = list(inputs) if isinstance(inputs[0], TextPair) else require_texts(inputs)
        batch = _tokenize(self.tokenizer, texts, self.limit)
        lengths = [len(ids) for ids in batch["input_ids"]]
        if not min(lengths):
            text = texts[lengths.index(0)]
            raise InputError(
                f"its tokenizer gives no token for the text {str(text)!r}. Remove that."
            )
        filled = [text for text, n in zip(texts, lengths, strict=True) if n == self.limit]
        warn_if_truncated(self.title, self.tokenizer, filled, self.limit)
        width = self.limit if self.full else max(lengths)
        return {
            name: self._pad(rows, width, self.pad if name == "input_ids" else 0)
            for name, rows in batch.items()
        }

    def as_preprocessing(self) -> Preprocessing:
        return Preprocessing(self, self.tokenizer, self.limit, ("attention_mask",), self.full)

    def _pad(self, rows: Sequence[Sequence[int]], width: int, value: int) -> Tensor:
        padded = np.full((len(rows), width, *np.shape(rows[0])[1:]), value)
        for place, row in zip(padded, rows, strict=True):
            place[slice(width - len(row), None) if self.left else slice(len(row))] = row
        return torch.from_numpy(padded)


def load_tokenizer(
    spec: ModelSpec, folder: Path | str, config: Any, classifies: bool
) -> TextTokenizer:
    """`config` is that of the model's text. A classifier's is told which token pads."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Without its files, a tokenizer is made all the same, and knows no word.
    if len(tokenizer) <= len(set(tokenizer.all_special_tokens)):
        raise InputError(f"{folder} has no tokenizer. Save that there too, with save_pretrained.")
    limits = (spec.max_tokens, tokenizer.model_max_length, count_positions(config), _NO_LIMIT)
    pad = _padding_token(tokenizer, config, classifies)
    names_one = getattr(config, "pad_token_id", None) is not None
    usual = _padding_token(tokenizer, config, classifies=False) if names_one else None
    if classifies:
        config.pad_token_id = pad
    limit = min(n for n in limits if n and n > 0)
    return TextTokenizer(
        spec.title,
        tokenizer,
        limit,
        pad,
        usual_pad=usual if usual == tokenizer.pad_token_id else None,
    )


def pad_for_classifier(config: Any, given: Preprocessing) -> Preprocessing:
    """Choose the token that pads for a classifier whose config names none, and tell that config."""
    if not isinstance(given.prepare, TextTokenizer):
        return given
    config.pad_token_id = _padding_token(given.tokenizer, config, classifies=True)
    return replace(given, prepare=replace(given.prepare, pad=config.pad_token_id, usual_pad=None))


def require_texts(inputs: Inputs) -> list[Any]:
    if isinstance(inputs[0], TextPair):
        raise InputError("it reads single texts, and the data are pairs. Give one text of each.")
    if isinstance(inputs[0], Chat):
        raise InputError("only language models read chats. Give each chat as one text.")
    if not isinstance(inputs[0], str):
        raise InputError("it takes text, and the data are not text. Give texts, or another model.")
    return list(inputs)


def warn_if_truncated(title: str, tokenizer: Any, texts: list[Any], limit: int) -> None:
    if not texts:
        return
    ids = _tokenize(tokenizer, texts, limit + 1)["input_ids"]
    if max(map(len, ids)) > limit:
        warn(f"{title} reads only the first {limit} tokens, and some texts are longer.")


def _tokenize(tokenizer: Any, texts: list[Any], limit: int) -> Any:
    """The tokenizer joins a pair by its own separators and token types."""
    are_pairs = isinstance(texts[0], TextPair)
    sides = ([x.first for x in texts], [x.second for x in texts]) if are_pairs else (texts,)
    return tokenizer(*sides, truncation=True, max_length=limit, return_attention_mask=True)


def _padding_token(tokenizer: Any, config: Any, classifies: bool) -> int:
    """A decoder classifies at the last token that is not its config's padding, whatever the mask.

    So that token pads if there is one. If not, it must be one with which texts do not end.
    """
    named = [getattr(config, "pad_token_id", None)] if classifies else [tokenizer.pad_token_id]
    ending = tokenizer("a")["input_ids"][-1:]
    spare = [n for n in (tokenizer.pad_token_id, *tokenizer.all_special_ids, 0, 1) if [n] != ending]
    size = getattr(config, "vocab_size", len(tokenizer))
    return next(n for n in (*named, *spare) if n is not None and 0 <= n < size)
