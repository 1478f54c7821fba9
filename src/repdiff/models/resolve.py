"""A model that is given in a word, or as a module, and what it says of itself before it runs."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from repdiff.atomic import atomic
from repdiff.devices import seeded
from repdiff.errors import InputError
from repdiff.extraction.modes import checked_model
from repdiff.extraction.texts import is_sentence_model
from repdiff.models import hub
from repdiff.models.adapters.local import load_function
from repdiff.models.adapters.onnx import Onnx
from repdiff.models.checkpoints import read_state, without_prefixes
from repdiff.models.config import KINDS
from repdiff.models.loading import blaming
from repdiff.models.spec import ModelSpec
from repdiff.names import importing_from
from repdiff.readers.file_errors import require_extra

_CLASSIFIERS = tuple(f"For{task}Classification" for task in ("Sequence", "Image", "Audio"))
_UNBUILT = {"cause": "could not be built", "remedy": "Check its name and its checkpoint."}


class Titled(ModelSpec):
    """It has no place in a config, so messages begin with its name."""

    @property
    def key(self) -> str:
        return self.name


@dataclass(frozen=True)
class ResolvedModel:
    """A `module` that is built already, or else a `spec` that a loader takes.

    Attributes:
        kind: classifier, language or embedding, if it says so.
        classes: the names of its outputs, if it has any.
        home: where the transformers library may find its tokenizer or image processor.
        independent: each of its outputs is a label or a number of its own.
    """

    spec: ModelSpec
    module: nn.Module | None = None
    kind: str | None = None
    classes: Sequence[str] | None = None
    home: Path | str | None = None
    independent: bool = False


def named_model(given: Any, spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """`spec` has its name and the user's settings. Downloads are linked or put into `scratch`."""
    if not isinstance(given, str):
        return _of_module(checked_model(given), spec)
    with blaming(spec, **_UNBUILT):
        if (path := Path(given.removeprefix("hf:")).expanduser()).is_dir():
            return _of_folder(path, spec)
        if given.startswith("hf:"):
            hub.fetch(given.removeprefix("hf:"), None, scratch, at_once=True)
            return _of_folder(scratch, spec)
        if path.suffix.lower() == ".onnx":
            return _of_export(path, spec)
        word, _, checkpoint = given.partition("@")
        library, _, source = word.rpartition(":")
        spec = replace(spec, file=Path(checkpoint).expanduser() if checkpoint else None)
        if library in ("timm", "torchvision"):
            return _of_library(library, replace(spec, source=source), scratch)
        if library == "cifar_resnet":
            return _of_resnet(source, spec)
        home, name = Path(library).expanduser().parent, Path(library).name.removesuffix(".py")
        # Random weights are the same draw for both models.
        with importing_from(home), seeded(0):
            built = load_function(replace(spec, source=f"{name}:{source}", dtype="own")).model
        return _of_module(checked_model(built), spec)


