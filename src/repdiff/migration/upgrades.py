"""The present version of each stored format that has changed, and the upgrade of older content.

Readers pass what they load through these functions, and then know one layout only. Nothing is
rewritten on disk. A field that an old file could not know is None.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.migration import releases

RECORD_VERSION = 2
EXPERIMENT_VERSION = 2
RUN_VERSION = 2
STAMP_VERSION = 1
_FACTOR_FOLDERS = ("factors", "pretrained", "encoders", "representations", "probes")
_LATER_PROVENANCE = {"cpu_seconds": None, "hardware": None}


def refuse_newer(content: Mapping[str, Any], known: int, file: Path) -> None:
    """Raise `InputError` unless the content's `format_version` is from 1 to `known`."""
    if (version := content.get("format_version")) is None:
        raise InputError(f"{file} has no format version, so repdiff did not write it. Remove it.")
    if version not in range(1, known + 1):
        raise InputError(
            f"{file} has format version {version}, and this repdiff reads up to version {known}. "
            "Upgrade repdiff."
        )


def upgrade_record(record: dict[str, Any], file: Path) -> dict[str, Any]:
    """Upgrade the `record.json` of an entry of the cache.

    If a release's own code made the entry, it gets the `pin` and `code` of that code's version.
    """
    refuse_newer(record, RECORD_VERSION, file)
    if record["format_version"] == RECORD_VERSION:
        return record
    record = {"pin": None, "lineage": None, "modules": {}, "checksums": None} | record
    record = _LATER_PROVENANCE | record
    if releases.is_released(record["rule"], record["modules"]):
        record["pin"] = releases.VERSION
        record["code"] = digest([releases.VERSION, releases.users_modules(record["modules"])])
    record["settings"] = _upgrade_settings(record["rule"], record["name"], record["settings"])
    record["facts"] = _upgrade_title(record["facts"])
    return record


def upgrade_experiment(run: dict[str, Any], file: Path) -> dict[str, Any]:
    """Upgrade the plan that a run left in the cache's `experiments/`."""
    refuse_newer(run, EXPERIMENT_VERSION, file)
    if run["format_version"] == EXPERIMENT_VERSION:
        return run
    return run | {"jobs": [job | {"former_lineage": job["lineage"]} for job in run["jobs"]]}


def upgrade_stamp(text: str, file: Path) -> dict[str, Any]:
    """Parse a stamp. Text that is not JSON has a file's name on each line, and is never current."""
    try:
        stamp = json.loads(text)
    except ValueError:
        return {"finished": 0, "files": dict.fromkeys(text.splitlines())}
    refuse_newer(stamp, STAMP_VERSION, file)
    return stamp


def upgrade_run(run: dict[str, Any], file: Path) -> dict[str, Any]:
    """Upgrade the `run.json` of an experiment's measurements."""
    refuse_newer(run, RUN_VERSION, file)
    if run["format_version"] == RUN_VERSION:
        return run
    run = {"kept": {}, "digests": None, "studies": {}} | run
    run["config"] = {"image_size": None} | run["config"]
    run["datasets"] = {name: _upgrade_title(found) for name, found in run["datasets"].items()}
    run["provenance"] = {job: _LATER_PROVENANCE | own for job, own in run["provenance"].items()}
    run["studies"] = {
        name: {"epochs": None, "precisions": []} | (run["studies"].get(name) or _scope(run, name))
        for name in run["config"]["studies"]
    }
    return run


def upgrade_weights(header: dict[str, Any], known: int, file: Path) -> dict[str, Any]:
    """Upgrade the header of trained weights to version `known`, and return its description."""
    refuse_newer(header, known, file)
    about = header["about"]
    if header["format_version"] == 1 and "entry" in about:
        return about | {"entry": _registry_name("train", about["entry"])}
    return about


def _upgrade_settings(rule: str, job: str, settings: dict[str, Any]) -> dict[str, Any]:
    if rule == "train":
        network = settings["network"]
        return settings | {"network": network | {"entry": _registry_name(rule, network["entry"])}}
    if not releases.former_entries(rule):
        return settings
    if settings["entry"] == releases.ALTERED:
        altered = dict(settings.pop("arguments"))
        settings |= {"entry": altered.pop("reader"), "altered": altered}
    settings["entry"] = _registry_name(rule, settings["entry"], job)
    return settings if rule == "prepare_own" else _upgrade_title(settings)


def _registry_name(rule: str, entry: str, job: str = "") -> str:
    """Where several names share the entry, the job's own name tells. Unknown entries stay."""
    names = [name for name, former in releases.former_entries(rule).items() if former == entry]
    return min(names, key=lambda name: f"-{name}-" not in f"-{job}-", default=entry)


def _upgrade_title(described: dict[str, Any]) -> dict[str, Any]:
    names = {title: name for name, title in releases.former_titles().items()}
    if described.get("own") or described.get("title") not in names:
        return described
    return described | {"title": names[described["title"]]}


def _scope(run: Mapping[str, Any], study: str) -> dict[str, Any]:
    """Tell a study's `datasets` and `jobs` by their names, for a file that does not list them."""
    config, starts = run["config"], [f"measurements/{study}-"]
    section = config.get(study, {})
    models, tasks = section.get("models", []), section.get("tasks", [])
    if datasets := section.get("datasets"):
        starts += _FACTOR_FOLDERS
    else:
        datasets = list(dict.fromkeys(config["datasets"][n]["source"] for n in models + tasks))
        starts += [f"datasets/{name}-" for name in datasets]
        starts += [f"{kind}/{name}-seed" for name in models for kind in ("models", "features")]
    jobs = []
    for job in run["provenance"]:
        name = job.partition("/")[2].rpartition("-")[0]
        model, task = name.partition("-seed")[0], name.partition("-for-")[2]
        if job.startswith(tuple(starts)) or (model in models and task in tasks):
            jobs.append(job)
    return {"datasets": datasets, "jobs": jobs}
