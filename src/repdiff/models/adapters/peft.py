"""Adapters of the PEFT library, such as LoRA: a live `PeftModel`, or the folder that one saved.

PEFT puts its layers into the base model. So that model is what runs, and its layers keep the names
that they have without the adapter. Adapters that add tokens instead are in `peft_prompts`.
"""

import json
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor

from repdiff.errors import InputError
from repdiff.models import hub
from repdiff.models.adapters import module
from repdiff.models.adapters.peft_prompts import with_virtual_tokens
from repdiff.models.adapters.transformers_parts.saved import has_preprocessing
from repdiff.models.checkpoints import read_state
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import require_extra

_CONFIG = "adapter_config.json"
# For each `task_type`, the table in which transformers names the class of each architecture.
_CLASS_NAMES = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "SEQ_2_SEQ_LM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES",
    "FEATURE_EXTRACTION": "MODEL_MAPPING_NAMES",
}
_PREFIX = "base_model.model."
_WRAPPED = re.compile(r"\.(modules_to_save|original_module)\.")
_HEAD = re.compile(r"(classifier|classification_head|score|qa_outputs)(\.out_proj)?\.weight")


def holds_adapter(folder: Path) -> bool:
    return (folder / _CONFIG).is_file()


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """The spec of a folder then has the base model as its `folder`, and the adapter as `file`."""
    if spec.folder is None:
        for name in spec.source.active_adapters:
            _check_method(spec.source.peft_config[name])
        found = module.resolve(replace(spec, source=base_model_of(spec.source)), scratch)
        return replace(found, spec=replace(spec, adapter="peft"))
    spec = replace(spec, adapter="peft", file=spec.folder, folder=find_base(spec.folder, scratch))
    return ResolvedModel(spec, _describe(_with_adapted_config(spec)))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    from repdiff.models.adapters import transformers

    if spec.folder is None:
        model = module.load(replace(spec, source=base_model_of(spec.source)), info, use)
        return _with_any_virtual_tokens(model, spec.source, use)
    assert spec.file is not None
    adapter, base, spec = spec.file, spec.folder, _with_adapted_config(spec)
    # The adapter names its layers within the whole model, whichever part of that is wanted.
    whole = (
        replace(use, head=_describe(spec).head or use.head) if use.head is ModelHead.NONE else use
    )
    spec = replace(spec, folder=_preprocessing_folder(spec))
    wrapper, missing = _read_adapted(base, adapter, spec, whole)
    adapted = base_model_of(wrapper), missing
    model = transformers.load_folder(adapter, spec, info, use, lambda: adapted)
    return _with_any_virtual_tokens(model, wrapper, use)


def base_model_of(wrapper: Any) -> Any:
    """Take the model out of a `PeftModel`, with any layers that the adapter has put into it."""
    return wrapper.base_model if _adds_tokens(wrapper) else wrapper.base_model.model


def changes_base_model(wrapper: Any) -> bool:
    return not _adds_tokens(wrapper) or bool(wrapper.modules_to_save)


def find_base(adapter: Path, scratch: Path | None) -> Path:
    """Find the model beside the adapter, or else the one that it names, as transformers does.

    A model of the hub is fetched into `scratch`. The workflow has none, and its keys would not
    cover a model elsewhere.
    """
    require_extra(adapter, "peft", "peft")
    if hub.holds_weights(adapter):
        return adapter
    if scratch is None:
        raise InputError(
            f"{adapter} holds a PEFT adapter without its base model. Save the base model into that "
            "folder, or give the base model's folder as `huggingface` and this one as a checkpoint."
        )
    about = _read_about(adapter)
    name = about.get("base_model_name_or_path") or ""
    if name and (folder := Path(name).expanduser()).is_dir():
        return folder
    if not hub.is_repository_name(name):
        raise InputError(
            f"the base model of this PEFT adapter is {name!r}, and there is no such folder. Set "
            f"base_model_name_or_path in {adapter / _CONFIG}, or save the base model beside it."
        )
    hub.fetch(name, about.get("revision"), folder := scratch / "base-model", at_once=True)
    return folder


def _adds_tokens(wrapper: Any) -> bool:
    return any(config.is_prompt_learning for config in wrapper.peft_config.values())


def _with_any_virtual_tokens(model: Any, wrapper: Any, use: ModelUse) -> Model:
    return with_virtual_tokens(model, wrapper, use) if _adds_tokens(wrapper) else model


def _read_about(adapter: Path) -> dict[str, Any]:
    return json.loads((adapter / _CONFIG).read_bytes())


def _read_weights(adapter: Path) -> dict[str, Tensor]:
    """Read the adapter's tensors, under the names that they have within the base model."""
    files = [adapter / name for name in hub.ADAPTER_WEIGHTS if (adapter / name).is_file()]
    if not files:
        raise InputError(f"{adapter} has {_CONFIG} and no {hub.ADAPTER_WEIGHTS[0]}. Save it again.")
    return {name.removeprefix(_PREFIX): x for name, x in read_state(files[0]).items()}


