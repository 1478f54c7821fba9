import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from image_files import images_and_labels
from safetensors.torch import save_file
from torch import nn

from repdiff import InputError, gpus
from repdiff.datasets.labelled import LabelledSplit
from repdiff.devices import choose_device
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.models.architectures.classifier import save_classifier
from repdiff.models.architectures.registry import ARCHITECTURES
from repdiff.models.direct import features_of
from repdiff.models.trained import load_classifier
from repdiff.training.augment import add_noise, augment
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.classifier import pixel_statistics, train_classifier
from repdiff.training.recipe import Recipe

CPU = torch.device("cpu")
NETWORK = {"entry": ARCHITECTURES["resnet"], "arguments": {"depth": 8, "channels": 3, "classes": 2}}
RECIPE = Recipe(4, 20, 0.05, 0.9, 5e-4, [0.5, 0.75], 0.1, flip=True, crop_padding=1)
PGD = {"pgd_epsilon": 0.01, "pgd_steps": 1, "pgd_step_size": 0.01}
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def bright_or_dark(seed):
    images, labels = images_and_labels(200, seed)
    return LabelledSplit(images[:, :, :8, :8].copy(), labels // 5)


TRAIN, TEST = bright_or_dark(0), bright_or_dark(1)


def train(seed=0, device=CPU, checkpoint=None, compiled=False, network=NETWORK, **changes):
    recipe, checkpoint = replace(RECIPE, **changes), checkpoint or Checkpoint()
    return train_classifier(network, recipe, TRAIN, TEST, seed, device, checkpoint, compiled)


def weights(classifier):
    return torch.cat([value.flatten().double() for value in classifier.state_dict().values()])


def features(classifier, images, device=CPU):
    return features_of(classifier, device).function(images)


@pytest.mark.parametrize(("depth", "millions"), [(20, 0.27), (32, 0.46), (56, 0.85)])
def test_resnets_have_the_sizes_that_he_et_al_give(depth, millions):
    size = sum(parameter.numel() for parameter in CifarResNet(depth, 3, 10).parameters())
    assert round(size / 1e6, 2) == millions


def test_training_learns_and_follows_its_schedule():
    _, history = train()
    assert history[-1]["test_accuracy"] > 0.85
    assert history[-1]["train_loss"] < history[0]["train_loss"]
    assert [row["learning_rate"] for row in history] == pytest.approx([0.05, 0.05, 5e-3, 5e-4])


def test_a_seed_fixes_the_weights_whatever_the_threads_and_the_global_random_state():
    first = weights(train()[0])
    threads = torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    torch.manual_seed(123)
    try:
        assert torch.equal(weights(train()[0]), first)
    finally:
        torch.set_num_threads(threads)
    assert not torch.equal(weights(train(seed=1)[0]), first)


def test_a_loss_that_turns_nan_is_an_error():
    with pytest.raises(InputError, match=r"diverged.*learning_rate"):
        train(learning_rate=1e30)


def test_a_saved_model_gives_the_same_features_for_an_image_in_any_batch(tmp_path):
    classifier, _ = train(epochs=1)
    save_classifier(tmp_path, classifier, (3, 8, 8))
    alone = features(load_classifier(tmp_path), TEST.images[130:131])
    np.testing.assert_allclose(alone, features(classifier, TEST.images)[130:131], atol=1e-5)


def test_pixel_statistics_are_each_channels_own():
    images = TRAIN.images // np.array([1, 2, 3], np.uint8)[:, None, None]
    found = pixel_statistics(images)
    np.testing.assert_allclose(found["mean"], (images / 255).mean(axis=(0, 2, 3)))
    np.testing.assert_allclose(found["std"], (images / 255).std(axis=(0, 2, 3)))


@pytest.mark.parametrize(("flip", "padding"), [(False, 0), (True, 0), (False, 2), (True, 1)])
def test_augmentation_gives_every_shift_and_mirror_image_and_nothing_else(flip, padding):
    image = TRAIN.images[0, :, :5] + 1
    padded = np.pad(image, ((0, 0), (padding, padding), (padding, padding)))
    shifts = range(2 * padding + 1)
    crops = [padded[:, top : top + 5, left : left + 8] for top in shifts for left in shifts]
    expected = {crop[..., ::step].tobytes() for crop in crops for step in (1, -1)[: 1 + flip]}
    batch = torch.from_numpy(image).repeat(500, 1, 1, 1)
    made = augment(batch, flip, padding, torch.Generator().manual_seed(0))
    assert {one.numpy().tobytes() for one in made} == expected


def test_asking_for_cuda_without_one_is_an_error(monkeypatch):
    monkeypatch.setattr(gpus, "gpus", lambda: gpus.Gpus(why="there is no NVIDIA GPU"))
    assert choose_device("auto") == CPU
    with pytest.raises(InputError, match="no CUDA GPU"):
        choose_device("cuda")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
def test_any_precision_learns_and_features_are_true_float32_all_the_same(device, precision):
    device = torch.device(device)
    classifier, history = train(device=device, precision=precision, epochs=3, **PGD, noise=0.02)
    assert history[-1]["test_accuracy"] > 0.8
    found = features(classifier, TEST.images, device)
    assert found.dtype == np.float32
    exact = classifier.cpu().double().features(torch.from_numpy(TEST.images) / 255.0)
    np.testing.assert_allclose(found, exact.detach(), atol=2e-5 * found.max())


@pytest.mark.parametrize("changes", [{"precision": "bfloat16"}, {"noise": 0.1}, PGD], ids=str)
def test_precision_noise_and_pgd_each_change_the_weights(changes):
    assert not torch.equal(weights(train(epochs=1, **changes)[0]), weights(train(epochs=1)[0]))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mode", [True, "cuda_graphs"])
def test_a_compiled_training_takes_the_same_steps(device, mode):
    network = NETWORK | {"entry": f"{__name__}:Small"}
    plain, compiled = (
        train(
            device=torch.device(device), compiled=flag, network=network, epochs=1, precision="tf32"
        )[0]
        for flag in (False, mode)
    )
    np.testing.assert_allclose(weights(compiled).cpu(), weights(plain).cpu(), atol=1e-4)


@pytest.mark.long
@NO_GPU
@pytest.mark.parametrize("changes", [{}, PGD | {"pgd_steps": 3}], ids=["plain", "adversarial"])
def test_cuda_graphs_keep_a_resnets_batch_norm_and_attack_apart(changes):
    """A replayed graph reuses its memory, and an attack switches the network's mode."""
    steps = {"device": torch.device("cuda"), "epochs": 2, "learning_rate": 0.001, **changes}
    (plain, expected), (compiled, found) = (
        train(compiled=flag, **steps) for flag in (False, "cuda_graphs")
    )
    for name, values in plain.state_dict().items():
        torch.testing.assert_close(compiled.state_dict()[name], values, atol=2e-3, rtol=2e-3)
    assert found == [pytest.approx(row, abs=0.02) for row in expected]


class Small(nn.Sequential):
    def __init__(self, depth, channels, classes, dropout=0.0):
        layers = [nn.Flatten(), nn.Linear(channels * 64, depth), nn.BatchNorm1d(depth)]
        super().__init__(*layers, nn.Dropout(dropout), nn.Linear(depth, classes))


class KilledAfter(Checkpoint):
    """Stops the training once an epoch is saved."""

    def save(self, *state):
        super().save(*state)
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    "changes",
    [
        {"noise": 0.1, **PGD},
        {
            "network": {
                "entry": f"{__name__}:Small",
                "arguments": NETWORK["arguments"] | {"dropout": 0.5},
            }
        },
    ],
    ids=["adversarial", "dropout"],
)
def test_a_training_that_is_killed_after_every_epoch_ends_as_an_unbroken_one(tmp_path, changes):
    path = tmp_path / "checkpoint"
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(checkpoint=KilledAfter(path), epochs=3, **changes)
    checkpoint = Checkpoint(path)
    resumed, history = train(checkpoint=checkpoint, epochs=3, **changes)
    unbroken, expected = train(epochs=3, **changes)
    assert checkpoint.resumed == (1, 2)
    assert history == expected
    assert torch.equal(weights(resumed), weights(unbroken))


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-100],
        lambda whole: whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:],
        lambda whole: whole.replace(b"0.005", b"0.006", 1),
    ],
    ids=["cut short", "a bit of the weights", "a digit of the log"],
)
def test_a_damaged_checkpoint_is_not_used(tmp_path, damage):
    path, tensors = tmp_path / "checkpoint", {"weight": torch.ones(50), "count": torch.tensor(3)}
    Checkpoint(path).save(tensors, 7, [{"loss": 0.005}])
    assert Checkpoint(path).restore(tensors, []) == (7, [{"loss": 0.005}])
    path.write_bytes(damage(path.read_bytes()))
    checkpoint, fresh = Checkpoint(path), {"weight": torch.zeros(50), "count": torch.tensor(0)}
    assert (checkpoint.restore(fresh, []), checkpoint.resumed) == ((0, []), ())
    assert not any(map(torch.any, fresh.values()))


def test_a_checkpoint_without_a_checksum_is_used(tmp_path):
    header = json.dumps({"format_version": 1, "done": 7, "notes": [], "resumed": []})
    save_file({"weight": torch.ones(2)}, tmp_path / "checkpoint", {"repdiff": header})
    assert Checkpoint(tmp_path / "checkpoint").restore({"weight": torch.zeros(2)}, []) == (7, [])


def test_noise_has_the_deviation_asked_for_and_leaves_the_images_alone():
    black = torch.zeros(100, 3, 8, 8)
    noisy = add_noise(black, 0.1, torch.Generator().manual_seed(0))
    assert (noisy.mean().item(), noisy.std().item()) == pytest.approx((0, 0.1), abs=0.002)
    assert not black.any()
