"""Trained weights run only in a network that computes what it did when they were trained."""

import json
import re
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

from repdiff import InputError
from repdiff.models.architectures import cifar_resnet
from repdiff.models.architectures.classifier import Classifier, save_classifier
from repdiff.models.architectures.config import Network
from repdiff.models.trained import load_classifier

SHAPE = (1, 8, 8)


class Small(nn.Module):
    def __init__(self, classes, width=6):
        super().__init__()
        self.hidden, self.head = nn.Linear(64, width), nn.Linear(width, classes)

    def features(self, x):
        return self.activate(self.hidden(x.flatten(1)))

    def activate(self, x):
        return x.relu()

    def forward(self, x):
        return self.head(self.activate(self.hidden(x.flatten(1))))


@pytest.fixture
def edit(monkeypatch):
    """Make `nets:Small` the class above with these members replaced."""
    monkeypatch.setitem(sys.modules, "nets", nets := types.ModuleType("nets"))
    return lambda **members: setattr(nets, "Small", type("Small", (Small,), members))


@pytest.fixture
def save(edit, tmp_path):
    def saved(network=None, **members):
        edit(**members)
        torch.manual_seed(0)
        about = Network(**network or {"architecture": "nets:Small"}).built_for(SHAPE, 3)
        classifier = Classifier(about | {"mean": [0.4], "std": [0.3]})
        save_classifier(tmp_path, classifier, SHAPE)
        return classifier

    return saved


@pytest.mark.parametrize(
    ("members", "change"),
    [
        ({"activate": lambda _, x: x.tanh()}, "its outputs differ"),
        ({"activate": lambda _, x: nn.functional.leaky_relu(x)}, "its outputs differ"),
        ({"forward": lambda self, x: 2 * Small.forward(self, x)}, "its outputs differ"),
        ({"features": lambda self, x: self.hidden(x.flatten(1))}, "its features differ"),
        ({"features": lambda _, x: x.flatten(1)}, "its features have another shape"),
        ({"__init__": lambda self, classes: Small.__init__(self, classes, 7)}, "size mismatch"),
    ],
)
def test_an_edited_network_is_refused_by_name(save, edit, tmp_path, members, change):
    save()
    edit(**members)
    said = f"^nets:Small .* {re.escape(str(tmp_path))}: .*{change}.*remove keep_models"
    with pytest.raises(InputError, match=said):
        load_classifier(tmp_path)


def test_an_edit_to_our_own_resnet_is_refused(save, tmp_path, monkeypatch):
    save({"depth": 8})
    monkeypatch.setattr(cifar_resnet.ResidualBlock, "forward", lambda self, x: self.conv1(x))
    with pytest.raises(InputError, match=r"^resnet is not the network that was trained"):
        load_classifier(tmp_path)


def test_a_rewrite_that_only_rounds_otherwise_is_the_same_network(save, edit, tmp_path):
    trained = save()
    edit(activate=lambda _, x: (x * 1.1 + (x * 1.1).abs()) / 2.2)
    assert torch.equal(_bias(load_classifier(tmp_path)), _bias(trained))


@pytest.mark.parametrize(
    "noise", [torch.rand_like, lambda x: torch.tensor(np.random.rand(6)).to(x)]
)
def test_a_network_that_is_random_in_evaluation_mode_is_itself(save, tmp_path, noise):
    trained = save(activate=lambda _, x: x + noise(x))
    assert torch.equal(_bias(load_classifier(tmp_path)), _bias(trained))


def test_a_random_part_that_the_weights_do_not_hold_is_noticed(save, tmp_path):
    def build(self, classes):
        Small.__init__(self, classes)
        self.gain = torch.rand(6)

    save(__init__=build, activate=lambda self, x: self.gain * x)
    with pytest.raises(InputError, match="register whatever it draws at random as a buffer"):
        load_classifier(tmp_path)


def test_the_fingerprint_leaves_the_network_and_the_random_state_alone(save, tmp_path):
    classifier = save({"depth": 8})
    before, random = [t.clone() for t in classifier.state_dict().values()], torch.get_rng_state()
    save_classifier(tmp_path, classifier, SHAPE)
    assert all(map(torch.equal, classifier.state_dict().values(), before))
    assert classifier.training
    assert torch.equal(torch.get_rng_state(), random)


def test_weights_without_a_fingerprint_load_wherever_they_fit(save, edit, tmp_path):
    trained = save()
    (tmp_path / "witness.json").unlink()
    edit(activate=lambda _, x: x.tanh())
    assert torch.equal(_bias(load_classifier(tmp_path)), _bias(trained))


def test_a_fingerprint_that_is_cut_short_or_of_a_later_format_is_refused(save, tmp_path):
    save()
    file = tmp_path / "witness.json"
    text = file.read_text()
    later = json.dumps(json.loads(text) | {"format_version": 2})
    for content, remedy in ((text[:-9], "damaged.*Delete"), (later, "Upgrade repdiff")):
        file.write_text(content)
        with pytest.raises(InputError, match=remedy):
            load_classifier(tmp_path)


def _bias(classifier):
    return classifier.network.network.head.bias