def imagenet_classes() -> tuple[list[str], list[str]]:
    """The short names and the WordNet ids of the 1,000 classes."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    names = [info.index_to_description(at).partition(",")[0] for at in range(info.num_classes())]
    return names, list(info.label_names())


def _of_module(module: Any, spec: ModelSpec) -> ResolvedModel:
    if is_sentence_model(module):
        return ResolvedModel(spec, module, "embedding")
    library = sys.modules.get("transformers")
    if library and isinstance(module, library.PreTrainedModel):
        found = _of_config(module.config, type(module).__name__, spec)
        return replace(found, module=module, home=module.name_or_path or None)
    if hasattr(module, "pretrained_cfg") and hasattr(module, "num_classes"):
        return ResolvedModel(spec, module, "classifier" if module.num_classes else "embedding")
    return ResolvedModel(spec, module)


def _of_folder(folder: Path, spec: ModelSpec) -> ResolvedModel:
    weights = any(any(folder.rglob(pattern)) for pattern in ("*.safetensors", "*.bin"))
    for export in (folder / name for name in hub.EXPORTS if not weights):
        if export.is_file():
            return _of_export(export, spec)
    require_extra(folder, "transformers", "transformers")
    from repdiff.models.adapters import sentence_transformers
    from repdiff.models.adapters.transformers_parts.pretrained import read_config

    spec = replace(spec, entry=KINDS["huggingface"].load, folder=folder)
    if sentence_transformers.saved(folder):
        return ResolvedModel(spec, kind="embedding", home=folder)
    config = read_config(folder, {})
    return replace(
        _of_config(config, next(iter(config.architectures or ()), ""), spec), home=folder
    )


def _of_config(config: Any, architecture: str, spec: ModelSpec) -> ResolvedModel:
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    if architecture in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values():
        return ResolvedModel(spec, kind="language")
    if not any(task in architecture for task in _CLASSIFIERS):
        return ResolvedModel(spec, kind="embedding")
    names: list[str] | None = [str(config.id2label[at]) for at in range(config.num_labels)]
    if names == [f"LABEL_{at}" for at in range(config.num_labels)]:
        names = None
    elif names and len(names) == 1000 and names[0].startswith("tench"):
        names = imagenet_classes()[0]
    apart = config.problem_type in ("regression", "multi_label_classification")
    spec = replace(spec, outputs=config.num_labels)
    return ResolvedModel(
        spec, None, "classifier", names, independent=apart or config.num_labels == 1
    )


def _of_export(file: Path, spec: ModelSpec) -> ResolvedModel:
    if not file.is_file():
        raise InputError(f"{file} does not exist. Check the path.")
    homes = [file.parent, *[file.absolute().parent.parent] * (file.parent.name == "onnx")]
    marks = ("tokenizer_config.json", "preprocessor_config.json")
    home = next((each for each in homes if any((each / mark).is_file() for mark in marks)), None)
    return ResolvedModel(spec, Onnx(file), home=home)


def _of_library(library: str, spec: ModelSpec, scratch: Path) -> ResolvedModel:
    load, fetch = (resolve_name(str(each)) for each in (KINDS[library].load, KINDS[library].fetch))
    spec = replace(spec, entry=KINDS[library].load)
    if spec.file is not None:
        with seeded(0):
            outputs = _saved_classes(load(replace(spec, file=None)).model, spec.file)
        return ResolvedModel(replace(spec, outputs=outputs), kind="classifier")
    if library == "timm":
        fetch(spec.source, None, scratch)
        about = json.loads((scratch / "config.json").read_bytes())
        count, names = about.get("num_classes"), about.get("label_names")
        names = names or (imagenet_classes()[0] if count == 1000 else None)
        return ResolvedModel(
            replace(spec, folder=scratch), None, "classifier" if count else "embedding", names
        )
    # The hub's client keeps what it downloads, and torchvision's weights are kept likewise.
    if not (folder := Path(torch.hub.get_dir()) / "repdiff" / Path(spec.source).name).is_dir():
        with atomic(folder) as partial:
            partial.mkdir()
            fetch(spec.source, None, partial)
    return ResolvedModel(replace(spec, folder=folder), None, "classifier", imagenet_classes()[0])


def _saved_classes(usual: nn.Module, file: Path) -> int | None:
    """How many classes a checkpoint has, if its head has another size than the usual one."""
    own = usual.state_dict()
    saved = without_prefixes(read_state(file), next(iter(own)))
    other = [saved[n] for n, values in own.items() if saved.get(n, values).shape != values.shape]
    return len(other[-1]) if other and other[-1].ndim else None


def _of_resnet(depth: str, spec: ModelSpec) -> ResolvedModel:
    if not (depth.isdecimal() and int(depth) in range(8, 1203, 6) and spec.file and spec.mean):
        raise InputError(
            "give a depth of 8, 14, 20, …, a checkpoint, and the mean and std that it was trained "
            "on, as in cifar_resnet:20@model.pt --mean 0.5,0.5,0.5 --std 0.25,0.25,0.25."
        )
    return ResolvedModel(
        replace(spec, entry=KINDS["cifar_resnet"].load, source=int(depth)), kind="classifier"
    )
