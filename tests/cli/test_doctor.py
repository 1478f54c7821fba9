import json
from pathlib import Path

import numpy as np
import pytest
import torch
from experiments import configure, finish, snapshot

from repdiff.cli import examining
from repdiff.gpus import Gpus
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.doctor import checks, throughput
from repdiff.pipeline.doctor.estimate import UNCOUNTED, Costs
from repdiff.pipeline.doctor.throughput import NetworkTiming
from repdiff.pipeline.locations import workflow_folder
from repdiff.pipeline.plan.config_files import plan_of, read_settings

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(throughput, "SECONDS", 0)


@pytest.fixture
def no_work(monkeypatch):
    for name in checks.CHECKS:
        monkeypatch.setitem(checks.CHECKS, name, (lambda _: np.ones(2), 1e-4))


class Metadata:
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


def test_it_checks_and_estimates_the_demo_and_writes_nothing(command):
    Path("config.yaml").write_text((workflow_folder() / "config.yaml").read_text())
    before = snapshot(".")
    said = command("doctor", "--config", "device=cpu")
    assert said.code == 0, said.out
    assert said.out.count(" ok: ") == 5
    assert all(stage in said.out for stage in ("Classifiers", "Encoders", "Probes", "Heads"))
    assert "Left out: 4 of the jobs" in said.out
    assert snapshot(".") == before


@pytest.mark.usefixtures("no_work")
def test_without_a_config_or_with_nothing_left_it_only_checks(command):
    said = command("doctor")
    assert (said.code, "no experiment to estimate" in said.out) == (0, True)
    finish(configure())
    assert "has nothing costly left to compute" in command("doctor").out


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("found", "wanted", "code", "words"),
    [
        (Gpus(why="no driver"), "auto", 0, "Device: the CPU. No driver."),
        (Gpus(why="no driver"), "cuda", 1, "asks for cuda, but: no driver"),
        (Gpus(why="too old", waste=True), "auto", 1, "though there is a GPU: too old"),
    ],
)
def test_it_says_why_there_is_no_gpu(command, monkeypatch, found, wanted, code, words):
    monkeypatch.setattr(examining, "gpus", lambda: found)
    said = command("doctor", "--config", f"device={wanted}")
    assert (said.code, words in said.out) == (code, True)


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("error", "words"), [(1e-5, "ok: within 1e-05"), (1e-3, "FAILED"), (np.nan, "FAILED")]
)
def test_a_gpu_that_computes_wrongly_fails(command, monkeypatch, error, words):
    monkeypatch.setattr(examining, "gpus", lambda: Gpus(("Made-up",)))
    monkeypatch.setattr(examining, "choose_device", lambda _: torch.device("meta"))
    wrong = (lambda device: np.ones(2) + (error if device.type != "cpu" else 0), 1e-4)
    monkeypatch.setitem(checks.CHECKS, "probes", wrong)
    said = command("doctor")
    assert f"probes     {words}" in said.out
    assert said.code == (words == "FAILED")


@pytest.mark.usefixtures("no_work")
def test_a_cache_that_cannot_be_written_or_locked_fails(command, monkeypatch):
    Path("file").touch()
    assert "cannot be written" in command("doctor", "--config", "cache_dir=file/cache").out
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    said = command("doctor")
    assert (said.code, "does not keep another process out" in said.out) == (1, True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_passes(command):
    configure(device="cuda")
    assert command("doctor").code == 0


def test_every_job_of_the_paper_has_a_cost_and_a_training_costs_its_images():
    families = ["linear", "mlp", "mlp_per_factor", "fourier", "forest", "least_squares"]
    settings = read_settings([workflow_folder() / "presets/paper.yaml"], None)
    plan = plan_of(settings | {"seeds": 2, "capacity": {"families": families}})
    costs = Costs(plan, Metadata())
    found = {job: costs.of(job) for job in plan.book.of(*FOLDERS.keys() - set(UNCOUNTED))}
    assert all(0 < cost.seconds < np.inf for cost in found.values())
    for job in plan.book.of("train"):
        own = json.loads(job.spec)["settings"]
        images = own["recipe"]["epochs"] * (73_257 if own["dataset"] == "svhn" else 50_000)
        steps = own["recipe"]["pgd_steps"] if own["recipe"].get("pgd_epsilon") else 0
        assert found[job].seconds == pytest.approx(0.5 + images * (1 + 2 * steps) / 1000)
