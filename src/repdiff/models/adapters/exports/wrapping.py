"""From a `Graph` to a model, whose preprocessing is fitted to what the graph takes."""

from dataclasses import replace
from functools import partial

import torch

from repdiff.errors import InputError
from repdiff.models.adapters.exports.folder import (
    describe_export,
    find_folder,
    read_export_config,
    read_generation_config,
    read_timm_transform,
    read_token_limit,
)
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.adapters.transformers_parts.saved import load_saved_preprocessing
from repdiff.models.model import ModelHead, ModelInfo, Preprocessing
from repdiff.models.network import InputNeeds, NetworkModel, wrap_network
from repdiff.models.pixel_ranges import BYTES
from repdiff.models.preprocessing import limit_tokens, preprocessing_from_spec
from repdiff.models.sentence_pooling import read_pooling
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel


def require_file(spec: ModelSpec) -> None:
    if spec.file is None or not spec.file.is_file():
        raise InputError(f"{spec.file} does not exist. Check the path.")


def resolve_export(spec: ModelSpec, graph: Graph) -> ResolvedModel:
    """The graph becomes the spec's `source`, and the folder that describes it its `folder`."""
    folder = None if spec.file is None else find_folder(spec.file)
    spec = replace(spec, source=graph, folder=folder)
    info = describe_export(spec, graph.outputs)
    if len(graph.ports) > 1 and all(port.shape[1:] == (1,) for port in graph.ports):
        info = replace(info, columns=[port.name for port in graph.ports])
    return ResolvedModel(spec, info)


def load_export(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> NetworkModel:
    config = read_export_config(spec.folder)
    # No token of a language model sees the padding that follows it.
    pad = 0 if use.head is ModelHead.NEXT_TOKEN else getattr(config, "pad_token_id", None)
    generation = read_generation_config(spec.folder)
    graph = replace(spec.source, pad=pad, preprocessed=use.raw, generation_config=generation)
    if graph.length == 1 and any(port.is_cache for port in graph.ports):
        raise InputError(
            "it reads one token at a time, after those in its cache. Give the export that reads "
            "a whole prompt, such as decoder_model.onnx."
        )
    if not use.raw:
        needs = InputNeeds(columns=[port.name for port in graph.ports])
        return replace(wrap_network(graph, spec, info, use), needs=needs)
    if graph.main.takes_texts:
        return replace(wrap_network(graph, spec, info, use), needs=InputNeeds(takes_samples=True))
    own: Preprocessing | None
    if use.modality == "text":
        graph.require_inputs([x.name for x in graph.ports if x.role or x is graph.main])
        spec = replace(spec, max_tokens=read_token_limit(spec.folder))
    if use.modality == "image" and spec.mean:
        own = preprocessing_from_spec(spec)
    else:
        own = load_saved_preprocessing(spec.folder, config, spec, info, use, graph.main.name)
    if use.modality == "image":
        own = read_timm_transform(spec) or own
    main = graph.main
    channels, height, width = map(main.size, (3, 1, 2) if main.channels_last else (1, 2, 3))
    needs = InputNeeds(
        preprocessed=("text",),
        image_size=(height, width) if height and width else None,
        channels=channels if channels in (1, 3) else None,
        pixels=BYTES if main.dtype is torch.uint8 and graph.pixels is None else graph.pixels,
        pooling=read_pooling(spec.folder) if use.head is ModelHead.NONE else None,
        borrows_pooling=True,
        fit=partial(_fit, graph, use),
    )
    return replace(wrap_network(graph, spec, info, use, own), needs=needs)


def _fit(graph: Graph, use: ModelUse, given: Preprocessing) -> Preprocessing:
    """Fit a preprocessing to the graph, and tell the graph how that one pads."""
    if use.modality != "text" or graph.length is None:
        return given
    tokenizer = given.tokenizer or getattr(given.sentence_model, "tokenizer", None)
    graph.pad = getattr(given.prepare, "pad", getattr(tokenizer, "pad_token_id", graph.pad))
    graph.pad_left = getattr(given.prepare, "left", False)
    return limit_tokens(given, graph.length)
