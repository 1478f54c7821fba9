"""The heads of the compare study whose disagreements are shown."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.jobs.collection import ShownHeads
from repdiff.pipeline.jobs.samples import open_samples
from repdiff.pipeline.jobs.tasks import read_tasks
from repdiff.pipeline.studies.compare.layer_heads import read_heads


def heads_to_show(
    cache: Path, arguments: Mapping[str, Any], datasets: object, files: Mapping[str, Path]
) -> Iterator[ShownHeads]:
    """Yield the first pair's heads, at the last layers and on the first task, if it has images."""
    a, b, i, j = arguments["pairs"][0]
    entries = {(name, seed): cache / entry for name, seed, entry in arguments["heads"]}
    if not entries or (a, i) == (b, j):
        return
    labels = cache / read_record(entries[a, i])["settings"]["labels"]
    settings = read_record(labels)["settings"]["samples"]
    if settings["kind"] not in ("dataset", "images", "arrays"):
        return
    (task, *_), ids = read_tasks(labels)
    samples = open_samples(settings, cache, files)

    def image(row: int) -> Any:
        return samples.inputs([ids["test"][row]])[0]

    first = image(0)
    if isinstance(first, np.ndarray) and (first.dtype != np.uint8 or first.ndim != 3):
        return
    p, q = ([*read_heads(entries[run])[task.name].layers.values()][-1] for run in ((a, i), (b, j)))
    about = {"recipe": "", "a": a, "b": b, "seed_a": i, "seed_b": j, "task": task.name}
    probabilities = p.outputs, q.outputs
    yield ShownHeads(about, probabilities, task.labels["test"], ids["test"], task.groups, image)
