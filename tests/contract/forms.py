"""The forms in which a model is shipped. Each reaches diff through one adapter."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from contract.inputs import MEAN, STD
from torch import nn


@dataclass(frozen=True)
class Form:
    """How a specimen is handed to diff.

    Attributes:
        adapter: the key in `ADAPTERS` that takes it, or None for saved outputs.
        ship: writes a specimen into an empty folder, and returns what diff is given.
        has_preprocessor: it has its tokenizer or the like. Otherwise it borrows the old model's.
        against_itself: the old model has this form too, and not the architecture's first.
        declares_kind: diff knows the kind without being told.
    """

    name: str
    adapter: str | None
    ship: Callable[[Any, Path], Any]
    has_preprocessor: bool = False
    against_itself: bool = False
    declares_kind: bool = True
    options: dict[str, Any] = field(default_factory=dict)


class _FirstOutput(nn.Module):
    """A model of transformers as exporters take it: tensors in, and one tensor out."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors):
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


def _for_export(specimen):
    """Return a module to export, the names of its inputs, and two samples to trace it with."""
    inputs, model = specimen.architecture.inputs, specimen.model
    batch = inputs.encode(specimen.preprocessor, inputs.data)[0]
    example = tuple(x.expand(2, -1).clone() if len(x) == 1 else x[:2] for x in batch.values())
    if "attention_mask" in batch:
        example[-1][1, -1] = 0  # Without any padding, a trace would leave the mask out.
    return model if "x" in batch else _FirstOutput(model, [*batch]).eval(), [*batch], example


def _save_preprocessor(specimen, folder):
    if specimen.preprocessor is not None:
        specimen.preprocessor.save_pretrained(folder)


def _save_pretrained(specimen, folder):
    specimen.model.save_pretrained(str(folder))
    _save_preprocessor(specimen, folder)
    return str(folder)


def _export_onnx(specimen, folder):
    module, names, example = _for_export(specimen)
    free = {0: "batch", 1: "tokens"} if "input_ids" in names else {0: "batch"}
    output = "last_hidden_state" if specimen.architecture.kind == "embedding" else "logits"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            example,
            folder / "model.onnx",
            dynamo=False,
            input_names=names,
            output_names=[output],
            dynamic_axes=dict.fromkeys(names, free) | {output: {0: "batch"}},
        )
    if hasattr(specimen.model, "config"):
        specimen.model.config.architectures = [type(specimen.model).__name__]
        specimen.model.config.save_pretrained(folder)
    _save_preprocessor(specimen, folder)
    return str(folder / "model.onnx")


def _trace(specimen, folder):
    module, _, example = _for_export(specimen)
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(module, example, check_trace=False).save(str(folder / "model.pt"))
    return str(folder / "model.pt")


def _export_program(specimen, folder):
    module, _, example = _for_export(specimen)
    free = tuple({0: torch.export.Dim.AUTO} for _ in example)
    program = torch.export.export(module, example, dynamic_shapes=free)
    torch.export.save(program, folder / "model.pt2")
    return str(folder / "model.pt2")


def _save_checkpoint(specimen, folder):
    torch.save(specimen.model.state_dict(), folder / "weights.pt")
    return folder / "weights.pt"


def checkpoint_of(adapter, source, **options):
    """A checkpoint for an architecture that a library builds by name."""

    def ship(specimen, folder):
        return f"{adapter}:{source}@{_save_checkpoint(specimen, folder)}"

    return Form("checkpoint", adapter, ship, options=options)


def _as_function(specimen, folder):
    """Python imports a module only once, so each architecture's has its own name."""
    name = specimen.architecture.name
    (file := folder / f"builds_{name}.py").write_text(
        f"from contract.architectures import ARCHITECTURES\nbuild = ARCHITECTURES[{name!r}].build\n"
    )
    return f"{file}:build@{_save_checkpoint(specimen, folder)}"


def _save_adapter(specimen, folder):
    """The adapter's folder names that of its base model."""
    model = copy.deepcopy(specimen.model)
    model.peft_config["default"].base_model_name_or_path = str(folder / "base")
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    model.unload().save_pretrained(folder / "base")
    _save_preprocessor(specimen, folder / "base")
    return str(folder / "adapter")


def _merge_adapter(specimen, folder):
    copy.deepcopy(specimen.model).merge_and_unload().save_pretrained(folder)
    _save_preprocessor(specimen, folder)
    return str(folder)


def _quantise(specimen, folder):
    from optimum.quanto import QuantizedModelForCausalLM

    return QuantizedModelForCausalLM.quantize(copy.deepcopy(specimen.model), weights="qint8")


def _save_quantised(specimen, folder):
    _quantise(specimen, folder).save_pretrained(folder)
    _save_preprocessor(specimen, folder)
    return str(folder)


def _with_tokenizer(specimen, folder):
    """A model of sentence-transformers holds its tokenizer, so that of the specimen replaces it."""
    specimen.model.save(str(folder))
    _save_preprocessor(specimen, folder)
    return str(folder)


def _save_outputs(specimen, folder):
    np.save(folder / "outputs.npy", specimen.outputs[0])
    return str(folder / "outputs.npy")


def _save_table(specimen, folder):
    """Its rows and columns come in an order that differs between any two calls."""
    (scores,) = specimen.outputs
    ids = pd.Index([f"sample-{row}" for row in range(len(scores))], name="id")
    table = pd.DataFrame(scores, ids, [f"class {name}" for name in "abcd"[: scores.shape[1]]])
    step = -1 if folder.name.startswith("new") else 1
    table.iloc[::step, ::step].to_csv(folder / "scores.csv")
    return str(folder / "scores.csv")


def _itself(specimen, folder):
    return specimen.model


def object_of(adapter, **fields):
    return Form("object", adapter, _itself, **fields)


OWN_PIXELS = {"mean": [MEAN] * 3, "std": [STD] * 3}
FOLDER = Form("folder", "huggingface", _save_pretrained, has_preprocessor=True)
SENTENCE_FOLDER = Form("folder", "huggingface", _with_tokenizer, has_preprocessor=True)
MODULE = object_of("module")
BARE_MODULE = object_of("module", declares_kind=False)
FUNCTION = Form("function", "function", _as_function, declares_kind=False)
ONNX = Form("onnx", "onnx", _export_onnx, has_preprocessor=True, declares_kind=False)
TORCHSCRIPT = Form("torchscript", "torchscript", _trace, declares_kind=False)
PROGRAM = Form("program", "torch_export", _export_program, declares_kind=False)
ADAPTER_FOLDER = Form("adapter", "huggingface", _save_adapter, has_preprocessor=True)
MERGED = Form("merged", "huggingface", _merge_adapter, has_preprocessor=True)
QUANTISED_FOLDER = Form(
    "quantised", "huggingface", _save_quantised, has_preprocessor=True, against_itself=True
)
QUANTISED = Form("quantised object", "quanto", _quantise, against_itself=True)
ARRAY = Form("array", None, _save_outputs, declares_kind=False)
SHUFFLED_TABLE = Form(
    "table", None, _save_table, against_itself=True, declares_kind=False, options={"data": None}
)