def _preprocessing_folder(spec: ModelSpec) -> Path:
    assert spec.file is not None
    assert spec.folder is not None
    return spec.file if has_preprocessing(spec.file) else spec.folder


def _describe(spec: ModelSpec) -> ModelInfo:
    from repdiff.models.adapters.transformers import describe
    from repdiff.models.adapters.transformers_parts.pretrained import read_config

    assert spec.folder is not None
    config = read_config(spec.folder, spec.arguments)
    return describe(spec, config, config.architectures[0], _preprocessing_folder(spec))


def _with_adapted_config(spec: ModelSpec) -> ModelSpec:
    """Change the base model's config to the task and the classes that the adapter was made for."""
    from transformers.models.auto import modeling_auto

    from repdiff.models.adapters.transformers_parts.pretrained import read_config

    assert spec.file is not None
    assert spec.folder is not None
    adapter, about = spec.file, _read_about(spec.file)
    config = read_config(adapter if (adapter / "config.json").is_file() else spec.folder, {})
    classes = getattr(modeling_auto, _CLASS_NAMES.get(about.get("task_type") or "", ""), {})
    architecture = (
        classes.get(config.model_type)
        or (about.get("auto_mapping") or {}).get("base_model_class")
        or next(iter(config.architectures or ()), "")
    )
    changes = {"architectures": [architecture], "id2label": config.id2label}
    if problem := getattr(config, "problem_type", None):
        changes["problem_type"] = problem
    for name, weight in _read_weights(adapter).items():
        if _HEAD.fullmatch(name) and len(weight) != config.num_labels:
            changes["id2label"] = {at: f"LABEL_{at}" for at in range(len(weight))}
    return replace(spec, arguments=changes | spec.arguments)


def _read_adapted(
    base: Path, adapter: Path, spec: ModelSpec, use: ModelUse
) -> tuple[Any, Collection[str]]:
    """Load the `PeftModel`, and list the weights that neither the base nor the adapter has."""
    import peft

    from repdiff.models.adapters.transformers_parts.pretrained import read_model

    config, weights = peft.PeftConfig.from_pretrained(str(adapter)), _read_weights(adapter)
    _check_method(config)
    with _without_adapter(base) as folder:
        model, missing, _ = read_model(folder, spec, use)
    _resize_embeddings(model, weights)
    config.inference_mode, config.base_model_name_or_path = True, model.name_or_path
    if not (config.is_prompt_learning or any(map(_HEAD.fullmatch, weights))):
        # For some tasks PEFT insists on a head in the adapter. The base model has this one's.
        config.task_type = None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*adapter keys")
        wrapper = peft.get_peft_model(model, config)
        report = wrapper.load_adapter(str(adapter), "default", torch_device="cpu")
    # PEFT saves resized embeddings a second time, under the names of its wrapper's parts.
    unknown = [name for name in report.unexpected_keys if not _WRAPPED.search(name)]
    if unfit := [*report.missing_keys, *unknown]:
        raise InputError(
            f"the PEFT adapter in {adapter} does not fit a {type(model).__name__}: {len(unfit)} "
            f"weights are missing or unknown, such as {unfit[0]}. Check task_type and "
            f"base_model_name_or_path in its {_CONFIG}."
        )
    return wrapper.eval(), [name for name in missing if name not in weights]


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """transformers would apply an adapter that lies beside a model, and not report lost weights."""
    if not holds_adapter(folder):
        yield folder
        return
    with TemporaryDirectory(prefix="repdiff-") as links:
        for file in folder.iterdir():
            if file.name != _CONFIG:
                Path(links, file.name).symlink_to(file.absolute())
        yield Path(links)


def _resize_embeddings(model: Any, weights: dict[str, Tensor]) -> None:
    """An adapter that was trained with added tokens brings the whole table of embeddings."""
    if model.main_input_name != "input_ids":
        return
    table = model.get_input_embeddings()
    path = next(name for name, each in model.named_modules() if each is table)
    saved = weights.get(f"{path}.weight", weights.get(f"{path}.base_layer.weight"))
    if saved is not None and len(saved) != len(table.weight):
        model.resize_token_embeddings(len(saved), mean_resizing=False)


def _check_method(config: Any) -> None:
    """Some methods work in the wrapper's own forward pass, so the base model would ignore them."""
    method = config.peft_type.value
    if getattr(config, "alora_invocation_tokens", None):
        method = "activated LoRA"
    if method in ("XLORA", "POLY", "activated LoRA"):
        raise InputError(
            f"it is a PEFT adapter of the kind {method}, which PEFT applies anew to "
            "each batch. Run it with PEFT, and compare the saved outputs."
        )
