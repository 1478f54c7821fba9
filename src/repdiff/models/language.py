"""Running several language models on the same tokens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.extraction.scores import token_scores
from repdiff.models.model import Model, ModelInfo, Preprocessing
from repdiff.models.network import NetworkModel
from repdiff.samples.batch import Batch

# Their logits take 200 MB for each model of GPT-2's vocabulary.
TOKENS_AT_ONCE = 1024
MOST_TOKENS = 2048
_TOKENIZED_AT_ONCE = 64


def vocabularies_agree(models: Sequence[ModelInfo]) -> bool | None:
    """Compare the tokenizers of models that need not be loaded.

    The answer is None if no two differ, but some model has no tokenizer.
    """
    vocabularies = [model.read_vocabulary() for model in models]
    known = [each for each in vocabularies if each is not None]
    if any(each != known[0] for each in known):
        return False
    return True if len(known) == len(models) else None


def output_widths_agree(models: Sequence[ModelInfo]) -> bool:
    """Check whether loaded models give equally many logits for a token."""
    return len({(model.output_shape or (0,))[-1] for model in models}) == 1


def predict_tokens(
    models: Sequence[Model], texts: bool
) -> tuple[list[Model], Preprocessing | None]:
    """Have the blocks of models that were loaded with `NEXT_TOKEN` hold their logits.

    `Block.outputs` then has a `scores.Continuations` for each sample.

    Returns:
        The models and, if the data are `texts`, the preprocessing that cuts texts to a length that
        all can read. The models then take the tokens that its `prepare` gives, in place of texts.
    """
    shared = _shortest_tokenization(models) if texts else None
    return [_predicting_tokens(model, texts) for model in models], shared


def batch_by_length(texts: Sequence[str], tokenize: Callable[[Any], Any]) -> Iterator[Batch]:
    """Yield the tokens of texts of similar lengths together, the shortest first.

    A batch's rows are the places of its texts in `texts`.
    """
    starts = range(0, len(texts), _TOKENIZED_AT_ONCE)
    parts = (tokenize(texts[start : start + _TOKENIZED_AT_ONCE]) for start in starts)
    lengths = np.concatenate([part["attention_mask"].sum(1) for part in parts])
    order, start = np.argsort(lengths, kind="stable"), 0
    while start < len(order):
        ahead = lengths[order[start : start + TOKENS_AT_ONCE]]
        fits = ahead * np.arange(1, len(ahead) + 1) <= TOKENS_AT_ONCE
        little_padding = ahead <= 1.1 * ahead[0] + 1
        rows = order[start : start + max(1, int((fits & little_padding).sum()))]
        start += len(rows)
        yield Batch(tokenize([texts[row] for row in rows]), rows)


def _shortest_tokenization(models: Sequence[Model]) -> Preprocessing:
    own = (model.info.preprocessing for model in models)
    tokenizing = [each for each in own if each and each.tokenizer is not None]
    if not tokenizing:
        none = "No" if len(models) > 2 else "Neither"
        raise InputError(f"{none} model has a tokenizer. Give token ids as the data.")
    return min(tokenizing, key=lambda each: each.max_tokens or MOST_TOKENS)


def _predicting_tokens(model: Model, texts: bool) -> Model:
    """Any other kind of model gives its logits from the start."""
    if not isinstance(model, NetworkModel):
        return model
    model = replace(model, scores=token_scores)
    if texts and (own := model.info.preprocessing):
        return model.with_info(preprocessing=replace(own, prepare=dict))
    return model
