"""Estimates from timings that are made up."""

import json

import numpy as np
import pytest
import torch

from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.doctor.estimate import UNCOUNTED, Estimator
from repdiff.pipeline.doctor.throughput import NetworkTiming
from repdiff.pipeline.locations import workflow_folder
from repdiff.pipeline.plan.config_files import plan_of, read_settings


class FixedThroughput:
    """A millisecond to learn from an image."""

    device, probe_step, feeding, product, tree = (
        torch.device("cpu"),
        (1e-4, 1e-10),
        1e-9,
        1e-10,
        1e-8,
    )

    def classifier(self, *_):
        return NetworkTiming(1e-3, 0, 1000, 64, attack=2e-3)

    encoder = classifier


def test_each_job_of_the_paper_has_a_cost_and_a_training_costs_its_images(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    families = ["linear", "mlp", "mlp_per_factor", "fourier", "forest", "least_squares"]
    settings = read_settings([workflow_folder() / "presets/paper.yaml"], None)
    plan = plan_of(settings | {"seeds": 2, "capacity": {"families": families}})
    estimator = Estimator(plan, FixedThroughput())
    found = {job: estimator.estimate(job) for job in plan.book.of(*FOLDERS.keys() - set(UNCOUNTED))}
    assert all(0 < cost.seconds < np.inf for cost in found.values())
    for job in plan.book.of("train"):
        own = json.loads(job.spec)["settings"]
        images = own["recipe"]["epochs"] * (73_257 if own["dataset"] == "svhn" else 50_000)
        steps = own["recipe"]["pgd_steps"] if own["recipe"].get("pgd_epsilon") else 0
        assert found[job].seconds == pytest.approx(0.5 + images * (1 + 2 * steps) / 1000)
