"""The linear probe and the two-hidden-layer MLPs, trained by Adam, with their Lipschitz bounds."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from repdiff.probes.batches import PreparedSplit, PreparedSplits, Scaling
from repdiff.probes.fitting import Fit, fit_probes, fit_records, listed_under
from repdiff.probes.problem import ProbeTask, Problem, Settings, chunks, task_groups
from repdiff.probes.records import Record, for_each_seed, frame, records
from repdiff.probes.stack import activations, parameter_count
from repdiff.readers.factors import MEAN


def capacity(inputs: int, hidden: Sequence[int], outputs: int) -> int:
    """Count the parameters that a probe has beyond those of the linear probe."""
    return parameter_count((inputs, *hidden, outputs)) - parameter_count((inputs, outputs))


def _curve(
    probe: str, problem: Problem, seeds: Sequence[int], settings: Settings, device: torch.device
) -> pd.DataFrame:
    """Measure the linear probe, and then an MLP of each width if the settings list any."""
    scaling = Scaling(problem.train.features, settings["scaling"], device)
    prepared = PreparedSplits.of(problem, scaling)
    multipliers = settings.get("width_multipliers", ())
    widths = sorted({max(1, round(multiplier * len(problem.names))) for multiplier in multipliers})

    def measure_width(tasks: list[ProbeTask], width: int, extra: int) -> list[Record]:
        fits, rows = (
            fit_probes(prepared, (width, width) if width else (), tasks, seeds, settings),
            [],
        )
        for seed in seeds:
            own = [fit for fit in fits if fit.member.seed == seed]
            found = fit_records(problem, own)
            if not tasks[0].classes:
                found += _bounds(own, scaling, prepared, settings["jacobian_rows"])
            rows += [{**row, "capacity": extra, "width": width, "seed": seed} for row in found]
        return rows

    rows: list[Record] = []
    for tasks in task_groups(problem, per_factor=probe == "mlp_per_factor"):
        for width in [0, *(each + max(task.extra_width for task in tasks) for each in widths)]:
            hidden = (width, width) if width else ()
            extra = capacity(scaling.width, hidden, min(task.outputs for task in tasks))
            if width and extra <= 0:
                # With no more parameters than the linear probe, it has no place on the curve.
                for name in listed_under(problem, tasks[0]) if tasks[0].classes else [MEAN]:
                    left_out = records(name, {"left_out_width": width}, width=width)
                    rows += for_each_seed(left_out, seeds)
                continue
            rows += problem.checkpoint.once(measure_width, tasks, width, extra)
    return frame(rows, probe=probe)


linear = partial(_curve, "linear")
mlp = partial(_curve, "mlp")
# With a probe for each factor. The capacity is that of the smallest.
mlp_per_factor = partial(_curve, "mlp_per_factor")


def _bounds(
    fits: Sequence[Fit], scaling: Scaling, prepared: PreparedSplits, rows: int
) -> list[Record]:
    found = {}
    for fit in fits:
        (name,) = listed_under(prepared.problem, fit.member.task)
        span = prepared.problem.span[prepared.problem.targets_of(fit.member.task.factors)]
        found[name] = lipschitz_bounds(fit.parameters, scaling, span, prepared.test, rows)
    each = list(found.values())
    found[MEAN] = {measure: float(np.mean([one[measure] for one in each])) for measure in each[0]}
    return [row for name, bounds in found.items() for row in records(name, bounds)]


def lipschitz_bounds(
    parameters: Sequence[torch.Tensor],
    scaling: Scaling,
    span: np.ndarray,
    test: PreparedSplit,
    rows: int,
) -> dict[str, float]:
    """Return the product of spectral norms, and the largest Jacobian norm on `rows` test rows.

    `parameters` are those of a stack of one, and `span` is what its targets were divided by.
    """
    device = parameters[0].device
    weights = [weight[0].double() for weight in parameters[::2]]
    first = torch.as_tensor(np.dot(scaling.gain, weights[0].cpu().numpy()), device=device)
    # Rotating the input changes no norm, and R has at most as many rows as the layer has units.
    weights[0] = torch.linalg.qr(first, mode="r").R
    weights[-1] = weights[-1] * torch.as_tensor(span, device=device)
    product = float(np.prod([float(torch.linalg.matrix_norm(weight, 2)) for weight in weights]))
    if len(weights) == 1:
        return {"spectral_product": product, "jacobian_norm": product}

    largest = 0.0
    # Evenly spaced, since a data set's rows can be sorted by factor.
    used = np.linspace(0, len(test) - 1, min(rows, len(test))).round().astype(int)
    for part in chunks(len(used), max(test.widest, len(span) * len(weights[-1]))):
        hidden = activations(parameters, test.take(used[None, part]))[1:-1]
        jacobian = weights[-1].T
        for weight, layer in zip(weights[-2::-1], hidden[::-1], strict=True):
            jacobian = (jacobian * (layer[0, :, None] > 0)) @ weight.T
        squared = torch.linalg.eigvalsh(jacobian @ jacobian.mT).max()
        largest = max(largest, float(squared.sqrt()))
    return {"spectral_product": product, "jacobian_norm": largest}
