"""Code whose text stays the same, and which computes something else."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from experiments import configure, make
from projects import DIGITS, Project

from repdiff import InputError, ReliabilityWarning
from repdiff.atomic import write_text
from repdiff.models.architectures.classifier import Classifier, save_classifier
from repdiff.pipeline.cache import behaviour, code
from repdiff.pipeline.cache.locks import checkpoint_of
from repdiff.pipeline.plan.states import job_states

NETS = """\
import os
import subprocess

from torch import nn

CHOICE = {source}
print("The log goes to", os.environ.get("LOGS"))


def build(classes):
    last = nn.Linear(8, classes)
    nn.init.constant_(last.weight, 0.5 if CHOICE == "start" else 0)
    last.bias.requires_grad = CHOICE != "frozen"
    act, rate = nn.Tanh() if CHOICE == "tanh" else nn.ReLU(), 0.5 if CHOICE == "dropout" else 0.1
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 8), act, nn.Dropout(rate), last)
"""
VARIABLE = "os.environ['CHOICE']"
SOURCES = {
    "variable": VARIABLE,
    "listing": "os.listdir('.choices')[0]",
    "program": "subprocess.getoutput('ls .choices')",
}


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Sets what every source answers, in an empty project."""
    monkeypatch.chdir(tmp_path)

    def set_choice(choice):
        monkeypatch.setenv("CHOICE", choice)
        shutil.rmtree(".choices", ignore_errors=True)
        Path(".choices", choice).mkdir(parents=True)

    set_choice("plain")
    code.code_of.cache_clear()
    code._read.cache_clear()
    yield set_choice
    code.code_of.cache_clear()


def planned(**changes):
    return configure(network={"architecture": "nets:build"}, **changes)


def keys(**changes):
    return {job.key for job in planned(**changes).book.of("train")}


def train():
    """Leave the entries and notes of the trainings that are due, and return all their keys."""
    plan = planned()
    for job in plan.progress.due.intersection(plan.book.of("prepare", "train")):
        make(plan, job)
        if job.rule == "train":
            behaviour.note_behaviour(plan.cache, json.loads(job.spec), {})
    return {job.key for job in plan.book.of("train")}


@pytest.mark.parametrize(
    ("source", "choice"),
    [
        *((source, "tanh") for source in SOURCES),
        *(("variable", x) for x in ("dropout", "start", "frozen")),
    ],
)
def test_another_network_is_trained_again_and_the_first_one_is_found_again(choose, source, choice):
    Path("nets.py").write_text(NETS.format(source=SOURCES[source]))
    first = train()
    assert keys() == first
    choose(choice)
    reasons = {state.why for state in job_states(planned()) if state.job.rule == "train"}
    assert reasons == {"computes something else: nets:build"}
    second = train()
    assert second.isdisjoint(first)
    assert keys() == second
    choose("plain")
    assert keys() == first


def test_an_answer_that_changes_no_number_trains_nothing(choose, monkeypatch):
    Path("nets.py").write_text(NETS.format(source=VARIABLE))
    first = train()
    monkeypatch.setenv("LOGS", "elsewhere")
    choose("unknown")
    assert keys() == first


def test_code_that_draws_unseeded_numbers_is_not_trained_again_for_that(choose):
    Path("nets.py").write_text(
        NETS.format(source=VARIABLE).replace("0.1", "__import__('secrets').randbelow(10**9) / 2e9")
    )
    with pytest.warns(ReliabilityWarning, match="other values each time"):
        first = train()
    assert keys() == first


def test_code_that_now_fails_is_refused_unless_models_are_kept(choose, monkeypatch):
    Path("nets.py").write_text(NETS.format(source=VARIABLE))
    first = train()
    monkeypatch.delenv("CHOICE")
    with pytest.raises(InputError, match=r"KeyError.*CHOICE.*keep_models"):
        planned()
    assert keys(keep_models=True) == first


