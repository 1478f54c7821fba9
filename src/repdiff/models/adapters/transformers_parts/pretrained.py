"""The model in a folder from `save_pretrained`, and the part of it that reads some inputs."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from torch import nn
from transformers.models.auto import modeling_auto
from transformers.quantizers import AutoHfQuantizer
from transformers.utils import find_labels

from repdiff.errors import InputError, suggest, warn
from repdiff.models import hub
from repdiff.models.checkpoints import read_state
from repdiff.models.model import ModelHead
from repdiff.models.spec import ModelSpec, ModelUse

# The arguments under which transformers takes each modality.
MODALITIES = {
    "input_ids": "text",
    "pixel_values": "image",
    "input_features": "audio",
    "input_values": "audio",
}
_CLASSIFIERS = {"text": "Sequence", "image": "Image", "audio": "Audio"}
_POOLER = "pooler."


class SavedModel(NamedTuple):
    """A model, the weights that its folder lacks, and those in the folder that it does not have."""

    model: Any
    missing: Collection[str]
    unused: Sequence[str] = ()


def loading_options(spec: ModelSpec) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return {"dtype": "auto" if spec.dtype == "own" else torch.float32}


def read_config(folder: Path, changes: Mapping[str, Any]) -> Any:
    if not (folder / "config.json").is_file():
        raise InputError(f"{folder} has no config.json. Give a folder from save_pretrained.")
    saved, _ = transformers.PreTrainedConfig.get_config_dict(folder)
    if "auto_map" in saved and saved.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{folder} needs code of its own, which repdiff never runs. If you trust that code, "
            "load the model in a function of yours, and name that under `function`."
        )
    if any(role.startswith("AutoModel") for role in saved.get("auto_map", ())):
        warn(
            f"{folder} names code of its own, and runs with that of transformers instead. If the "
            "two differ, load the model in a function of yours, and name that under `function`."
        )
    # transformers would go on, and take the quantised numbers for weights.
    if (how := saved.get("quantization_config")) and not AutoHfQuantizer.supports_quant_method(how):
        raise InputError(
            f"{folder} is quantised by {how.get('quant_method')}, which transformers does not "
            "know. Upgrade transformers, or load the model under `function`."
        )
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for name, value in changes.items():
        if not hasattr(config, name):
            raise InputError(f"its config has no {name!r}. {suggest(name, config.to_dict())}")
        setattr(config, name, value)
    return config


def read_model(folder: Path, spec: ModelSpec, use: ModelUse) -> SavedModel:
    """Load the model with the head that is wanted."""
    options, config = loading_options(spec), read_config(folder, spec.arguments)

    def read(kind: Any) -> SavedModel:
        model, report = kind.from_pretrained(
            folder, config=config, output_loading_info=True, **options
        )
        return SavedModel(model, report["missing_keys"], list_unused(report))

    architecture, usual = next(iter(config.architectures or ()), ""), _auto_class(config)
    saved = _saved_class(config, architecture)
    if use.head is ModelHead.NEXT_TOKEN:
        config.use_cache = config.get_text_config().use_cache = False
        if saved and writes_text(architecture):
            return read(saved)
        name = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
        return read(getattr(transformers, f"AutoModelFor{name}"))
    if use.head is ModelHead.CLASSES and not architecture.endswith("ForVideoClassification"):
        return read(_classifier(config, use.modality))
    if use.head is not ModelHead.NONE:
        if saved is None:
            raise InputError(
                f"transformers has no class {architecture!r} for its head. Load the model in a "
                "function of yours, and name that."
            )
        return read(saved)
    # The class that was saved may be half a model, or add a projection.
    if saved and not (usual and has_head(saved)):
        return read(saved)
    found = read(transformers.AutoModel)
    # Some heads sit on another body than the usual one, or leave fixed tables out of the file.
    if saved and not all(name.startswith(_POOLER) for name in found.missing):
        return read(saved)
    return found


def list_unused(report: Mapping[str, Any]) -> list[str]:
    """List the weights for which `from_pretrained` had no place. A count of batches is none."""
    return sorted(x for x in report["unexpected_keys"] if not x.endswith("num_batches_tracked"))


def holds_head(folder: Path, config: Any) -> bool:
    """A class with a head saves the weights of its body under a prefix, and the head's without."""
    prefix = getattr(_auto_class(config), "base_model_prefix", "")
    names = [name for file in hub.list_weights(folder) for name in read_state(file)]
    return len({name.startswith(f"{prefix}.") for name in names}) == 2


