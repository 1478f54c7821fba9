"""Models that come from one function, or that share parts, are compared each as itself."""

import copy
import sys

import pytest
import torch
from torch import nn

import repdiff
from repdiff import InputError

X = torch.randn(80, 4, generator=torch.Generator().manual_seed(0))
_CODE = """
import functools, threading
import torch
from torch import nn

def fresh():
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))

MODEL = fresh()
cached = functools.cache(fresh)

def constant():
    return MODEL

def on_backbone():
    return nn.Sequential(MODEL[0], nn.Tanh(), nn.Linear(6, 3))

def negated():
    cached()[2].weight.data *= -1
    cached()[2].bias.data *= -1
    return cached()

def enclosing():
    model = fresh()
    model.forward = lambda x: model[2](model[0](x).tanh())
    return model

def locked():
    MODEL.lock = threading.Lock()
    return MODEL
"""


def changed(old, new):
    return float((old(X).argmax(1) != new(X).argmax(1)).double().mean())


def disagreement(old, new):
    return repdiff.diff(old, new, X, kind="classifier").summary.loc["disagreement", "value"]


@pytest.fixture
def checkpoints(tmp_path, monkeypatch):
    """Two models that differ in their first layer alone."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shared_nets.py").write_text(_CODE)
    torch.manual_seed(0)
    old = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))
    (new := copy.deepcopy(old))[0].reset_parameters()
    torch.save(old.state_dict(), "old.pt")
    torch.save(new.state_dict(), "new.pt")
    yield old, new
    sys.modules.pop("shared_nets", None)


@pytest.mark.parametrize("function", ["constant", "cached", "on_backbone", "enclosing"])
def test_two_checkpoints_of_one_function_keep_their_own_weights(checkpoints, function):
    words = (f"shared_nets:{function}@{name}.pt" for name in ("old", "new"))
    assert 0 < changed(*checkpoints) == pytest.approx(disagreement(*words))
    assert not sys.modules["shared_nets"].MODEL[0].weight.equal(checkpoints[1][0].weight)


def test_a_function_that_changes_a_cached_model_leaves_the_other_as_it_was(checkpoints):
    assert disagreement("shared_nets:cached", "shared_nets:negated") == 1


def test_two_checkpoints_of_a_shared_model_that_cannot_be_copied_are_refused(checkpoints):
    with pytest.raises(InputError, match="share weights and cannot be copied"):
        disagreement("shared_nets:locked@old.pt", "shared_nets:locked@new.pt")


def test_live_modules_with_one_backbone_differ_from_their_heads_on(checkpoints):
    old = checkpoints[0]
    new = nn.Sequential(old[0], old[1], nn.Linear(6, 3))
    found = repdiff.diff(old, new, X, kind="classifier")
    assert found.first_drift == "2"
    assert found.summary.loc["disagreement", "value"] == pytest.approx(changed(old, new))