@pytest.mark.parametrize("other_torch", [False, True])
def test_where_no_note_can_tell_the_fingerprint_of_the_weights_decides(
    choose, monkeypatch, other_torch
):
    Path("nets.py").write_text(NETS.format(source=VARIABLE))
    first, plan = train(), planned()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "nets", raising=False)
    for job in plan.book.of("train"):
        about = json.loads(job.spec)["settings"]["network"] | {"mean": [0.0], "std": [1.0]}
        save_classifier(Path(plan.path(job)), Classifier(about), (1, 8, 8))
    del sys.modules["nets"]
    for note in plan.cache.glob("observed/*"):
        other = json.loads(note.read_text()) | {"libraries": ["older"], "parts": {}}
        note.write_text(json.dumps(other)) if other_torch else note.unlink()
    choose("tanh")
    assert keys().isdisjoint(first)
    choose("plain")
    assert keys() == first
    choose("dropout")
    assert keys().isdisjoint(first)


def test_a_checkpoint_is_not_resumed_in_another_network(choose):
    Path("nets.py").write_text(NETS.format(source=VARIABLE))
    train()
    job = (plan := planned()).book.of("train")[0]
    write_text(checkpoint_of(plan.cache, job.key), "")
    choose("tanh")
    with pytest.raises(InputError, match="builds another network"):
        behaviour.note_behaviour(plan.cache, json.loads(job.spec), {})


@pytest.mark.parametrize(
    ("text", "observed"),
    [
        ("import math\nfrom torch import nn\nbuild = lambda: nn.Linear(2, 2).eval()", False),
        ("from pathlib import Path", True),
        ("import torch\nwide = torch.cuda.is_available()", True),
        ("from torch import load as get", True),
        ("width = eval('1')", True),
        ("import helper", True),
    ],
)
def test_only_code_that_can_ask_the_outside_is_run_by_a_plan(choose, text, observed):
    Path("helper.py").write_text("import socket")
    Path("nets.py").write_text(text)
    found = code.code_of(planned().book.scripts / "train.py", ("nets:build",))
    assert behaviour.needs_observing("train", {}, found) == observed


OWN = """\
import os

import numpy as np
import torch
from torch import nn


def build():
    act = getattr(nn, os.environ["ACT"])()
    return nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(16, 6), act)


def scale(images):
    pixels = torch.tensor(np.stack([np.asarray(image.convert("L")) for image in images]))
    return pixels[:, None].float() / float(os.environ["SCALE"])


def gap(a, b):
    return abs(a.std() - b.std()) ** float(os.environ["POWER"])
"""


@pytest.mark.long
def test_models_preprocessing_and_measures_run_again_when_they_compute_something_else(
    tmp_path, monkeypatch
):
    config = {
        "studies": ["compare", "capacity"],
        "models": {
            "own": {"function": "own:build", "preprocess": "own:scale"},
            "other": {"function": "own:build"},
        },
        "measure_options": {"own:gap": {"kind": "distance"}},
        "compare": {"dataset": "digits10", "measures": ["own:gap"], "tasks": {}},
        "capacity": {"datasets": ["sprites"], "representations": ["own"], "rows": 200},
    }
    project = Project.create(tmp_path, **DIGITS | config)
    (tmp_path / "own.py").write_text(OWN)
    first = {"ACT": "ReLU", "SCALE": "255", "POWER": "1"}

    def stale(**changes):
        for name, value in (first | changes).items():
            monkeypatch.setenv(name, value)
        jobs = project.stale()
        return [jobs.get(rule, 0) for rule in ("read_layers", "encode", "measure")]

    assert stale() == [2, 1, 2]
    project.run("--until", "encode")
    project.run("compare")
    assert stale() == [0, 0, 1]
    assert stale(ACT="Tanh") == [2, 1, 2]
    assert stale(SCALE="16") == [1, 1, 2]
    assert stale(POWER="2") == [0, 0, 2]
