"""`report.html`: every study with its provenance, in one file that asks for no other."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from repdiff.atomic import write_text
from repdiff.errors import InputError
from repdiff.progress import format_duration
from repdiff.report.captions import describe_run, describe_source, job_name, warnings_of
from repdiff.report.findings import finding
from repdiff.report.formats import format_table, with_error, with_interval
from repdiff.report.html import render_template
from repdiff.report.manifest import PREVIEWS
from repdiff.report.measurements import StudyResults, read_json
from repdiff.report.settings import TEMPLATE, Selection, Style
from repdiff.report.tables import spread_note, tables_of


def write_report(
    studies: Sequence[StudyResults], style: Style, measurements: Path, drawn: Path, results: Path
) -> None:
    """Write `report.html` into `results`, with the figures from the results folder `drawn`."""
    run, previews = studies[0].run, read_json(drawn / PREVIEWS / "index.json")
    page = render_template(
        TEMPLATE,
        style=style,
        with_error=with_error,
        with_interval=with_interval,
        run=run,
        sections=[_section(study, style, measurements / "thumbnails") for study in studies],
        figures=[preview | {"source": _data_uri(drawn / preview["file"])} for preview in previews],
        made=provenance(run),
    )
    write_text(results / "report.html", f"{page}\n")


def _section(study: StudyResults, style: Style, thumbnails: Path) -> dict[str, Any]:
    # The thumbnails are left out where images may not be passed on.
    pairs = read_json(index) if (index := thumbnails / f"{study.name}.json").is_file() else []
    for image in (image for pair in pairs for image in pair["images"]):
        image["source"] = _thumbnail(thumbnails, image["file"])
    orderings = resolve_name(study.declared.orderings) if study.declared.orderings else []
    return vars(study.declared) | {
        "finding": finding(study, style),
        "about_run": describe_run(study),
        "selected": study.show != Selection(),
        "warnings": warnings_of(study),
        "tables": [
            (name, format_table(table, style), spread_note(study, table), table.headline)
            for name, table in tables_of(study).items()
        ],
        "orderings": [found for ordering in orderings if (found := ordering.judge(study))],
        "disagreements": pairs,
    }


def _thumbnail(folder: Path, name: str) -> str:
    """Embed an image that lies in `folder` itself.

    Measurements can come from anyone, and must not put the reader's own files in the report.
    """
    file = folder / name
    if not file.is_file() or file.resolve().parent != folder.resolve():
        raise InputError(f"{folder} lacks its image {name!r}. Delete that folder to do without it.")
    return _data_uri(file)


def _data_uri(png: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"


def provenance(run: dict[str, Any]) -> dict[str, Any]:
    """Summarise the records of a run's jobs as plain text, for the end of the report."""
    jobs = run["provenance"]
    records = list(jobs.values())
    libraries = dict.fromkeys(name for record in records for name in record["versions"])
    finished = sorted(record["finished"] for record in records)
    return {
        "datasets": list(_datasets(run["datasets"], jobs)),
        "kept": [(job_name(job), jobs[job]["code"], code) for job, code in run["kept"].items()],
        "versions": {name: [r["versions"].get(name) for r in records] for name in libraries},
        "hardware": _count_jobs(record["hardware"] or "not recorded" for record in records),
        "devices": _count_jobs(r["facts"]["device"] for r in records if "device" in r["facts"]),
        "finished": [_time(text) for text in finished[:1] + finished[-1:]],
        "totals": list(_totals_by_kind(jobs)),
        "jobs": [
            (job, record["code"], _time(record["finished"]), _facts(record["facts"]))
            for job, record in jobs.items()
        ],
        "config": yaml.safe_dump(
            run["config"], allow_unicode=True, default_flow_style=None, width=100
        ),
    }


def _datasets(datasets: dict[str, Any], jobs: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Yield the data sets to list. Samples drawn from another data set add only their labels."""
    samples = [job_name(job) for job in jobs if job.startswith("samples/")]
    for name, found in datasets.items():
        sources = [other["title"] for key, other in datasets.items() if key != name]
        if name not in samples or found["title"] not in sources:
            yield found | {"status": describe_source(found)}
        elif found["files"]:
            yield found | {"title": f"Labels for {found['title']}", "status": "own data"}


def _totals_by_kind(jobs: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for kind in dict.fromkeys(job.partition("/")[0] for job in jobs):
        own = [record for job, record in jobs.items() if job.startswith(f"{kind}/")]
        cpu = [record["cpu_seconds"] for record in own]
        memory = [record["peak_memory_mb"] for record in own if record["peak_memory_mb"]]
        yield (
            kind,
            f"{len(own):,}",
            format_duration(sum(record["seconds"] for record in own)),
            "not recorded" if None in cpu else format_duration(sum(cpu)),
            f"{max(memory):,} MB" if memory else "not recorded",
        )


def _time(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]} UTC"


def _count_jobs(values: Iterable[str]) -> str:
    return "; ".join(f"{value} ({n:,} job{'s' * (n > 1)})" for value, n in Counter(values).items())


def _facts(facts: dict[str, Any]) -> str:
    """Format a job's facts, except what it took from a model's layers, which has its own table."""
    return ", ".join(
        f"{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in facts.items()
        if key != "taken"
    )
