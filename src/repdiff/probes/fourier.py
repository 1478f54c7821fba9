"""Linear probes on random Fourier features of a Gaussian kernel."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
import torch

from repdiff.probes.batches import Lift, PreparedSplits, Scaling
from repdiff.probes.fitting import fit_probes, fit_records, listed_under
from repdiff.probes.problem import ProbeTask, Problem, Settings, task_groups
from repdiff.probes.records import Record, frame, records


def fourier(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: torch.device
) -> pd.DataFrame:
    """Measure the curve of linear probes whose capacity is their number of random features.

    The bandwidth is chosen on validation rows. The head is trained by Adam, since the normal
    equations of 131,072 features take 137 GB.
    """
    scaling = Scaling(problem.train.features, settings["scaling"], device)
    scaled, tasks = (
        PreparedSplits.of(problem, scaling),
        [t for (t,) in task_groups(problem, per_factor=False)],
    )

    def measure_bandwidth(
        count: int, seed: int, bandwidth: float, task: ProbeTask
    ) -> tuple[float, list[Record]]:
        (fit,) = fit_probes(lift_splits(count, seed, bandwidth), (), [task], [seed], settings)
        rows = fit_records(problem, [fit], capacity=count, seed=seed)
        measure = "accuracy_bandwidth" if task.classes else "bandwidth"
        for name in listed_under(problem, task):
            rows += records(name, {measure: bandwidth}, capacity=count, seed=seed)
        return float(fit.validation.mean()), rows

    @lru_cache(maxsize=1)
    def lift_splits(count: int, seed: int, bandwidth: float) -> PreparedSplits:
        return scaled.through(random_features(scaling, count, bandwidth, seed), count)

    rows: list[Record] = []
    for count, seed in product(settings["fourier_features"], seeds):
        tried = [
            [
                problem.checkpoint.once(measure_bandwidth, count, seed, bandwidth, task)
                for task in tasks
            ]
            for bandwidth in settings["bandwidths"]
        ]
        for rivals in zip(*tried, strict=True):
            rows += max(rivals, key=lambda rival: rival[0])[1]
    return frame(rows, probe="fourier")


def random_features(scaling: Scaling, count: int, bandwidth: float, seed: int) -> Lift:
    """Return a map whose inner products approach exp(−‖x − x′‖² / (2 L bandwidth²)) on scaled rows.

    Scaled rows have a mean squared length of L, so one grid of bandwidths suits every width.
    """
    generator, device = np.random.default_rng([seed, 2, count]), scaling.device
    normal = generator.standard_normal((scaling.width, count), dtype=np.float32)
    frequencies = torch.as_tensor(normal, device=device).div_(bandwidth * math.sqrt(scaling.width))
    phases = torch.as_tensor(generator.random(count, dtype=np.float32), device=device) * math.tau

    def lift(scaled: torch.Tensor) -> torch.Tensor:
        return torch.addmm(phases, scaled, frequencies).cos_().mul_(math.sqrt(2 / count))

    return lift
