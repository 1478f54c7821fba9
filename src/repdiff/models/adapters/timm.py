"""Models of the timm library."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
from timm.data import create_transform, resolve_data_config
from timm.data.loader import adapt_to_chs
from timm.layers import to_2tuple

from repdiff.errors import InputError, suggest
from repdiff.extraction.heads import declared_head
from repdiff.extraction.reading import TorchExtractor
from repdiff.models import hub
from repdiff.models.checkpoints import load_checkpoint
from repdiff.models.images import Inputs, Pixels, published_or_given
from repdiff.models.spec import ModelSpec


def fetch(name: str, revision: str | None, out: Path) -> dict[str, Any]:
    """`name` is a repository of the hub, or one of timm's own names, with or without its tag."""
    if "/" not in name:
        _check_name(name)
        published = timm.models.get_pretrained_cfg(name)
        if published is None or not published.hf_hub_id:
            raise InputError(f"timm has no weights for {name} on the hub. Give checkpoints.")
        name = published.hf_hub_id
    return hub.fetch(name, revision, out)


def load(spec: ModelSpec) -> TorchExtractor:
    if spec.folder is not None:
        model = _pretrained(spec)
    else:
        name = spec.source.removeprefix("timm/")
        _check_name(name)
        head: dict[str, Any] = {"num_classes": spec.outputs} if spec.outputs else {}
        model = timm.create_model(name, pretrained=False, **head | spec.arguments)
    load_checkpoint(model, spec)
    return TorchExtractor(model, images_of(model, spec), head=declared_head(model, first=True))


def _pretrained(spec: ModelSpec) -> Any:
    if spec.arguments.get("num_classes"):
        raise InputError("num_classes would give it a head of random weights. Remove that.")
    if spec.source is None or "/" in spec.source:
        return timm.create_model(f"local-dir:{spec.folder}", pretrained=True, **spec.arguments)
    # Several of timm's names share a repository, whose config has the architecture of only one.
    ours = {"source": "local-dir", "file": str(spec.folder)}
    overlay = spec.arguments.get("pretrained_cfg_overlay", {}) | ours
    arguments = spec.arguments | {"pretrained_cfg_overlay": overlay}
    return timm.create_model(spec.source, pretrained=True, **arguments)


def images_of(model: Any, spec: ModelSpec) -> Callable[[Inputs], Any]:
    """timm's published transform, for the channels and the size that the model was built with."""
    data = resolve_data_config(model=model)
    channels = spec.arguments.get("in_chans", data["input_size"][0])
    if channels not in (1, 3):
        return partial(_as_they_are, channels)
    size = to_2tuple(spec.arguments.get("img_size", data["input_size"][1:]))
    mean, std = (adapt_to_chs(data[key], channels) for key in ("mean", "std"))
    transform = create_transform(
        **data | {"input_size": (channels, *size), "mean": mean, "std": std}
    )
    return published_or_given(spec, transform, Pixels(size, mean, std, channels))


def _as_they_are(channels: int, inputs: Inputs) -> Inputs:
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
