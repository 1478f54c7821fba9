"""The optimisers take torch's usual steps, and checkpoints hold their state under fixed names."""

import subprocess
import sys
from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn

from repdiff.pipeline.snakemake_adapter.forkserver import LIBRARIES
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.optimisers import make_adam, make_sgd, optimiser_state, take_step

SGD = {"momentum": 0.9, "weight_decay": 0.01}
INPUTS = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def train(model, optimiser, rates):
    for rate in rates:
        take_step(optimiser, model(INPUTS).square().mean(), rate)


@pytest.mark.parametrize(
    ("make", "usual"),
    [
        (partial(make_sgd, **SGD), partial(torch.optim.SGD, **SGD)),
        (partial(make_sgd, momentum=0, weight_decay=0), torch.optim.SGD),
        (make_adam, partial(torch.optim.Adam, fused=True)),
    ],
)
def test_a_state_of_zeros_gives_the_steps_of_one_that_torch_allocates(make, usual):
    ours, rates = network(), (0.1, 0.05, 0.2)
    theirs = deepcopy(ours)
    train(ours, make(ours), rates)
    reference = usual(theirs.parameters())
    for rate in rates:
        reference.param_groups[0]["lr"] = rate
        reference.zero_grad()
        theirs(INPUTS).square().mean().backward()
        reference.step()
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))


@pytest.mark.parametrize(
    ("make", "parts"),
    [(partial(make_sgd, **SGD), ["velocity"]), (make_adam, ["mean", "square", "steps"])],
)
def test_the_state_of_trainable_parameters_resumes_under_its_stored_names(tmp_path, make, parts):
    unbroken = network()
    unbroken[0].requires_grad_(False)
    resumed, checkpoint = deepcopy(unbroken), Checkpoint(tmp_path / "checkpoint")
    first, second = make(unbroken), make(resumed)
    names = {f"{part}/2.{name}" for part in parts for name in ("weight", "bias")}
    assert set(optimiser_state(first)) == names

    train(unbroken, first, (0.1, 0.2))
    checkpoint.save(unbroken.state_dict() | optimiser_state(first), 2, None)
    checkpoint.restore(resumed.state_dict() | optimiser_state(second), None)
    train(unbroken, first, (0.1,))
    train(resumed, second, (0.1,))
    assert all(map(torch.equal, unbroken.parameters(), resumed.parameters()))


@pytest.mark.long
@pytest.mark.parametrize(
    ("rule", "make"), [("train", "make_sgd(n, 0.9, 0)"), ("train_encoder", "make_adam(n)")]
)
def test_the_fork_server_has_already_imported_all_that_a_step_needs(rule, make):
    code = (
        f"import sys, {', '.join(LIBRARIES[rule])}; from repdiff.training.optimisers import *; "
        "before, n = set(sys.modules), torch.nn.Linear(1, 1); "
        f"take_step({make}, n(torch.ones(1)).sum(), 0.1); print(*set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []
