"""Preprocessing for models that have none of their own."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from torch import Tensor, nn

from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.modes import input_type
from repdiff.extraction.parts import first_tensor, map_parts, parts_of
from repdiff.extraction.texts import EMBEDDING, sentence_inputs
from repdiff.models.images import Pixels, pillow_images
from repdiff.models.modalities import Inputs, are_images
from repdiff.models.model import Model, ModelInfo, Preprocessing
from repdiff.models.network import NetworkModel
from repdiff.models.spec import ModelSpec, ModelUse


def preprocessing_from_spec(spec: ModelSpec) -> Preprocessing:
    """Apply the user's `preprocess`, or else `image_size`, `mean` and `std`, and nothing more."""
    return Preprocessing(partial(_prepare_by_spec, spec))


def copy_tensors(inputs: Any) -> Any:
    """Copy a batch, since a model may change its input in place before others read it."""
    return map_parts(inputs, lambda _, part: part.clone() if isinstance(part, Tensor) else part)


def share_preprocessing(
    models: Sequence[Model], specs: Sequence[ModelSpec], use: ModelUse
) -> tuple[list[Model], list[tuple[str, str]]]:
    """Give every network a preprocessing, and name each that borrows one with its lender.

    One without its own borrows that of the first model that can lend. Failing that, it uses what
    was saved beside it, or else gets pixels from 0 to 1, and other inputs as they are.
    """
    ready, borrowings = list(models), []
    for at, (model, spec) in enumerate(zip(models, specs, strict=True)):
        if not isinstance(model, NetworkModel):
            continue
        own = model.info.preprocessing
        if not use.raw or (own is None and use.modality == "audio"):
            fixed = own is not None and own.fixed_padding
            ready[at] = model.with_info(
                preprocessing=Preprocessing(copy_tensors, fixed_padding=fixed)
            )
        elif own is not None:
            continue
        elif lender := _find_lender(model.info, [other.info for other in models], use):
            borrowings.append((model.info.name, lender.name))
            ready[at] = _borrow(model, lender)
        else:
            with model.errors():
                saved = model.saved_preprocessing()
            images = use.modality == "image"
            plain = preprocessing_from_spec(spec) if images else Preprocessing(copy_tensors)
            ready[at] = model.with_info(preprocessing=saved or plain)
    return ready, borrowings


def _prepare_by_spec(spec: ModelSpec, inputs: Inputs) -> Any:
    images = are_images(inputs)
    if spec.preprocess is not None:
        return resolve_name(spec.preprocess)(pillow_images(inputs, None) if images else inputs)
    if images or spec.image_size or spec.mean:
        channels = len(spec.mean) if spec.mean else None
        return Pixels(spec.image_size, spec.mean, spec.std, channels)(inputs)
    return inputs if isinstance(inputs, np.ndarray) else list(inputs)


def _find_lender(model: ModelInfo, others: Sequence[ModelInfo], use: ModelUse) -> ModelInfo | None:
    """A model with a tokenizer borrows none in which its ids would mean other words."""
    lenders = [other for other in others if other.preprocessing is not None]
    own = model.read_vocabulary() if lenders and use.modality == "text" else None
    return next((x for x in lenders if own is None or own == x.read_vocabulary()), None)


def _borrow(model: NetworkModel, lender: ModelInfo) -> NetworkModel:
    lent = lender.preprocessing
    assert lent is not None
    if (sentences := lent.sentence_model) is None:
        return model.with_info(preprocessing=lent)
    network = model.caller.network
    pooled = replace(
        model,
        caller=BatchCaller(_SentencePooling(network, sentences), model.caller.device),
        declared=replace(model.declared, root=network, whole_output=True),
    )
    return pooled.with_info(
        preprocessing=Preprocessing(lambda x: sentence_inputs(sentences, lent.prepare(x))),
        required_inputs=1,
    )


class _SentencePooling(nn.Module):
    """A transformer, followed by the pooling and projection of a SentenceTransformer."""

    def __init__(self, transformer: Any, lender: Any) -> None:
        super().__init__()
        self.transformer = transformer
        # A copy, since the two models may run on different devices.
        self.pooling = deepcopy(nn.ModuleList([*lender][1:]))
        self.width = lender.truncate_dim

    def forward(self, batch: dict[str, Any]) -> Tensor:
        caller = BatchCaller(self.transformer, batch["input_ids"].device)
        result = replace(caller, dtype=input_type(caller.module)).make_call(batch).run()
        states = first_tensor(parts_of(result).get(EMBEDDING, result))
        if states is None or states.ndim < 3:
            return result if states is None else states
        features = batch | {"token_embeddings": states.to(batch["input_ids"].device)}
        for module in self.pooling:
            features = module(features)
        return features[EMBEDDING][..., : self.width]
