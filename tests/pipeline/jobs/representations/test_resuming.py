"""A killed training of an encoder goes on from its checkpoint, to the very same result."""

from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
import torch

from repdiff.devices import one_thread
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS
from repdiff.training import steps
from repdiff.training.checkpoints import Checkpoint
from repdiff.training.steps import EncoderJob

CPU = torch.device("cpu")
NARROW = {"widths": [2, 2, 4, 4], "features": 8, "batch_size": 5}


class KilledError(Exception):
    pass


class Killing(Checkpoint):
    """Saves at one step, and dies there."""

    def __init__(self, path, step):
        super().__init__(path)
        self.step = step

    def save(self, tensors, done, notes):
        if done == self.step:
            super().save(tensors, done, notes)
            raise KilledError


@pytest.mark.parametrize(
    ("name", "changes", "kills"),
    [
        # A line of the log spans 2 steps and an epoch 4, so these fall within both and on both.
        ("vae", NARROW | {"steps": 101}, (7, 60)),
        ("conv_supervised", NARROW | {"steps": 10}, (3, 9)),
        # At the end of a round, within the next, and after the best one is known.
        ("conv_supervised", NARROW | {"steps": 4, "rounds": 4, "tolerance": -1}, (4, 6, 13)),
        pytest.param(
            "resnet18_supervised",
            {"steps": 3, "batch_size": 4, "image_size": 16},
            (2,),
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_resumed_training_ends_with_the_weights_and_log_of_an_unbroken_one(
    few_sprites, tmp_path, monkeypatch, name, changes, kills
):
    known, file = REPRESENTATIONS[name], tmp_path / "checkpoint.safetensors"
    monkeypatch.setattr(steps, "_SAVING_SECONDS", 0)
    monkeypatch.setattr(steps, "_SAVING_SHARE", float("inf"))

    def train(out, checkpoint):
        job = EncoderJob(few_sprites, known.settings | changes, 1, CPU, tmp_path / out, checkpoint)
        with one_thread():
            facts = resolve_name(known.train)(job)
        return facts, {part.name: part.read_bytes() for part in (tmp_path / out).iterdir()}

    unbroken = train("unbroken", Checkpoint())
    for step in kills:
        with pytest.raises(KilledError):
            train("killed", Killing(file, step))
    last = Killing(file, None)
    assert train("resumed", last) == unbroken
    assert set(unbroken[1]) == {"weights.safetensors", "witness.json", "log.csv"}
    assert last.resumed == kills


@pytest.mark.parametrize(("saving_seconds", "saved_at"), [(0, range(10, 200, 10)), (3, [10, 157])])
def test_checkpoints_go_by_the_clock_and_slow_ones_are_rare(
    tmp_path, monkeypatch, saving_seconds, saved_at
):
    network, clock, saved = torch.nn.Linear(1, 1), SimpleNamespace(now=0), []
    monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class Timed(Checkpoint):
        def save(self, tensors, done, notes):
            saved.append(done)
            clock.now += saving_seconds

    def one_second_and_one_epoch(step, rows):
        clock.now += 1
        return {"loss": network(torch.ones(1)).sum()}

    settings = {"steps": 200, "batch_size": 2, "learning_rate": 0.1}
    job = EncoderJob(tmp_path, settings, 0, CPU, tmp_path, Timed())
    steps.minimise(job, network, one_second_and_one_epoch, 2)
    assert saved == list(saved_at)
