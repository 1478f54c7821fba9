"""An ONNX file as a torch module, so that it is tried and read like any other model."""

import mmap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.plan import Declaration
from repdiff.models.adapters.transformers_parts.saved import (
    load_saved_preprocessing,
    read_vocabulary,
)
from repdiff.models.model import Model, ModelInfo
from repdiff.models.network import wrap_network
from repdiff.models.preprocessing import preprocessing_from_spec
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.readers.file_errors import decoding, require_extra

_TYPES = {"float": "float32", "double": "float64"}


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    """The spec's `folder` becomes that of the tokenizer or image processor, if there is one."""
    assert spec.file is not None
    if not spec.file.is_file():
        raise InputError(f"{spec.file} does not exist. Check the path.")
    folder = _find_processor_folder(spec.file)
    info = ModelInfo(spec.title, read_vocabulary=partial(read_vocabulary, folder))
    return ResolvedModel(replace(spec, folder=folder), info)


def load(spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    assert spec.file is not None
    own = use.raw and use.modality == "image" and spec.mean
    preprocessing = preprocessing_from_spec(spec) if own else None
    graph = _Graph(spec.file)
    model = wrap_network(
        graph,
        replace(spec, source=graph),
        info,
        replace(use, device=None),
        preprocessing,
        Declaration(graph),
    )
    saved = partial(load_saved_preprocessing, spec.folder, None, spec, info, use)
    return replace(model, saved_preprocessing=saved)


def _find_processor_folder(file: Path) -> Path | None:
    """The hub keeps exports in a folder `onnx` beside the tokenizer."""
    folders = [file.parent]
    if file.parent.name == "onnx":
        folders.append(file.absolute().parent.parent)
    configs = ("tokenizer_config.json", "preprocessor_config.json")
    return next((x for x in folders if any((x / name).is_file() for name in configs)), None)


class _Graph(nn.Module):
    """It runs on the CPU, and gives a dictionary of the graph's outputs."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        require_extra(path, "onnxruntime", "onnx")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        with decoding(path, "ONNX"):
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.wanted = {each.name: each for each in self.session.get_inputs()}
        # Such an operator takes one scale for a whole batch, so samples would change each other.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
            self.alone = graph.find(b"DynamicQuantize") >= 0

    def forward(self, *unnamed: Tensor, **named: Tensor) -> dict[str, Tensor]:
        feed = {
            name: self._typed(name, part) for name, part in self._matched(unnamed, named).items()
        }
        first = next(iter(feed))
        count, size = len(feed[first]), self.wanted[first].shape[0]
        # An export without a dynamic axis takes batches of one size, so the last is filled up.
        size = size if isinstance(size, int) and size > 0 else 1 if self.alone else count
        batches = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
        runs = [self.session.run(None, {k: x[rows] for k, x in feed.items()}) for rows in batches]
        return {
            output.name: torch.from_numpy(np.concatenate(parts)[:count])
            for output, *parts in zip(self.session.get_outputs(), *runs, strict=True)
            if getattr(parts[0], "ndim", 0) and parts[0].dtype.kind in "biuf"
        }

    def _matched(self, unnamed: tuple[Tensor, ...], named: dict[str, Tensor]) -> dict[str, Tensor]:
        """By name. The graph's first input may have any name, and takes the first that is given."""
        main = next(iter([*unnamed, *named.values()]))
        found = {next(iter(self.wanted)): main} | named
        if not main.is_floating_point():
            mask = found.setdefault("attention_mask", torch.ones_like(main))
            found.setdefault("token_type_ids", torch.zeros_like(main))
            found.setdefault("position_ids", (mask.cumsum(1) - 1).clamp(min=0))
        if lacking := [name for name in self.wanted if name not in found]:
            raise InputError(
                f"it needs the input {lacking[0]!r}, which the data do not give. Export it without "
                "a cache of keys and values, and with the input names of its tokenizer."
            )
        return {name: found[name] for name in self.wanted}

    def _typed(self, name: str, values: Tensor) -> Any:
        kind = self.wanted[name].type.removeprefix("tensor(").removesuffix(")")
        return values.cpu().numpy().astype(_TYPES.get(kind, kind))
