"""The text under tables and figures that says which networks, seeds and data they come from."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from repdiff.report.measurements import StudyResults
from repdiff.report.summaries import SEED_COLUMNS

_STATUS = {
    "verified": "official files",
    "unverifiable": "unverified copy",
    "differs": "not the official files",
}
SPLITS = {"train": "training", "test": "test"}
_MOST_NAMED = 6


def describe_run(study: StudyResults) -> str:
    """Describe the networks, seeds and data behind a study, and add the experiment's own note."""
    size, note = ", ".join(study.call(study.declared.size)), study.run["config"]["note"]
    titles: dict[str, str] = {}
    # Labelled samples repeat the title of the data set that they are drawn from.
    for found in _datasets(study):
        titles.setdefault(found["title"], f" ({describe_source(found)})" if found["files"] else "")
    data = ", ".join(title + said for title, said in titles.items())
    return " ".join(
        filter(
            None,
            [size and f"{size}.", data and f"Data: {data}.", note, _describe_kept_models(study)],
        )
    )


def small_print(study: StudyResults) -> str:
    """Return what follows a caption: a description of the run, and its number of warnings."""
    count = len(warnings_of(study))
    counted = f"This study has {count} warning{'s' * (count > 1)}: see report.html."
    return f"{describe_run(study)} {counted}" if count else describe_run(study)


def describe_source(dataset: dict[str, Any]) -> str:
    """Say in a few words whether a data set's files are the publisher's."""
    if dataset.get("own"):
        return "own data"
    return _STATUS[dataset["status"]] if dataset["files"] else "made by code, from no file"


def needs_footnote(study: StudyResults) -> bool:
    """Return whether a figure rests on unofficial data or kept models, and must say so itself."""
    public = [found for found in _datasets(study) if not found.get("own")]
    return any(found["status"] != "verified" for found in public) or bool(
        _describe_kept_models(study)
    )


def warnings_of(study: StudyResults) -> list[dict[str, str]]:
    """Return the warnings of all jobs that the study rests on."""
    jobs = set(scope(study)["jobs"])
    return [warning for warning in study.run["warnings"] if warning["job"] in jobs]


def job_name(job: str) -> str:
    """Return a job's name without folder and key: `a-seed0` for `models/a-seed0-<key>`."""
    return job.partition("/")[2].rpartition("-")[0]


def scope(study: StudyResults) -> dict[str, Any]:
    """Return the study's `datasets` and `jobs`, and its networks' `epochs` and `precisions`."""
    return study.run["studies"][study.name]


def _datasets(study: StudyResults) -> list[dict[str, Any]]:
    return [study.run["datasets"][name] for name in scope(study)["datasets"]]


def count_seeds(study: StudyResults) -> int:
    """Count the different seeds in the study's rows."""
    return len(pd.unique(study.rows.filter(regex=SEED_COLUMNS).to_numpy().ravel()))


def _describe_kept_models(study: StudyResults) -> str:
    kept = [job_name(job) for job in scope(study)["jobs"] if job in study.run["kept"]]
    if len(kept) > _MOST_NAMED:
        models = dict.fromkeys(name.rpartition("-seed")[0] for name in kept)
        kept = [f"{len(kept)} models of {', '.join(models)}"]
    return f"Kept from other training code: {', '.join(kept)}." if kept else ""


def classifiers(study: StudyResults) -> Iterator[str]:
    """Yield phrases for the classifiers, heads and seeds, as far as the study has any."""
    if scope(study)["epochs"] != []:
        yield from training(study)
        for key, split in SPLITS.items():
            if limit := study.run["config"][f"{key}_rows"]:
                yield f"at most {limit:,} {split} images"
    yield from heads(study)
    if count := count_seeds(study):
        yield f"{count} seeds"


def training(study: StudyResults) -> Iterator[str]:
    """Yield phrases for the classifiers' architecture, epochs, precision and image size."""
    config = study.run["config"]
    architecture, depth = config["network"]["architecture"], config["network"]["depth"]
    yield f"ResNet-{depth}" if architecture == "resnet" else architecture
    epochs = scope(study)["epochs"] or [config["training"]["epochs"]]
    yield f"{' or '.join(map(str, epochs))} epoch{'s' * (epochs != [1])}"
    yield from precisions(study)
    if side := config["image_size"]:
        yield f"built-in images at {side} × {side}"


def precisions(study: StudyResults) -> Iterator[str]:
    """Yield a phrase for the precision of training, unless that was float32 throughout."""
    if (precisions := scope(study)["precisions"]) not in ([], ["float32"]):
        yield f"networks trained in {' or '.join(precisions)}"


def heads(study: StudyResults) -> Iterator[str]:
    """Yield phrases for the settings of the heads that are not the defaults."""
    if "task" not in study.rows or study.rows["task"].eq("").all():
        return
    head = study.run["config"]["head"]
    if head["scaling"] == "whiten":
        yield "heads on whitened features"
    if head["C"] == "auto":
        yield "heads with C chosen by validation"
    elif head["C"] != 1:
        yield f"heads with C = {head['C']:g}"
