"""Models in half precision, quantised, compiled or spread over devices, and torch's settings."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import zarr
from torch import nn
from torch.nn import functional

import repdiff
from repdiff import InputError, ReliabilityWarning

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*quant:UserWarning")


@pytest.fixture
def take(tmp_path):
    def array(model, x, layer="output", **options):
        out = tmp_path / "f.zarr"
        return repdiff.extract(model, [x], layer, out, overwrite=True, **options)[layer]

    with torch.no_grad():
        yield array


@pytest.fixture
def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3)).eval()


@pytest.fixture
def x():
    return torch.randn(12, 4, generator=torch.Generator().manual_seed(0))


def test_dtype_chooses_the_precision_and_the_store_records_it(take, net, x, tmp_path):
    own = take(net.bfloat16(), x, dtype="own")
    np.testing.assert_array_equal(own[:], net(x.bfloat16()).float())
    assert own.attrs["taken"]["precision"] == "bfloat16"
    wide = take(net, x)
    assert wide.attrs["taken"]["precision"] == "float32, from weights in bfloat16"
    assert "'weights': ['bfloat16']" in str(dict(zarr.open_group(tmp_path / "f.zarr").attrs))
    np.testing.assert_allclose(wide[:], net.float()(x), atol=1e-6)
    with pytest.raises(InputError, match="Unknown dtype 'half'"):
        take(net, x, dtype="half")


def test_a_model_that_casts_its_input_runs_in_its_own_precision(take, net, x):
    found = take(net.half(), x, forward=lambda model, batch: model(batch.half()))
    np.testing.assert_array_equal(found[:], net(x.half()).float())
    assert found.attrs["taken"]["precision"] == "float16"


def test_weights_of_8_bits_keep_their_type_and_so_their_scale(take, x):
    class Scaled(nn.Linear):
        def forward(self, x):
            scale = 3 if self.weight.element_size() == 1 else 1
            return functional.linear(x, self.weight.float() * scale)

    model = Scaled(4, 3, bias=False).to(torch.float8_e4m3fn)
    found = take(model, x)
    np.testing.assert_allclose(found[:], model(x), atol=1e-6)
    assert found.attrs["taken"]["precision"] == "float32, from weights in float8_e4m3fn"


def test_a_statically_quantised_model_gives_real_values(take, net, x):
    tools = pytest.importorskip("torch.ao.quantization")
    model = nn.Sequential(tools.QuantStub(), *net, tools.DeQuantStub()).eval()
    model.qconfig = tools.get_default_qconfig(torch.backends.quantized.engine)
    tools.prepare(model, inplace=True)(x)
    model = tools.convert(model)
    found = take(model, x, "penultimate")
    np.testing.assert_array_equal(found[:], model[:3](x).dequantize())
    assert found.attrs["taken"]["precision"] == "quint8, from weights in qint8"


def test_a_dynamically_quantised_model_runs_each_sample_alone(take, net, x):
    model = pytest.importorskip("torch.ao.quantization").quantize_dynamic(net, {nn.Linear})
    with pytest.warns(ReliabilityWarning, match="one scale for each batch"):
        found = take(model, x, "penultimate")
    np.testing.assert_array_equal(found[:], torch.cat([*map(model[:2], x.split(1))]))


@pytest.mark.long
def test_a_model_that_was_compiled_in_place_and_has_run_calls_its_hooks(take, net, x):
    class Wrapping(nn.Module):
        def forward(self, x):
            return self.net(x) + 1

    model = Wrapping()
    model.net = net
    model.compile(backend="eager")
    try:
        model(x)
        np.testing.assert_allclose(take(model, x, "net.1")[:], net[:2](x), atol=1e-6)
    finally:
        torch.compiler.reset()


@pytest.mark.long
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_that_a_device_map_offloads_stay_offloaded(take, net, x, tmp_path, dtype):
    accelerate = pytest.importorskip("accelerate")
    right = net.to(dtype)[:2](x.to(dtype)).float()
    places = {"0": "disk", "1": "cpu", "2": "cpu"}
    model = accelerate.dispatch_model(net, places, offload_dir=tmp_path / "offloaded")
    np.testing.assert_array_equal(take(model, x, "penultimate", dtype="own")[:], right)
    assert model[0].weight.is_meta
    with pytest.raises(InputError, match="device_map"):
        take(model, x, device="meta")
    if dtype is torch.bfloat16:
        with pytest.warns(ReliabilityWarning, match="runs in bfloat16"):
            take(model, x)


_SETTINGS = """
import torch
from repdiff.extraction.modes import exact_float32
b = torch.backends

def read():
    older = b.cudnn.allow_tf32, b.cuda.matmul.allow_tf32, torch.get_float32_matmul_precision()
    newer = b.cudnn.conv, b.cudnn.rnn, b.cuda.matmul, b.mkldnn.matmul
    return *older, *(each.fp32_precision for each in newer)

for wish in (None, "high", "medium", "highest"):
    if wish:
        torch.set_float32_matmul_precision(wish)
    before = read()
    with exact_float32(torch.device("cpu")):
        assert read()[:2] + read()[3:] == (*before[:2], *before[3:6], "ieee"), read()
    with exact_float32(torch.device("cuda")):
        assert read() == (False, False, "highest", *["ieee"] * 4), read()
    assert read() == before, (read(), before)
"""


@pytest.mark.long
def test_the_callers_tf32_settings_stay_readable_and_end_as_they_were():
    """In a process of its own, since torch cannot put these settings back to their defaults."""
    done = subprocess.run([sys.executable, "-c", _SETTINGS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
