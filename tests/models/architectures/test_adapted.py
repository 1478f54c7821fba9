import re
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

from repdiff import InputError
from repdiff.datasets.labelled import LabelledSplit
from repdiff.models.architectures.adapted import Adapted
from repdiff.models.architectures.classifier import save_classifier
from repdiff.models.direct import features_of
from repdiff.models.trained import load_classifier
from repdiff.pipeline.plan.config import resolve
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.classifier import train_classifier
from repdiff.training.recipe import Recipe

CPU = torch.device("cpu")
IMAGES = torch.randn(5, 1, 8, 8, generator=torch.Generator().manual_seed(1))


class Plain(nn.Module):
    """Its head is declared first, `features` is a submodule, and it calls `view`."""

    def __init__(self, num_classes, in_channels, width=6):
        super().__init__()
        self.head = nn.Linear(width, num_classes)
        self.features = nn.Sequential(nn.Conv2d(in_channels, 4, 3), nn.ReLU(inplace=True))
        self.hidden = nn.Linear(4 * 6 * 6, width)

    def forward(self, x):
        return self.head(self.hidden(self.features(x).view(len(x), -1)).tanh())


class WithMethod(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.head = nn.Linear(64, classes)

    def features(self, x):
        return x.flatten(1)

    def forward(self, x):
        return self.head(x.flatten(1).tanh())


def flat(*layers):
    return nn.Sequential(nn.Flatten(), *layers)


def shared_layer():
    twice = nn.Linear(2, 2)
    return flat(nn.Linear(64, 2), twice, twice)


@pytest.fixture
def network(monkeypatch):
    """What a training job is told of `function`, a member of the module `nets`."""

    def described(function, shape=(1, 8, 8), **keys):
        monkeypatch.setitem(sys.modules, "nets", types.ModuleType("nets"))
        sys.modules["nets"].build = function
        given = {"architecture": function if isinstance(function, str) else "nets:build"} | keys
        return resolve({"network": given}).network.built_for(shape, 2)

    return described


@pytest.fixture
def adapted(network):
    return lambda *given, **keys: Adapted(**network(*given, **keys)["arguments"]).eval()


def test_the_features_are_the_input_of_the_linear_layer_that_runs_last(adapted):
    model = adapted(Plain, arguments={"width": 7})
    features = model.features(IMAGES)
    assert features.shape == (5, 7)
    assert torch.equal(model.network.head(features), model(IMAGES))


def test_a_named_layer_gives_its_own_output_averaged_over_positions(adapted):
    model = adapted(Plain, layer="features.0")
    assert torch.allclose(model.features(IMAGES), model.network.features[0](IMAGES).mean((2, 3)))


def test_a_features_method_is_used_where_there_is_one(adapted):
    assert torch.equal(adapted(WithMethod).features(IMAGES), IMAGES.flatten(1))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_plain_module_learns_and_gives_the_same_features_once_stored(network, channels, tmp_path):
    labels = np.arange(64) % 2
    noise = np.random.default_rng(0).integers(100, size=(64, channels, 8, 8))
    split = LabelledSplit((noise + 100 * labels[:, None, None, None]).astype(np.uint8), labels)
    training = {"epochs": 2, "batch_size": 8, "crop_padding": 1, "pgd_epsilon": "1/255"}
    recipe = Recipe(**resolve({"training": training, "studies": ["sanity"]}).recipe_for("shapes"))
    described = network(Plain, shape=(channels, 8, 8))
    classifier, log = train_classifier(described, recipe, split, split, 0, CPU, Checkpoint())
    assert log[-1]["test_accuracy"] > 0.9
    save_classifier(tmp_path, classifier, (channels, 8, 8))
    before = features_of(classifier, CPU).function(split.images)
    after = features_of(load_classifier(tmp_path), CPU).function(split.images)
    assert np.array_equal(before, after)


@pytest.mark.parametrize(
    ("function", "keys", "message"),
    [
        (Plain, {"architecture": "nets:biuld"}, "nets has no 'biuld'. Did you mean 'build'?"),
        (Plain, {"arguments": {"widht": 3}}, "unexpected keyword argument 'widht'"),
        (Plain, {"layer": "hiden"}, "no network.layer 'hiden'. Did you mean 'hidden'?"),
        (Plain, {"shape": (1, 9, 9)}, "images of shape (1, 9, 9) (RuntimeError at "),
        (lambda: 1 / 0, {}, "could not be built (ZeroDivisionError at "),
        (lambda: None, {}, "it gives a NoneType"),
        (nn.Linear(1, 1), {}, "Name one that makes a new network"),
        (lambda: flat(nn.Linear(64, 10)), {}, "shape (3, 10), and there are 2 classes"),
        (lambda: flat(nn.Linear(64, 2), nn.Softmax(1)), {}, "Remove its softmax"),
        (lambda: nn.Sequential(nn.Conv2d(1, 2, 8), nn.Flatten()), {}, "Set network.layer"),
        (lambda: flat(nn.Linear(64, 2)).requires_grad_(False), {}, "no parameters to train"),
        (shared_layer, {}, "its layer '2' runs 2 times"),
    ],
)
def test_a_fault_is_named_as_the_network_is_made(adapted, function, keys, message):
    with pytest.raises(InputError, match=f"^network.architecture nets:.*{re.escape(message)}"):
        adapted(function, **keys)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"architecture": "nets.py:build"}, "write nets.small:build"),
        ({"architecture": "nets:build", "depth": 8}, "put it under `arguments`"),
        ({"layer": "fc"}, "resnet takes only a depth"),
        ({"architecture": "timm:resnet18", "arguments": {"pretrained": True}}, "random weights"),
    ],
)
def test_keys_that_do_not_fit_the_architecture_are_refused(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve({"network": given})


def test_an_argument_that_yaml_reads_as_text_arrives_as_a_number():
    given = {"architecture": "nets:build", "arguments": {"eps": "1e-3", "norm": "batch"}}
    assert resolve({"network": given}).network.arguments == {"eps": 0.001, "norm": "batch"}


@pytest.mark.long
@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_librarys_network_takes_grey_images_and_gives_its_pooled_features(adapted, library):
    model = adapted(f"{library}:resnet18")
    assert torch.equal(model.network.fc(model.features(IMAGES)), model(IMAGES))
    with pytest.raises(InputError, match="The nearest are resnet18"):
        adapted(f"{library}:resnet_18")
