"""Held-out R² against training steps, which tells slow optimisation from missing capacity."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from repdiff.probes.batches import PreparedSplits, Scaling
from repdiff.probes.checkpoint import State
from repdiff.probes.networks import capacity
from repdiff.probes.problem import ProbeTask, Problem, Settings
from repdiff.probes.records import Record, frame, records
from repdiff.probes.stack import Stack, StackedNetwork, predict
from repdiff.readers.factors import MEAN


def trace(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: torch.device
) -> pd.DataFrame:
    """Follow the R² of a linear probe and an MLP in training, on scaled and whitened features.

    Each point is the probe as it stands at that step, not the best one so far. The measure is
    `trace_r2`, so that it cannot be taken for a point of a capacity curve.
    """
    spaced = np.geomspace(settings["trace_steps"], 1, settings["trace_points"])
    steps = np.unique(spaced.round().astype(int)).tolist()
    task = ProbeTask.regression(problem, range(len(problem.names)))
    members = [
        StackedNetwork(seed, rate, task) for rate in settings["learning_rates"] for seed in seeds
    ]

    def follow_training(prepared: PreparedSplits, kind: str, width: int) -> list[Record]:
        hidden = (width, width) if width else ()
        extra = capacity(prepared.train.width, hidden, task.outputs)
        network = {"capacity": extra, "width": width, "scaling": kind}
        stack, rows = Stack(members, hidden, prepared, settings["batch_size"]), []
        if saved := problem.checkpoint.unfinished():
            stack.resume(saved[0], saved[1]["stack"])
            rows = saved[1]["rows"]
        for step in (step for step in steps if step > stack.step):
            stack.advance_to(step)
            outputs = predict(stack.parameters, prepared.test)
            for at, member in enumerate(members):
                stack.refuse_divergence(at, finished=step == steps[-1])
                score = task.scores(problem, "test", outputs[at]).mean()
                run = {"seed": member.seed, "learning_rate": member.learning_rate, "step": step}
                rows += records(MEAN, {"trace_r2": score}, **network, **run)
            problem.checkpoint.offer(partial(_state, stack, rows))
        return rows

    rows: list[Record] = []
    for kind in ("scalar", "whiten"):
        prepared = PreparedSplits.of(problem, Scaling(problem.train.features, kind, device))
        for width in (0, settings["trace_multiplier"] * len(task.factors) + task.extra_width):
            rows += problem.checkpoint.once(follow_training, prepared, kind, width)
    return frame(rows, "scaling", "learning_rate", "step", probe="trace")


def _state(stack: Stack, rows: list[Record]) -> State:
    return stack.tensors(), {"stack": stack.notes(), "rows": rows}
