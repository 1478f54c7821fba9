"""Load the language models of a diff, and batch the samples as their tokens."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from repdiff.comparison.diff.loading import LoadedModels, example_inputs, load_for_kind
from repdiff.comparison.diff.request import DiffRequest
from repdiff.errors import InputError
from repdiff.extraction.stream import BatchStream
from repdiff.extraction.texts import are_texts
from repdiff.models.language import (
    TOKENS_AT_ONCE,
    batch_by_length,
    output_widths_agree,
    predict_tokens,
    vocabularies_agree,
)
from repdiff.models.spec import ResolvedModel
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import Note, OutputKind
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset

_OTHER_VOCABULARY = Note("vocabularies_differ")


def load_language_models(
    resolved: Mapping[str, ResolvedModel],
    kind: type[OutputKind],
    data: Dataset | BatchStream,
    request: DiffRequest,
) -> LoadedModels:
    """Load the models. Those with different vocabularies are loaded as embeddings."""
    example = example_inputs(data)
    same_vocabulary = vocabularies_agree([model.info for model in resolved.values()])
    if same_vocabulary is False:
        if not are_texts(example):
            raise InputError(
                "The models have different vocabularies, so one token id means two things. Give "
                "texts."
            )
        loaded = load_for_kind(resolved, EmbeddingKind, data, request)
        return replace(loaded, notes=(_OTHER_VOCABULARY, *loaded.notes))
    loaded = load_for_kind(resolved, kind, data, request)
    if not same_vocabulary and not output_widths_agree(list(loaded.infos.values())):
        return replace(loaded, kind=EmbeddingKind, notes=(*loaded.notes, _OTHER_VOCABULARY))
    if isinstance(data, Dataset) and not are_texts(example):
        size = max(1, TOKENS_AT_ONCE // int(np.shape(example)[-1]))
        loaded = replace(loaded, batches=lambda: data.batches(size))
    return _share_tokens(loaded, data, are_texts(example))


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
