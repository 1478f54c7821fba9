"""Add the models to a plan: settle their kind, load them, and try them on a few samples."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.diff.plan import SIDES, DiffPlan, DiffRequest, check_kind
from repdiff.comparison.records import ComparedModel
from repdiff.errors import InputError
from repdiff.extraction.texts import are_texts
from repdiff.models.comparing import load_models
from repdiff.models.language import (
    TOKENS_AT_ONCE,
    batch_by_length,
    output_widths_agree,
    predict_tokens,
    vocabularies_agree,
)
from repdiff.models.layers import choose_layers
from repdiff.models.loading import resolve_model
from repdiff.models.model import Model, ModelHead
from repdiff.models.naming import parse_model
from repdiff.models.spec import ModelSpec, ResolvedModel
from repdiff.samples.dataset import Dataset

_HEADS = {
    "classifier": ModelHead.CLASSES,
    "language": ModelHead.NEXT_TOKEN,
    "embedding": ModelHead.NONE,
}
_BATCH = {True: 32, False: 64}
_AS_EMBEDDINGS = "The vocabularies differ, so the models are compared as embeddings of each text."


def with_models(plan: DiffPlan, scratch: Path) -> DiffPlan:
    request, data, first = plan.request, plan.data, plan.data.first_inputs()
    if are_texts(first):
        # The models' outlines need no padding, and the shortest text shows them soonest.
        first = [
            min(
                data.inputs(range(min(64, data.count))) if isinstance(data, Dataset) else first,
                key=len,
            )
        ] * 3
    sides = [side for side in SIDES if side not in plan.saved]
    named = {side: resolve_model(_spec(request, side), scratch) for side in sides}
    plan.kind = plan.kind or _kind(named)
    check_kind(plan)
    _check_able(plan, named)
    same_words = None
    if plan.kind == "language":
        same_words = vocabularies_agree([model.info for model in named.values()])
        if same_words is False:
            _as_embeddings(plan, first)
    models, notes = load_models(list(named.values()), _HEADS[plan.kind], first, request.device)
    infos = [model.info for model in models]
    plan.notes += notes
    size = _BATCH[are_texts(first)]
    if isinstance(data, Dataset):
        if plan.kind == "language" and not are_texts(first):
            size = max(1, TOKENS_AT_ONCE // int(np.shape(first)[-1]))
        plan.batches = partial(data.batches, size)
    else:
        second_is_input = any(info.required_inputs > 1 for info in infos)
        plan.batches = partial(data.batches, second_is_input=second_is_input)
    if plan.kind == "language" and not output_widths_agree(infos) and not same_words:
        _as_embeddings(plan, None)
    if plan.kind == "language":
        models = _token_by_token(plan, models, are_texts(first))
    compared = map(ComparedModel, models, choose_layers(infos, request.layers))
    plan.models = dict(zip(named, compared, strict=True))
    return plan


def _spec(request: DiffRequest, side: str) -> ModelSpec:
    name = f"the {side} model ({request.title(side)})"
    return parse_model(
        request.given(side), name, image_size=request.image_size, mean=request.mean, std=request.std
    )


def _kind(named: Mapping[str, ResolvedModel]) -> str:
    """What the models say, if they agree. One that says nothing is taken to be like the other."""
    if len(kinds := {model.info.kind for model in named.values() if model.info.kind}) > 1:
        said = " and ".join(
            f"{model.info.name} is of the kind {model.info.kind}" for model in named.values()
        )
        raise InputError(f'{said}. Compare their features, with kind="embedding".')
    return min(kinds, default="")


def _check_able(plan: DiffPlan, named: Mapping[str, ResolvedModel]) -> None:
    for model in named.values():
        if plan.kind != "embedding" and model.info.kind not in (None, plan.kind):
            lacks = "no classes" if plan.kind == "classifier" else "no head for the next token"
            raise InputError(
                f'{model.info.name} has {lacks}. Compare its features, with kind="embedding".'
            )
    if plan.kind == "language" and plan.annotations.labels is not None:
        raise InputError(
            "A language model's label is each next token. Pass the texts' labels as slices=, or "
            'fit heads to them with kind="embedding".'
        )


def _as_embeddings(plan: DiffPlan, inputs: Any) -> None:
    if inputs is not None and not are_texts(inputs):
        raise InputError(
            "The models have different vocabularies, so one token id means two things. Give texts."
        )
    plan.kind = "embedding"
    plan.notes.append(_AS_EMBEDDINGS)


def _token_by_token(plan: DiffPlan, models: list[Model], texts: bool) -> list[Model]:
    """Both get the same tokens, cut to the length that both can read."""
    models, shared = predict_tokens(models, texts)
    if shared is not None:
        data, batches, tokenize = plan.data, plan.batches, shared.prepare
        plan.tokenizer = shared.tokenizer
        if isinstance(data, Dataset):
            plan.batches = lambda: batch_by_length(data.inputs(range(data.count)), tokenize)
        else:
            plan.batches = lambda: (x._replace(inputs=tokenize(x.inputs)) for x in batches())
    return models
