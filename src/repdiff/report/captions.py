"""Saying in words what a study's numbers come from: networks, seeds, data and doubts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from repdiff.report.measurements import Measured
from repdiff.report.summaries import SEED_COLUMNS

_STATUS = {
    "verified": "official files",
    "unverifiable": "unverified copy",
    "differs": "not the official files",
}
SPLITS = {"train": "training", "test": "test"}
_MOST_NAMED = 6
_FACTOR_FOLDERS = ("factors", "pretrained", "encoders", "representations", "probes")


def scale(study: Measured) -> str:
    """The networks, seeds and data behind the numbers, with the experiment's own note."""
    size, note = ", ".join(study.call(study.declared.scale)), study.run["config"]["note"]
    titles: dict[str, str] = {}
    # Labelled samples repeat the title of the data set that they are drawn from.
    for found in _datasets(study):
        titles.setdefault(found["title"], f" ({status(found)})" if found["files"] else "")
    data = ", ".join(title + said for title, said in titles.items())
    return " ".join(
        filter(None, [size and f"{size}.", data and f"Data: {data}.", note, _kept(study)])
    )


def small_print(study: Measured) -> str:
    """What follows a caption: the scale, and how many warnings the study has."""
    count = len(warnings_of(study))
    counted = f"This study has {count} warning{'s' * (count > 1)}: see report.html."
    return f"{scale(study)} {counted}" if count else scale(study)


def status(dataset: dict[str, Any]) -> str:
    if dataset.get("own"):
        return "own data"
    return _STATUS[dataset["status"]] if dataset["files"] else "made by code, from no file"


def needs_footnote(study: Measured) -> bool:
    """Whether a figure on its own could pass for more than it is."""
    public = [found for found in _datasets(study) if not found.get("own")]
    return any(found["status"] != "verified" for found in public) or bool(_kept(study))


def warnings_of(study: Measured) -> list[dict[str, str]]:
    jobs = set(scope(study)["jobs"])
    return [warning for warning in study.run["warnings"] if warning["job"] in jobs]


def job_name(job: str) -> str:
    """`cifar5-seed0` for `models/cifar5-seed0-<key>`."""
    return job.partition("/")[2].rpartition("-")[0]


def scope(study: Measured) -> dict[str, Any]:
    """The study's `datasets` and `jobs`. Early files lack them, and their names then tell."""
    if study.name in study.run.get("studies", {}):
        return study.run["studies"][study.name]
    config, starts = study.run["config"], [f"measurements/{study.name}-"]
    section = config.get(study.name, {})
    models, tasks = section.get("models", []), section.get("tasks", [])
    if datasets := section.get("datasets"):
        starts += _FACTOR_FOLDERS
    else:
        datasets = list(dict.fromkeys(config["datasets"][n]["source"] for n in models + tasks))
        starts += [f"datasets/{name}-" for name in datasets]
        starts += [f"{kind}/{name}-seed" for name in models for kind in ("models", "features")]
    jobs = []
    for job in study.run["provenance"]:
        model, task = job_name(job).partition("-seed")[0], job_name(job).partition("-for-")[2]
        if job.startswith(tuple(starts)) or (model in models and task in tasks):
            jobs.append(job)
    return {"datasets": datasets, "jobs": jobs}


def _datasets(study: Measured) -> list[dict[str, Any]]:
    return [study.run["datasets"][name] for name in scope(study)["datasets"]]


def seeds(study: Measured) -> int:
    return len(pd.unique(study.rows.filter(regex=SEED_COLUMNS).to_numpy().ravel()))


def _kept(study: Measured) -> str:
    kept = [job_name(job) for job in scope(study)["jobs"] if job in study.run.get("kept", {})]
    if len(kept) > _MOST_NAMED:
        models = dict.fromkeys(name.rpartition("-seed")[0] for name in kept)
        kept = [f"{len(kept)} models of {', '.join(models)}"]
    return f"Kept from other training code: {', '.join(kept)}." if kept else ""


def classifiers(study: Measured) -> Iterator[str]:
    """As much as the study has of the configuration's classifiers, heads and seeds."""
    if scope(study).get("epochs") != []:
        yield from training(study)
        for key, split in SPLITS.items():
            if limit := study.run["config"][f"{key}_rows"]:
                yield f"at most {limit:,} {split} images"
    yield from heads(study)
    if count := seeds(study):
        yield f"{count} seeds"


def training(study: Measured) -> Iterator[str]:
    config = study.run["config"]
    architecture, depth = config["network"]["architecture"], config["network"]["depth"]
    yield f"ResNet-{depth}" if architecture == "resnet" else architecture
    epochs = scope(study).get("epochs") or [config["training"]["epochs"]]
    yield f"{' or '.join(map(str, epochs))} epoch{'s' * (epochs != [1])}"
    yield from precisions(study)
    if side := config.get("image_size"):
        yield f"built-in images at {side} × {side}"


def precisions(study: Measured) -> Iterator[str]:
    if (precisions := scope(study).get("precisions", [])) not in ([], ["float32"]):
        yield f"networks trained in {' or '.join(precisions)}"


def heads(study: Measured) -> Iterator[str]:
    if "task" not in study.rows or study.rows["task"].eq("").all():
        return
    head = study.run["config"]["head"]
    if head["scaling"] == "whiten":
        yield "heads on whitened features"
    if head["C"] == "auto":
        yield "heads with C chosen by validation"
    elif head["C"] != 1:
        yield f"heads with C = {head['C']:g}"
