"""Many ReLU networks of one shape, trained side by side as batched matrix products.

A small probe spends its time in Python and autograd, not in arithmetic. So the backward pass is
written out, and one call of each operation serves the whole stack.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, pairwise
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from repdiff.devices import copy_to_device
from repdiff.errors import InputError
from repdiff.probes.batches import PreparedSplit, PreparedSplits, shuffled_batches
from repdiff.probes.problem import ProbeTask

# The inputs of this many values are gathered at once: what fits a cache, or keeps a GPU busy.
CPU_GATHERED_VALUES, ACCELERATOR_GATHERED_VALUES = 1 << 18, 1 << 24
# Targets span 1, so no probe that is merely bad has a mean squared error of this size.
EXPLODED = 10.0

# torch's functional Adam, with the defaults of `torch.optim.Adam`. The class adds bookkeeping
# that makes a narrow probe's step a quarter to a third slower.
_ADAM = partial(
    adam,
    fused=True,
    beta1=0.9,
    beta2=0.999,
    eps=1e-8,
    weight_decay=0.0,
    amsgrad=False,
    maximize=False,
)


@dataclass(frozen=True)
class StackedNetwork:
    """The seed alone fixes a member's first weights and its batches."""

    seed: int
    learning_rate: float
    task: ProbeTask


def parameter_count(sizes: Sequence[int]) -> int:
    """Count the weights and biases of a network with these layer sizes, the input first."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def initial_parameters(sizes: Sequence[int], seed: int) -> list[np.ndarray]:
    """Draw weight, bias, weight, … as `torch.nn.Linear` would, but alike on every device."""
    generator = np.random.default_rng([seed, 1, *sizes])
    return [
        (2 * generator.random((rows, outputs), dtype=np.float32) - 1) / math.sqrt(inputs)
        for inputs, outputs in pairwise(sizes)
        for rows in (inputs, 1)
    ]


def activations(parameters: Sequence[torch.Tensor], inputs: torch.Tensor) -> list[torch.Tensor]:
    """Return the input and every layer's output, each members × rows × units."""
    layers = [inputs]
    for at in range(0, len(parameters), 2):
        output = torch.baddbmm(parameters[at + 1], layers[-1], parameters[at])
        layers.append(output.relu_() if at + 2 < len(parameters) else output)
    return layers


def predict(parameters: Sequence[torch.Tensor], feed: PreparedSplit) -> np.ndarray:
    """Return the outputs of every member on all rows, members × rows × outputs."""
    members = len(parameters[0])
    widest = max(parameter.shape[2] for parameter in parameters)
    outputs = [
        activations(parameters, block.expand(members, -1, -1))[-1]
        for block in feed.blocks(members * widest)
    ]
    return torch.cat(outputs, dim=1).cpu().numpy()


