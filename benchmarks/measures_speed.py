"""Time the measures against their yardsticks. docs/benchmarks.md has the method.

python benchmarks/measures_speed.py [one_call] [cka] [sweep] [head]
python benchmarks/measures_speed.py gpu
"""

import sys
import time
import tracemalloc
import warnings
from itertools import combinations

import numpy as np

import repdiff
from repdiff.measures.heads import Head, fit_linear
from repdiff.measures.streaming import computing_on
from repdiff.rows import as_rows

TEN = [
    "cka", "cca_r2", "cca_mean", "svcca", "procrustes", "angular_shape", "gulp",
    "linear_regression", "td_worst", "td_mean",
]  # fmt: skip


def representations(count, n=50_000, p=512, seed=0):
    """Float32 features with a condition number of about 300, which share half their variance."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((n, p), dtype=np.float32)
    for _ in range(count):
        left, right = (np.linalg.qr(rng.normal(size=(p, p)))[0] for _ in range(2))
        mixing = (left * np.geomspace(1, 1 / 300, p) @ right).astype(np.float32)
        yield (shared + rng.standard_normal((n, p), dtype=np.float32)) @ mixing + 1


def race(contenders, repeats, clock=time.process_time):
    """Each contender's median time, taken in turns, and its last result."""
    times, results = {name: [] for name in contenders}, {}
    for _ in range(repeats):
        for name, work in contenders.items():
            start = clock()
            results[name] = work()
            times[name].append(clock() - start)
    return {name: float(np.median(each)) for name, each in times.items()}, results


def allocated_mb(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def unit(a, b):
    x = np.hstack([a, b], dtype=np.float64)
    return lambda: x.T @ x


def textbook_cka(a, b):
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return float(np.sum((a.T @ b) ** 2) / np.linalg.norm(a.T @ a) / np.linalg.norm(b.T @ b))


def one_call():
    a, b = representations(2)
    seconds, _ = race({"unit": unit(a, b), "ten": lambda: repdiff.compare(a, b, TEN)}, 5)
    print(f"condition number {np.linalg.cond(np.cov(a.T)) ** 0.5:.0f}, seconds {seconds}")
    print(f"ten measures: {seconds['ten'] / seconds['unit']:.2f} units")


def cka():
    a, b = representations(2)
    _race_cka(a, b, {"textbook": lambda: textbook_cka(a, b)}, 7)
    try:
        import torch
        from ckatorch import cka_base
    except ImportError as error:
        print(f"ckatorch is left out ({error}): pip install ckatorch")
        return
    # Its n × n Gram matrices would take 20 GB each at 50,000 rows.
    c, d = a[:5000], b[:5000]
    _race_cka(c, d, {"ckatorch": lambda: float(cka_base(torch.tensor(c), torch.tensor(d)))}, 3)


def _race_cka(a, b, rivals, repeats):
    contenders = {"repdiff": lambda: repdiff.compare(a, b, "cka")["cka"], **rivals}
    seconds, values = race(contenders, repeats)
    exact = textbook_cka(a.astype(np.float64), b.astype(np.float64))
    for name, work in contenders.items():
        print(
            f"cka, {len(a)} rows, {name}: {seconds[name]:.3f} s, relative error "
            f"{abs(values[name] / exact - 1):.0e}, NumPy allocates {allocated_mb(work):.0f} MB"
        )


def sweep():
    inputs = dict(zip("abcdefghij", representations(10), strict=True))
    contenders = {
        "unit": unit(inputs["a"], inputs["b"]),
        "sweep": lambda: repdiff.compare_all(inputs, TEN),
    }
    seconds, results = race(contenders, 3)
    print(f"45 pairs: {seconds['sweep'] / seconds['unit']:.1f} units, seconds {seconds}")
    table = results["sweep"].set_index(["a", "b", "measure"])["value"]
    errors = [
        abs(table[x, y, name] / value - 1)
        for x, y in combinations("abc", 2)
        for name, value in repdiff.compare(inputs[x], inputs[y], TEN).items()
    ]
    print(f"largest relative difference from compare, on 3 pairs: {max(errors):.0e}")


def head():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    n, p, classes = 50_000, 64, 10
    y = rng.integers(classes, size=n)
    hidden = 0.45 * rng.normal(size=(classes, p))[y] + rng.normal(size=(n, p))
    x = np.maximum(hidden @ rng.normal(size=(p, p)), 0).astype(np.float32)
    z = x - x.mean(axis=0, dtype=np.float64)
    z /= np.sqrt(z.var(axis=0).mean())

    def gradient(probabilities, weights):
        """The largest entry of the mean loss's gradient, which scikit-learn's `tol` bounds."""
        residuals = probabilities - np.eye(classes)[y]
        return max(np.abs(z.T @ residuals + weights).max(), np.abs(residuals.sum(axis=0)).max()) / n

    rows = as_rows(x)
    ours = fit_linear(rows, y, Head())
    scale = np.sqrt(x.var(axis=0, dtype=np.float64).mean())
    tol = gradient(ours.outputs(rows), ours.weights * scale)
    contenders = {
        solver: lambda s=solver: LogisticRegression(solver=s, tol=tol, max_iter=10_000).fit(z, y)
        for solver in ("lbfgs", "newton-cg", "newton-cholesky")
    }
    seconds, fits = race({"repdiff": lambda: fit_linear(rows, y, Head()), **contenders}, 3)
    print(f"head, repdiff: {seconds['repdiff']:.2f} s, gradient {tol:.0e}")
    for solver in contenders:
        reached = gradient(fits[solver].predict_proba(z), fits[solver].coef_.T)
        print(f"head, scikit-learn {solver}: {seconds[solver]:.2f} s, gradient {reached:.0e}")


def gpu():
    """The sums of `device: cuda` against those on the CPU, by the clock."""
    a, b = representations(2)

    def measure_on(device):
        with computing_on(device):
            return repdiff.compare(a, b, TEN)

    measure_on("cuda")  # The first call starts CUDA.
    contenders = {"cpu": lambda: measure_on(None), "cuda": lambda: measure_on("cuda")}
    seconds, values = race(contenders, 3, time.perf_counter)
    gap = max(abs(values["cuda"][name] / values["cpu"][name] - 1) for name in TEN)
    print(f"ten measures: {seconds['cpu']:.2f} s on the CPU, {seconds['cuda']:.2f} s on the GPU")
    print(f"largest relative difference: {gap:.0e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", repdiff.ReliabilityWarning)
    parts = {part.__name__: part for part in (one_call, cka, sweep, head)}
    for name in sys.argv[1:] or parts:
        (parts | {"gpu": gpu})[name]()
