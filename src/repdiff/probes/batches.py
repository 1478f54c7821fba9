"""The inputs of trained probes: batches of scaled rows, with no scaled copy of a large input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from repdiff.devices import copy_to_device
from repdiff.probes.principal import column_moments, fit_principal_axes
from repdiff.probes.problem import Problem, chunks

RESIDENT_BYTES = 64 << 20

Prepare = Callable[[np.ndarray | slice], torch.Tensor]
Lift = Callable[[torch.Tensor], torch.Tensor]


class Scaling:
    """The map x ↦ (x − mean) · gain, which gives `width` float32 columns on `device`.

    The kind `scalar` keeps the features' geometry. `whiten` gives each principal axis variance 1.
    """

    def __init__(self, features: np.ndarray, kind: str, device: torch.device) -> None:
        if kind == "whiten":
            principal = fit_principal_axes(features)
            moments, self.gain = principal.moments, principal.axes / principal.sigma
        else:
            moments = column_moments(features)
            self.gain = np.asarray(1 / moments.scalar)
        self.mean, self.device = moments.mean, device
        self.width = self.gain.shape[1] if self.gain.ndim else len(self.mean)

    def __call__(self, features: np.ndarray) -> torch.Tensor:
        if self.gain.ndim:
            scaled = (features - self.mean) @ self.gain
        else:
            # Pixels stay in float32, which holds them exactly and halves the cost of a batch.
            exact = np.promote_types(features.dtype, np.float32)
            scaled = features.astype(exact)
            scaled -= self.mean.astype(exact)
            scaled *= self.gain.astype(exact)
        return torch.as_tensor(scaled.astype(np.float32, copy=False), device=self.device)


def room_on(device: torch.device) -> int:
    """Return how many bytes of one split to keep.

    The rest of a GPU is for probes and other jobs.
    """
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else RESIDENT_BYTES


class PreparedSplit:
    """The `count` rows of one split. They are prepared once and kept, if the device has room.

    `prepare` takes their numbers or a slice. On its way, a row has at most `widest` values.
    """

    def __init__(
        self, prepare: Prepare, count: int, width: int, widest: int, device: torch.device
    ) -> None:
        self._prepare, self._count, self.width, self.widest = prepare, count, width, widest
        self.device = device
        self.resident: torch.Tensor | None = None
        if 4 * count * width <= room_on(device):
            resident = torch.empty((count, width), device=device)
            for rows in chunks(count, widest):
                resident[rows] = prepare(rows)
            self.resident = resident

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: np.ndarray | slice) -> torch.Tensor:
        if self.resident is None:
            return self._prepare(rows)
        if isinstance(rows, slice):
            return self.resident[rows]
        return self.resident.index_select(0, copy_to_device(torch.from_numpy(rows), self.device))

    def take(self, rows: np.ndarray) -> torch.Tensor:
        """Return the prepared rows, of shape `rows.shape + (width,)`."""
        return self[rows.ravel()].view(*rows.shape, self.width)

    def blocks(self, values_per_row: int = 0) -> Iterator[torch.Tensor]:
        """Yield all rows in blocks that leave room for `values_per_row` further values."""
        return (self[rows] for rows in chunks(len(self), max(self.widest, values_per_row)))


@dataclass(frozen=True)
class PreparedSplits:
    """The three splits of a problem, as float32 columns on `device`."""

    problem: Problem
    device: torch.device
    train: PreparedSplit
    validation: PreparedSplit
    test: PreparedSplit

    @classmethod
    def of(cls, problem: Problem, scaling: Scaling) -> "PreparedSplits":
        def prepare_split(x: np.ndarray) -> PreparedSplit:
            shape = len(x), scaling.width, x.shape[1]
            return PreparedSplit(lambda rows: scaling(x[rows]), *shape, scaling.device)

        splits = problem.train, problem.validation, problem.test
        return cls(problem, scaling.device, *(prepare_split(split.features) for split in splits))

    def through(self, lift: Lift, width: int) -> "PreparedSplits":
        """Return the splits mapped by `lift` to `width` columns.

        Rows that are too wide to keep are mapped again whenever they are needed.
        """

        def prepare_split(old: PreparedSplit) -> PreparedSplit:
            shape = len(old), width, max(width, old.widest)
            return PreparedSplit(lambda rows: lift(old[rows]), *shape, self.device)

        return PreparedSplits(
            self.problem, self.device, *map(prepare_split, (self.train, self.validation, self.test))
        )


def shuffled_batches(rows: int, batch_size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield endless batches of row numbers, from one shuffled epoch after another."""
    generator = np.random.default_rng([seed, 0])
    waiting = np.empty(0, dtype=np.int64)
    while True:
        while len(waiting) < batch_size:
            waiting = np.concatenate([waiting, generator.permutation(rows)])
        yield waiting[:batch_size]
        waiting = waiting[batch_size:]
