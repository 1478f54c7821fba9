"""An ONNX graph is no torch module, and gets the same checks as one."""

import numpy as np
import pytest
import torch

from repdiff import InputError
from repdiff.models.comparing import load_models
from repdiff.models.loading import resolve_model
from repdiff.models.model import ModelHead
from repdiff.models.naming import parse_model
from repdiff.samples.batch import Batch

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

X = torch.randn(6, 5, 3, generator=torch.Generator().manual_seed(0))


def read(folder, inputs, operator, **attributes):
    """Run a graph of one operator, which takes any number of samples of exactly X's shape."""
    make = onnx.helper
    x, y = (make.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["n", 5, 3]) for n in "xy")
    graph = make.make_graph([make.make_node(operator, ["x"], ["y"], **attributes)], "g", [x], [y])
    export = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    onnx.save(export, folder / "model.onnx")
    resolved = resolve_model(parse_model(folder / "model.onnx", "the export"), folder)
    (model,), _ = load_models([resolved], ModelHead.NONE, inputs)
    return model.forward(Batch(inputs, np.arange(6)), ["output"]).layers["output"]


def test_a_graph_that_mixes_its_samples_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"^the export: .*mixes samples"):
        read(tmp_path, X, "Softmax", axis=0)


def test_a_graph_of_one_length_is_pooled_without_its_padding(tmp_path):
    real = torch.arange(5) < torch.tensor([5, 2, 3, 4, 5, 2])[:, None]
    expected = (X.tanh() * real[..., None]).sum(1) / real.sum(1, keepdim=True)
    found = read(tmp_path, {"x": X, "attention_mask": real}, "Tanh")
    np.testing.assert_allclose(found, expected, atol=1e-6)
