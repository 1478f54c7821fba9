"""What the files beside an export declare: its kind, classes, preprocessing and pooling."""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from repdiff.extraction.results import LOGITS
from repdiff.models.adapters.transformers_parts.saved import has_preprocessing, read_vocabulary
from repdiff.models.model import ModelHead, ModelInfo, Preprocessing
from repdiff.models.saved_config import listed_classes, read_saved_config
from repdiff.models.sentence_pooling import has_pooling
from repdiff.models.spec import ModelSpec
from repdiff.readers.file_errors import require_extra

# The outputs of a model without a head, in transformers and in sentence-transformers.
_FEATURES = {"last_hidden_state", "pooler_output", "token_embeddings", "sentence_embedding"}


def find_folder(file: Path) -> Path:
    """Find the folder that describes an export. The hub keeps exports in `onnx` within that."""
    own = file.absolute().parent
    folders = [own, own.parent] if own.name == "onnx" else [own]
    marks = (has_pooling, has_preprocessing, lambda folder: (folder / "config.json").is_file())
    return next((folder for has in marks for folder in folders if has(folder)), own)


def read_export_config(folder: Path | None) -> Any:
    """Read the config of transformers, or return None. An export needs none of the model's code."""
    about = read_saved_config(folder)
    if "model_type" not in about:
        return None
    require_extra(f"{folder}/config.json", "transformers", "transformers")
    import transformers

    kinds: Any = transformers.CONFIG_MAPPING
    known = about["model_type"] in kinds
    return (kinds[about["model_type"]] if known else transformers.PreTrainedConfig).from_dict(about)


def read_generation_config(folder: Path | None) -> Any:
    if folder is None or not (file := folder / "generation_config.json").is_file():
        return None
    return SimpleNamespace(**json.loads(file.read_bytes()))


def read_token_limit(folder: Path | None) -> int | None:
    """Read the truncation of `tokenizer.json`, unless a library's own files overrule that."""
    if folder is None or not (file := folder / "tokenizer.json").is_file():
        return None
    if (folder / "tokenizer_config.json").is_file() or has_pooling(folder):
        return None
    return (json.loads(file.read_bytes()).get("truncation") or {}).get("max_length")


def read_timm_transform(spec: ModelSpec) -> Preprocessing | None:
    """Make the transform that a config of timm's describes, if the folder has one."""
    if (about := read_saved_config(spec.folder).get("pretrained_cfg")) is None:
        return None
    from repdiff.models.adapters.timm import published_preprocessing

    return published_preprocessing(SimpleNamespace(pretrained_cfg=about), spec)


def describe_export(spec: ModelSpec, outputs: Collection[str]) -> ModelInfo:
    """An export may end in a sigmoid that its config does not show, so only a name says logits."""
    has_logits = LOGITS in outputs and spec.output in (None, LOGITS)
    info = _describe_head(spec, outputs)
    return replace(info, scores="logits" if has_logits else None, scores_by_name=has_logits)


def _describe_head(spec: ModelSpec, outputs: Collection[str]) -> ModelInfo:
    """The config may be that of another head than the export has, so its outputs count first."""
    info = ModelInfo(spec.title, read_vocabulary=partial(read_vocabulary, spec.folder))
    if (outputs and _FEATURES.issuperset(outputs)) or (spec.folder and has_pooling(spec.folder)):
        return replace(info, kind="embedding", head=ModelHead.NONE)
    if (config := read_export_config(spec.folder)) is None:
        about = read_saved_config(spec.folder)
        names = about.get("id2label") or about.get("label_names")
        return replace(info, classes=listed_classes(names))
    from repdiff.models.adapters.transformers import describe
    from repdiff.models.adapters.transformers_parts.heads import class_names

    declared = describe(spec, config, next(iter(config.architectures or ()), ""), spec.folder)
    if declared.head in (None, ModelHead.NONE):
        return replace(info, classes=class_names(config))
    return declared
