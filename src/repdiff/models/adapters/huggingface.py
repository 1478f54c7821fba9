"""A repository of the Hugging Face hub, or a folder like one. Its files say how it is run."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from repdiff.models import hub
from repdiff.models.adapters import onnx
from repdiff.models.adapters.transformers_parts.saved import read_vocabulary
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import require_extra


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    if spec.folder is None:
        hub.fetch(spec.source, None, scratch, at_once=True)
    spec = replace(spec, folder=(folder := spec.folder or scratch))
    if (export := _find_lone_export(folder)) is not None:
        return onnx.resolve(replace(spec, adapter="onnx", file=export), scratch)
    require_extra(folder, "transformers", "transformers")
    # Both need that extra, and an export does not.
    from repdiff.models.adapters import sentence_transformers, transformers

    if sentence_transformers.holds_embedder(folder):
        vocabulary = partial(read_vocabulary, folder)
        info = ModelInfo(spec.title, "embedding", ModelHead.NONE, read_vocabulary=vocabulary)
        return ResolvedModel(spec, info)
    return ResolvedModel(spec, transformers.describe_folder(spec, folder))


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """An entry's checkpoint is a folder of weights, and `folder` then only preprocesses."""
    from repdiff.models.adapters import sentence_transformers, transformers

    weights = spec.file or spec.folder
    assert weights is not None
    if use.head is ModelHead.NONE and sentence_transformers.holds_embedder(weights):
        return sentence_transformers.load_folder(weights, spec, info, use)
    return transformers.load_folder(weights, spec, info, use)


def _find_lone_export(folder: Path) -> Path | None:
    """The ONNX file of a folder that has no weights for torch."""
    if any(any(folder.rglob(pattern)) for pattern in ("*.safetensors", "*.bin")):
        return None
    return next((folder / name for name in hub.EXPORTS if (folder / name).is_file()), None)
