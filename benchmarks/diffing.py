"""Time `repdiff.diff` against the two bare forward passes, and see that its memory stays flat.

python benchmarks/diffing.py [--cases images,embeddings,language,memory] [--texts 400] [--rounds 1]
"""

import argparse
import copy
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer

import repdiff
from repdiff.models.architectures.cifar_resnet import CifarResNet
from repdiff.pipeline.cache.machine import keep_freed_memory, peak_memory_mb

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "diff"))
from make_text import paragraphs

MOST_RATIO = 1.25
# The logits of the added texts would take 11 GB.
MOST_GROWTH_MB = 64


def images(texts: list[str]):
    models, x = (
        [CifarResNet(depth, 3, 10).eval() for depth in (20, 32)],
        torch.rand(4000, 3, 32, 32),
    )

    def bare() -> None:
        for model in models:
            for batch in x.split(64):
                model(batch)

    return (
        "ResNet-20 and -32, 4,000 images",
        bare,
        lambda: repdiff.diff(*models, x, kind="classifier"),
    )


def embeddings(texts: list[str]):
    names = (f"sentence-transformers/all-MiniLM-L{depth}-v2" for depth in (6, 12))
    models = [SentenceTransformer(name, device="cpu") for name in names]
    title = f"MiniLM-L6 and -L12, {len(texts)} texts"
    return (
        title,
        lambda: [model.encode(texts) for model in models],
        lambda: repdiff.diff(*models, texts),
    )


def language(texts: list[str]):
    """The bare passes get texts of like lengths together too, and keep no cache."""
    names = ("openai-community/gpt2", "distilbert/distilgpt2")
    models = [transformers.AutoModelForCausalLM.from_pretrained(name) for name in names]
    tokenizer = transformers.AutoTokenizer.from_pretrained(names[0], pad_token="<|endoftext|>")

    def bare() -> None:
        ordered = sorted(texts, key=lambda text: len(tokenizer(text)["input_ids"]))
        for at in range(0, len(texts), 16):
            batch = tokenizer(ordered[at : at + 16], padding=True, return_tensors="pt")
            for model in models:
                model(**batch, use_cache=False)

    return f"GPT-2 and DistilGPT-2, {len(texts)} texts", bare, lambda: repdiff.diff(*models, texts)


CASES = {"images": images, "embeddings": embeddings, "language": language}


@torch.no_grad()
def ratio(title: str, bare, diffing, rounds: int) -> float:
    """They take turns, and count the CPU time of the process. The models are loaded already."""
    seconds = {bare: [], diffing: []}
    for turn in range(rounds):
        for work in (bare, diffing)[:: -1 if turn % 2 else 1]:
            start = time.process_time()
            work()
            seconds[work].append(time.process_time() - start)
    each = [b / a for a, b in zip(*seconds.values(), strict=True)]
    print(
        f"{title}: bare {statistics.median(seconds[bare]):.1f} s, diff "
        f"{statistics.median(each):.2f}× ({min(each):.2f} to {max(each):.2f})",
        flush=True,
    )
    return statistics.median(each)


def peak_after(count: int) -> None:
    """A tiny model with GPT-2's vocabulary, so that nearly all it makes is logits."""
    old = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2))
    repdiff.diff(old, copy.deepcopy(old).bfloat16().float(), torch.randint(50257, (count, 32)))
    print(peak_memory_mb())


def growth() -> int:
    peaks = []
    for count in (100, 1000):
        peaks.append(int(subprocess.check_output([sys.executable, __file__, f"--peak={count}"])))
        print(f"{count:,} texts of 32 tokens: peak {peaks[-1]} MB")
    return peaks[1] - peaks[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default=",".join([*CASES, "memory"]))
    parser.add_argument("--texts", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--peak", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", repdiff.ReliabilityWarning)
    if given.peak:
        peak_after(given.peak)
        sys.exit()
    keep_freed_memory()
    # Imports are paid for once in a session.
    repdiff.diff(*[torch.nn.Linear(2, 2)] * 2, torch.rand(20, 2), kind="classifier")
    texts, cases = [text for text, _ in paragraphs(given.texts)], given.cases.split(",")
    ratios = [ratio(*CASES[name](texts), given.rounds) for name in cases if name in CASES]
    grown = growth() if "memory" in cases else 0
    sys.exit(max(ratios, default=0) > MOST_RATIO or grown > MOST_GROWTH_MB)
