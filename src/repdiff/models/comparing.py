"""Loading any number of models so that they read the same data, and can be compared."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.names import OUTPUT, PENULTIMATE
from repdiff.extraction.parts import first_tensor
from repdiff.models.batch_parts import share_parts
from repdiff.models.borrowing import name_placeholders, share_activation, share_preprocessing
from repdiff.models.choosing_outputs import choose_outputs
from repdiff.models.loading import load_model, refuse_shared_weights
from repdiff.models.modalities import modality_of
from repdiff.models.model import Model, ModelHead
from repdiff.models.network import NetworkModel
from repdiff.models.spec import ModelUse, ResolvedModel
from repdiff.samples.batch import Batch

# A head with more outputs, as over a vocabulary, is too wide to be kept for each sample.
_WIDEST_HEAD = 4096

# It changes loaded models before they are tried, and the inputs to the form that they then take.
Adapt = Callable[[Sequence[Model], Any], tuple[list[Model], Any]]


def load_models(
    models: Sequence[ResolvedModel],
    head: ModelHead,
    inputs: Any,
    device: str | None = None,
    adapt: Adapt | None = None,
) -> tuple[list[Model], list[tuple[str, str]]]:
    """Load models for batches like `inputs`, and run a few samples to complete each one's `info`.

    With `CLASSES`, a block's `outputs` are the rows of the model's final layer, and with
    `POSITIONS` or `VALUES` a `SampleOutput` for each sample. With `NEXT_TOKEN`, they are the
    work of `adapt`.

    Returns:
        The models, and the names of each that has borrowed a preprocessing and of its lender.
    """
    refuse_shared_weights([model.spec for model in models])
    use = use_for(head, inputs, device)
    loaded = [_with_head(load_model(model, use), head) for model in models]
    if use.raw:
        _refuse_multiple_choice(loaded)
    loaded, borrowings = share_preprocessing(loaded, [model.spec for model in models], use)
    loaded = name_placeholders(loaded)
    if head is ModelHead.VALUES:
        loaded = share_activation(loaded)
    if not use.raw:
        loaded = share_parts(loaded, inputs)
    if adapt is not None:
        loaded, inputs = adapt(loaded, inputs)
    loaded = choose_outputs(loaded, head, inputs, models[0].spec.output)
    return [_with_outline(model, head, inputs) for model in loaded], borrowings


def use_for(head: ModelHead, inputs: Any, device: str | None) -> ModelUse:
    """Texts, images and NumPy's waveforms are raw. Tensors and real pixels are preprocessed."""
    if (modality := modality_of(inputs)) != "audio":
        return ModelUse(head, modality, True, device)
    is_array = isinstance(inputs, np.ndarray)
    main = inputs if is_array else first_tensor(inputs)
    are_pixels = main is not None and main.ndim == 4
    if is_array and inputs.dtype.kind == "f":
        return ModelUse(head, "audio", not are_pixels, device)
    return ModelUse(head, "image" if are_pixels else "text", False, device)


def _refuse_multiple_choice(models: Sequence[Model]) -> None:
    for model in (model for model in models if isinstance(model, NetworkModel)):
        if type(model.caller.network).__name__.endswith("ForMultipleChoice"):
            raise InputError(
                f"{model.info.name} chooses among several texts for each sample, and the data have "
                "one text or pair. Save each model's logits, with a column for each choice, and "
                'compare those, with kind="classifier".'
            )


def _with_head(model: Model, head: ModelHead) -> Model:
    if head is ModelHead.NONE or not isinstance(model, NetworkModel):
        return model
    # The head is compared too, so layers are named as they are in the whole model.
    root = model.declared.root if model.declared.whole_output else None
    return replace(model, declared=replace(model.declared, root=root), scores=None)


def _with_outline(model: Model, head: ModelHead, inputs: Any) -> Model:
    """Any other kind of model declares its layers itself."""
    if not isinstance(model, NetworkModel):
        return model
    # A transformer's pooler stands beside its embedding, and is often not saved.
    outline = model.outline(inputs, leave_out="pooler" if head is ModelHead.NONE else None)
    final, shape = _final_layer(model, head, outline.ran), outline.shape
    blocks = outline.blocks_before(final)
    if head is ModelHead.POSITIONS:
        shape = _count_tags(model, inputs)
    if model.scores is not None and shape and shape[-1] > _WIDEST_HEAD:
        blocks = [block for block in blocks if block not in outline.heads]
    return replace(model, scores_layer=final if head is ModelHead.CLASSES else None).with_info(
        outline=outline,
        output_shape=shape,
        final_layer=final,
        default_layers=[str(outline.ran[block]) for block in blocks],
    )


def _count_tags(model: NetworkModel, inputs: Any) -> tuple[int, ...]:
    """Only a pass shows which axis of a tagger's result has the classes."""
    if (main := first_tensor(inputs)) is None:
        main = inputs["input_ids"] if isinstance(inputs, dict) and "input_ids" in inputs else inputs
    rows = np.arange(len(main))
    outputs = model.forward(Batch(inputs, rows), [OUTPUT]).outputs
    assert outputs is not None
    return outputs[0].only.shape[-1:]


def _final_layer(model: NetworkModel, head: ModelHead, ran: Collection[str]) -> str:
    """The layer with the model's class scores, or else its embedding."""
    network: Any = model.caller.network
    has_layers = isinstance(network, nn.Module)
    has_scores = head not in (ModelHead.NONE, ModelHead.NEXT_TOKEN)
    if has_scores or model.declared.root is not None or not has_layers:
        return OUTPUT
    base = getattr(network, "base_model_prefix", "")
    # Some heads, such as OPT's, call a part of their base model and not that itself.
    has_head = head is ModelHead.NEXT_TOKEN or model.info.head not in (None, ModelHead.NONE)
    if has_head and base in ran:
        return base
    classifies = model.info.head is ModelHead.CLASSES
    return PENULTIMATE if classifies or head is ModelHead.NEXT_TOKEN else OUTPUT
