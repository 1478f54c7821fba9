"""Peak memory and time of whole processes. docs/benchmarks.md has the method.

python benchmarks/measures_memory.py [zarr] [head] [row_pairs]
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from measures_speed import TEN

import repdiff
from repdiff.measures import logistic
from repdiff.measures.registry import MEASURES
from repdiff.store.blocks import Block
from repdiff.store.features import read_features, write_blocks


def in_child(*arguments):
    subprocess.run([sys.executable, __file__, "--child", *map(str, arguments)], check=True)


def measured(title, function, *arguments):
    start = time.process_time()
    function(*arguments)
    seconds = time.process_time() - start
    # Unlike getrusage, this peak does not inherit the parent's.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(f"{title}: {seconds:.1f} s, {int(peak) * 1024 / 1e6:.0f} MB", flush=True)


def zarr():
    """The larger pair of stores takes about 4 GB in the temporary folder."""
    for n in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            for seed, name in enumerate("ab"):
                rng = np.random.default_rng(seed)
                blocks = (
                    Block(ids, {"features": rng.random((len(ids), 512), np.float32)})
                    for ids in np.arange(n).reshape(-1, 10_000)
                )
                write_blocks(Path(folder) / name, blocks, {}, n, named=False)
            in_child("zarr", folder, n)


def head():
    """This takes 6 GB in the temporary folder, and the last contender 15 GB of memory."""
    n, rng = 1_000_000, np.random.default_rng(0)
    labels, centres = rng.integers(10, size=n), 0.1 * rng.standard_normal((10, 512), np.float32)

    def features(ids):
        return np.maximum(
            centres[labels[ids]] + rng.standard_normal((len(ids), 512), np.float32), 0
        )

    with tempfile.TemporaryDirectory() as folder:
        blocks = (Block(ids, {"features": features(ids)}) for ids in np.arange(n).reshape(100, -1))
        write_blocks(Path(folder) / "x", blocks, {}, n, named=False)
        np.savez(Path(folder) / "rest", y=labels, test=features(np.arange(1000)))
        for route in ("from Zarr", "all in memory"):
            in_child("head", folder, route)


def heads(folder, route):
    x, (y, test) = f"{folder}/x", np.load(f"{folder}/rest.npz").values()
    if route == "all in memory":
        x, logistic.MOST_HELD = read_features(Path(x))[0], np.inf
    measured(f"two heads, {route}", repdiff.transfer, (x, x, y), (test, test, y[:1000]))


def row_pairs():
    for name, measure in MEASURES.items():
        if "max_rows" in measure.options:
            in_child(name, 5000 if name == "rsa" else 20_000, "spearman")
    in_child("rsa", 20_000, "pearson")


def child(name, *arguments):
    if name == "zarr":
        folder, n = arguments
        title = f"ten measures from Zarr, {n} rows"
        return measured(title, repdiff.compare, f"{folder}/a", f"{folder}/b", TEN)
    if name == "head":
        return heads(*arguments)
    n, outer = arguments
    a, b = np.random.default_rng(0).standard_normal((2, int(n), 512), np.float32)
    options = {"rsa": {"outer": outer}} if name == "rsa" else None
    return measured(f"{name} {options or ''}, {n} rows", repdiff.compare, a, a + b, [name], options)


if __name__ == "__main__":
    warnings.simplefilter("ignore", repdiff.ReliabilityWarning)
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        parts = {"zarr": zarr, "head": head, "row_pairs": row_pairs}
        for part in sys.argv[1:] or parts:
            parts[part]()