def check_weights(
    folder: Path, model: Any, used: nn.Module, missing: Collection[str], has_classes: bool = False
) -> None:
    """No weight that the folder lacks may reach the features with its random value.

    `has_classes` says that an entry of `models` has asked for the head.
    """
    within, lacking = set(used.modules()), []
    for name in sorted(missing):
        path, _, own = name.rpartition(".")
        owner = model.get_submodule(path)
        if owner not in within or name.startswith(_POOLER):
            continue
        if isinstance(owner, transformers.PreTrainedModel):
            # A loose one is often for training alone. If it is used, the store refuses its NaN.
            getattr(owner, own).data.fill_(torch.nan)
        else:
            lacking.append(name)
    # Language models are often saved without the pooler, which nothing else depends on.
    if any(name.startswith(_POOLER) for name in missing):
        model.pooler = None
    if lacking:
        remedy = "Remove classes, as it has no such head." if has_classes else "Save it again."
        raise InputError(
            f"{folder} lacks {len(lacking)} of the model's weights, such as {lacking[0]}, which "
            f"would be random. {remedy}"
        )


def main_input(function: Callable[..., Any], modality: str) -> str | None:
    """Name the argument that takes this modality, or else the first that takes any."""
    names = [name for name in inspect.signature(function).parameters if name in MODALITIES]
    return min(names, key=lambda name: MODALITIES[name] != modality, default=None)


def has_decoder(model: Any) -> bool:
    """Check for a decoder with an input of its own, even if the model was saved without it."""
    whole = _auto_class(model.config) or type(model)
    return any(n.startswith("decoder_input_") for n in inspect.signature(whole.forward).parameters)


def has_head(kind: type) -> bool:
    """transformers names such a class for its task, or lets it take labels."""
    return bool(re.search("For[A-Z]", kind.__name__) or find_labels(kind))


def find_class(config: Any, architecture: str) -> Any:
    """It is looked for beside the usual one, since transformers does not export bare encoders."""
    usual = _auto_class(config)
    beside = getattr(inspect.getmodule(usual), architecture, None) if usual else None
    return beside or getattr(transformers, architecture, None)


def writes_text(architecture: str) -> bool:
    """Check for a decoder of text that has an encoder, or that also takes images or sound."""
    tables = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "IMAGE_TEXT_TO_TEXT", "MULTIMODAL_LM")
    known = (getattr(modeling_auto, f"MODEL_FOR_{x}_MAPPING_NAMES", {}).values() for x in tables)
    return any(architecture in names for names in known)


def count_positions(config: Any) -> int | None:
    """Count the tokens that a model has positions for. RoBERTa's start after its padding token."""
    positions = getattr(config, "max_position_embeddings", None)
    if not positions or (usual := _auto_class(config)) is None:
        return positions
    parts = [x for name, x in vars(inspect.getmodule(usual)).items() if name.endswith("Embeddings")]
    offset = any(hasattr(part, "create_position_ids_from_inputs_embeds") for part in parts)
    return positions - (config.pad_token_id or 0) - 1 if offset else positions


def is_base(model: Any) -> bool:
    return type(model) is _auto_class(model.config)


def _classifier(config: Any, modality: str) -> Any:
    for task in dict.fromkeys([_CLASSIFIERS[modality], *_CLASSIFIERS.values()]):
        known = getattr(transformers, f"MODEL_FOR_{task.upper()}_CLASSIFICATION_MAPPING")
        if type(config) in known:
            return getattr(transformers, f"AutoModelFor{task}Classification")
    raise InputError(f"transformers has no classifier for {config.model_type}. Remove classes.")


def _saved_class(config: Any, architecture: str) -> Any:
    found = find_class(config, architecture)
    return found if isinstance(config, getattr(found, "config_class", None) or ()) else None


def _auto_class(config: Any) -> Any:
    found = transformers.MODEL_MAPPING.get(type(config), None)
    return found[0] if isinstance(found, tuple | list) else found
