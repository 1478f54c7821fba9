"""Models that scale their images get the pixels that they declare, or are said to take."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import repdiff
from repdiff import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
BYTES = torch.tensor(np.random.default_rng(0).integers(256, size=(12, 3, 6, 6), dtype=np.uint8))
PICTURES = [*map(Image.fromarray, BYTES.permute(0, 2, 3, 1).numpy())]
torch.manual_seed(0)
PLAIN = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 3))


class Scaling(nn.Module):
    """Is `PLAIN`, if it gets what `to_unit` turns into pixels from 0 to 1."""

    def __init__(self, to_unit=lambda x: x.float() / 255):
        super().__init__()
        self.plain, self.to_unit = PLAIN, to_unit

    def forward(self, x):
        return self.plain(self.to_unit(x))


def compare(old, new, **options):
    return repdiff.diff(old, new, PICTURES, kind="classifier", layers="output", **options)


def same(old, new, **options):
    return compare(old, new, **options).summary.loc["kl", "value"] < 1e-9


def test_a_trace_gets_the_type_and_the_layout_of_its_example_also_from_its_file(tmp_path):
    last = Scaling(lambda x: x.permute(0, 3, 1, 2).float() / 255)
    for module, example in ((Scaling(), BYTES[:2]), (last, BYTES[:2, :, :4].permute(0, 2, 3, 1))):
        (traced := torch.jit.trace(module, example)).save(tmp_path / "model.pt")
        assert same(PLAIN, traced)
        assert same(PLAIN, tmp_path / "model.pt")


def test_the_verdict_says_which_pixels_a_model_without_a_transform_got():
    said = " ".join(repr(compare(PLAIN, Scaling(), pixels="auto,bytes")).split())
    assert "old model (Sequential) got the images as real numbers from 0 to 1" in said
    assert "new model (Scaling) got the images as bytes from 0 to 255" in said


@pytest.mark.parametrize(
    ("pixels", "to_unit"),
    [
        ("0-255", lambda x: x / 255),
        ("bytes", lambda x: (x >> 0) / 255),
        ("0-255-bgr", lambda x: x.flip(1) / 255),
    ],
)
def test_a_module_gets_the_pixels_that_the_user_names(pixels, to_unit):
    assert same(PLAIN, Scaling(to_unit), pixels=("0-1", pixels))
    assert same(PLAIN(BYTES / 255).detach(), Scaling(to_unit), pixels=pixels)


def test_a_model_that_normalises_itself_shares_the_crop_of_one_that_does_not():
    options = {"image_size": 4, "mean": [0.4] * 3, "std": [0.2] * 3}
    assert same(PLAIN, Scaling(lambda x: (x - 0.4) / 0.2), pixels="auto,0-1", **options)
    with pytest.raises(InputError, match="pixels= applies to images, for a model that has no"):
        compare(PLAIN, PLAIN, pixels="0-255", **options)


def test_pixels_are_refused_for_tensors_and_under_unknown_names():
    with pytest.raises(InputError, match="pixels= applies to images"):
        repdiff.diff(PLAIN, PLAIN, BYTES / 255, kind="classifier", pixels="bytes")
    with pytest.raises(InputError, match="Unknown pixels '0-256'"):
        compare(PLAIN, PLAIN, pixels="0-256")


def test_an_onnx_graph_gets_the_range_and_the_order_of_channels_in_its_metadata(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from exported_models import export

    def scaling(model, x):
        return model(x[:, [2, 1, 0]] / 255)

    file = export(tmp_path / "m.onnx", PLAIN, {"x": BYTES[:2].float()}, call=scaling)
    assert same(PLAIN, file, pixels="auto,0-255-bgr")
    about = {"Image.NominalPixelRange": "NominalRange_0_255", "Image.BitmapPixelFormat": "Bgr8"}
    onnx.helper.set_model_props(graph := onnx.load(file), about)
    onnx.save(graph, file)
    assert same(PLAIN, file)
