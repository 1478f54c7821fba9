"""Jobs that run at once get different GPUs."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from experiments import configure
from projects import DIGITS, Project
from snakemake.settings.types import SchedulingSettings

from repdiff import InputError, ReliabilityWarning
from repdiff.gpus import Gpus
from repdiff.pipeline.plan import machine
from repdiff.pipeline.snakemake_adapter.workflow import SnakemakeWorkflow

RESERVE = (
    "import sys; from repdiff.pipeline.cache.machine import reserve_gpu; "
    "print(reserve_gpu({}), flush=True); input()"
)


def workflow_with(**parts):
    return SnakemakeWorkflow(SimpleNamespace(scheduling_settings=SchedulingSettings(), **parts))


@pytest.fixture
def job(tmp_path):
    """Start a process that reserves one of the `visible` GPUs, and give its name and process."""
    with ExitStack() as stack:

        def start(*visible):
            process = subprocess.Popen(
                [sys.executable, "-c", RESERVE.format(len(visible))],
                env=os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(visible), "TMPDIR": tmp_path},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return visible[int(process.stdout.readline())], process

        yield start


def test_jobs_take_different_visible_gpus_and_share_them_evenly_once_all_are_taken(job):
    assert [job("5", "2", "7")[0] for _ in range(5)] == ["5", "2", "7", "5", "2"]


def test_a_gpu_is_known_by_its_name_and_is_free_again_once_its_job_is_killed(job):
    _, first = job("2", "3")
    assert job("2", "5")[0] == "5"
    first.kill()
    first.wait()
    assert job("5", "2")[0] == "2"


@pytest.mark.parametrize(
    ("device", "rules"),
    [("cpu", set()), ("auto", {"train", "extract"}), ("cuda", {"train", "extract", "measure"})],
)
def test_the_rules_that_use_a_gpu_ask_for_one(tmp_path, device, rules):
    outcome = Project.create(tmp_path, **DIGITS | {"device": device}).attempt("--dry-run")
    jobs = [block.partition(":") for block in outcome.text.split("rule ")[1:]]
    assert outcome.jobs["fit_head"] == 2
    assert {rule for rule, _, details in jobs if "gpu=1" in details} == rules


@pytest.mark.long
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_whole_experiment_runs_on_the_gpus(tmp_path):
    project = Project.create(tmp_path, **DIGITS | {"device": "cuda"})
    project.run("--resources", f"gpu={torch.cuda.device_count()}")
    for folder in ("models", "features", "measurements"):
        assert "cpu" not in {record["facts"]["device"] for record in project.records(folder)}


@pytest.mark.long
def test_sharing_multiplies_the_gpus_and_changes_no_key(unbroken, tmp_path):
    project = unbroken.copy(tmp_path / "project")
    project.configure(device="auto", jobs_per_gpu=3, compile="cuda_graphs")
    assert project.stale() == {}
    outcome = project.attempt("--resources", "gpu=2", "--forcerun", "measure", "--until", "measure")
    assert outcome.code == 0, outcome.text
    assert re.search(r"Provided resources: gpu=\D*6\b", outcome.text)


def test_a_run_warns_at_its_start_of_a_gpu_that_goes_to_waste(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine, "gpus_from_outside", lambda: Gpus(why="too old", waste=True))
    monkeypatch.setattr(machine, "_start_fork_server", lambda *_: None)
    plan, deployment = configure(device="auto"), SimpleNamespace(deployment_method=())
    workflow = workflow_with(local_exec=True, deployment_settings=deployment, global_resources={})
    with pytest.warns(ReliabilityWarning, match="uses the CPU, though there is a GPU: too old"):
        machine.prepare_machine(plan, workflow, plan.progress.due)


def test_a_cluster_refuses_to_share_gpus(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="inside one allocation"):
        machine.prepare_machine(configure(jobs_per_gpu=2), workflow_with(local_exec=False), [])
