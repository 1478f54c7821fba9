"""Stacked probes against one `torch.nn` probe after another: time, and held-out R².

    OMP_NUM_THREADS=1 python benchmarks/probes.py

Both sides get the same rows, epochs, batch size and thread. Only the stacked side also pays for
validation checks and for keeping the best weights. Times are process CPU time, the median of
interleaved repeats, so that another busy process changes the ratios little. With `--device cuda`
they are the clock's.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from repdiff.devices import choose_device
from repdiff.probes.batches import PreparedSplits, Scaling
from repdiff.probes.fitting import fit_probes
from repdiff.probes.problem import Problem, make_problem, r2, task_groups
from repdiff.probes.settings import ProbeSettings

FACTORS = 5
WIDTHS = (10, 20, 40, 60, 80, 160, 320, 640)


def noisy_labels(rows: int) -> Problem:
    """Five uniform factors, and features that are the factors plus noise."""
    generator = np.random.default_rng(0)
    factors = generator.random((rows, FACTORS))
    features = (factors + generator.normal(0, 0.2, factors.shape)).astype(np.float32)
    cuts = [rows * 8 // 10, rows * 9 // 10]
    train, validation, test = zip(np.split(features, cuts), np.split(factors, cuts), strict=True)
    return make_problem(train, validation, test, [f"y{k}" for k in range(FACTORS)])


def stacked(
    problem: Problem, width: int, seeds: Sequence[int], epochs: int, device: torch.device
) -> list[float]:
    """The test R² of each seed, as repdiff trains them."""
    scaling = Scaling(problem.train.features, "scalar", device)
    prepared = PreparedSplits.of(problem, scaling)
    (tasks,) = task_groups(problem, per_factor=False)
    settings = ProbeSettings(epochs=epochs).read_by("mlp")
    fits = fit_probes(prepared, (width, width), tasks, seeds, settings)
    return [fit.test.mean() for fit in fits]


def one_by_one(
    problem: Problem,
    width: int,
    seeds: Sequence[int],
    epochs: int,
    device: torch.device,
    fused: bool,
) -> list[float]:
    """The test R² of each seed, from the usual training loop over tensors in memory."""
    scaling = Scaling(problem.train.features, "scalar", device)
    inputs = scaling(problem.train.features)
    centre = problem.train.factors.mean(axis=0)
    targets = torch.from_numpy(problem.train.factors - centre).float().to(device)
    scores = []
    for seed in seeds:
        torch.manual_seed(seed)
        probe = torch.nn.Sequential(
            torch.nn.Linear(FACTORS, width),
            torch.nn.ReLU(),
            torch.nn.Linear(width, width),
            torch.nn.ReLU(),
            torch.nn.Linear(width, FACTORS),
        ).to(device)
        optimiser = torch.optim.Adam(probe.parameters(), lr=1e-3, fused=fused or None)
        for _ in range(epochs):
            for rows in torch.randperm(len(inputs), device=device).split(128):
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(probe(inputs[rows]), targets[rows]).backward()
                optimiser.step()
        with torch.no_grad():
            predicted = probe(scaling(problem.test.features)).cpu().numpy()
        scores.append(r2(problem.test.factors, predicted + centre).mean())
    return scores


def main() -> None:
    """Print the table of docs/benchmarks.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--fused", action="store_true", help="give torch.nn the fused Adam too")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    device = choose_device(options.device)
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    torch.set_num_threads(1)
    problem = noisy_labels(options.rows)
    sides: list[Callable[..., list[float]]] = [partial(one_by_one, fused=options.fused), stacked]
    for side in sides:
        side(problem, WIDTHS[0], [0], 1, device)  # The first call imports parts of torch.

    print("| width | one by one, s | stacked, s | speed-up | R², one by one | R², stacked |")
    print("|---|---|---|---|---|---|")
    total = np.zeros(2)
    for width in options.widths:
        seconds, scores = np.zeros((options.repeats, 2)), ["", ""]
        for repeat in range(options.repeats):
            for at, side in enumerate(sides):
                start = clock()
                found = side(problem, width, range(options.seeds), options.epochs, device)
                seconds[repeat, at] = clock() - start
                scores[at] = f"{np.mean(found):.4f} ± {np.std(found, ddof=1):.4f}"
        slow, fast = np.median(seconds, axis=0)
        total += (slow, fast)
        cells = [str(width), f"{slow:.2f}", f"{fast:.2f}", f"{slow / fast:.1f}×", *scores]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"| all | {total[0]:.2f} | {total[1]:.2f} | {total[0] / total[1]:.2f}× | | |")


if __name__ == "__main__":
    main()
