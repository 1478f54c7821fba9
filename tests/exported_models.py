"""Tiny ONNX graphs: exported from torch, or written node by node."""

import warnings
from pathlib import Path

import onnx
import torch
from onnx import helper
from torch import nn


class _Calling(nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def export(file, model, inputs, outputs=("logits",), call=lambda m, *x: m(*x), free=(0,), axes=()):
    """`inputs` has an example for each name. All have the `free` axes, unless in `axes`."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    names = {"input_names": [*inputs], "output_names": [*outputs]}
    dynamic = {name: {axis: f"axis{axis}" for axis in free} for name in inputs} | dict(axes)
    with warnings.catch_warnings(action="ignore"):
        module, examples = _Calling(model, call).eval(), tuple(inputs.values())
        torch.onnx.export(module, examples, file, dynamo=False, dynamic_axes=dynamic, **names)
    return file


def export_text(file, model, outputs=("logits",), names=("input_ids", "attention_mask"), length=0):
    """Export as many of a transformer's outputs as are named, for any length or only for one."""
    ids = torch.ones(2, length or 5, dtype=torch.long)
    mask = (torch.arange(ids.shape[1]) < torch.tensor([[99], [3]])).long()

    def call(inner, *parts):
        keys = ("input_ids", "attention_mask", "token_type_ids")
        return inner(**dict(zip(keys, parts, strict=False)))[: len(outputs)]

    inputs = dict(zip(names, (ids, mask, 0 * ids), strict=False))
    return export(file, model, inputs, outputs, call, free=(0,) if length else (0, 1))


def write_graph(file, nodes, inputs, outputs, weights=(), **options):
    """`inputs` and `outputs` are ONNX's value infos, and `weights` has an array for each name."""
    constants = [onnx.numpy_helper.from_array(x, name) for name, x in dict(weights).items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, constants)
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=8), file, **options)
    return file


def export_with_cache(file, model, call, width):
    """Export a decoder of one layer with two heads of this width, which takes and gives a cache."""
    past = {f"past_key_values.0.{part}": torch.randn(2, 2, 3, width) for part in ("key", "value")}
    inputs = {"input_ids": torch.ones(2, 5).long(), "attention_mask": torch.ones(2, 8).long()}
    axes = {name: {0: "axis0", 2: "past"} for name in past}
    axes["attention_mask"] = {0: "axis0", 1: "all"}
    outputs = ["logits", "present.0.key", "present.0.value"]
    return export(file, model, inputs | past, outputs, call, (0, 1), axes)
