import csv
import shutil

import numpy as np
import pytest
import torch
import zarr
from factor_files import MPI3D_COMPLEX_SIZES, TINY, prepare, write_mpi3d
from torch.distributions import Normal, kl_divergence

from repdiff import InputError
from repdiff.datasets.factors.store import load_split
from repdiff.devices import seeded
from repdiff.models.architectures.convnet import VAE, convnet
from repdiff.models.architectures.resnet18 import resnet18
from repdiff.models.trained import load_weights
from repdiff.pipeline.jobs.representations import networks
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS
from repdiff.pipeline.plan.config import resolve
from repdiff.training.steps import shuffled_batches
from repdiff.training.variational import negative_elbo

BRIEF = {"steps": 2, "batch_size": 4, "image_size": 16}
NARROW = {"widths": [8, 8, 16, 16], "features": 64}
# The ImageNet network needs a file, and has tests of its own.
WIDTHS = {
    "noisy_labels": 7,
    "uniform_mix": 7,
    "random_mix": 7,
    "raw": 3 * TINY * TINY,
    "conv_random": 256,
    "conv_supervised": 256,
    "resnet18_random": 512,
    "resnet18_supervised": 512,
    "vae": 10,
    "beta_vae": 10,
}


@pytest.fixture(scope="module")
def colour_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colour")
    write_mpi3d(folder / "mpi3d_complex.npz", MPI3D_COMPLEX_SIZES)
    prepare("mpi3d_complex", folder, folder / "store", 40, shares=(50, 25, 25), side=TINY)
    return folder / "store"


def with_blank_held_out_rows(store, copy):
    shutil.copytree(store, copy)
    with zarr.config.set({"array.write_empty_chunks": True}):
        group = zarr.open_group(copy)
        for split in ("validation", "test"):
            group[f"{split}/images"][:] = 0
            group[f"{split}/factors"][:] = group[f"{split}/factors"][:][::-1]
    return copy


@pytest.mark.parametrize("name", [name for name in REPRESENTATIONS if name != "resnet18_imagenet"])
def test_features_have_their_width_and_follow_the_seed_as_registered(
    train, encode, colour_store, name
):
    def features(seed):
        trained = REPRESENTATIONS[name].train is not None
        weights = train(name, colour_store, seed, **BRIEF | {"steps": 1})[0] if trained else None
        return encode(name, colour_store, seed, weights, **BRIEF)[0]["test"]

    first = features(0)
    assert first.shape == (10, WIDTHS[name])
    assert first.dtype == (np.uint8 if name == "raw" else np.float32)
    if name not in ("resnet18_supervised", "beta_vae"):  # slow, and seeded by their twins' code
        assert np.array_equal(first, features(1)) != REPRESENTATIONS[name].seeded
    if name in ("noisy_labels", "uniform_mix", "random_mix", "conv_random"):  # others: see below
        np.testing.assert_array_equal(first, features(0))


@pytest.mark.parametrize("name", ["conv_supervised", "vae"])
def test_weights_depend_on_the_seed_and_the_training_rows_alone(train, few_sprites, tmp_path, name):
    first, _ = train(name, few_sprites, **BRIEF)
    torch.rand(3)
    second, _ = train(name, with_blank_held_out_rows(few_sprites, tmp_path / "copy"), **BRIEF)
    assert first.read_bytes() == second.read_bytes()


def test_supervised_training_learns_position_and_its_features_carry_it(train, encode, many_sprites):
    budget = {"steps": 150, "batch_size": 16, "learning_rate": 3e-3, **NARROW}
    weights, facts = train("conv_supervised", many_sprites, **budget)
    r2 = facts["validation_r2"]
    assert min(r2["x"], r2["y"]) > 0.85
    assert r2["orientation"] < 0.3
    with (weights.parent / "log.csv").open() as file:
        log = list(csv.DictReader(file))
    assert log[-1]["step"] == "150"
    assert float(log[-1]["loss"]) < float(log[0]["loss"])

    features, _ = encode("conv_supervised", many_sprites, weights=weights, **budget)
    x = {split: load_split(many_sprites, split).targets[:, 3] for split in features}
    head, *_ = np.linalg.lstsq(features["train"], x["train"], rcond=1e-3)
    assert np.var(features["test"] @ head - x["test"]) < 0.1 * np.var(x["test"])


def test_a_large_beta_shuts_the_latents_that_a_small_one_uses(train, encode, many_sprites):
    budget = {"steps": 60, "batch_size": 8, "learning_rate": 3e-3, **NARROW}
    weights, small = train("vae", many_sprites, **budget)
    _, large = train("vae", many_sprites, beta=1e4, **budget)
    assert small["active_latents"] >= 2
    assert large["active_latents"] == 0
    features, _ = encode("vae", many_sprites, weights=weights, **budget)
    variances = features["validation"].var(axis=0)
    np.testing.assert_allclose(variances, small["latent_variances"], rtol=1e-4)


