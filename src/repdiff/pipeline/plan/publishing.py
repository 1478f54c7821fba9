"""The jobs that write `results/<name>/`: measurements first, and all else from those."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from repdiff.checksums import digest
from repdiff.pipeline.cache.jobs import Job, JobBook
from repdiff.pipeline.cache.rules import DATA_RULES, FOLDERS, TRAINING_RULES
from repdiff.pipeline.jobs.data import DataFolder
from repdiff.pipeline.plan.config import Config
from repdiff.pipeline.plan.studies import catalogue
from repdiff.pipeline.studies.registry import STUDIES
from repdiff.report.manifest import FINDINGS
from repdiff.report.settings import TEMPLATE, WORDING

PUBLISHING_RULES = ("collect", "tables", "figures", "report")


def add_publishing(
    config: Config, book: JobBook, data: DataFolder, studies: Mapping[str, Job]
) -> None:
    """Add the four publishing jobs to `book`.

    The style is in no key before `tables`, and most of it only in that of `figures`.
    """

    def code(*parts: str) -> list[str]:
        return [entry for name in studies for p in parts if (entry := getattr(STUDIES[name], p))]

    entries, datasets = book.of(*FOLDERS), {job.name: job for job in book.of(*DATA_RULES)}
    collect = book.add(
        "collect",
        "collect",
        code("thumbnails"),
        config=config.portable(),
        studies=studies,
        used={study: _used_by(job, entries) for study, job in studies.items()},
        thumbnails={study: STUDIES[study].thumbnails for study in studies},
        datasets=datasets,
        statuses={name: said for name, job in datasets.items() if (said := data.status_of(job))},
        models={job.name: job for job in book.of(*TRAINING_RULES)},
        kept=[[job, job.kept_for] for job in entries if job.kept_for],
        entries=entries,
        files=[file for job in book.of("label_samples") for file in job.files],
    )
    style = config.style.model_dump(mode="json")
    wording = {key: style[key] for key in WORDING}
    read: dict[str, Any] = {"measurements": collect, "catalogue": catalogue(studies, datasets)}
    book.add("tables", "tables", code("tables", "size", "finding"), style=wording, **read)
    drawn = book.add("figures", "figures", code("figures", "curves", "size"), style=style, **read)
    read |= {"figures": drawn, "template": digest(TEMPLATE.read_text(encoding="utf-8"))}
    book.add(
        "report", "report", code("tables", "size", "finding", "orderings"), style=wording, **read
    )


def study_job(config: Config, data: DataFolder, measured: Job, needed: JobBook) -> Job:
    """Plan a study's own target, which does the four publishing steps for that study alone."""
    book, study = replace(needed, jobs=dict(needed.jobs)), measured.name
    add_publishing(config.model_copy(update={"studies": [study]}), book, data, {study: measured})
    collect, *_ = steps = book.of(*PUBLISHING_RULES)
    specs = [json.loads(step.spec) for step in steps]
    return book.add(
        "study",
        study,
        [entry for spec in specs for entry in spec["entries"]],
        collect=specs[0]["settings"],
        style=config.style.model_dump(mode="json"),
        steps=[step.key for step in steps],
        inputs=[*collect.needs, *collect.files],
    )


def sure_files(config: Config, rule: str) -> list[str]:
    """List what a publishing rule always writes, within `results/<name>/`."""
    patterns = {
        "collect": ["measurements/{}.csv", "measurements/run.json"],
        "tables": ["tables/{}.csv", "tables/{}.md", "tables/{}.tex", "tables/macros.tex", FINDINGS],
        "figures": [f"figures/{{}}.{kind}" for kind in config.style.formats],
        "report": ["report.html"],
    }[rule]
    return [pattern.format(study) for study in config.studies for pattern in patterns]


def _used_by(study: Job, entries: list[Job]) -> list[Job]:
    """List the study's job and all the entries that it was made from."""
    used = {study}
    while fresh := {need for job in used for need in job.needs} - used:
        used |= fresh
    return [job for job in entries if job in used]
