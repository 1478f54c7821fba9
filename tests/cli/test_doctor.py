from pathlib import Path

import numpy as np
import pytest
import torch
from experiments import configure, finish, snapshot

from repdiff.gpus import Gpus
from repdiff.pipeline.doctor import checks, throughput
from repdiff.pipeline.locations import workflow_folder

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(throughput, "SECONDS", 0)


@pytest.fixture
def no_work(monkeypatch):
    for name in checks.CHECKS:
        monkeypatch.setitem(checks.CHECKS, name, (lambda _: np.ones(2), 1e-4))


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
    monkeypatch.setattr(checks, "gpus", lambda: found)
    said = command("doctor", "--config", f"device={wanted}")
    assert (said.code, words in said.out) == (code, True)


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(
    ("error", "words"), [(1e-5, "ok: within 1e-05"), (1e-3, "FAILED"), (np.nan, "FAILED")]
)
def test_a_gpu_that_computes_wrongly_fails(command, monkeypatch, error, words):
    monkeypatch.setattr(checks, "gpus", lambda: Gpus(("Made-up",)))
    monkeypatch.setattr(checks, "choose_device", lambda _: torch.device("meta"))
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
