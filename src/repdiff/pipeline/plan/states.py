"""The state of each job of an experiment and of its results, read from the cache."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from repdiff.errors import InputError
from repdiff.pipeline.cache.experiments import Experiment, experiments
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.locks import checkpoint_of, entry_lock, is_held
from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.cache.rules import FOLDERS, SOURCE_RULES, TRAINING_RULES
from repdiff.pipeline.cache.stamps import FOUNDATION
from repdiff.pipeline.plan.changes import describe, differences, list_reasons, listed, title
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.publishing import PUBLISHING_RULES


class State(StrEnum):
    DONE = "done"
    RUNNING = "running"
    STALE = "stale"
    TO_DO = "to do"


@dataclass(frozen=True)
class JobState:
    """`why` is for a stale job, and `reached` for one that has left a checkpoint."""

    job: Job
    state: State
    why: str = ""
    reached: str = ""


def latest_run(plan: Plan) -> Experiment | None:
    """Return the experiment's last run that the cache has on record, finished or not."""
    own = (plan.config.name, Path.cwd())
    return next((run for run in experiments(plan.cache) if (run.name, run.folder) == own), None)


def job_states(plan: Plan) -> Iterator[JobState]:
    """Yield each cached job's state. A job is stale if it was done under other conditions."""
    published = last_run(plan.results).get("provenance", {})
    has_run = bool(published or latest_run(plan))
    namesakes = defaultdict(list)
    for rule, folder in FOLDERS.items():
        for entry in (plan.cache / folder).glob("*-*"):
            if entry.suffix != ".partial":
                namesakes[rule, entry.name.rpartition("-")[0]].append(entry)

    for job in plan.book.of(*FOLDERS):
        if job not in plan.progress.due:
            yield JobState(job, State.DONE)
        elif is_held(entry_lock(plan.cache, job.place)):
            yield JobState(job, State.RUNNING, reached=reached(plan, job))
        elif job in plan.progress.outdated:
            yield JobState(job, State.STALE, _why_outdated(plan, job))
        else:
            # An entry that was deleted has not changed, whatever its namesakes are.
            earlier = [] if job.place in published else namesakes[job.rule, job.name]
            records = _records(plan, earlier)
            if not has_run:
                # Other experiments' settings are nothing that this one has changed.
                records = {at: r for at, r in records.items() if r["lineage"] in job.lineages}
            why = _why_changed(plan, job, records, published)
            yield JobState(job, State.STALE if why else State.TO_DO, why, reached(plan, job))


def _records(plan: Plan, entries: list[Path]) -> dict[str, Any]:
    """Read the entries' records, by place. A damaged one is no fault of this experiment."""
    records = {}
    for entry in entries:
        with suppress(InputError):
            records[entry.relative_to(plan.cache).as_posix()] = read_record(entry)
    return records


def _why_changed(plan: Plan, job: Job, records: dict[str, Any], published: Collection[str]) -> str:
    """Compare a job with the entry behind the results, or else the most alike and latest one."""
    candidates = []
    for place, record in records.items():
        found = list_reasons(job, record, plan.book.scripts, plan.cache)
        candidates.append((place in published, -len(found), record["finished"], found))
    return "; ".join(max(candidates)[-1]) if candidates else ""


def _why_outdated(plan: Plan, job: Job) -> str:
    due, finished = plan.progress.due, plan.progress.finished
    needs = [need for need in job.needs if need.rule not in SOURCE_RULES]
    if pending := [title(need) for need in needs if need in due]:
        return f"upstream, to be made again: {listed(pending)}"
    newer = [title(need) for need in needs if finished[need] > finished[job]]
    return f"upstream, made again since: {listed(newer)}"


def saved_steps(plan: Plan, job: Job) -> int:
    """Return the epochs, steps or parts that the job's checkpoint holds."""
    try:
        with safe_open(checkpoint_of(plan.cache, job.key), "numpy") as file:
            return json.loads((file.metadata() or {})["repdiff"])["done"]
    except (OSError, KeyError, ValueError, SafetensorError):
        return 0


def length_of(training: Job) -> int:
    """Return a training's epochs or steps. One that goes in rounds may end sooner."""
    settings = json.loads(training.spec)["settings"]
    if "recipe" in settings:
        return settings["recipe"]["epochs"]
    return settings["settings"]["steps"] * settings["settings"].get("rounds", 1)


def share_saved(plan: Plan, job: Job) -> float:
    """Return how much of a training its checkpoint holds, or 0 for any other job."""
    return saved_steps(plan, job) / length_of(job) if job.rule in TRAINING_RULES else 0


def reached(plan: Plan, job: Job) -> str:
    if job.rule not in (*TRAINING_RULES, "probe") or not (done := saved_steps(plan, job)):
        return ""
    if job.rule == "probe":
        return f"{done:,} part{'s' * (done > 1)} done"
    return f"{'epoch' if job.rule == 'train' else 'step'} {done:,} of {length_of(job):,}"


def last_run(results: Path) -> dict[str, Any]:
    """Return the `run.json` of the results that are there, or an empty dictionary."""
    try:
        return json.loads((results / "measurements" / "run.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def why_not_current(plan: Plan) -> str | None:
    """Say why a run would change the results, or return None if it would not."""
    due = {job.rule for job in plan.progress.due}
    if due.isdisjoint(PUBLISHING_RULES):
        return None
    if gone := [str(file) for file in plan.progress.altered if not file.exists()]:
        return f"it has lost {listed(gone)}"
    if edited := list(map(str, plan.progress.altered)):
        return f"{listed(edited)} changed after being published"
    if not (run := last_run(plan.results)):
        return "no run has finished"
    made_by = {entry["versions"]["repdiff"] for entry in run.get("provenance", {}).values()}
    if made_by and version("repdiff") not in made_by:
        return f"it was made by repdiff {max(made_by)}, and this is {version('repdiff')}"
    if changed := list(differences(run.get("config", {}), plan.config.portable())):
        # Changed values first: an upgrade adds keys that the user has never touched.
        named = sorted((describe(*change) for change in changed), key=lambda text: "→" not in text)
        return f"the settings have changed ({listed(named)})"
    if due.intersection(FOLDERS).difference(SOURCE_RULES):
        return "some of the jobs that it comes from have to run"
    if FOUNDATION in due:
        return "the measurements in the cache have yet to be collected"
    steps = listed([rule for rule in PUBLISHING_RULES if rule in due])
    return f"the style or the drawing code has changed, or a run stopped early ({steps})"
