"""Time repdiff.extract against a bare forward pass, and its dry run against the whole of it.

Then see whether its memory grows with the rows.

python benchmarks/extraction.py [--samples 1024] [--rounds 5]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import repdiff
from repdiff.extraction.extractor import Extractor
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.pipeline.cache.machine import keep_freed_memory, peak_memory_mb

LAYERS = ["layer1", "layer2", "layer3", "linear:input"]
MOST_RATIO = 1.15
MOST_TRIAL = 0.05
# Each sample keeps an id of 8 bytes, and the allocator has some play.
MOST_GROWTH_MB = 24
WIDTH = 1024


def speed(samples: int, rounds: int, folder: Path) -> float:
    """Rounds take turns, and count the CPU time of the process, Zarr's threads included."""
    model = CifarResNet(20, 3, 10).eval()
    loader = DataLoader(TensorDataset(torch.rand(samples, 3, 32, 32), torch.zeros(samples)), 64)

    def bare() -> None:
        with torch.inference_mode():
            for images, _ in loader:
                model(images)

    def extracting() -> None:
        repdiff.extract(model, loader, LAYERS, folder / "f.zarr", overwrite=True, progress=False)

    seconds: dict = {bare: [], extracting: []}
    for turn in range(rounds + 1):
        for work in (bare, extracting) if turn % 2 else (extracting, bare):
            start = time.process_time()
            work()
            seconds[work].append(time.process_time() - start)
    # The first round warms up.
    ratios = [b / a for a, b in zip(seconds[bare][1:], seconds[extracting][1:], strict=True)]
    ratio = statistics.median(ratios)
    print(
        f"ResNet-20, {samples} images, {len(LAYERS)} layers: bare "
        f"{statistics.median(seconds[bare][1:]):.2f} s, extract {ratio:.2f}× "
        f"({min(ratios):.2f} to {max(ratios):.2f} in {rounds} rounds)"
    )
    return ratio


class Text(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(1000, 128)
        layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
        self.body = nn.TransformerEncoder(layer, 4)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.body(self.words(input_ids), src_key_padding_mask=~attention_mask)


def dry_run_shares(rounds: int, folder: Path) -> list[float]:
    """The share of an extraction of 1,000 samples that passes before its first batch is read."""
    plan, spent, shares = Extractor._plan, [], []

    def timed(*given: object) -> object:
        start = time.process_time()
        ready = plan(*given)
        spent.append(time.process_time() - start)
        return ready

    texts = [
        {"input_ids": torch.randint(1000, (64,)), "attention_mask": torch.arange(64) < length}
        for length in torch.randint(8, 65, (1000,))
    ]
    cases = {
        "ResNet-20": (CifarResNet(20, 3, 10), torch.rand(1000, 3, 32, 32), LAYERS[:3]),
        "a transformer of 4 layers on padded texts": (Text(), texts, ["body.layers.*"]),
    }
    for name, (model, samples, layers) in cases.items():
        each = []
        for _ in range(rounds):
            start, loader = time.process_time(), DataLoader(samples, 64)
            with patch.object(Extractor, "_plan", timed):
                out = folder / "f.zarr"
                repdiff.extract(model, loader, [*layers, "penultimate"], out, overwrite=True)
            each.append(spent[-1] / (time.process_time() - start))
        shares.append(statistics.median(each))
        print(f"{name}: the dry run takes {shares[-1]:.1%} ({min(each):.1%} to {max(each):.1%})")
    return shares


def peak_after(samples: int, folder: Path) -> None:
    batches = (torch.rand(250, 16) for _ in range(samples // 250))
    repdiff.extract(nn.Linear(16, WIDTH), batches, "output", folder / "f.zarr", progress=False)
    print(peak_memory_mb())


def growth() -> int:
    peaks = []
    for samples in (10_000, 100_000):
        peaks.append(int(subprocess.check_output([sys.executable, __file__, f"--peak={samples}"])))
        print(f"{samples:,} rows ({samples * WIDTH * 4 >> 20} MB of features): peak {peaks[-1]} MB")
    return peaks[1] - peaks[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peak", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        if given.peak:
            peak_after(given.peak, Path(scratch))
            sys.exit()
        # Otherwise page faults swamp the difference between the two.
        keep_freed_memory()
        ratio = speed(given.samples, given.rounds, Path(scratch))
        share = max(dry_run_shares(given.rounds, Path(scratch)))
    sys.exit(growth() > MOST_GROWTH_MB or ratio > MOST_RATIO or share > MOST_TRIAL)
