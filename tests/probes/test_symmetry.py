"""Orientation, as far as a sprite's image shows it."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from probes.made_up import CPU, QUICK, run, values

from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.factors.rendered import read
from repdiff.probes import checkpoint
from repdiff.probes.checkpoint import ProbeCheckpoint
from repdiff.probes.problem import make_problem
from repdiff.probes.registry import FAMILIES
from repdiff.probes.settings import ProbeSettings
from repdiff.probes.symmetry import FACTOR, on_the_circle, symmetric

NAMES = ["shape", "scale", "orientation", "x", "y"]


def sprites(features):
    random = np.random.default_rng(0)
    y = random.integers([3, 6, 40, 32, 32], size=(1200, 5)) / np.array([2, 5, 39, 31, 31])
    x = features(y[:, 0], 2 * np.pi * y[:, 2])
    return make_problem(*zip(np.split(x, 3), np.split(y, 3), strict=True), NAMES)


def all_that_shows(shape, angle):
    angle = angle * np.select([shape == 0, shape == 1], [4, 1], 2)
    return np.column_stack([np.cos(angle), np.sin(angle), shape])


def scored(family, problem):
    settings = ProbeSettings(**QUICK).read_by(family) | {"family": FAMILIES[family], "turns": 1}
    return symmetric(problem, [0], settings, CPU)


@pytest.mark.parametrize("family", FAMILIES)
def test_features_with_all_that_an_image_shows_score_one_only_in_this_form(family):
    rows = scored(family, sprites(all_that_shows))
    assert set(rows["factor"]) == {FACTOR}
    assert not rows.duplicated(["capacity", "measure"]).any()
    assert values(rows, "r2", FACTOR).max() > 0.95
    assert values(run(family, sprites(all_that_shows)), "r2", "orientation").max() < 0.5


def test_features_that_know_only_the_hearts_angle_score_a_third():
    problem = sprites(lambda shape, angle: all_that_shows(shape, angle) * (shape == 1)[:, None])
    assert values(scored("least_squares", problem), "r2", FACTOR) == pytest.approx(1 / 3, abs=0.05)


def test_probes_are_as_wide_as_for_all_factors():
    problem = sprites(all_that_shows)
    assert set(scored("mlp", problem)["width"]) == set(run("mlp", problem)["width"]) == {0, 40}


def test_it_resumes_after_the_probes_that_share_its_job(monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVING_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_SAVING_SHARE", np.inf)
    saves, problem = [], sprites(all_that_shows)

    def job(saved=None):
        def save(tensors, _done, notes):
            saves.append((deepcopy(tensors), json.loads(json.dumps(notes))))

        own = replace(problem, checkpoint=ProbeCheckpoint(save, saved))
        run("linear", own)
        return scored("linear", own)

    unbroken = job()
    assert job(saves[-3]).equals(unbroken)


def gaps(images, points):
    """For every two orientations, the share of ink that differs, and how far their points are."""
    ink = images.reshape(len(images), -1) > 0
    differing = (ink[:, None] != ink).sum(axis=2) / ink.sum(axis=1)
    return differing, np.linalg.norm(points[:, None] - points, axis=2)


@pytest.mark.parametrize("shape", range(3))
def test_rendered_sprites_are_alike_exactly_where_their_points_are(shape):
    known = FACTOR_SETS["sprites"]
    source = read({}, **known.arguments)
    rows = np.flatnonzero((source.indices[:, [0, 1, 3, 4]] == [shape, 5, 16, 16]).all(axis=1))
    points = on_the_circle(np.full(40, shape / 2), np.arange(40) / 39 * known.turns)
    differing, apart = gaps(np.concatenate(list(source.images(rows))), points)
    assert np.array_equal(differing < 0.02, apart < 1e-9)


def test_the_last_orientation_of_dsprites_is_a_whole_turn(shared):
    with np.load(shared / "data/dsprites/dsprites_subset.npz") as real:
        index, angle = (real[name][:, -3] for name in ("latents_classes", "latents_values"))
    turns = index / 39 * FACTOR_SETS["dsprites"].turns
    np.testing.assert_allclose(2 * np.pi * turns, angle, atol=1e-6)
