"""Models of the timm library."""

from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
from timm.data import create_transform, resolve_data_config
from timm.data.loader import adapt_to_chs
from timm.layers import to_2tuple

from repdiff.devices import seeded
from repdiff.errors import InputError, suggest
from repdiff.extraction.infer.head import declared_head
from repdiff.extraction.plan import Declaration
from repdiff.models import hub
from repdiff.models.checkpoints import count_saved_classes, load_checkpoint
from repdiff.models.imagenet import imagenet_classes
from repdiff.models.images import (
    Pixels,
    image_preprocessing,
    published_or_given,
    size_for_transform,
)
from repdiff.models.modalities import Inputs
from repdiff.models.model import Model, ModelHead, ModelInfo, Preprocessing
from repdiff.models.network import wrap_network
from repdiff.models.saved_config import is_timm_config, listed_classes, read_saved_config
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel

# How timm names the model that a folder's config describes.
_LOCAL = "local-dir:"


def fetch(name: str, revision: str | None, out: Path) -> dict[str, Any]:
    """`name` is a repository of the hub, or one of timm's own names, with or without its tag."""
    if "/" not in name:
        _check_name(name)
        published = timm.models.get_pretrained_cfg(name)
        if published is None or not published.hf_hub_id:
            raise InputError(f"timm has no weights for {name} on the hub. Give checkpoints.")
        name = published.hf_hub_id
    return hub.fetch(name, revision, out)


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if spec.file is not None:
        return _resolve_checkpoint(spec, spec.file)
    fetch(spec.source, None, scratch)
    return _resolve_published(replace(spec, folder=scratch))


def resolve_folder(spec: ModelSpec, folder: Path) -> ResolvedModel:
    """Read a folder that timm saved, or that transformers saved of a model of timm's."""
    spec, config = replace(spec, adapter="timm"), read_saved_config(folder)
    if "model_type" not in config:
        return _resolve_published(replace(spec, source=None, folder=folder))
    if len(files := hub.list_weights(folder)) != 1:
        raise InputError(f"{folder} has {len(files)} files of weights. Save them as one.")
    # The wrapper without a head keeps the number of classes in its config.
    head = {"num_classes": 0} if config.get("architectures") == ["TimmWrapperModel"] else {}
    spec = replace(spec, source=config["architecture"], folder=None, file=files[0], arguments=head)
    return _resolve_checkpoint(spec, files[0])


def describe(spec: ModelSpec, classes: int | None, names: Any = None) -> ModelInfo:
    """In timm, a model of no classes is a backbone. A new head leaves the old `names` behind."""
    if not classes:
        return ModelInfo(spec.title, "embedding", ModelHead.NONE)
    names = listed_classes(names) if names and len(names) == classes else None
    return ModelInfo(spec.title, "classifier", ModelHead.CLASSES, names, scores="logits")


def _resolve_published(spec: ModelSpec) -> ResolvedModel:
    config = read_saved_config(spec.folder)
    config = config.get("pretrained_cfg", {}) | config
    count, names = config.get("num_classes"), config.get("label_names") or config.get("labels")
    names = names or (imagenet_classes()[0] if count == 1000 else None)
    return ResolvedModel(spec, describe(spec, count, names))


def _resolve_checkpoint(spec: ModelSpec, file: Path) -> ResolvedModel:
    """A config of the same architecture beside the file gives its transform and its classes."""
    config, architecture = read_saved_config(file.parent), _own_name(spec).partition(".")[0]
    if is_timm_config(config) and config["architecture"] == architecture:
        spec = replace(spec, source=f"{_LOCAL}{file.parent}")
    with seeded(0):
        usual = _build(spec)
    outputs = count_saved_classes(usual, file)
    info = describe(spec, outputs or usual.num_classes, usual.pretrained_cfg.get("label_names"))
    return ResolvedModel(replace(spec, outputs=outputs), info)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    network = _build(spec) if spec.folder is None else _load_pretrained(spec)
    load_checkpoint(network, spec)
    declared = Declaration(head=declared_head(network, first=True))
    return wrap_network(network, spec, info, use, published_preprocessing(network, spec), declared)


def _own_name(spec: ModelSpec) -> str:
    return str(spec.source).removeprefix("timm/")


def _build(spec: ModelSpec) -> Any:
    if not (name := _own_name(spec)).startswith(_LOCAL):
        _check_name(name)
    head: dict[str, Any] = {"num_classes": spec.outputs} if spec.outputs else {}
    return timm.create_model(name, pretrained=False, **head | spec.arguments)


def _load_pretrained(spec: ModelSpec) -> Any:
    if spec.arguments.get("num_classes"):
        raise InputError("num_classes would give it a head of random weights. Remove that.")
    if spec.source is None or "/" in spec.source:
        return timm.create_model(f"{_LOCAL}{spec.folder}", pretrained=True, **spec.arguments)
    # Several of timm's names share a repository, whose config has the architecture of only one.
    ours = {"source": "local-dir", "file": str(spec.folder)}
    overlay = spec.arguments.get("pretrained_cfg_overlay", {}) | ours
    arguments = spec.arguments | {"pretrained_cfg_overlay": overlay}
    return timm.create_model(spec.source, pretrained=True, **arguments)


def published_preprocessing(model: Any, spec: ModelSpec) -> Preprocessing:
    """Make timm's published transform, for the channels and size that the model was built for."""
    data = resolve_data_config(model=model)
    channels = spec.arguments.get("in_chans", data["input_size"][0])
    if channels not in (1, 3):
        return image_preprocessing(partial(_require_arrays, channels))
    size = to_2tuple(spec.arguments.get("img_size", data["input_size"][1:]))
    size = size_for_transform(spec) or size
    mean, std = (adapt_to_chs(data[key], channels) for key in ("mean", "std"))
    transform = create_transform(
        **data | {"input_size": (channels, *size), "mean": mean, "std": std}
    )
    return published_or_given(spec, transform, Pixels(size, mean, std, channels))


def _require_arrays(channels: int, inputs: Inputs) -> Inputs:
    if not isinstance(inputs, np.ndarray) or inputs.dtype.kind != "f":
        raise InputError(
            f"it takes {channels} channels, which no image has. Give arrays of real numbers, "
            f"n × {channels} × height × width, normalised as in its training."
        )
    return inputs


def _check_name(name: str) -> None:
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        nearest = get_close_matches(architecture, timm.list_models(), cutoff=0)
        raise InputError(f"timm has no model {name!r}. The nearest are {', '.join(nearest)}.")
    if tag and name not in (tagged := timm.list_models(f"{architecture}.*", include_tags=True)):
        raise InputError(f"timm has no weights {name!r}. {suggest(name, tagged)}")
