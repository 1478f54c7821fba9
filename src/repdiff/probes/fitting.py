"""Training probes within a budget, and choosing among them on validation rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, takewhile
from typing import Any

import numpy as np
import torch

from repdiff.errors import InputError
from repdiff.probes.batches import PreparedSplits
from repdiff.probes.checkpoint import State
from repdiff.probes.problem import ProbeTask, Problem, Settings
from repdiff.probes.records import Record, accuracy_records, r2_records, records
from repdiff.probes.stack import Stack, StackedNetwork, parameter_count, predict
from repdiff.readers.factors import MEAN

# A stack that outgrows the processor's cache is slower than its members one by one.
CPU_STACK_VALUES = 1 << 21
ACCELERATOR_STACK_VALUES = 1 << 28


@dataclass(frozen=True)
class Fit:
    """A probe at its best validation score. Scores have one entry for each factor of its task."""

    member: StackedNetwork
    parameters: list[torch.Tensor]
    validation: np.ndarray
    test: np.ndarray
    steps: int
    still_improving: bool
    collapsed: bool


def fit_probes(
    prepared: PreparedSplits,
    hidden: Sequence[int],
    tasks: list[ProbeTask],
    seeds: Sequence[int],
    settings: Settings,
) -> list[Fit]:
    """Train a probe for each seed and task, and keep the learning rate that validates best."""
    rates = settings["learning_rates"]
    members = [
        StackedNetwork(seed, rate, task) for rate in rates for seed in seeds for task in tasks
    ]
    members.sort(key=lambda member: member.task.outputs)
    sizes = (prepared.train.width, *hidden, members[-1].task.outputs)
    at_once = members_at_once(sizes, settings["batch_size"], prepared.device)
    saved = prepared.problem.checkpoint.unfinished()
    first, earlier = (
        (saved[1]["start"], _saved_fits(saved, members, prepared.device)) if saved else (0, [])
    )
    best = {(fit.member.seed, fit.member.task): fit for fit in earlier}
    start = first
    while start < len(members):
        # The members of a stack have one shape.
        outputs = members[start].task.outputs
        alike = [each for each in members[start : start + at_once] if each.task.outputs == outputs]
        stack = Stack(alike, hidden, prepared, settings["batch_size"])
        training = _Training(stack, settings, saved if start == first else None)
        for finished in training.checks():
            for fit in finished:
                key = (fit.member.seed, fit.member.task)
                if key not in best or fit.validation.mean() > best[key].validation.mean():
                    best[key] = fit
            prepared.problem.checkpoint.offer(
                partial(_state, training, start, best.values(), members)
            )
        start += len(alike)
    return [best[seed, task] for seed in seeds for task in tasks]


def members_at_once(sizes: Sequence[int], batch_size: int, device: torch.device) -> int:
    """Return how many networks with layers of these sizes to train in one stack."""
    room = CPU_STACK_VALUES if device.type == "cpu" else ACCELERATOR_STACK_VALUES
    return max(1, room // (4 * parameter_count(sizes) + 2 * batch_size * sum(sizes)))


class _Training:
    """A stack, with each member's best parameters and scores so far."""

    def __init__(self, stack: Stack, settings: Settings, saved: State | None) -> None:
        self.stack, self.settings = stack, settings
        self.kept = [parameter.clone() for parameter in stack.parameters]
        self.best: dict[int, np.ndarray] = {}
        self.running = list(range(len(stack.members)))
        self.history = {0: np.full(len(self.running), -np.inf)}
        if saved:
            for at, tensor in enumerate(self.kept):
                tensor.copy_(saved[0][f"kept/{at}"])
            own, self.running, best, history = saved[1]["training"]
            self.best, self.history = (
                {k: np.array(v) for k, v in each} for each in (best, history)
            )
            stack.resume(saved[0], own)

    def tensors(self) -> dict[str, torch.Tensor]:
        return self.stack.tensors() | {f"kept/{at}": each for at, each in enumerate(self.kept)}

    def notes(self) -> list[Any]:
        listed = ([[k, v.tolist()] for k, v in each.items()] for each in (self.best, self.history))
        return [self.stack.notes(), self.running, *listed]

    def checks(self) -> Iterator[list[Fit]]:
        """Train, and yield the members that finish at each validation.

        Later steps leave them alone.
        """
        stack, settings = self.stack, self.settings
        epoch = len(stack.prepared.train) / stack.batch_size
        budget = settings["steps"] or math.ceil(settings["epochs"] * epoch)
        limit = settings["max_steps"] or budget
        if limit < budget:
            raise InputError(
                f"max_steps ({limit}) is below the budget of {budget} steps. Raise it."
            )
        # Evenly spaced checks that include the budget, and go on at that spacing up to the limit.
        spaced = (check * budget // min(settings["checks"], budget) for check in count(1))
        for step in chain(takewhile(lambda step: step < limit, spaced), [limit]):
            if self.running and step > stack.step:
                yield list(self._check(step, budget, limit))

    def _check(self, step: int, budget: int, limit: int) -> Iterator[Fit]:
        stack, prepared, history = self.stack, self.stack.prepared, self.history
        record = history[stack.step].copy()
        stack.advance_to(step)
        history[step] = record
        # The window grows with the training, since progress slows down as it goes on.
        earlier = history[max(past for past in history if 4 * past <= 3 * step)]
        outputs = predict(stack.parameters, prepared.validation)
        for at, member in [(at, stack.members[at]) for at in self.running]:
            stack.refuse_divergence(at, finished=False)
            scores = member.task.scores(prepared.problem, "validation", outputs[at])
            if scores.mean() > record[at]:
                record[at], self.best[at] = scores.mean(), scores
                for copy, parameter in zip(self.kept, stack.parameters, strict=True):
                    copy[at] = parameter[at]
            improving = bool(record[at] - earlier[at] > self.settings["tolerance"])
            if step == limit or (step >= budget and not improving):
                stack.refuse_divergence(at, finished=True)
                parameters = [copy[at : at + 1].clone() for copy in self.kept]
                test = member.task.scores(
                    prepared.problem, "test", predict(parameters, prepared.test)[0]
                )
                # With all ReLUs of a layer dead, the R² of 0 says nothing about the features.
                collapsed = bool(stack.hidden and np.ptp(outputs[at], axis=0).max() < 1e-6)
                yield Fit(member, parameters, self.best[at], test, step, improving, collapsed)
                self.running.remove(at)


def _state(
    training: _Training, start: int, fits: Iterable[Fit], members: list[StackedNetwork]
) -> State:
    """Return what to save: the stack of the members from `start` on, and the finished fits."""
    tensors, listed = training.tensors(), []
    for fit in fits:
        at = members.index(fit.member)
        named = {f"fit/{at}/{layer}": each for layer, each in enumerate(fit.parameters)}
        tensors |= named
        facts = fit.steps, fit.still_improving, fit.collapsed
        listed.append([at, list(named), fit.validation.tolist(), fit.test.tolist(), *facts])
    return tensors, {"start": start, "training": training.notes(), "fits": listed}


def _saved_fits(saved: State, members: list[StackedNetwork], device: torch.device) -> list[Fit]:
    tensors, notes = saved
    return [
        Fit(members[at], [tensors[n].to(device) for n in names], np.array(v), np.array(t), *facts)
        for at, names, v, t, *facts in notes["fits"]
    ]


def listed_under(problem: Problem, task: ProbeTask) -> list[str]:
    """Return the names of the factors under which facts about a whole probe are listed."""
    if task.classes or len(task.factors) < len(problem.names):
        return [problem.names[factor] for factor in task.factors]
    return [MEAN]


def fit_records(problem: Problem, fits: Sequence[Fit], **labels: Any) -> list[Record]:
    """Return the scores and training facts of one seed's probes for one group of tasks."""
    rows: list[Record] = []
    for fit in fits:
        task = fit.member.task
        facts = {
            "steps": fit.steps,
            "learning_rate": fit.member.learning_rate,
            "still_improving": fit.still_improving,
            "collapsed": fit.collapsed,
        }
        if task.classes:
            facts = {f"accuracy_{measure}": value for measure, value in facts.items()}
            for scored in zip(task.factors, fit.validation, fit.test, strict=True):
                rows += accuracy_records(problem, *scored, **labels)
        for factor in listed_under(problem, task):
            rows += records(factor, facts, **labels)
    if fits[0].member.task.classes:
        return rows
    if len(fits) > 1:
        flags = ("still_improving", "collapsed")
        raised = {flag: any(getattr(fit, flag) for fit in fits) for flag in flags}
        rows += records(MEAN, raised, **labels)
    validation = np.concatenate([fit.validation for fit in fits])
    test = np.concatenate([fit.test for fit in fits])
    return r2_records(problem, validation, test, **labels) + rows
