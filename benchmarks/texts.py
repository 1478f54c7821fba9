"""Time the embedding of texts of mixed lengths against SentenceTransformer.encode.

python benchmarks/texts.py [--texts 2000] [--rounds 1]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch.utils.data import DataLoader

import repdiff
from repdiff.models import hub
from repdiff.models.spec import ModelSpec
from repdiff.pipeline.cache.machine import keep_freed_memory
from repdiff.pipeline.studies.compare.layers import write_layers
from repdiff.samples.opening import open_dataset
from repdiff.store.features import open_layers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MOST_RATIO = 1.15


def paragraphs(count: int) -> list[str]:
    """Of Python's own help, in a fixed random order."""
    found = [" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")]
    return random.Random(0).sample([text for text in found if text], count)


def routes(texts: list[str], scratch: Path) -> dict[str, Callable[[], np.ndarray]]:
    """Each has its own default batch size. Only the study's time includes loading the model."""
    hub.fetch(MODEL, None, folder := scratch / "model")
    model = SentenceTransformer(str(folder), device="cpu")
    model.encode(texts[:64])
    spec = ModelSpec("minilm", "huggingface", folder=folder)
    samples = {"test": open_dataset(texts)}

    def extracting() -> np.ndarray:
        loader, out = DataLoader(texts, batch_size=32), scratch / "f.zarr"
        found = repdiff.extract(model, loader, "output", out, overwrite=True, progress=False)
        return np.asarray(found["output"])

    def studying() -> np.ndarray:
        write_layers(
            out := Path(tempfile.mkdtemp(dir=scratch)), spec, ["output"], samples, "cpu", {}
        )
        return np.asarray(open_layers(out / "test.zarr")["output"])

    return {"encode": lambda: model.encode(texts), "extract": extracting, "study": studying}


def ratios(texts: list[str], rounds: int, scratch: Path) -> list[float]:
    """The routes take turns, and count the CPU time of the process."""
    work = routes(texts, scratch)
    seconds, found = {name: [] for name in work}, {}
    for turn in range(rounds):
        for name in list(work)[:: -1 if turn % 2 else 1]:
            start = time.process_time()
            found[name] = work[name]()
            seconds[name].append(time.process_time() - start)
    lengths = np.percentile([len(text) for text in texts], [0, 50, 100]).astype(int)
    print(f"{len(texts):,} texts of {lengths[0]} to {lengths[2]} characters, median {lengths[1]}")
    print(f"encode: {statistics.median(seconds['encode']):.1f} s")
    medians = []
    for name in ("extract", "study"):
        each = [b / a for a, b in zip(seconds["encode"], seconds[name], strict=True)]
        medians.append(statistics.median(each))
        gap = np.abs(found[name] - found["encode"]).max()
        print(f"{name}: {medians[-1]:.2f}× ({min(each):.2f} to {max(each):.2f}), within {gap:.0e}")
    return medians


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    # A few paragraphs are longer than the model reads, in its own library too.
    warnings.simplefilter("ignore", repdiff.ReliabilityWarning)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(max(ratios(paragraphs(given.texts), given.rounds, Path(scratch))) > MOST_RATIO)
