import subprocess
import sys

import numpy as np
import pytest

from repdiff.datasets.factors.store import SPLITS, load_split
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS


def test_label_noise_has_its_deviation_and_is_independent_across_splits(encode, many_sprites):
    features, _ = encode("noisy_labels", many_sprites)
    noise = [(features[name] - load_split(many_sprites, name).targets).ravel() for name in SPLITS]
    assert noise[0].std() == pytest.approx(0.2, rel=0.05)
    assert abs(noise[0].mean()) < 0.01
    assert abs(np.corrcoef([part[:500] for part in noise]) - np.eye(3)).max() < 0.15


@pytest.mark.parametrize("name", ["uniform_mix", "random_mix"])
def test_one_matrix_mixes_every_split(encode, many_sprites, name):
    features, facts = encode(name, many_sprites)
    for split in SPLITS:
        fitted, *_ = np.linalg.lstsq(load_split(many_sprites, split).targets, features[split])
        np.testing.assert_allclose(fitted.T, facts["matrix"], atol=1e-6)
    assert facts["matrix_condition"] == pytest.approx(np.linalg.cond(fitted), rel=0.01)


def test_the_uniform_mix_is_one_over_k_with_a_little_noise(encode, few_sprites):
    noise = np.array(encode("uniform_mix", few_sprites)[1]["matrix"]) - 1 / 5
    assert np.sqrt(np.mean(noise**2)) == pytest.approx(0.003, rel=0.35)


def test_raw_features_are_the_pixels(encode, few_sprites):
    features, _ = encode("raw", few_sprites)
    assert features["test"].dtype == np.uint8
    images = load_split(few_sprites, "test").images[:]
    np.testing.assert_array_equal(features["test"], images.reshape(8, 4096))


def test_only_networks_import_torch_and_no_job_imports_a_registry():
    entries = [known.encode for known in REPRESENTATIONS.values() if not known.network]
    entries.append("repdiff.datasets.factors.prepare:prepare_factors")
    code = f"import pkgutil, sys; list(map(pkgutil.resolve_name, {entries})); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" not in modules
    assert not [name for name in modules if name.startswith("repdiff") and "registry" in name]
