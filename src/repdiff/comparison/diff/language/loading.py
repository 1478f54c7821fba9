"""Load the language models of a diff, and choose how they can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from repdiff.comparison.diff.language.continuations import plan_continuations
from repdiff.comparison.diff.language.texts import plan_texts, plan_unrelated_texts
from repdiff.comparison.diff.loading import LoadedModels, load_for_kind
from repdiff.comparison.diff.request import DiffRequest
from repdiff.errors import InputError
from repdiff.extraction.stream import BatchStream
from repdiff.extraction.texts import are_texts
from repdiff.models.language.ids import INPUT_IDS, name_of_ids
from repdiff.models.language.model import DECODER_IDS, LanguageModel, config_of
from repdiff.models.language.reading import TokenReader, are_signals
from repdiff.models.language.tokens import Tokens
from repdiff.models.language.vocabularies import SharedTokens, share_tokens
from repdiff.models.language.windows import WindowPair, pair_whole
from repdiff.models.model import Model, ModelInfo
from repdiff.models.network import NetworkModel
from repdiff.models.spec import ResolvedModel
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import Note, OutputKind
from repdiff.samples.dataset import Dataset
from repdiff.samples.join import check_count

_ENCODER_DECODER_TOKENS = 32
_EXAMPLE_TOKENS = 5
_OTHER_VOCABULARY = Note("vocabularies_differ")


def load_language_models(
    resolved: Mapping[str, ResolvedModel],
    kind: type[OutputKind],
    data: Dataset | BatchStream,
    request: DiffRequest,
) -> LoadedModels:
    """Load the models, and read the texts as each one's tokens.

    Models with unrelated vocabularies are compared as embeddings.
    """
    for name, least in (("context", 2), ("generate", 1)):
        if getattr(request, name) is not None:
            check_count(name, getattr(request, name), least)
    first, readers, examples = data.first_inputs(), list[TokenReader](), list[Tokens]()
    given_ids = not (are_texts(first) or are_signals(first))
    if given_ids:
        _require_same_ids([model.info for model in resolved.values()])

    def adapt(networks: Sequence[Model], example: Any) -> tuple[list[Model], list[WindowPair]]:
        old, new = (_as_language_model(x, at, example, request) for at, x in enumerate(networks))
        prompts = request.generate is not None or old.has_encoder or new.has_encoder
        folders = (model.spec.folder for model in resolved.values())
        readers.extend(map(TokenReader, (old, new), (new, old), [prompts] * 2, folders))
        length = min(_EXAMPLE_TOKENS, *(reader.context(request.context) for reader in readers))
        examples.extend(reader.read_example(example, length) for reader in readers)
        return [old, new], [pair_whole(*examples)] * 3

    loaded = load_for_kind(resolved, kind, data, request, adapt)
    # The models that have been tried know which of their outputs are the logits.
    tried = (model for model in loaded.models.values() if isinstance(model, LanguageModel))
    readers = [
        replace(reader, model=model.tried_in_a_batch(example))
        for reader, model, example in zip(readers, tried, examples, strict=True)
    ]
    loaded = replace(loaded, models=dict(zip(resolved, (x.model for x in readers), strict=True)))
    widths = [(info.output_shape or (0,))[-1] for info in loaded.infos.values()]
    shared = share_tokens(readers[0].vocabulary, readers[1].vocabulary, widths)
    if shared is None and request.generate is not None:
        raise InputError(
            "Neither model's vocabulary contains the other's, so the new one cannot read what the "
            "old one writes. Remove generate=."
        )
    if shared is None and readers[0].prompts:
        # Let go of the whole models before their encoders are loaded.
        del loaded, readers[:]
        loaded = load_for_kind(resolved, EmbeddingKind, data, request)
        return replace(loaded, notes=(_OTHER_VOCABULARY, *loaded.notes))
    if shared is None:
        plan = plan_unrelated_texts(readers, loaded.batches(), request.context)
        plan = plan._replace(notes=[_OTHER_VOCABULARY, *plan.notes])
    elif readers[0].prompts:
        most = request.generate or _ENCODER_DECODER_TOKENS
        plan = plan_continuations(readers, shared, first, loaded.batches(), request.context, most)
    else:
        plan = plan_texts(readers, shared, loaded.batches(), request.context)
    infos = {
        side: _with_blocks(info if given_ids else _with_tokenizer(info, [reader, *readers]))
        for (side, info), reader in zip(loaded.infos.items(), readers, strict=True)
    }
    notes = (*loaded.notes, *_describe_vocabularies(readers, shared, widths), *plan.notes)
    return replace(
        loaded, kind=plan.kind, infos=infos, batches=plan.batches, notes=notes, rows=plan.rows
    )


def _as_language_model(
    model: Model, side: int, example: Any, request: DiffRequest
) -> LanguageModel:
    if not isinstance(model, NetworkModel):
        raise InputError(f'{model.info.name} reads no tokens. Use kind="embedding".')
    if getattr(config_of(model), "is_encoder_decoder", False):
        return LanguageModel.of(model, side, DECODER_IDS, request.batch_size)
    with model.errors():
        name = INPUT_IDS if are_texts(example) else name_of_ids(model.caller, example)
    return LanguageModel.of(model, side, name, request.batch_size)


def _require_same_ids(models: Sequence[ModelInfo]) -> None:
    old, new = (model.read_vocabulary() for model in models)
    if old and new and not (old.items() <= new.items() or new.items() <= old.items()):
        raise InputError(
            "The models have different vocabularies, so one token id means two things. Give texts."
        )


def _with_tokenizer(info: ModelInfo, readers: Sequence[TokenReader]) -> ModelInfo:
    """A model of speech needs a tokenizer only to spell what it writes. Take the first there is."""
    tokenizer = next((x.tokenizer for x in readers if x.tokenizer is not None), None)
    assert info.preprocessing is not None
    return replace(info, preprocessing=replace(info.preprocessing, tokenizer=tokenizer))


def _with_blocks(info: ModelInfo) -> ModelInfo:
    """Leave out blocks that give more than tokens × features, as Gemma's inputs for each layer."""
    assert info.outline is not None
    shapes = {info.outline.ran[path]: shape for path, shape in info.outline.shapes.items()}
    return replace(info, default_layers=[x for x in info.default_layers if len(shapes[x]) <= 2])


def _describe_vocabularies(
    readers: Sequence[TokenReader], shared: SharedTokens | None, widths: Sequence[int]
) -> list[Note]:
    old, new = (len(reader.vocabulary or ()) for reader in readers)
    if shared is None or not (old and new):
        return []
    if old == new:
        return [Note("spare_rows", (*widths, len(shared.old)))] if widths[0] != widths[1] else []
    return [Note("added_tokens", ("new" if new > old else "old", abs(new - old), min(old, new)))]
