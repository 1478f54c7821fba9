"""Models that were exported to ONNX, which onnxruntime runs on the CPU."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.results import LOGITS
from repdiff.models.adapters.decisions import describe_classifier
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.adapters.exports.ports import Port
from repdiff.models.adapters.exports.wrapping import load_export, require_file, resolve_export
from repdiff.models.adapters.onnx_parts.classifiers import read_classifier
from repdiff.models.adapters.onnx_parts.endings import (
    ACTIVATIONS,
    ARGMAX,
    count_choices,
    read_endings,
)
from repdiff.models.adapters.onnx_parts.files import mentions, with_external_data
from repdiff.models.model import Model, ModelInfo
from repdiff.models.pixel_ranges import BYTES, PixelRange
from repdiff.models.saved_config import listed_classes
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import decoding, require_extra

_TYPES = {"float": "float32", "double": "float64"}
# The values of Image.NominalPixelRange, in the metadata that ONNX defines for images.
_RANGES = {
    "nominalrange_0_255": PixelRange(0, 255),
    "nominalrange_16_235": PixelRange(16, 235),
    "normalized_0_1": PixelRange(0, 1),
    "normalized_1_1": PixelRange(-1, 1),
}
_CACHE = re.compile(r"present([._].*)?|past_key_values?\W.*")


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    require_file(spec)
    assert spec.file is not None
    session = _open_session(spec.file, scratch)
    outputs = [each.name for each in session.get_outputs() if not _CACHE.fullmatch(each.name)]
    ports = list(map(_port, session.get_inputs()))
    # Such an operator takes one scale for a whole batch, so samples would change each other.
    most = 1 if mentions(spec.file, b"DynamicQuantize") else None
    run = partial(_run, session, outputs)
    if (classifier := read_classifier(spec.file, session)) is None:
        every = [each.name for each in session.get_outputs()]
        with_cache = partial(_give_tensors, partial(_run, session, every))
        graph = Graph(ports, partial(_give_tensors, run), outputs, most, run_with_cache=with_cache)
        graph = replace(graph, pixels=_declared_pixels(session, graph.main))
        return _resolve_network(spec, graph, _declared_classes(session))
    name = classifier.choose_output(spec.output)
    run = partial(classifier.read, run, name, name != spec.output)
    found = resolve_export(spec, Graph(ports, partial(_give_tensors, run), [name], most))
    info = describe_classifier(ModelInfo(spec.title), classifier.classes, name == classifier.label)
    return replace(found, info=info)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    return load_export(spec, info, use)


def _resolve_network(spec: ModelSpec, graph: Graph, names: list[str] | None) -> ResolvedModel:
    """What the graph itself declares counts before the files beside it."""
    assert spec.file is not None
    found, endings = resolve_export(spec, graph), read_endings(spec.file)
    info = found.info if names is None else replace(found.info, classes=names)
    usual = graph.outputs[0] if len(graph.outputs) == 1 else LOGITS
    name = str(spec.output) if spec.output in graph.outputs else usual
    if endings.get(name) in ACTIVATIONS:
        return replace(found, info=replace(info, scores=None, activation=None))
    if endings.get(name) != ARGMAX:
        return replace(found, info=info)
    count = count_choices(spec.file, name)
    classes = info.classes if info.classes and len(info.classes) == count else range(count)
    info = replace(describe_classifier(info, classes, True), scores_by_name=False)
    # Numbers stand for the other model's classes in their order, which their spellings would not.
    info = replace(info, predicted=list(classes))
    deciding = replace(graph, run=partial(_as_column, graph.run, name))
    return ResolvedModel(replace(found.spec, source=deciding), info)


def _as_column(run: Callable[[Any], Any], name: str, feed: dict[str, Any]) -> dict[str, Tensor]:
    return {name: run(feed)[name].reshape(-1, 1).double()}


def _declared_classes(session: Any) -> list[str] | None:
    """Exporters write a list or a dictionary into the metadata, as Python or JSON spells it."""
    metadata = session.get_modelmeta().custom_metadata_map
    if not (listed := metadata.get("names") or metadata.get("id2label")):
        return None
    try:
        names = ast.literal_eval(listed)
    except (ValueError, SyntaxError):
        names = [name.strip() for name in listed.split(",")]
    return listed_classes(names)


def _open_session(file: Path, scratch: Path) -> Any:
    require_extra(file, "onnxruntime", "onnx")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    with decoding(file, "ONNX"):
        readable = with_external_data(file, scratch)
        return onnxruntime.InferenceSession(readable, options, ["CPUExecutionProvider"])


def _port(given: Any) -> Port:
    kind = given.type.removeprefix("tensor(").removesuffix(")")
    shape = [x if isinstance(x, int) and x > 0 else str(x or "any") for x in given.shape]
    dtype = getattr(torch, _TYPES.get(kind, kind), None)
    return Port(given.name, dtype, tuple(shape), takes_texts=kind == "string")


def _declared_pixels(session: Any, main: Port) -> PixelRange | None:
    metadata = session.get_modelmeta().custom_metadata_map
    about = {key.lower(): value.lower() for key, value in metadata.items()}
    pixels = _RANGES.get(about.get("image.nominalpixelrange", ""))
    if main.dtype is torch.uint8:
        pixels = BYTES
    bgr = about.get("image.bitmappixelformat", "").startswith("bgr")
    # Those formats have 8 bits, so one that comes without a range goes from 0 to 255.
    return replace(pixels or PixelRange(0, 255), bgr=True) if bgr else pixels


def _run(session: Any, outputs: list[str], feed: dict[str, Any]) -> dict[str, Any]:
    """Raise Python's own errors, by which a dry run tells a rejected size from a fault."""
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime

    arrays = {name: _as_array(values) for name, values in feed.items()}
    try:
        return dict(zip(outputs, session.run(outputs, arrays), strict=True))
    except (runtime.InvalidArgument, runtime.Fail, runtime.RuntimeException) as error:
        no_memory = "bad_alloc" in str(error) or "Failed to allocate" in str(error)
        raise (MemoryError if no_memory else RuntimeError)(str(error)) from error


def _give_tensors(run: Callable[[Any], dict[str, Any]], feed: dict[str, Any]) -> dict[str, Any]:
    return {name: _as_tensors(name, given) for name, given in run(feed).items()}


def _as_array(values: Any) -> np.ndarray:
    return (
        values.cpu().contiguous().numpy()
        if isinstance(values, Tensor)
        else np.array(values, object)
    )


def _as_tensors(name: str, given: Any) -> Any:
    if isinstance(given, list):
        return [_as_tensors(name, each) for each in given]
    if not isinstance(given, np.ndarray) or given.dtype.kind not in "biuf":
        raise InputError(f"its output {name!r} holds no numbers. Export it without that output.")
    return torch.from_numpy(given)
