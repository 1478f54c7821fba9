"""An ONNX graph is no torch module, and gets the same checks as one."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import repdiff
from repdiff import InputError
from repdiff.models.comparing import load_models
from repdiff.models.loading import resolve_model
from repdiff.models.model import ModelHead
from repdiff.models.naming import parse_model
from repdiff.samples.batch import Batch

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from exported_models import export, write_graph  # noqa: E402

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


BYTES = np.random.default_rng(0).integers(256, size=(12, 10, 10, 3), dtype=np.uint8)
PICTURES = [*map(Image.fromarray, BYTES)]
EXAMPLE = torch.tensor(BYTES[:2, :8, :8])


def image_classifier():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 3))


def linear_graph(file, weights, kind=onnx.TensorProto.FLOAT, **options):
    make = onnx.helper
    real = make.np_dtype_to_tensor_dtype(weights.dtype)
    nodes = [
        make.make_node("Cast", ["x"], ["real"], to=real),
        make.make_node("MatMul", ["real", "w"], ["logits"]),
    ]
    inputs = [make.make_tensor_value_info("x", kind, ["n", len(weights)])]
    outputs = [make.make_tensor_value_info("logits", real, ["n", weights.shape[1]])]
    return write_graph(file, nodes, inputs, outputs, {"w": weights}, **options)


def same(old, new, data, **options):
    found = repdiff.diff(old, new, data, kind="classifier", layers="output", **options)
    return found.first_drift is None and found.summary.loc["kl", "value"] < 1e-9


def test_a_graph_of_bytes_with_its_channels_last_gets_them_resized_but_not_scaled(tmp_path):
    model = image_classifier()

    def normalising(inner, x):
        return inner((x.permute(0, 3, 1, 2).float() / 255 - 0.4) / 0.2)

    file = export(tmp_path / "m.onnx", model, {"x": EXAMPLE}, call=normalising)
    for data in (PICTURES, BYTES):
        assert same(model, file, data, image_size=8, mean=[0.4] * 3, std=[0.2] * 3)


def test_the_fixed_image_size_of_a_graph_holds_for_a_module_without_a_transform(tmp_path):
    model = image_classifier()
    file = export(tmp_path / "m.onnx", model, {"x": EXAMPLE.permute(0, 3, 1, 2).float()}, free=())
    assert same(model, file, PICTURES)
    assert ": its image size." in repr(repdiff.diff(model, file, PICTURES, kind="classifier"))
    with pytest.raises(InputError, match=r"takes the shape 3 × 8 × 8 .* give 3 × 9 × 9"):
        same(model, file, PICTURES, image_size=9)


@pytest.mark.parametrize(
    ("kind", "value"), [("UINT8", 0.5), ("UINT8", -1), ("INT32", 2**31), ("FLOAT16", 1e5)]
)
def test_data_that_an_input_cannot_hold_are_refused(tmp_path, kind, value):
    weights = np.array([[1, -1], [-2, 1]], np.float32)
    file = linear_graph(tmp_path / "m.onnx", weights, getattr(onnx.TensorProto, kind))
    data = np.arange(24.0).reshape(12, 2)
    assert same(data @ weights, file, data, scores="logits")
    data[7, 1] = value
    with pytest.raises(InputError, match=f"takes {kind.lower()}, which cannot hold the value"):
        same(file, file, data)


def test_a_graph_in_double_precision_gets_every_digit(tmp_path):
    weights = np.array([[1.0, -1.0], [-1.0, 1.0]])
    file = linear_graph(tmp_path / "m.onnx", weights, onnx.TensorProto.DOUBLE)
    data = 1e9 + np.random.default_rng(0).normal(size=(12, 2))
    assert same(data @ weights, file, data)


def test_a_graph_of_two_inputs_takes_both_from_tuples_or_dictionaries(tmp_path):
    model, (a, b) = nn.Bilinear(3, 3, 4), X.transpose(0, 1)[:2]
    inputs = {"left": a, "right": b}
    file = export(
        tmp_path / "m.onnx", model, inputs, call=lambda m, x, y: (x + 2 * y) @ m.weight[0]
    )
    logits = ((a + 2 * b) @ model.weight[0]).detach()
    assert same(logits, file, [(a, b)])
    assert same(logits, file, [{"right": b, "left": a}])
    with pytest.raises(InputError, match="needs the input 'right'"):
        same(logits, file, a)


def test_external_data_are_read_through_links_that_leave_the_folder(tmp_path):
    weights = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    apart = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    (folder := tmp_path / "snapshot").mkdir()
    linear_graph(folder / "model.onnx", weights, **apart)
    for at, file in enumerate(sorted(folder.iterdir())):
        (blobs := tmp_path / f"blobs{at}").mkdir()
        file.symlink_to(file.rename(blobs / "digest"))
    assert same(X[:, 0].numpy() @ weights, folder, X[:, 0])


def test_a_config_of_timm_beside_an_export_gives_its_transform_and_its_classes(tmp_path):
    about = {"input_size": [3, 8, 8], "crop_pct": 0.8, "mean": [0.4] * 3, "std": [0.2] * 3}
    config = {"pretrained_cfg": about, "label_names": ["ant", "bee", "fly"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = image_classifier()
    file = export(tmp_path / "m.onnx", model, {"x": EXAMPLE.permute(0, 3, 1, 2).float()})
    logits = model(torch.tensor(BYTES[:, 1:9, 1:9]).permute(0, 3, 1, 2) / 51 - 2).detach()
    assert same(logits, file, PICTURES)
    said = repr(repdiff.diff(model, file, PICTURES, kind="classifier"))
    assert "its image transform" in said
    assert "uses the class names of the new model" in said


def test_the_verdict_says_that_an_export_without_a_pooling_is_averaged(tmp_path):
    tokens = torch.randn(100, 5, 3, generator=torch.Generator().manual_seed(1))
    file = export(tmp_path / "m.onnx", nn.Tanh(), {"x": tokens}, call=lambda model, x: model(x))
    found = repdiff.diff(tokens.tanh().mean(1), file, tokens, kind="embedding")
    assert found.first_drift is None
    assert "declares no pooling" in " ".join(repr(found).split())


def test_a_graph_with_an_input_for_each_column_takes_them_from_a_frame_by_name(tmp_path):
    a, b = X[:, 0, :1], X[:, 1, :1]
    file = export(
        tmp_path / "m.onnx", nn.Identity(), {"a": a, "b": b}, call=lambda _, *x: torch.cat(x, 1)
    )
    frame = pd.DataFrame({"b": b[:, 0], "note": "x", "a": a[:, 0]})
    assert same(torch.cat([a, b], 1), file, frame)
