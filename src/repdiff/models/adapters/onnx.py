"""Models that were exported to ONNX, which onnxruntime runs on the CPU."""

import mmap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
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
    model = wrap_network(_Session(spec.file), spec, info, use, preprocessing)
    saved = partial(load_saved_preprocessing, spec.folder, None, spec, info, use)
    return replace(model, saved_preprocessing=saved)


def _find_processor_folder(file: Path) -> Path | None:
    """The hub keeps exports in a folder `onnx` beside the tokenizer."""
    folders = [file.parent]
    if file.parent.name == "onnx":
        folders.append(file.absolute().parent.parent)
    configs = ("tokenizer_config.json", "preprocessor_config.json")
    return next((x for x in folders if any((x / name).is_file() for name in configs)), None)


class _Session:
    """A function from tensors to a dictionary of the graph's outputs. It has no inner layers."""

    def __init__(self, path: Path) -> None:
        require_extra(path, "onnxruntime", "onnx")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        with decoding(path, "ONNX"):
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = {each.name: each for each in self._session.get_inputs()}
        # Such an operator takes one scale for a whole batch, so samples would change each other.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
            self._one_by_one = graph.find(b"DynamicQuantize") >= 0

    def __call__(self, *unnamed: Tensor, **named: Tensor) -> dict[str, Tensor]:
        matched = self._match_inputs(unnamed, named)
        feed = {name: self._convert(name, values) for name, values in matched.items()}
        first = next(iter(feed))
        count, size = len(feed[first]), self._inputs[first].shape[0]
        if not (isinstance(size, int) and size > 0):
            size = 1 if self._one_by_one else count
        # An export without a dynamic axis takes batches of one size, so the last is filled up.
        batches = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
        runs = [self._run({name: x[rows] for name, x in feed.items()}) for rows in batches]
        return {
            output.name: torch.from_numpy(np.concatenate(parts)[:count])
            for output, *parts in zip(self._session.get_outputs(), *runs, strict=True)
            if getattr(parts[0], "ndim", 0) and parts[0].dtype.kind in "biuf"
        }

    def _run(self, feed: dict[str, np.ndarray]) -> list[Any]:
        """Raise Python's own errors, by which a dry run tells a rejected size from a fault."""
        from onnxruntime.capi import onnxruntime_pybind11_state as runtime

        try:
            return self._session.run(None, feed)
        except (runtime.InvalidArgument, runtime.Fail, runtime.RuntimeException) as error:
            no_memory = "bad_alloc" in str(error) or "Failed to allocate" in str(error)
            raise (MemoryError if no_memory else RuntimeError)(str(error)) from error

    def _match_inputs(
        self, unnamed: tuple[Tensor, ...], named: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """Match by name. The graph's first input may have any name, and takes the first tensor."""
        main = next(iter([*unnamed, *named.values()]))
        given = {next(iter(self._inputs)): main} | named
        if not main.is_floating_point():
            mask = given.setdefault("attention_mask", torch.ones_like(main))
            given.setdefault("token_type_ids", torch.zeros_like(main))
            given.setdefault("position_ids", (mask.cumsum(1) - 1).clamp(min=0))
        if lacking := [name for name in self._inputs if name not in given]:
            raise InputError(
                f"it needs the input {lacking[0]!r}, which the data do not give. Export it without "
                "a cache of keys and values, and with the input names of its tokenizer."
            )
        return {name: given[name] for name in self._inputs}

    def _convert(self, name: str, values: Tensor) -> np.ndarray:
        dtype = self._inputs[name].type.removeprefix("tensor(").removesuffix(")")
        return values.cpu().numpy().astype(_TYPES.get(dtype, dtype))
