"""A model is named in one way, and a new adapter is one file and one entry of the registry."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import own_nets
import pandas as pd
import pytest
import torch
from projects import ROOT

import repdiff
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.models.comparing import load_models
from repdiff.models.layers import choose_layers
from repdiff.models.loading import resolve_model
from repdiff.models.model import ModelHead, read_blocks
from repdiff.models.naming import parse_model
from repdiff.models.registry import ADAPTERS, Adapter
from repdiff.models.spec import spec_from_settings
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.studies.compare.layers import SCORES, open_split, write_layers
from repdiff.samples.opening import open_dataset
from repdiff.store.features import read_features

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5)).astype(np.float32)
IMAGES = RNG.integers(256, size=(6, 3, 32, 32), dtype=np.uint8)
CLASSES = ["ant", "bee", "fly"]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture
def perceptrons(monkeypatch):
    """Register the adapter, save two models whose heads differ, and return their layers."""
    line = Adapter("numpy_adapter", "A perceptron's weights.", prefix="numpy", source_is_file=True)
    monkeypatch.setitem(ADAPTERS, "numpy", line)
    hidden, layers = RNG.normal(size=(5, 4)), {}
    for name in ("old", "new"):
        head = RNG.normal(size=(4, 3))
        np.savez(f"{name}.npz", hidden=hidden, head=head, classes=CLASSES)
        layers[name] = {"hidden": np.tanh(X @ hidden), "output": np.tanh(X @ hidden) @ head}
    return layers


def spec_of_entry(entry, file):
    """Plan the compare study for this entry, and return the spec that its job would get."""
    study = {"studies": ["compare"], "compare": {"arrays": "x.npy"}}
    config = resolve(
        study | {"models": {name: {"features": "x.npy"} for name in ("mine", "other")}}
    )
    # The entry's keys are made from the registry when their module is run.
    section = runpy.run_path(str(ROOT / "src/repdiff/models/config.py"))["ModelSection"]
    config.models["other"] = section.model_validate(entry)
    jobs = Plan(config, ROOT / "scripts").book.of("read_layers")
    (job,) = (job for job in jobs if job.name == "other-seed0")
    settings = json.loads(job.spec)["settings"]["model"]
    return spec_from_settings(settings, Path("cache"), {settings["file"]: Path(file)})


def read_in_study(spec, layers, inputs):
    write_layers(Path("out"), spec, layers, {"test": open_dataset(inputs)}, "cpu", {})
    return {name: x.values[:] for name, x in open_split(Path("out"), "test", "m").items()}


def test_diff_runs_a_new_adapter_that_is_no_torch_module(perceptrons):
    found = repdiff.diff("numpy:old.npz", "numpy:new.npz", X)
    old, new = (perceptrons[name]["output"] for name in ("old", "new"))
    pd.testing.assert_frame_equal(found.summary, repdiff.diff(old, new, kind="classifier").summary)
    assert (found.kind, found.first_drift) == ("classifier", "output")
    assert found.layers["layer_old"].unique().tolist() == ["hidden", "output"]
    assert set(found.samples["old"]) <= set(CLASSES)
    hidden = repdiff.diff("numpy:old.npz", "numpy:new.npz", X, layers="hid*").layers
    assert hidden["value"].tolist() == pytest.approx([1, 0])


def test_the_study_reads_a_new_adapter_by_its_own_key(perceptrons):
    spec = spec_of_entry({"numpy": "old.npz", "classes": CLASSES}, "old.npz")
    found = read_in_study(spec, ["hidden"], X)
    np.testing.assert_allclose(found["hidden"], perceptrons["old"]["hidden"], atol=1e-6)
    scores, _ = read_features(Path("out", SCORES))
    np.testing.assert_allclose(scores, perceptrons["old"]["output"], atol=1e-6)


@pytest.mark.parametrize("adapter", ["cifar_resnet", "function"])
def test_a_word_and_an_entry_give_the_same_spec_and_features(adapter, tmp_path):
    if adapter == "function":
        network, source, inputs, pixels = own_nets.build(), "own_nets:build", X, {}
    else:
        network, source, inputs = CifarResNet(8, 3, 4), 8, IMAGES
        pixels = {"mean": [0.4], "std": [0.2]}
    torch.save(network.state_dict(), "w.pt")
    word = f"{source}@w.pt" if adapter == "function" else f"{adapter}:{source}@w.pt"
    of_word = parse_model(word, "other", **pixels)
    entry = {adapter: source, "checkpoints": "w.pt", "dtype": "own", **pixels}
    of_entry = spec_of_entry(entry, "w.pt")
    assert replace(of_word, in_config=True) == of_entry
    (model,), _ = load_models([resolve_model(of_word, tmp_path)], ModelHead.NONE, inputs[:3], "cpu")
    layers = ["penultimate", "output"]
    (block,) = read_blocks(model, open_dataset(inputs).batches(64), layers)
    np.testing.assert_equal(read_in_study(of_entry, layers, inputs), block.layers)


def test_any_number_of_models_borrow_from_the_one_that_has_a_preprocessing(tmp_path):
    network = CifarResNet(8, 3, 4)
    specs = [parse_model(network, name) for name in "ab"]
    specs.append(parse_model(network, "c", mean=[0.4] * 3, std=[0.2] * 3))
    resolved = [resolve_model(spec, tmp_path) for spec in specs]
    models, notes = load_models(resolved, ModelHead.CLASSES, IMAGES[:3])
    assert notes == [("a", "c"), ("b", "c")]
    assert len({tuple(layers) for layers in choose_layers([x.info for x in models])}) == 1
    expected = network.eval()((torch.from_numpy(IMAGES) / 255 - 0.4) / 0.2).detach()
    for model in models:
        block = model.forward(next(open_dataset(IMAGES).batches(6)))
        np.testing.assert_allclose(block.outputs, expected, atol=1e-5)


def test_naming_a_model_imports_no_torch():
    code = (
        "import sys; from repdiff.models import config, layers, loading, naming; "
        "naming.parse_model('timm:resnet18', 'old'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