class Stack:
    """The members are trained by Adam, on the mean squared error or on the cross-entropy."""

    def __init__(
        self,
        members: Sequence[StackedNetwork],
        hidden: Sequence[int],
        prepared: PreparedSplits,
        batch_size: int,
    ) -> None:
        self.members, self.hidden, self.prepared = members, tuple(hidden), prepared
        self.batch_size = min(batch_size, len(prepared.train))
        self.step = 0
        self._task = members[0].task
        sizes = (prepared.train.width, *hidden, self._task.outputs)
        initial = zip(*(initial_parameters(sizes, member.seed) for member in members), strict=True)
        self.parameters = [
            torch.as_tensor(np.stack(each), device=prepared.device) for each in initial
        ]
        self._gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._moments: list[torch.Tensor] = []
        self._updates = self._adam_updates()

        seeds = list(dict.fromkeys(member.seed for member in members))
        self._batches = [shuffled_batches(len(prepared.train), self.batch_size, s) for s in seeds]
        self._seed_of = np.array([seeds.index(member.seed) for member in members])
        tasks = list(dict.fromkeys(member.task for member in members))
        table = np.stack([task.targets(prepared.problem) for task in tasks])
        task_of = np.array([tasks.index(member.task) for member in members])
        self._targets = torch.as_tensor(table, device=prepared.device).flatten(0, 1)
        self._first_target = task_of[:, None] * len(prepared.train)

        self._target_variance = table.var(axis=1, dtype=np.float64).mean(axis=1)[task_of]
        self._error = np.zeros(len(members))
        self._worst_error = np.zeros(len(members))

    def _adam_updates(self) -> list[Callable[[], None]]:
        """Fused Adam takes one learning rate, so each run of members that shares one has a call."""
        updates: list[Callable[[], None]] = []
        start = 0
        for rate, run in groupby(member.learning_rate for member in self.members):
            part = slice(start, start := start + len(list(run)))
            parameters = [parameter[part] for parameter in self.parameters]
            gradients = [gradient[part] for gradient in self._gradients]
            means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
            counts = [torch.zeros((), device=self.prepared.device) for _ in parameters]
            self._moments += [*means, *squares, *counts]
            updates.append(
                partial(_ADAM, parameters, gradients, means, squares, [], counts, lr=rate)
            )
        return updates

    def tensors(self) -> dict[str, torch.Tensor]:
        """Return the tensors that training changes. `notes` gives the rest of its state."""
        return {f"stack/{at}": each for at, each in enumerate([*self.parameters, *self._moments])}

    def notes(self) -> list[Any]:
        return [self.step, self._error.tolist(), self._worst_error.tolist()]

    def resume(self, tensors: Mapping[str, torch.Tensor], notes: list[Any]) -> None:
        """Load what `tensors` and `notes` gave into a new stack."""
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors[name])
        self.step, self._error, self._worst_error = notes[0], *map(np.array, notes[1:])
        self._batches = [islice(batches, self.step, None) for batches in self._batches]

    def advance_to(self, step: int) -> None:
        """Train until `step` steps have been taken in all."""
        shape = (len(self.members), self.batch_size, self._task.outputs)
        squares = torch.zeros(shape, device=self.prepared.device)
        room = (
            CPU_GATHERED_VALUES
            if self.prepared.device.type == "cpu"
            else ACCELERATOR_GATHERED_VALUES
        )
        at_once = max(1, room // (shape[0] * shape[1] * self.prepared.train.width))
        for start in range(self.step, step, at_once):
            steps = range(min(at_once, step - start))
            drawn = np.array([[next(batches) for batches in self._batches] for _ in steps])
            rows = drawn[:, self._seed_of]
            index = copy_to_device(
                torch.from_numpy((rows + self._first_target).ravel()), self.prepared.device
            )
            targets = self._targets.index_select(0, index).view(-1, *shape)
            for inputs, target in zip(self.prepared.train.take(rows), targets, strict=True):
                self._take_step(inputs, target, squares)
        self._error = squares.mean(dim=(1, 2)).cpu().numpy() / (step - self.step)
        self._worst_error = np.maximum(self._worst_error, self._error)
        self.step = step

    def _take_step(self, inputs: torch.Tensor, target: torch.Tensor, squares: torch.Tensor) -> None:
        *layers, output = activations(self.parameters, inputs)
        if classes := self._task.classes:
            output = torch.cat([head.softmax(2) for head in output.split(list(classes), 2)], 2)
        # Either loss has the gradient (prediction − target), up to a constant.
        delta = output.sub_(target)
        squares.addcmul_(delta, delta)
        delta.mul_((1 if classes else 2) / (self.batch_size * len(self._task.factors)))
        for at in reversed(range(len(layers))):
            torch.bmm(layers[at].mT, delta, out=self._gradients[2 * at])
            torch.sum(delta, dim=1, keepdim=True, out=self._gradients[2 * at + 1])
            if at:
                delta = torch.bmm(delta, self.parameters[2 * at].mT).mul_(layers[at].sign_())
        for update in self._updates:
            update()

    def refuse_divergence(self, at: int, finished: bool) -> None:
        """Raise if a member's training error is not finite, or exploded and never recovered.

        Adam rarely reaches infinity. More often its ReLUs all die, and it ends at an R² of 0
        that would pass for a property of the features.
        """
        lost = (
            self._worst_error[at] > EXPLODED and self._error[at] > 0.9 * self._target_variance[at]
        )
        if not np.isfinite(self._worst_error[at]) or (finished and lost):
            member = self.members[at]
            probe = f"probe of width {self.hidden[0]}" if self.hidden else "linear probe"
            raise InputError(
                f"The {probe} with seed {member.seed} diverged at the learning rate "
                f"{member.learning_rate:g}: its mean squared training error reached "
                f"{self._worst_error[at]:.3g} within {self.step} steps, on targets that span 1. "
                "Lower learning_rates."
            )
