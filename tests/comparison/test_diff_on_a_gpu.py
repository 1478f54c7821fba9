"""`diff` on a GPU gives the CPU's numbers, and leaves each model where it was."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import repdiff
from repdiff.outputs.registry import KINDS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def convnet():
    layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(64, 5))


def gpt2():
    hf = pytest.importorskip("transformers")
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "vocab_size": 40}
    return hf.GPT2LMHeadModel(hf.GPT2Config(initializer_range=0.5, **sizes))


def case(kind):
    """An old model, a perturbed copy, their inputs and any labels, all on the CPU."""
    torch.manual_seed(0)
    if kind == "language":
        old, data, labels = gpt2(), torch.randint(40, (120, 12)), None
    else:
        old, data, labels = convnet(), torch.randn(200, 3, 8, 8), np.arange(200) % 5
    if kind in ("multilabel", "regression"):
        labels = np.eye(5, dtype=int)[labels]
    if kind == "tagging":
        old = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 5, 1))
        labels = torch.randint(5, (200, 6, 6)).numpy()
    new = copy.deepcopy(old)
    for weight in list(new.parameters())[2:]:
        weight.data += 0.05 * torch.randn_like(weight)
    return old, new, data, labels


def devices_of(*models):
    return [{weight.device.type for weight in model.parameters()} for model in models]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["argument", "both there", "one there", "data there", "loader"])
def test_every_kind_gives_the_numbers_of_the_cpu(kind, way):
    old, new, data, labels = case(kind)
    expected = repdiff.diff(old, new, data, labels, kind)
    if way != "argument":
        new.cuda()
    if way not in ("argument", "one there"):
        old.cuda()
    if way == "data there":
        data = data.cuda()
    if way == "loader":
        data = DataLoader(TensorDataset(data), 16, pin_memory=True)
    before = devices_of(old, new)

    found = repdiff.diff(old, new, data, labels, kind, device="cuda" if way == "argument" else None)

    assert devices_of(old, new) == before
    assert found.first_drift == expected.first_drift
    pd.testing.assert_frame_equal(found.summary, expected.summary, rtol=1e-3, atol=1e-6)
    pd.testing.assert_frame_equal(found.layers, expected.layers, rtol=1e-3, atol=1e-5)


def test_generated_answers_are_those_of_the_cpu():
    old, new, data, _ = case("language")
    expected, found = (
        repdiff.diff(old, new, data[:40], generate=6, device=device) for device in ("cpu", "cuda")
    )
    assert expected.summary.loc["diverged", "value"] > 0
    pd.testing.assert_frame_equal(found.summary, expected.summary, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("kind", ["classifier", "language"])
def test_a_copy_on_the_gpu_does_not_drift_from_the_cpu(kind):
    """With CUDA's default of TF32 for convolutions, it would."""
    old, _, data, _ = case(kind)
    found = repdiff.diff(old, copy.deepcopy(old).cuda(), data, kind=kind)
    assert (found.first_drift, found.summary.loc["disagreement", "value"]) == (None, 0)


@pytest.mark.parametrize("kind", ["classifier", "language"])
def test_a_copy_in_bfloat16_runs_in_that_precision(kind, tmp_path):
    old, _, data, _ = case(kind)
    old, data = old.cuda().eval(), data[:64].cuda()
    new = copy.deepcopy(old).bfloat16()
    with torch.no_grad():
        if kind == "language":
            before, after = (model(data).logits[:, :-1].double() for model in (old, new))
        else:
            before, after = old(data).double(), new(data.bfloat16()).double()
    log_p, log_q = before.log_softmax(-1), after.log_softmax(-1)

    found = repdiff.diff(old, new, data, kind=kind)

    kl = (log_p.exp() * (log_p - log_q)).sum(-1).mean().item()
    assert found.summary.loc["kl", "value"] == pytest.approx(kl, rel=0.05)
    assert found.first_drift == found.layers["layer_old"][0]
    found.save(tmp_path)
