"""The type and shape of the example with which a TorchScript module was traced."""

import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

_WHOLE_STORAGES = {
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "ShortStorage": torch.int16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
}


class TracedExample(NamedTuple):
    """`dtype` is None for real numbers, whose precision follows the module's weights."""

    dtype: torch.dtype | None = None
    shape: tuple[int, ...] = ()


def examples_in_graph(module: Any) -> list[TracedExample]:
    """List one for each argument. A module that was scripted, frozen or loaded has blank ones."""

    def describe(kind: Any) -> TracedExample:
        if not isinstance(kind, torch.TensorType) or (dtype := kind.dtype()) is None:
            return TracedExample()
        return TracedExample(None if dtype.is_floating_point else dtype, tuple(kind.sizes() or ()))

    return [describe(each.type()) for each in module.forward.graph.inputs()][1:]


def examples_in_file(file: Path) -> list[TracedExample]:
    """List those that `torch.jit.save` kept, if any.

    `torch.jit.load` reads them only to rewrite the graph for their very sizes.
    """
    with zipfile.ZipFile(file) as archive:
        saved = [name for name in archive.namelist() if name.endswith("/traced_inputs.pkl")]
        if not saved:
            return []
        with archive.open(saved[0]) as stream:
            examples = _ExampleReader(stream).load().get("forward", ())
    return [x if isinstance(x, TracedExample) else TracedExample() for x in examples]


class _ExampleReader(pickle.Unpickler):
    """Reads each tensor as a `TracedExample`, and imports and calls nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        if name.endswith("Storage"):
            return name
        if name.startswith("_rebuild_"):
            return lambda dtype, offset, shape, *rest: TracedExample(dtype, tuple(shape))
        # The others give a list or a dictionary its type.
        return lambda *given: given[0] if given else None

    def persistent_load(self, storage: Any) -> torch.dtype | None:
        return _WHOLE_STORAGES.get(storage[1])
