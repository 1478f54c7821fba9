"""A user's folder with a tiny experiment, and the `repdiff` command called in this process."""

import json
import tempfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from repdiff.atomic import write_text
from repdiff.cli.main import main
from repdiff.pipeline.cache.code import job_code
from repdiff.pipeline.cache.experiments import new_run_file, register
from repdiff.pipeline.cache.pins import PINS
from repdiff.pipeline.cache.records import library_versions, write_record
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.cache.stamps import publish
from repdiff.pipeline.jobs.pinned import rule_digest
from repdiff.pipeline.locations import workflow_folder
from repdiff.pipeline.plan.config_files import plan_of, read_settings
from repdiff.pipeline.plan.publishing import PUBLISHING_RULES, sure_files

TINY = {
    "name": "tiny",
    "studies": ["spectrum"],
    "seeds": 2,
    "device": "cpu",
    "train_rows": 100,
    "network": {"depth": 8},
    "training": {"epochs": 1, "batch_size": 50, "crop_padding": 1},
    "spectrum": {"models": ["digits10"]},
}


@dataclass
class Said:
    code: int
    out: str
    err: str


def caller(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Said(ended.value.code or 0, *capsys.readouterr())

    return call


def configure(epochs=1, **changes):
    """Write the current folder's config.yaml, and return its plan."""
    training = TINY["training"] | {"epochs": epochs}
    Path("config.yaml").write_text(yaml.safe_dump(TINY | {"training": training} | changes))
    return plan_of(read_settings(None, None))


def pin_in_memory(monkeypatch, **changes):
    """Take the present code for reviewed, whether or not the checkout is pinned."""
    for rule, pin in PINS.items():
        reviewed = rule_digest(rule, workflow_folder() / "scripts")
        monkeypatch.setitem(PINS, rule, replace(pin, reviewed=reviewed, **changes))


def enrol(plan):
    """Register a run, as its start does, and return its file."""
    file, places = new_run_file(plan.cache, plan.results), entries(plan)
    run = {"name": plan.config.name, "folder": Path.cwd(), "started": 0, "jobs": plan.book.dump()}
    register(file, run | {"making": places})
    return file


def entries(plan):
    return [job.place for job in plan.book.of(*FOLDERS)]


def make(plan, job, **changes):
    """Write an entry's record and 1,000 bytes, without doing its work."""
    spec, folder = json.loads(job.spec), Path(plan.path(job))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "content").write_bytes(bytes(1000))
    script = plan.book.scripts / f"{job.rule}.py"
    modules = job_code(script, spec["entries"], spec["registry"]).modules
    facts = {"found_rows": spec["settings"].get("official_rows")}
    record = spec | {"modules": modules, "facts": facts, "finished": datetime.now(UTC).isoformat()}
    write_record(folder, versions=library_versions(), **record | changes)


def finish(plan):
    """Leave the books of a finished run. A long test checks both commands after a real one."""
    enrol(plan)
    for job in plan.book.of(*FOLDERS):
        if job in plan.progress.due:
            make(plan, job)
    provenance = {at: {"versions": library_versions()} for at in entries(plan)}
    run = {"config": plan.config.portable(), "provenance": provenance}
    for rule in PUBLISHING_RULES:
        with tempfile.TemporaryDirectory() as staged:
            for name in sure_files(plan.config, rule):
                write_text(Path(staged, name), json.dumps(run) if "run.json" in name else "")
            publish(Path(staged), Path(plan.stamp(rule)))
    return plan


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in Path(folder).rglob("*")}
