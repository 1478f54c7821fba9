import numpy as np
import pytest
from factor_files import prepare

from repdiff import InputError
from repdiff.datasets.factors.store import load_split
from repdiff.datasets.sprites import render_sprites


def centres(images):
    mass, pixels = images.sum(axis=(1, 2)), np.arange(64)
    return images.sum(axis=1) @ pixels / mass, images.sum(axis=2) @ pixels / mass


@pytest.mark.parametrize(("shape", "area"), [(0, 369), (1, 289), (2, 224)])
@pytest.mark.parametrize("scale", [0.5, 1])
def test_a_sprite_covers_the_area_of_its_shape_and_scale(shape, area, scale):
    angle, x, y = np.random.RandomState(0).uniform([0, 16, 16], [6, 47, 47], (50, 3)).T
    images = render_sprites(shape, scale, angle, x, y)
    assert set(np.unique(images)) == {0, 255}
    assert (images > 0).sum() / 50 == pytest.approx(area * scale**2, rel=0.02)


def test_a_heart_stands_on_its_tip_and_turns_anticlockwise():
    upright, turned = render_sprites(2, 1, np.array([0, np.pi / 2]), 31.5, 31.5)
    assert upright[:32].sum() > 1.5 * upright[32:].sum()
    np.testing.assert_array_equal(turned, np.rot90(upright))


def test_the_demos_labels_describe_its_images(tmp_path):
    assert prepare("sprites", tmp_path, tmp_path / "s", rows=300) == 737_280
    split = load_split(tmp_path / "s", "train")
    images, (shape, scale, turn, x, y) = split.images[:, 0] / 255, split.factors.T
    areas = np.array([369, 289, 224])[shape] * (0.5 + scale / 10) ** 2
    np.testing.assert_allclose(images.sum(axis=(1, 2)), areas, rtol=0.15)
    across, down = centres(images) - (15.5 + 1.032 * np.array([x, y]))
    assert np.hypot(across, down)[shape < 2].max() < 0.6
    # A heart's weight lies towards its lobes.
    towards_lobes = -np.sin(turn * np.pi / 20) * across - np.cos(turn * np.pi / 20) * down
    assert towards_lobes[shape == 2].min() > 0.5


def test_too_few_rows_for_a_split_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"Raise rows"):
        prepare("sprites", tmp_path, tmp_path / "s", rows=3)
