"""Add the models to a plan: settle their kind, load them, and try them on a few samples."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.diff.language import MOST_TOKENS, TOKENS_AT_ONCE, in_batches
from repdiff.comparison.diff.models import Model, outlined, with_layers
from repdiff.comparison.diff.plan import SIDES, DiffPlan, DiffRequest, check_kind
from repdiff.errors import InputError
from repdiff.extraction.scores import token_scores
from repdiff.extraction.texts import are_texts
from repdiff.models.preprocessing import load_pair, vocabulary_of
from repdiff.models.resolve import ResolvedModel, Titled, named_model
from repdiff.models.spec import ModelSpec
from repdiff.samples.dataset import Dataset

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
    named = {}
    for side in (side for side in SIDES if side not in plan.saved):
        (folder := scratch / side).mkdir()
        named[side] = named_model(request.given(side), _spec(request, side), folder)
    plan.kind = plan.kind or _kind(named)
    check_kind(plan)
    _check_able(plan, named)
    same_words = None
    if plan.kind == "language":
        old, new = map(vocabulary_of, named.values())
        same_words = None if old is None or new is None else old == new
        if same_words is False:
            _as_embeddings(plan, first)
    if plan.kind == "language":
        named = {
            k: replace(x, spec=replace(x.spec, max_tokens=MOST_TOKENS)) for k, x in named.items()
        }
    encoders, notes = load_pair(list(named.values()), plan.kind, first, request.device)
    plan.notes += notes
    second_is_input = any(len(each.feeder.needed) > 1 for each in encoders if each.feeder)
    models = list(map(partial(outlined, kind=plan.kind, inputs=first), named.values(), encoders))
    size = _BATCH[are_texts(first)]
    if isinstance(data, Dataset):
        if plan.kind == "language" and not are_texts(first):
            size = max(1, TOKENS_AT_ONCE // int(np.shape(first)[-1]))
        plan.batches = partial(data.batches, size)
    else:
        plan.batches = partial(data.batches, second_is_input=second_is_input)
    widths = {(model.outline.shape or (0,))[-1] for model in models}
    if plan.kind == "language" and len(widths) > 1 and not same_words:
        _as_embeddings(plan, None)
    if plan.kind == "language":
        models = _token_by_token(plan, models, are_texts(first))
    layers = [request.layers] if isinstance(request.layers, str) else request.layers
    plan.models = dict(zip(named, with_layers(models, layers), strict=True))
    return plan


def _spec(request: DiffRequest, side: str) -> ModelSpec:
    given: dict[str, Any] = {
        "image_size": request.image_size,
        "mean": request.mean,
        "std": request.std,
    }
    size, mean, std = (x if x is None else np.ravel(x).tolist() for x in given.values())
    if len(mean or ()) != len(std or ()) or len(mean or "1") not in (1, 3) or min(std or [1]) <= 0:
        raise InputError("Give mean= and std= together, each with 1 number or 3, and std= above 0.")
    if size and (len(size) > 2 or not all(isinstance(n, int) and 0 < n <= 4096 for n in size)):
        raise InputError("image_size= must be a side, or a height and a width, from 1 to 4096.")
    name = f"the {side} model ({request.title(side)})"
    return Titled(name, dtype="own", image_size=size and (size * 2)[:2], mean=mean, std=std)


def _kind(named: Mapping[str, ResolvedModel]) -> str:
    """What the models say, if they agree. One that says nothing is taken to be like the other."""
    if len(kinds := {model.kind for model in named.values() if model.kind}) > 1:
        said = " and ".join(
            f"{model.spec.name} is of the kind {model.kind}" for model in named.values()
        )
        raise InputError(f'{said}. Compare their features, with kind="embedding".')
    return min(kinds, default="")


def _check_able(plan: DiffPlan, named: Mapping[str, ResolvedModel]) -> None:
    for model in named.values():
        if plan.kind != "embedding" and model.kind not in (None, plan.kind):
            lacks = "no classes" if plan.kind == "classifier" else "no head for the next token"
            raise InputError(
                f'{model.spec.name} has {lacks}. Compare its features, with kind="embedding".'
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
    changes: dict[str, Any] = {"scores": token_scores}
    if texts:
        ways = [m.encoder.prepare for m in models if hasattr(m.encoder.prepare, "tokenizer")]
        if not ways:
            raise InputError("Neither model has a tokenizer. Give token ids as the data.")
        tokens: Any = min(ways, key=lambda way: way.limit)  # type: ignore[attr-defined]
        plan.tokenizer, batches = tokens.tokenizer, plan.batches
        changes["prepare"] = dict
        if isinstance(plan.data, Dataset):
            plan.batches = partial(in_batches, plan.data, tokens)
        else:
            plan.batches = lambda: (each._replace(inputs=tokens(each.inputs)) for each in batches())
    return [replace(model, encoder=replace(model.encoder, **changes)) for model in models]
