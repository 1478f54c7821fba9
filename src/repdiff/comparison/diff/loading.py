"""Load the models of a diff for one kind of output, and batch the samples as they need them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.extraction.stream import BatchStream
from repdiff.extraction.texts import are_texts
from repdiff.models.comparing import load_models
from repdiff.models.language import (
    TOKENS_AT_ONCE,
    batch_by_length,
    output_widths_agree,
    predict_tokens,
    vocabularies_agree,
)
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.spec import ResolvedModel
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import Note, OutputKind
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset

_TEXTS_AT_ONCE, _OTHERS_AT_ONCE = 32, 64
_SEARCHED_FOR_SHORTEST = 64
_OTHER_VOCABULARY = Note("vocabularies_differ")


@dataclass(frozen=True)
class LoadedModels:
    """Models by side, ready for the `batches`, and the kind of output by which they compare.

    Attributes:
        infos: what each model declares, with the preprocessing that its inputs really get.
    """

    kind: type[OutputKind]
    models: Mapping[str, Model]
    infos: Mapping[str, ModelInfo]
    batches: Callable[[], Iterator[Batch]]
    notes: tuple[Note, ...]


def load_for_kind(
    resolved: Mapping[str, ResolvedModel],
    kind: type[OutputKind],
    data: Dataset | BatchStream,
    device: str | None,
) -> LoadedModels:
    """Load the models. Language models with different vocabularies are loaded as embeddings."""
    example = _example_inputs(data)
    if kind.head is not ModelHead.NEXT_TOKEN:
        return _load(resolved, kind, data, example, device)
    same_vocabulary = vocabularies_agree([model.info for model in resolved.values()])
    if same_vocabulary is False:
        if not are_texts(example):
            raise InputError(
                "The models have different vocabularies, so one token id means two things. Give "
                "texts."
            )
        loaded = _load(resolved, EmbeddingKind, data, example, device)
        return replace(loaded, notes=(_OTHER_VOCABULARY, *loaded.notes))
    loaded = _load(resolved, kind, data, example, device)
    if not same_vocabulary and not output_widths_agree(list(loaded.infos.values())):
        return replace(loaded, kind=EmbeddingKind, notes=(*loaded.notes, _OTHER_VOCABULARY))
    return _share_tokens(loaded, data, are_texts(example))


def _example_inputs(data: Dataset | BatchStream) -> Any:
    """Return a few inputs to try the models on. Of texts, the shortest takes the least time."""
    first = data.first_inputs()
    if not are_texts(first):
        return first
    if isinstance(data, Dataset):
        first = data.inputs(range(min(_SEARCHED_FOR_SHORTEST, data.count)))
    return [min(first, key=len)] * 3


def _load(
    resolved: Mapping[str, ResolvedModel],
    kind: type[OutputKind],
    data: Dataset | BatchStream,
    example: Any,
    device: str | None,
) -> LoadedModels:
    loaded, borrowings = load_models(list(resolved.values()), kind.head, example, device)
    models = dict(zip(resolved, loaded, strict=True))
    if isinstance(data, Dataset):
        batches = partial(data.batches, _batch_size(kind.head, example))
    else:
        second_is_input = any(model.info.required_inputs > 1 for model in loaded)
        batches = partial(data.batches, second_is_input=second_is_input)
    notes = tuple(Note("borrowed_preprocessing", names) for names in borrowings)
    infos = {side: model.info for side, model in models.items()}
    return LoadedModels(kind, models, infos, batches, notes)


def _batch_size(head: ModelHead, example: Any) -> int:
    if are_texts(example):
        return _TEXTS_AT_ONCE
    if head is ModelHead.NEXT_TOKEN:
        return max(1, TOKENS_AT_ONCE // int(np.shape(example)[-1]))
    return _OTHERS_AT_ONCE


def _share_tokens(loaded: LoadedModels, data: Dataset | BatchStream, texts: bool) -> LoadedModels:
    """Give all models the same tokens, cut to a length that all can read."""
    models, shared = predict_tokens(list(loaded.models.values()), texts)

    def batches() -> Iterator[Batch]:
        if shared is None:
            return loaded.batches()
        if isinstance(data, Dataset):
            return batch_by_length(data.inputs(range(data.count)), shared.prepare)
        return (Batch(shared.prepare(batch.inputs), batch.rows) for batch in loaded.batches())

    return replace(
        loaded,
        models=dict(zip(loaded.models, models, strict=True)),
        infos={side: replace(info, preprocessing=shared) for side, info in loaded.infos.items()},
        batches=batches,
    )
