"""How far a run has come, by stage, and how long the rest may take."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.rules import DATA_RULES, TRAINING_RULES
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.states import length_of, reached, share_saved

# All other rules publish.
STAGES = {
    "Downloads": ("download", "fetch_weights", "fetch_model"),
    "Data sets": DATA_RULES,
    "Jobs of other runs": ("wait",),
    "Classifiers": ("train",),
    "Encoders": ("train_encoder",),
    "Accuracies": ("attack",),
    "Features": ("extract", "encode", "read_layers"),
    "Heads": ("fit_head", "fit_layer_heads"),
    "Probes": ("probe",),
    "Measures": ("measure",),
}
PUBLISHING = "Tables and figures"


def stage_of(rule: str) -> str:
    return next((stage for stage, rules in STAGES.items() if rule in rules), PUBLISHING)


@dataclass(frozen=True)
class _Running:
    rule: str
    entry: str
    since: float
    # The share of it that a checkpoint already held.
    head_start: float


class RunProgress:
    """`counts` has the number of jobs of each rule that the run will start. Times are in seconds.

    Time left is the work left in each rule, at the pace of that rule's jobs so far.
    """

    def __init__(self, plan: Plan, counts: Mapping[str, int], making: list[Job]) -> None:
        self._plan, self._counts = plan, {r: n for r, n in counts.items() if r != "all"}
        self._trainings = {job.entry: job for job in making if job.rule in TRAINING_RULES}
        self._running: dict[int, _Running] = {}
        # The rule, the work and the seconds of each finished job.
        self._timed: list[tuple[str, float, float]] = []
        self._waiting = {entry: self._share(entry) for entry in self._trainings}

    def start(self, number: int, rule: str, entry: str, now: float) -> None:
        if rule in self._counts:
            self._waiting.pop(entry, None)
            self._running[number] = _Running(rule, entry, now, self._share(entry))

    def finish(self, number: int, now: float) -> None:
        if job := self._running.pop(number, None):
            work = (1 - job.head_start) * self._work(job.entry)
            self._timed.append((job.rule, work, now - job.since))

    def fail(self, number: int) -> None:
        if (job := self._running.pop(number, None)) and job.entry in self._trainings:
            self._waiting[job.entry] = self._share(job.entry)

    def stages(self) -> dict[str, tuple[int, int]]:
        """How many of each stage's jobs are finished, and how many it has."""
        found = dict.fromkeys([*STAGES, PUBLISHING], (0, 0))
        for rule, count in self._counts.items():
            done, total = found[stage_of(rule)]
            found[stage_of(rule)] = done + self._finished(rule), total + count
        return {stage: counts for stage, counts in found.items() if counts[1]}

    def running(self) -> Iterator[tuple[str, str]]:
        """The stage of each running job, and its name with how far it is."""
        for job in self._running.values():
            name, far = job.entry.rpartition("-")[0] or job.rule, ""
            if known := self._plan.book.jobs.get((job.rule, job.entry)):
                far = reached(self._plan, known)
            elif job.rule == "download":
                name, far = job.entry, _downloaded(self._plan.data.path / job.entry)
            yield stage_of(job.rule), f"{name} ({far})" if far else name

    def left(self, now: float) -> tuple[float, int]:
        """The time left, and the number of jobs that it leaves out, as their rules have no pace."""
        timed, rests = list(self._timed), []
        for job in self._running.values():
            share, work = max(self._share(job.entry), job.head_start), self._work(job.entry)
            rests.append((job.rule, (1 - share) * work))
            if share > job.head_start:
                timed.append((job.rule, (share - job.head_start) * work, now - job.since))
        for entry, share in self._waiting.items():
            rests.append((self._trainings[entry].rule, (1 - share) * self._work(entry)))
        seconds, untimed = [], 0
        for rule, count in self._counts.items():
            count -= self._finished(rule)
            works = [work for own, work in rests if own == rule] if rule in TRAINING_RULES else []
            if done := sum(work for own, work, _ in timed if own == rule):
                pace = sum(spent for own, _, spent in timed if own == rule) / done
                seconds += [pace * work for work in works[:count] or [1] * count]
            else:
                untimed += count
        spent = [s for _, _, s in self._timed] + [now - job.since for job in self._running.values()]
        at_once = max(1, len(self._running), sum(spent) / max(now, 1))
        return max([sum(seconds) / at_once, *seconds]), untimed

    def _finished(self, rule: str) -> int:
        return sum(own == rule for own, _, _ in self._timed)

    def _work(self, entry: str) -> float:
        if (job := self._trainings.get(entry)) is None:
            return 1
        recipe = json.loads(job.spec)["settings"].get("recipe", {})
        return length_of(job) * (1 + (recipe["pgd_steps"] if recipe.get("pgd_epsilon") else 0))

    def _share(self, entry: str) -> float:
        job = self._trainings.get(entry)
        return share_saved(self._plan, job) if job else 0


def _downloaded(file: Path) -> str:
    try:
        parts = [part.stat().st_size for part in file.parent.glob(f"{escape(file.name)}.*.part")]
    except FileNotFoundError:
        return ""
    return f"{max(parts) / 1e6:,.0f} MB" if parts else ""
