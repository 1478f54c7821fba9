"""A torch module that the user has built. One from a library declares what that library knows.

Each library's adapter is imported only for a module of that library, since importing takes seconds.
"""

import copy
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from repdiff.extraction.modes import unwrap_model
from repdiff.extraction.plan import Declaration
from repdiff.extraction.texts import is_sentence_model
from repdiff.models.adapters import cross_encoder
from repdiff.models.adapters.transformers_parts.saved import load_saved_preprocessing
from repdiff.models.model import Model, ModelHead, ModelInfo, Preprocessing
from repdiff.models.network import InputNeeds, wrap_network
from repdiff.models.preprocessing import copy_tensors, preprocessing_from_spec
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    module: Any = unwrap_model(spec.source)
    info = ModelInfo(spec.title)
    if is_sentence_model(module):
        info = replace(info, kind="embedding", head=ModelHead.NONE)
        info = replace(info, read_vocabulary=lambda: module.tokenizer.get_vocab())
    elif cross_encoder.is_cross_encoder(module):
        info = cross_encoder.describe(spec, module)
    elif _is_from_transformers(module):
        from repdiff.models.adapters.transformers import describe

        info = describe(spec, module.config, type(module).__name__, module.name_or_path or None)
    elif hasattr(module, "pretrained_cfg") and hasattr(module, "num_classes"):
        from repdiff.models.adapters.timm import describe as describe_timm

        info = describe_timm(spec, module.num_classes, module.pretrained_cfg.get("label_names"))
    return ResolvedModel(replace(spec, source=module), info)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    module, declared = spec.source, Declaration()
    if cross_encoder.is_cross_encoder(module):
        return cross_encoder.load(module, spec, info, use)
    config = getattr(module, "config", None)
    own = _own_preprocessing(spec, info, use)
    if use.head is ModelHead.NONE and getattr(config, "is_encoder_decoder", False):
        spec = replace(spec, source=module.get_encoder())
    if is_sentence_model(module):
        declared = Declaration(getattr(module, "transformers_model", None), whole_output=True)
    needs = InputNeeds(borrows_pooling=not is_sentence_model(module))
    if _is_from_transformers(module):
        needs = replace(needs, preprocessed=("text",))
        if module is spec.source and _lacks_padding_token(module):
            from repdiff.models.adapters.transformers_parts.texts import pad_for_classifier

            spec = replace(spec, source=(twin := _with_own_config(module)))
            needs = replace(needs, fit=partial(pad_for_classifier, twin.config.get_text_config()))
    model = wrap_network(spec.source, spec, info, use, own, declared)
    return replace(model, needs=needs)


def _lacks_padding_token(module: Any) -> bool:
    """A decoder that classifies takes no batch of several texts without one."""
    classifies = type(module).__name__.endswith("ForSequenceClassification")
    return classifies and getattr(module.config.get_text_config(), "pad_token_id", None) is None


def _with_own_config(module: Any) -> Any:
    """Make a module with the same weights, for which no token pads until a tokenizer says so."""
    twin = copy.copy(module)
    twin.config = copy.deepcopy(module.config)
    twin.config.get_text_config().pad_token_id = -1
    return twin


def _own_preprocessing(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Preprocessing | None:
    module, images = spec.source, use.raw and use.modality == "image"
    if is_sentence_model(module):
        return Preprocessing(copy_tensors, sentence_model=module)
    # The wrapper that transformers has for timm's models keeps their transform in its config.
    described = module.config if _is_from_transformers(module) else module
    if images and hasattr(described, "pretrained_cfg"):
        from repdiff.models.adapters.timm import published_preprocessing

        return published_preprocessing(described, spec)
    if images and spec.mean:
        return preprocessing_from_spec(spec)
    if not (use.raw and _is_from_transformers(module)):
        return None
    folder, argument = module.name_or_path or None, module.main_input_name
    return load_saved_preprocessing(folder, module.config, spec, info, use, argument)


def _is_from_transformers(module: Any) -> bool:
    library = sys.modules.get("transformers")
    return library is not None and isinstance(module, library.PreTrainedModel)