def test_the_vaes_loss_is_the_negative_evidence_lower_bound():
    with seeded(0):
        network, images = VAE(1, latents=3, **NARROW), torch.rand(4, 1, 64, 64).round()
    with seeded(1):
        reconstruction, kl = negative_elbo(network, images)
    mean, log_variance = network.posterior(images)
    posterior = Normal(mean, log_variance.exp().sqrt())
    with seeded(1):
        pixels = torch.distributions.Bernoulli(logits=network.decode(posterior.rsample()))
    torch.testing.assert_close(reconstruction, -pixels.log_prob(images).sum() / 4)
    torch.testing.assert_close(kl, kl_divergence(posterior, Normal(0, 1)).sum() / 4)


@pytest.mark.parametrize("name", ["conv_supervised", "vae"])
@pytest.mark.parametrize("steps", [2, 5])
def test_a_network_that_diverges_is_an_error(few_sprites, train, name, steps):
    with pytest.raises(InputError, match=r"diverged.*Lower learning_rate"):
        train(name, few_sprites, steps=steps, batch_size=4, learning_rate=1e20, **NARROW)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("vae", "steps", 0),
        ("vae", "learning_rate", 0),
        ("vae", "beta", -1),
        ("vae", "beta_warm_up", 1.5),
        ("conv_random", "widths", [8, 8, 8]),
        ("uniform_mix", "noise", 0),
        ("noisy_labels", "noise", -1),
        ("resnet18_random", "calibration_rows", -1),
        ("resnet18_imagenet", "mean", [0.5]),
        ("resnet18_imagenet", "std", [1, 1, 0]),
    ],
)
def test_settings_that_could_give_no_representation_never_reach_a_job(name, key, value):
    with pytest.raises(InputError, match=f"{name}.{key}: .* will not do"):
        resolve({"capacity": {"settings": {name: {key: value}}}})


def test_one_row_is_too_few_for_a_batch_and_for_a_calibration(train, encode, few_sprites):
    with pytest.raises(InputError, match="batch_size is 1"):
        train("vae", few_sprites, batch_size=1, **NARROW)
    with pytest.raises(InputError, match="calibration_rows is 1"):
        encode("resnet18_random", few_sprites, calibration_rows=1)


def test_weights_of_another_network_or_none_are_refused(train, encode, few_sprites):
    weights, _ = train("vae", few_sprites, **BRIEF)
    assert load_weights(weights)[1]["settings"]["beta"] == 1
    with pytest.raises(InputError, match=r"trained with beta 1\.0, not 4\.0"):
        encode("beta_vae", few_sprites, weights=weights)
    with pytest.raises(InputError, match="is not the network that was trained"):
        encode("conv_supervised", few_sprites, weights=weights)
    with pytest.raises(InputError, match="Train it first"):
        encode("vae", few_sprites)


def test_an_epoch_of_batches_has_no_row_twice_and_none_is_short():
    batches = shuffled_batches(10, 3, 0)
    first, second = (np.concatenate([next(batches) for _ in range(3)]) for _ in range(2))
    assert len(set(first)) == len(set(second)) == 9
    assert first.tolist() != second.tolist()


def test_the_default_encoder_has_the_stated_convolutions():
    network = convnet(3, **REPRESENTATIONS["conv_random"].settings)
    shapes = [tuple(weight.shape[:2]) for weight in network.parameters() if weight.ndim == 4]
    assert shapes == [(32, 3), (32, 32), (64, 32), (64, 64), (256, 64)]


def test_no_residual_branch_of_the_untrained_resnet_is_switched_off():
    norms = [layer for layer in resnet18(1).modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    assert len(norms) == 20
    assert all(layer.weight.all() for layer in norms)


def test_calibration_uses_training_rows_alone_and_batches_do_not_matter_after_it(
    encode, few_sprites, tmp_path, monkeypatch
):
    def features(store, rows=16):
        return encode("resnet18_random", store, calibration_rows=rows, **BRIEF)[0]["train"]

    first, uncalibrated = features(few_sprites), features(few_sprites, rows=0)
    assert not np.allclose(first, uncalibrated, atol=0.1)
    monkeypatch.setattr(networks, "BATCH", 23)
    second = features(with_blank_held_out_rows(few_sprites, tmp_path / "copy"))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_a_trained_encoder_is_refused_once_its_code_computes_something_else(
    train, encode, few_sprites, monkeypatch
):
    weights, _ = train("conv_supervised", few_sprites, **BRIEF | NARROW)
    monkeypatch.setattr(torch.nn, "ReLU", torch.nn.SiLU)
    with pytest.raises(
        InputError, match=f"^conv_supervised .*{weights.parent.name}: .*outputs differ.*keep_models"
    ):
        encode("conv_supervised", few_sprites, weights=weights, **NARROW)
