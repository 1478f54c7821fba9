"""An experiment's `measurements/` folder: all that its tables and figures are drawn from.

Its thumbnails are test images on which two heads disagree, small enough to travel with the rest.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from PIL import Image

from repdiff.datasets.labelled import ImageSubset
from repdiff.datasets.registry import SOURCES
from repdiff.errors import InputError
from repdiff.migration.upgrades import RUN_VERSION
from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.jobs.heads import read_head
from repdiff.report.manifest import text_digest

_PROVENANCE = (
    *("code", "versions", "facts", "finished"),
    *("seconds", "peak_memory_mb", "cpu_seconds", "hardware"),
)
IMAGES = 8
LARGEST = 96


def collect(
    cache: Path,
    out: Path,
    config: Mapping[str, Any],
    studies: Mapping[str, str],
    used: Mapping[str, Sequence[str]],
    thumbnails: Mapping[str, str],
    datasets: Mapping[str, str],
    statuses: Mapping[str, str],
    models: Mapping[str, str],
    kept: Sequence[tuple[str, str]],
    entries: Sequence[str],
    files: Mapping[str, Path],
) -> None:
    """Copy measurements and training logs out of the cache, and describe the run in `run.json`.

    `used` has the entries behind each study, and `kept` each kept model with the present code.
    `thumbnails` has the code that finds each study's, and `files` the user's samples by identity.
    """
    copies = {f"{study}.csv": f"{entry}/measurements.csv" for study, entry in studies.items()}
    copies |= {f"training/{model}.csv": f"{entry}/log.csv" for model, entry in models.items()}
    digests = {name: _copy(cache / file, out / name) for name, file in copies.items()}
    records = {entry: read_record(cache / entry) for entry in entries}
    for study, finder in thumbnails.items():
        if finder:
            arguments = records[studies[study]]["settings"]["arguments"]
            pairs = resolve_name(finder)(cache, arguments, config["datasets"], files)
            write_thumbnails(pairs, out / "thumbnails", study)
    for name, status in statuses.items():
        if (facts := records[datasets[name]]["facts"])["status"] == "unverifiable":
            facts["status"] = status
    run = {
        "format_version": RUN_VERSION,
        "config": config,
        "datasets": {name: records[entry]["facts"] for name, entry in datasets.items()},
        "studies": {
            study: _describe(jobs, records, datasets, models) for study, jobs in used.items()
        },
        "kept": dict(kept),
        "digests": digests,
        "warnings": [
            {"job": entry, "message": message}
            for entry, record in records.items()
            for message in record["warnings"]
        ],
        "provenance": {
            entry: {name: record[name] for name in _PROVENANCE} for entry, record in records.items()
        },
    }
    (out / "run.json").write_bytes(json.dumps(run, indent=1).encode() + b"\n")


def _describe(
    jobs: Sequence[str],
    records: Mapping[str, Any],
    datasets: Mapping[str, str],
    models: Mapping[str, str],
) -> dict[str, Any]:
    """Return one study's jobs and data sets, and how its networks were trained."""
    settings = [records[entry]["settings"] for entry in models.values() if entry in jobs]
    trainings = [own.get("recipe") or own["settings"] for own in settings]
    # A kept model has no inputs in the plan, and only its settings say what it was trained on.
    sources = {*jobs, *(own.get("images") for own in settings)}
    names = {entry.rpartition("-")[0] for entry in sources if entry}
    return {
        "datasets": [name for name, entry in datasets.items() if entry.rpartition("-")[0] in names],
        "epochs": sorted({own["epochs"] for own in trainings if own.get("epochs")}),
        "precisions": sorted({own.get("precision", "float32") for own in trainings}),
        "jobs": jobs,
    }


def _copy(file: Path, copy: Path) -> str:
    """Copy a file out of the cache, and return its digest."""
    if not file.is_file():
        raise InputError(f"{file} is gone. Delete {file.parent}, and the next run makes it again.")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(content := file.read_bytes())
    return text_digest(content)


@dataclass(frozen=True)
class ShownHeads:
    """Two heads whose disagreements the report shows. Label k stands for the classes `groups[k]`.

    `about` names the models, seeds and task. `image` gives a row's as C × H × W bytes, or as PIL's.
    """

    about: dict[str, Any]
    probabilities: tuple[np.ndarray, np.ndarray]
    labels: np.ndarray
    ids: np.ndarray
    groups: Sequence[Sequence[str]]
    image: Callable[[int], np.ndarray | Image.Image]


def write_thumbnails(pairs: Iterable[ShownHeads], folder: Path, study: str) -> None:
    """Save some images on which each pair disagrees, and list their labels in `<study>.json`."""
    found = []
    for number, pair in enumerate(pairs):
        folder.mkdir(parents=True, exist_ok=True)
        a, b = (probabilities.argmax(axis=1) for probabilities in pair.probabilities)
        differing = np.flatnonzero(a != b)
        # Evenly spread, and not the most striking ones, which would misrepresent the rest.
        places = np.linspace(0, len(differing) - 1, min(IMAGES, len(differing)), dtype=int)
        names = [" or ".join(group[:3]) + " …" * (len(group) > 3) for group in pair.groups]
        images = []
        for place, row in enumerate(differing[places]):
            file = f"{study}-{number}-{place}.png"
            _save(pair.image(row), folder / file)
            label = "no label" if pair.labels[row] < 0 else names[pair.labels[row]]
            labels = {"label": label, "a": names[a[row]], "b": names[b[row]]}
            images.append({"id": int(pair.ids[row]), "file": file} | labels)
        found.append(pair.about | {"rows": len(a), "differing": len(differing), "images": images})
    if found:
        (folder / f"{study}.json").write_bytes(json.dumps(found, indent=1).encode() + b"\n")


def trained_heads_to_show(
    cache: Path, arguments: Mapping[str, Any], datasets: Mapping[str, Any], files: object
) -> Iterator[ShownHeads]:
    """Yield the heads of the first and the last pair or recipe in a measuring job's `arguments`."""
    recipes = {part["recipe"]: part["pairwise"] for part in arguments.get("recipes", [])}
    cases = [
        (recipe, a, b, *pairwise["heads"][0])
        for recipe, pairwise in (recipes or {"": arguments}).items()
        if "heads" in pairwise
        for a, b, *seeds in pairwise["pairs"]
        if seeds == [0, 1]
    ]
    for recipe, a, b, task, heads in cases[:1] + cases[1:][-1:]:
        p, q = read_head(cache / heads[a][0]), read_head(cache / heads[b][1])
        settings = read_record(cache / heads[a][0])["settings"]
        store, dataset = cache / settings["images"], datasets[task]
        classes = read_record(store)["facts"].get("classes") or SOURCES[dataset["source"]].classes
        yield ShownHeads(
            {"recipe": recipe, "a": a, "b": b, "seed_a": 0, "seed_b": 1, "task": task},
            (p.predictions.outputs, q.predictions.outputs),
            p.labels,
            p.sample_ids,
            dataset["groups"] or [[name] for name in classes],
            ImageSubset(store, "test", settings["rows"]["test"]).images().__getitem__,
        )


def _save(image: np.ndarray | Image.Image, file: Path) -> None:
    """Save an image as a small PNG. Unless it has three channels, only the first is shown."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image.transpose(1, 2, 0) if len(image) == 3 else image[0])
    image.thumbnail((LARGEST, LARGEST))
    # A new image, so that none of a photograph's metadata is passed on.
    Image.fromarray(np.asarray(image)).save(file)
