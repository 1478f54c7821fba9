"""A probing job that is killed goes on to the numbers of an unbroken one."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from probes.made_up import normal, problem_of, run, uniform

from repdiff.pipeline.cache.records import write_record
from repdiff.pipeline.studies.capacity.probing import with_checkpoint
from repdiff.probes import checkpoint, fitting
from repdiff.probes.checkpoint import ProbeCheckpoint
from repdiff.probes.stack import Stack
from repdiff.training.checkpoints import Checkpoint

SETTINGS = {
    "steps": 8,
    "max_steps": 14,
    "tolerance": 0.05,
    "learning_rates": [0.003, 0.03],
    "bandwidths": [1, 2],
    "fourier_features": [8],
    "trees": 2,
    "depths": [1, 3],
    "batch_size": 32,
}


@pytest.fixture
def problem(monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVING_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_SAVING_SHARE", np.inf)
    # So that the members of one width train as several stacks.
    monkeypatch.setattr(fitting, "members_at_once", lambda *_: 3)
    y = uniform(200, 2)
    y[:, 0] = np.floor(2 * y[:, 0])
    return problem_of(np.hstack([y, y]) + 0.1 * normal(200, 4), y, categorical=["a"])


@pytest.mark.parametrize(
    "name", ["mlp", "mlp_per_factor", "fourier", "trace", "forest", "dci_forest", "data_curve"]
)
def test_it_resumes_from_any_save(name, problem):
    saves = []

    def save(tensors, _done, notes):
        saves.append((deepcopy(tensors), json.loads(json.dumps(notes))))

    unbroken = run(name, problem, [0, 1], **SETTINGS)
    assert run(name, replace(problem, checkpoint=ProbeCheckpoint(save)), [0, 1], **SETTINGS).equals(
        unbroken
    )
    count = len(saves)
    for at in {*range(0, count, 1 + count // 12), count - 1}:
        del saves[count:]
        resumed = replace(problem, checkpoint=ProbeCheckpoint(save, saves[at]))
        pd.testing.assert_frame_equal(
            run(name, resumed, [0, 1], **SETTINGS), unbroken, check_exact=True
        )
        assert len(saves) - count == count - at - 1


def test_a_checkpoint_counts_only_for_the_features_that_it_was_made_on(
    problem, tmp_path, monkeypatch
):
    def probed(finished):
        write_record(tmp_path, finished=finished)
        return run(
            "mlp", with_checkpoint(problem, Checkpoint(tmp_path / "saved"), tmp_path), **SETTINGS
        )

    first = probed("noon")
    monkeypatch.setattr(Stack, "advance_to", None)
    assert probed("noon").equals(first)
    with pytest.raises(TypeError, match="not callable"):
        probed("midnight")
