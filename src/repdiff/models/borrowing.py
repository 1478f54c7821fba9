"""What a model that has no tokenizer, preprocessing or pooling of its own takes from another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from repdiff.errors import InputError
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.texts import sentence_inputs
from repdiff.models.images import Pixels, plain_pixels
from repdiff.models.model import Model, ModelHead, ModelInfo, Preprocessing
from repdiff.models.network import NetworkModel
from repdiff.models.pixel_ranges import UNIT
from repdiff.models.preprocessing import as_tensors, copy_tensors, limit_tokens
from repdiff.models.saved_config import placeholders
from repdiff.models.sentence_pooling import PooledNetwork, SentencePooling
from repdiff.models.spec import ModelSpec, ModelUse

_PREPROCESSORS = {"text": "tokenizer", "image": "image transform", "audio": "feature extractor"}


def share_preprocessing(
    models: Sequence[Model], specs: Sequence[ModelSpec], use: ModelUse
) -> tuple[list[Model], list[tuple[str, str]]]:
    """Give every network a preprocessing, and name each that borrows with its lender.

    A network keeps what it has, and takes what it lacks from the first model that has it. Failing
    that, it gets images as pixels from 0 to 1, and other inputs as they are.
    """
    ready, borrowings = list(models), []
    for at, (model, spec) in enumerate(zip(models, specs, strict=True)):
        if not isinstance(model, NetworkModel):
            continue
        if model.needs.takes_samples or not use.raw:
            ready[at] = model.with_info(preprocessing=_as_given(model))
            continue
        with model.errors():
            ready[at], lender = _complete(model, spec, [*models[:at], *models[at + 1 :]], use)
        if lender is not None:
            borrowings.append((model.info.name, lender.name))
    return ready, borrowings


def share_activation(models: Sequence[Model]) -> list[Model]:
    """Give a CrossEncoder's activation to each network that declares logits, and has none."""
    lent = next((x.info.activation for x in models if x.info.activation is not None), None)

    def borrows(info: ModelInfo) -> bool:
        return lent is not None and info.activation is None and info.scores == "logits"

    return [
        x.with_info(activation=lent) if isinstance(x, NetworkModel) and borrows(x.info) else x
        for x in models
    ]


def name_placeholders(models: Sequence[Model]) -> list[Model]:
    """Let LABEL_0, LABEL_1, … count as names where another model lists them in another order."""
    listed = next((x.info.classes for x in models if x.info.classes), ())
    names = placeholders(len(listed))
    if not listed or set(listed) != set(names):
        return list(models)

    def has_them(info: ModelInfo) -> bool:
        return info.kind is not None and not (info.classes or info.predicted)

    return [
        x.with_info(classes=names) if isinstance(x, NetworkModel) and has_them(x.info) else x
        for x in models
    ]


def _as_given(model: NetworkModel) -> Preprocessing:
    own, needs = model.info.preprocessing, model.needs
    prepare = copy_tensors if needs.takes_samples else partial(as_tensors, needs.columns)
    masks = () if needs.takes_samples else None
    return Preprocessing(prepare, masks=masks, fixed_padding=bool(own and own.fixed_padding))


def _complete(
    model: NetworkModel, spec: ModelSpec, others: Sequence[Model], use: ModelUse
) -> tuple[NetworkModel, ModelInfo | None]:
    """Return the model with all that it lacked, and its lender if it has one."""
    given, lenders = model.info.preprocessing, dict[str, ModelInfo]()
    if given is None:
        given, lenders = _find_preprocessing(model, spec, others, use)
    pooling = model.needs.pooling
    if pooling is None and (lender := _find_pooling_lender(model, others, use)) is not None:
        pooling, lenders["pooling"] = _pooling_of(lender), lender.info
    given = model.needs.fit(given)
    if use.modality == "image":
        model, given = _with_pixels(model, spec, given, "image transform" in lenders)
    if "tokenizer" in lenders and given.sentence_model is not None:
        given = Preprocessing(partial(_tokenize_as_lender, given))
    elif pooling is not None and given.tokenizer is not None:
        given = limit_tokens(given, pooling.max_tokens)
        given = replace(given, prepare=partial(pooling.with_prompt, given.prepare, given.tokenizer))
    model = model.with_info(preprocessing=given, borrowed=tuple(lenders))
    if pooling is not None:
        model = _pooled(model, pooling, spec.output)
    return model, next(iter(lenders.values()), None)


def _with_pixels(
    model: NetworkModel, spec: ModelSpec, given: Preprocessing, borrowed: bool
) -> tuple[NetworkModel, Preprocessing]:
    """What the user says of this model counts first, and then what the model declares."""
    has_own = model.info.preprocessing is not None
    pixels = spec.pixels or model.needs.pixels or (None if has_own else spec.default_pixels)
    if pixels is None:
        return model.with_info(pixels=None if has_own or borrowed else UNIT), given
    prepare = partial(plain_pixels, given.prepare, pixels)
    return model.with_info(pixels=pixels), replace(given, prepare=prepare)


def _find_preprocessing(
    model: NetworkModel, spec: ModelSpec, others: Sequence[Model], use: ModelUse
) -> tuple[Preprocessing, dict[str, ModelInfo]]:
    """Find one for a model that has none. Also give any lender, under what it lends."""
    for other in others:
        if (lent := other.info.preprocessing) is not None:
            if use.modality == "text":
                lent = _borrow_tokenizer(model.info, other.info, lent)
            return lent, {_PREPROCESSORS[use.modality]: other.info}
    if use.modality in model.needs.preprocessed:
        raise InputError(
            f"it has no {_PREPROCESSORS[use.modality]}, and the other model has none to lend. Save "
            "one beside it with save_pretrained, or give preprocessed tensors as the data."
        )
    if use.modality != "image":
        return Preprocessing(copy_tensors), {}
    # An export's fixed size holds for both, or else the two would see different pictures.
    networks = [each for each in (model, *others) if isinstance(each, NetworkModel)]
    sized = next((each for each in networks if each.needs.image_size), model)
    size = spec.image_size or sized.needs.image_size
    channels = next((each.needs.channels for each in networks if each.needs.channels), None)
    borrows = sized is not model and not spec.image_size
    return Preprocessing(Pixels(size, channels=channels)), {
        "image size": sized.info
    } if borrows else {}


def _borrow_tokenizer(model: ModelInfo, lender: ModelInfo, lent: Preprocessing) -> Preprocessing:
    """A vocabulary alone does not say how texts are split, but it can rule a tokenizer out."""
    own = model.read_vocabulary()
    if own and (theirs := lender.read_vocabulary()) and not own.items() <= theirs.items():
        raise InputError(
            f"the vocabulary beside it differs from that of {lender.name}, and does not say how "
            "texts are split. Save its whole tokenizer there, with save_pretrained."
        )
    prepare: Any = lent.prepare
    # Its warnings of truncation are about the borrower.
    renamed = replace(prepare, title=model.name) if hasattr(prepare, "title") else prepare
    return replace(lent, prepare=renamed)


def _find_pooling_lender(
    model: NetworkModel, others: Sequence[Model], use: ModelUse
) -> Model | None:
    """A model with another vocabulary is no copy of the lender's transformer, and is averaged."""
    has_head = model.info.head not in (None, ModelHead.NONE) or use.head is not ModelHead.NONE
    if has_head or use.modality != "text" or not model.needs.borrows_pooling:
        return None
    lenders = [other for other in others if _pooling_of(other) is not None]
    own = model.info.read_vocabulary() if lenders else None
    return next((x for x in lenders if own is None or own == x.info.read_vocabulary()), None)


def _pooling_of(model: Model) -> SentencePooling | None:
    if (given := model.info.preprocessing) and given.sentence_model is not None:
        return SentencePooling.of(given.sentence_model)
    return model.needs.pooling if isinstance(model, NetworkModel) else None


def _tokenize_as_lender(lent: Preprocessing, texts: Any) -> dict[str, Any]:
    """Tokenize as the SentenceTransformer does, to no more tokens than the borrower takes."""
    lender, usual = lent.sentence_model, lent.sentence_model.max_seq_length
    if lent.max_tokens is None or usual <= lent.max_tokens:
        return sentence_inputs(lender, lent.prepare(texts))
    lender.max_seq_length = lent.max_tokens
    try:
        return sentence_inputs(lender, lent.prepare(texts))
    finally:
        lender.max_seq_length = usual


def _pooled(
    model: NetworkModel, pooling: SentencePooling, output: str | int | None
) -> NetworkModel:
    network, root = model.caller.network, model.declared.root
    pooled = replace(
        model,
        caller=BatchCaller(PooledNetwork(network, pooling, output), model.caller.device),
        declared=replace(model.declared, root=network if root is None else root, whole_output=True),
    )
    return pooled.with_info(required_inputs=1)
