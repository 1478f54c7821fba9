"""Images a second in repdiff's training, against the usual torchvision loop.

    python benchmarks/training.py --depth 32
    python benchmarks/training.py --depth 32 --pgd
    python benchmarks/training.py --depth 32 --device cuda --precision bfloat16 --compile

The usual loop is a DataLoader with PIL transforms for each image, and `torch.optim.SGD`. Both sides
get the same network, batch size, flips, crops, attack and precision, on random 32×32 images. Only
repdiff's side is compiled. The target is 1.3× on the CPU, and the aim 3× on a GPU.

Each side has its own process, since a job's memory setting would help the other side too, and they
take turns. On the CPU each has one thread, and time is CPU time, which other work on the machine
changes little. On a GPU it is the clock's, and the DataLoader has worker processes.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import count
from multiprocessing import get_context
from statistics import median

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset

from repdiff.devices import choose_device, device_name, place
from repdiff.models.architectures.classifier import Classifier
from repdiff.models.architectures.registry import ARCHITECTURES
from repdiff.pipeline.cache.machine import keep_freed_memory
from repdiff.pipeline.cache.records import hardware
from repdiff.training.attack import pgd
from repdiff.training.classifier import (
    compile_classifier,
    mixed_precision,
    train_epoch,
    training_arithmetic,
)
from repdiff.training.config import Training
from repdiff.training.optimisers import make_sgd
from repdiff.training.recipe import Recipe

MEAN, STD = [0.5] * 3, [0.25] * 3


@dataclass(frozen=True)
class Options:
    depth: int
    device: str
    precision: str
    compile: bool | str
    pgd: bool
    workers: int
    rows: int


class Pictures(Dataset):
    """What `torchvision.datasets.CIFAR10` does with its array."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, transform: Callable) -> None:
        self.images = np.ascontiguousarray(images.transpose(0, 2, 3, 1))
        self.labels, self.transform = labels.tolist(), transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[row])), self.labels[row]


def ours(
    options: Options, recipe: Recipe, classifier: Classifier, images: np.ndarray, labels: np.ndarray
) -> Callable[[], object]:
    """An epoch as scripts/train.py runs it."""
    keep_freed_memory()
    device, epochs = torch.device(options.device), count()
    place(classifier, device)
    model = compile_classifier(classifier, options.compile)
    optimiser = make_sgd(classifier, recipe.momentum, recipe.weight_decay)
    resident = [torch.from_numpy(array).to(device) for array in (images, labels)]
    return lambda: train_epoch(model, optimiser, recipe, *resident, next(epochs), seed=0)


def usual(
    options: Options, recipe: Recipe, classifier: Classifier, images: np.ndarray, labels: np.ndarray
) -> Callable[[], object]:
    """An epoch as most CIFAR scripts run it."""
    from torchvision import transforms

    device, on_gpu = torch.device(options.device), options.device == "cuda"
    steps = [
        transforms.RandomCrop(32, padding=recipe.crop_padding),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
    ]
    # An attack moves pixels, so there the model normalises them itself.
    model = classifier.to(device) if options.pgd else classifier.network.to(device)
    steps += [] if options.pgd else [transforms.Normalize(MEAN, STD)]
    loader = DataLoader(
        Pictures(images, labels, transforms.Compose(steps)),
        recipe.batch_size,
        shuffle=True,
        num_workers=options.workers if on_gpu else 0,
        persistent_workers=on_gpu and options.workers > 0,
        pin_memory=on_gpu,
    )
    optimiser = torch.optim.SGD(
        model.parameters(), recipe.learning_rate, recipe.momentum, weight_decay=recipe.weight_decay
    )
    random = torch.Generator(device)
    attack = (recipe.pgd_epsilon, recipe.pgd_steps, recipe.pgd_step_size)

    def epoch() -> float:
        total = 0.0
        for batch, wanted in loader:
            batch, wanted = (part.to(device, non_blocking=True) for part in (batch, wanted))
            with mixed_precision(recipe.precision, device):
                batch = pgd(model, batch, wanted, random, *attack) if options.pgd else batch
                loss = cross_entropy(model(batch), wanted)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        return total

    return epoch


@cache
def prepared(side: Callable, options: Options) -> Callable[[], object]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    training = Training(precision=options.precision, pgd_epsilon=8 / 255 * options.pgd)
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (options.rows, 3, 32, 32), dtype=np.uint8)
    arguments = {"depth": options.depth, "channels": 3, "classes": 10}
    about = {"entry": ARCHITECTURES["resnet"], "arguments": arguments, "mean": MEAN, "std": STD}
    labels = random.integers(0, 10, options.rows)
    return side(options, Recipe(**training.recipe(True)), Classifier(about), images, labels)


def images_a_second(side: Callable, options: Options) -> float:
    """Of one epoch. Both sides end theirs by reading the loss, which waits for a GPU."""
    epoch = prepared(side, options)
    clock = time.process_time if options.device == "cpu" else time.perf_counter
    with training_arithmetic(options.precision, torch.device(options.device)):
        started = clock()
        epoch()
        return options.rows / (clock() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--depth", type=int, default=32)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["float32", "tf32", "bfloat16"], default="float32")
    parser.add_argument(
        "--compile",
        nargs="?",
        const=True,
        default=False,
        choices=["cuda_graphs"],
        help="compile repdiff's side",
    )
    parser.add_argument("--pgd", action="store_true", help="train adversarially")
    parser.add_argument("--workers", type=int, default=4, help="the DataLoader's, on a GPU")
    parser.add_argument("--batches", type=int, help="in each turn: 3, or 390 on a GPU")
    parser.add_argument("--turns", type=int, default=5, help="after one that warms up")
    given = vars(parser.parse_args())
    device = choose_device(given["device"])
    batches, turns = (
        given.pop("batches") or (3 if device.type == "cpu" else 390),
        given.pop("turns"),
    )
    options = Options(**given, rows=batches * Training().batch_size)

    spawn = get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        rates = [
            [
                process.submit(images_a_second, side, options).result()
                for process, side in ((first, ours), (second, usual))
            ]
            for _ in range(1 + turns)
        ][1:]
    ratios = [our_rate / usual_rate for our_rate, usual_rate in rates]
    print(
        f"{hardware() if device.type == 'cpu' else device_name(device)}, torch {torch.__version__}"
    )
    print(f"{options}, the median of {turns} turns")
    for name, found in zip(("repdiff", "usual loop"), zip(*rates, strict=True), strict=True):
        print(f"{name:12} {median(found):9,.1f} images a second")
    print(f"{'ratio':12} {median(ratios):9.2f} (from {min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
