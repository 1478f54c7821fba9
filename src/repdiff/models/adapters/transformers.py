"""Models of text, images or sound from the transformers library."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.plan import Declaration
from repdiff.models.adapters.transformers_parts.heads import class_names, describe_head
from repdiff.models.adapters.transformers_parts.images import keeps_proportions, load_processor
from repdiff.models.adapters.transformers_parts.pretrained import (
    MODALITIES,
    SavedModel,
    check_weights,
    has_decoder,
    has_head,
    holds_head,
    is_base,
    main_input,
    read_config,
    read_model,
)
from repdiff.models.adapters.transformers_parts.saved import has_preprocessing, read_vocabulary
from repdiff.models.adapters.transformers_parts.sounds import FeatureExtractor
from repdiff.models.adapters.transformers_parts.texts import TextTokenizer, load_tokenizer
from repdiff.models.adapters.transformers_parts.towers import Embedder, find_tower, has_towers
from repdiff.models.model import Model, ModelHead, ModelInfo, Preprocessing
from repdiff.models.network import InputNeeds, wrap_network
from repdiff.models.spec import ModelSpec, ModelUse


def describe_folder(spec: ModelSpec, folder: Path) -> ModelInfo:
    config = read_config(folder, {})
    info = describe(spec, config, next(iter(config.architectures or ()), ""), folder)
    if not config.architectures and holds_head(folder, config):
        # It has a head, and does not say for which task.
        return replace(info, kind=None, head=None, classes=class_names(config))
    return info


def describe(
    spec: ModelSpec, config: Any, architecture: str, folder: Path | str | None
) -> ModelInfo:
    """Read what a config declares for the class `architecture`. `folder` may have a tokenizer."""
    info = ModelInfo(spec.title, scores="logits", read_vocabulary=partial(read_vocabulary, folder))
    return describe_head(info, config, architecture, folder)


def load_folder(
    folder: Path,
    spec: ModelSpec,
    info: ModelInfo,
    use: ModelUse,
    read: Callable[[], tuple[Any, Collection[str]]] | None = None,
) -> Model:
    """Layers are named from the base model or tower, so that a head on it changes no name.

    `read` stands in for `read_model` where another library has to load the weights.
    """
    whole, missing, unused = SavedModel(*read()) if read else read_model(folder, spec, use)
    network, root = _choose_parts(whole, use)
    check_weights(folder, whole, network, missing, spec.in_config and use.head is ModelHead.CLASSES)
    # A declared head that is not wanted is reported as such.
    if use.head is not ModelHead.NONE or info.head in (None, ModelHead.NONE):
        info = replace(info, weights_left_out=unused)
    argument = main_input(root.forward, use.modality) or main_input(network.forward, use.modality)
    if argument is None:
        raise InputError(
            f"a {type(root).__name__} takes no text, images or sound. Load it in a function of "
            "yours, and name that under `function`."
        )
    assert spec.folder is not None
    # The library promises samples × tokens × features for the result, and not for inner layers.
    layouts = {"output": "ntd"} if MODALITIES[argument] == "text" else {}
    # Only texts are ever padded for the sake of their batch, so other padding is fixed.
    if MODALITIES[argument] != "audio" and not (spec.in_config or has_preprocessing(spec.folder)):
        preprocessing = None
    elif MODALITIES[argument] == "text":
        preprocessing = _text_preprocessing(network, root, spec, info, use)
    elif MODALITIES[argument] == "image":
        prepare = load_processor(spec.folder, getattr(root, "config", whole.config))
        apart = keeps_proportions(prepare)
        preprocessing = Preprocessing(prepare, fixed_padding=True, split_by_size=apart)
    else:
        prepare = FeatureExtractor(spec.title, spec.folder, argument)
        preprocessing = Preprocessing(prepare, fixed_padding=True)
    declared = Declaration(root, whole_output=use.head is ModelHead.NONE, layouts=layouts)
    model = wrap_network(network, spec, info, use, preprocessing, declared)
    return replace(model, needs=InputNeeds(preprocessed=("text", "image")))


def _choose_parts(model: Any, use: ModelUse) -> tuple[Any, Any]:
    """Return what has to run for these inputs, and the part of it from which layers are named."""
    if use.head is not ModelHead.NONE:
        return model, model.base_model
    if has_towers(model, use.modality):
        embedder = Embedder(model, use.modality)
        return embedder, embedder.tower
    base = model if is_base(model) else model.base_model
    if has_decoder(model):
        return (encoder := base.get_encoder()), encoder
    if use.modality != "text" and main_input(base.forward, "text") == "input_ids":
        # A language model may also see or hear.
        return (tower := find_tower(base, use.modality)), tower
    return base if has_head(type(model)) else model, base


def _text_preprocessing(
    network: Any, root: Any, spec: ModelSpec, info: ModelInfo, use: ModelUse
) -> Preprocessing:
    assert spec.folder is not None
    classifies = use.head is ModelHead.CLASSES or (use.head is ModelHead.VALUES and info.has_row)
    tokens = load_tokenizer(spec, spec.folder, root.config.get_text_config(), classifies)
    if isinstance(network, Embedder) and "attention_mask" not in tokens.tokenizer.model_input_names:
        # It was trained without a mask, which then serves only for pooling.
        network.takes.discard("attention_mask")
    if network is not root and (classifies or use.head is ModelHead.NONE):
        tokens = _pad_for_head(network, tokens, classifies)
    return tokens.as_preprocessing()


def _pad_for_head(network: nn.Module, tokens: TextTokenizer, classifies: bool) -> TextTokenizer:
    """Some heads read the last position, whatever the mask says.

    Such an embedder (SigLIP) was trained on texts of full length, and such a classifier (XLNet)
    with padding on the left.
    """
    short = replace(tokens, limit=min(tokens.limit, len(tokens(["a"])["input_ids"][0]) + 4))
    device = next(network.parameters()).device

    @torch.no_grad()
    def run(tokenize: TextTokenizer) -> torch.Tensor:
        result = network(**{name: values.to(device) for name, values in tokenize(["a"]).items()})
        return next(iter(result.values())).double()

    def change_by_padding(left: bool) -> float:
        padded = run(replace(short, full=True, left=left))
        return float((padded - alone).norm() / alone.norm()) if padded.shape == alone.shape else 0

    alone = run(short)
    on_the_right = change_by_padding(left=False)
    if on_the_right < 1e-3:
        return tokens
    if not classifies:
        return replace(tokens, full=True)
    pads_left = tokens.tokenizer.padding_side == "left"
    return replace(tokens, left=pads_left and change_by_padding(left=True) < on_the_right)
