"""Classification models of torchvision."""

import math
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torchvision import models

from repdiff.atomic import atomic
from repdiff.devices import seeded
from repdiff.errors import InputError, suggest
from repdiff.models.checkpoints import count_saved_classes, load_checkpoint, read_state
from repdiff.models.imagenet import imagenet_classes
from repdiff.models.images import Pixels, published_or_given, size_for_transform
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.network import wrap_network
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel

# Which of a model's weights were fetched, since DEFAULT can change with torchvision.
_CHOICE = "weights.txt"


def fetch(name: str, revision: str | None, out: Path) -> dict[str, Any]:
    """`revision` names the weights, such as IMAGENET1K_V1. Their file's name holds its checksum."""
    weights = _find_weights(name, revision or "DEFAULT")
    file = out / "checkpoints" / weights.url.rpartition("/")[2]
    file.parent.mkdir()
    promised = torch.hub.HASH_REGEX.search(file.name)
    try:
        checksum = promised[1] if promised else None
        torch.hub.download_url_to_file(weights.url, str(file), checksum, progress=False)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Could not download {weights.url} ({error}). Check the connection, or give weights "
            "that you have as checkpoints."
        ) from error
    (out / _CHOICE).write_text(weights.name)
    return {"url": weights.url, "revision": weights.name}


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    info = ModelInfo(spec.title, "classifier", ModelHead.CLASSES, scores="logits")
    if spec.file is not None:
        with seeded(0):
            outputs = count_saved_classes(_build(replace(spec, file=None)), spec.file)
        return ResolvedModel(replace(spec, outputs=outputs), info)
    # The hub's client keeps what it downloads, and these weights are kept likewise.
    folder = Path(torch.hub.get_dir()) / "repdiff" / Path(spec.source).name
    if not folder.is_dir():
        with atomic(folder) as partial:
            partial.mkdir()
            fetch(spec.source, None, partial)
    return ResolvedModel(replace(spec, folder=folder), replace(info, classes=imagenet_classes()[0]))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    if spec.folder is not None:
        weights = _find_weights(spec.source, (spec.folder / _CHOICE).read_text())
        # Only torchvision knows what each set of weights changes in its architecture. These two
        # settings have it read our copy, and as plain weights.
        with ExitStack() as undo:
            undo.callback(torch.hub.set_dir, torch.hub.get_dir())
            torch.hub.set_dir(spec.folder)
            undo.enter_context(patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"))
            model = models.get_model(spec.source, weights=weights, **spec.arguments)
        transform = weights.transforms()
    else:
        model = _build(spec)
        transform = _find_transform(spec.source, getattr(model, "image_size", None))
    published = Pixels(transform.crop_size * 2, transform.mean, transform.std, 3)
    if size := size_for_transform(spec):
        shortest = round(max(size) * transform.resize_size[0] / transform.crop_size[0])
        transform.crop_size, transform.resize_size = list(size), [shortest]
    return wrap_network(model, spec, info, use, published_or_given(spec, transform, published))


def _build(spec: ModelSpec) -> Any:
    """A checkpoint may stem from published weights, for which torchvision builds another model."""
    _find_weights(spec.source, "DEFAULT")
    arguments = ({"num_classes": spec.outputs} if spec.outputs else {}) | spec.arguments
    model = models.get_model(spec.source, weights=None, **arguments)
    if spec.file is None:
        return model
    state = read_state(spec.file)
    if hasattr(model, "image_size") and "image_size" not in arguments:
        # A vision transformer has a position for each patch, and one for its class token.
        positions = [v.shape[1] for name, v in state.items() if name.endswith("pos_embedding")]
        if (
            positions
            and (side := math.isqrt(positions[0] - 1) * model.patch_size) != model.image_size
        ):
            model = models.get_model(spec.source, weights=None, image_size=side, **arguments)
    if hasattr(model, "aux_logits"):
        # These heads run in training alone. Fine-tuning often drops them, or leaves their classes.
        heads = {name for name, _ in model.named_children() if name.lower().startswith("aux")}
        for head in heads:
            setattr(model, head, None)
        state = {name: v for name, v in state.items() if heads.isdisjoint(name.split("."))}
    if hasattr(model, "transform_input") and "transform_input" not in arguments:
        if spec.in_config:
            how = "set arguments: {transform_input: true}, and otherwise set it to false"
        else:
            how = "build it with transform_input=True, in a function: module:function@CHECKPOINT"
        raise InputError(
            "its checkpoint does not say whether it rescales its input, as torchvision's published "
            f"weights do. If it was fine-tuned from those, {how}."
        )
    load_checkpoint(model, spec, state)
    return model


def _find_transform(name: str, side: int | None) -> Any:
    """Take the default weights' transform, unless the model takes only another `side`."""
    default, others = _find_weights(name, "DEFAULT").transforms, models.get_model_weights(name)
    for published in (default, *(weights.transforms for weights in others)):
        if side in (None, *published().crop_size):
            return published()
    assert side is not None
    usual = default()
    return default(crop_size=side, resize_size=side * usual.resize_size[0] // usual.crop_size[0])


def _find_weights(name: str, revision: str) -> Any:
    if name not in (known := models.list_models(module=models)):
        raise InputError(f"torchvision has no classifier {name!r}. {suggest(name, known)}")
    choices = models.get_model_weights(name).__members__
    if revision not in choices:
        raise InputError(f"{name} has no weights {revision!r}. {suggest(revision, choices)}")
    return choices[revision]
