"""A repository of the Hugging Face hub, or a folder like one. Its files say how it is run."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from repdiff.errors import InputError
from repdiff.models import hub
from repdiff.models.adapters import cross_encoder, onnx, peft, quanto
from repdiff.models.adapters.transformers_parts.saved import read_vocabulary
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.saved_config import is_timm_config, read_saved_config
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import require_extra


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if spec.folder is None:
        name, _, revision = spec.source.partition("@")
        hub.fetch(name, revision or None, scratch, at_once=True)
    spec = replace(spec, folder=(folder := spec.folder or scratch))
    if (export := _find_lone_export(folder)) is not None:
        return onnx.resolve(replace(spec, adapter="onnx", file=export), scratch)
    if is_timm_config(read_saved_config(folder)) and not peft.holds_adapter(folder):
        from repdiff.models.adapters import timm  # It takes seconds to import.

        return timm.resolve_folder(spec, folder)
    require_extra(folder, "transformers", "transformers")
    # Both need that extra, and an export does not.
    from repdiff.models.adapters import sentence_transformers, transformers

    if cross_encoder.holds_cross_encoder(folder):
        spec = replace(spec, adapter="module", source=cross_encoder.read_folder(folder, spec))
        return ResolvedModel(spec, cross_encoder.describe(spec, spec.source))
    if sentence_transformers.holds_embedder(folder):
        vocabulary = partial(read_vocabulary, folder)
        info = ModelInfo(spec.title, "embedding", ModelHead.NONE, read_vocabulary=vocabulary)
        return ResolvedModel(spec, info)
    if peft.holds_adapter(folder):
        return peft.resolve(spec, scratch)
    return ResolvedModel(spec, transformers.describe_folder(spec, folder))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """An entry's checkpoint is a folder of weights, and `folder` then only preprocesses.

    If that checkpoint is an adapter alone, `folder` is its base model.
    """
    from repdiff.models.adapters import sentence_transformers, transformers

    assert spec.folder is not None
    weights = spec.file or spec.folder
    if use.head is ModelHead.NONE and sentence_transformers.holds_embedder(weights):
        return sentence_transformers.load_folder(weights, spec, info, use)
    if peft.holds_adapter(weights):
        on_entry = hub.holds_weights(spec.folder) and not hub.holds_weights(weights)
        base = spec.folder if on_entry else peft.find_base(weights, None)
        return peft.load(replace(spec, folder=base, file=weights), info, use)
    if quanto.holds_quantised(weights):
        return quanto.load(spec, info, use)
    return transformers.load_folder(weights, spec, info, use)


def _find_lone_export(folder: Path) -> Path | None:
    """The ONNX file of a folder that has no weights for torch, unless in its later modules."""
    weights = (
        file for pattern in ("*.safetensors", "*model*.bin") for file in folder.rglob(pattern)
    )
    if any(file.parent == folder or file.parent.name.endswith("Transformer") for file in weights):
        return None
    if usual := [folder / name for name in hub.EXPORTS if (folder / name).is_file()]:
        return usual[0]
    exports = sorted([*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")])
    if len(exports) > 1:
        names = ", ".join(str(each.relative_to(folder)) for each in exports)
        raise InputError(f"{folder} holds several ONNX files ({names}). Give the path of one.")
    return next(iter(exports), None)
