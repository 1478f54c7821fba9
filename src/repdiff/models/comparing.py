"""Loading any number of models so that they read the same data, and can be compared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from repdiff.extraction.names import OUTPUT, PENULTIMATE
from repdiff.extraction.parts import first_tensor
from repdiff.models.borrowing import share_preprocessing
from repdiff.models.language import MOST_TOKENS
from repdiff.models.loading import load_model, refuse_shared_weights
from repdiff.models.modalities import modality_of
from repdiff.models.model import Model, ModelHead
from repdiff.models.network import NetworkModel
from repdiff.models.spec import ModelUse, ResolvedModel


def load_models(
    models: Sequence[ResolvedModel], head: ModelHead, inputs: Any, device: str | None = None
) -> tuple[list[Model], list[tuple[str, str]]]:
    """Load models for batches like `inputs`, and run a few samples to complete each one's `info`.

    With `CLASSES`, a block's `outputs` are the rows of the model's final layer. With `NEXT_TOKEN`,
    blocks have no `outputs` until `language.predict_tokens` has been applied, so that the models
    can still be compared by their features if their outputs turn out not to match.

    Returns:
        The models, and the names of each that has borrowed a preprocessing and of its lender.
    """
    refuse_shared_weights([model.spec for model in models])
    use = _use_for(head, inputs, device)
    if head is ModelHead.NEXT_TOKEN:
        models = [replace(x, spec=replace(x.spec, max_tokens=MOST_TOKENS)) for x in models]
    loaded = [_with_head(load_model(model, use), head) for model in models]
    loaded, borrowings = share_preprocessing(loaded, [model.spec for model in models], use)
    return [_with_outline(model, head, inputs) for model in loaded], borrowings


def _use_for(head: ModelHead, inputs: Any, device: str | None) -> ModelUse:
    """Texts, images and NumPy's waveforms are raw. Tensors and real pixels are preprocessed."""
    if (modality := modality_of(inputs)) != "audio":
        return ModelUse(head, modality, True, device)
    is_array = isinstance(inputs, np.ndarray)
    main = inputs if is_array else first_tensor(inputs)
    are_pixels = main is not None and main.ndim == 4
    if is_array and inputs.dtype.kind == "f":
        return ModelUse(head, "audio", not are_pixels, device)
    return ModelUse(head, "image" if are_pixels else "text", False, device)


def _with_head(model: Model, head: ModelHead) -> Model:
    if head is ModelHead.NONE or not isinstance(model, NetworkModel):
        return model
    # The head is compared too, so layers are named as they are in the whole model.
    return replace(model, declared=replace(model.declared, root=None), scores=None)


def _with_outline(model: Model, head: ModelHead, inputs: Any) -> Model:
    """Any other kind of model declares its layers itself."""
    if not isinstance(model, NetworkModel):
        return model
    # A transformer's pooler stands beside its embedding, and is often not saved.
    outline = model.outline(inputs, leave_out="pooler" if head is ModelHead.NONE else None)
    final = _final_layer(model, head)
    return replace(model, scores_layer=final if head is ModelHead.CLASSES else None).with_info(
        outline=outline,
        output_shape=outline.shape,
        final_layer=final,
        default_layers=[str(outline.ran[block]) for block in outline.blocks_before(final)],
    )


def _final_layer(model: NetworkModel, head: ModelHead) -> str:
    """The layer with the model's class scores, or else its embedding."""
    network: Any = model.caller.network
    has_layers = isinstance(network, nn.Module)
    if head is ModelHead.CLASSES or model.declared.root is not None or not has_layers:
        return OUTPUT
    classifies = model.info.head is ModelHead.CLASSES
    base = getattr(network, "base_model_prefix", "")
    if not classifies and base and hasattr(network, base):
        return base
    return PENULTIMATE if classifies or head is ModelHead.NEXT_TOKEN else OUTPUT
