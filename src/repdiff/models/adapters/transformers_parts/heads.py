"""The head that a model of transformers has, as its class and its config declare it."""

import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from transformers.models.auto import modeling_auto

from repdiff.errors import InputError
from repdiff.models.adapters.transformers_parts.pretrained import (
    find_class,
    has_head,
    writes_text,
)
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.models.saved_config import listed_classes

_CLASSIFIERS = tuple(f"For{of}Classification" for of in ("Sequence", "Image", "Audio", "Video"))
_TAGGERS = ("ForTokenClassification", "ForAudioFrameClassification", "ForSemanticSegmentation")
_TAG_WITH_TOKENS = ("ForMaskedLM", "ForCTC")
_SENTENCE_CONFIG = "config_sentence_transformers.json"


def describe_head(
    info: ModelInfo, config: Any, architecture: str, folder: Path | str | None
) -> ModelInfo:
    """Add the kind, the head and the classes. A class that transformers lacks declares none."""
    found = find_class(config, architecture) if architecture else None
    if found and "decoder_input_ids" in inspect.signature(found.forward).parameters:
        info = replace(info, has_decoder=True)
    if _tags_with_tokens(config, architecture):
        return replace(info, kind="tagging", head=ModelHead.POSITIONS, tags_with_tokens=True)
    predicts = architecture in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()
    if predicts or writes_text(architecture):
        return replace(info, kind="language", head=ModelHead.NEXT_TOKEN)
    if any(task in architecture for task in _CLASSIFIERS):
        return describe_scores(info, config, _read_activation(config, folder))
    if any(task in architecture for task in _TAGGERS):
        return replace(
            info,
            kind="tagging",
            head=ModelHead.POSITIONS,
            classes=class_names(config),
            unscored_label=getattr(config, "semantic_loss_ignore_index", None),
        )
    if architecture and found is None:
        return replace(info, scores=None)
    if found and has_head(found):
        info = replace(info, classes=class_names(config), every_output=True)
        return replace(info, kind="regression", head=ModelHead.VALUES)
    return replace(info, kind="embedding", head=ModelHead.NONE)


def describe_scores(
    info: ModelInfo, config: Any, activation: Callable[[Any], Any] | None
) -> ModelInfo:
    """Describe a head with one row for each sample, by the loss that transformers gives it."""
    info, problem = replace(info, classes=class_names(config)), config.problem_type
    if problem == "multi_label_classification":
        return replace(info, kind="multilabel", head=ModelHead.CLASSES)
    if problem == "regression" or config.num_labels == 1:
        return replace(info, kind="regression", head=ModelHead.VALUES, activation=activation)
    each_alone = type(activation).__name__ == "Sigmoid"
    return replace(info, kind="multilabel" if each_alone else "classifier", head=ModelHead.CLASSES)


def _tags_with_tokens(config: Any, architecture: str) -> bool:
    """XLM has one class for both kinds of language model, and its config says which it is."""
    if architecture.endswith("WithLMHeadModel"):
        return not getattr(config, "causal", True)
    return architecture.endswith(_TAG_WITH_TOKENS)


def class_names(config: Any) -> list[str] | None:
    return listed_classes(config.id2label)


def _read_activation(config: Any, folder: Path | str | None) -> Callable[[Any], Any] | None:
    """Make the activation of a CrossEncoder, wherever its release of that library has saved it."""
    file = Path(folder or "", _SENTENCE_CONFIG)
    about = json.loads(file.read_bytes()) if folder and file.is_file() else {}
    name = (
        about.get("activation_fn")
        or getattr(config, "sentence_transformers", {}).get("activation_fn")
        or getattr(config, "sbert_ce_default_activation_function", None)
    )
    if name and not name.startswith("torch.nn."):
        raise InputError(
            f"its activation is {name}, and repdiff never runs a model's own code. If you trust "
            "that code, load the CrossEncoder in a function of yours, and name that."
        )
    return resolve_name(name)() if name else None
