"""How far a run has come, by stage, and how long the rest may take."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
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
class _RunningJob:
    rule: str
    entry: str
    since: float
    # The share of it that a checkpoint already held.
    head_start: float


@dataclass(frozen=True)
class _Timing:
    """A job of `rule` took `seconds` for this much `work`."""

    rule: str
    work: float
    seconds: float


class RunProgress:
    """The jobs of a run that are finished, running and still to come. Threads may share it.

    Args:
        counts: the number of jobs of each rule that the run will start.
        to_make: the jobs whose entries the run set out to make.
        clock: gives the time in seconds.
    """

    def __init__(
        self,
        plan: Plan,
        counts: Mapping[str, int],
        to_make: Sequence[Job],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.experiment = plan.config.name
        self._plan, self._counts = plan, {rule: n for rule, n in counts.items() if rule != "all"}
        self._trainings = {job.entry: job for job in to_make if job.rule in TRAINING_RULES}
        self._running: dict[int, _RunningJob] = {}
        self._finished: list[_Timing] = []
        # The share that a checkpoint holds of each training that is not running yet.
        self._waiting = {entry: self._share_saved(entry) for entry in self._trainings}
        self._clock, self._began, self._lock = clock, clock(), threading.RLock()

    @property
    def elapsed(self) -> float:
        return self._clock() - self._began

    def start(self, number: int, rule: str, entry: str) -> None:
        with self._lock:
            if rule in self._counts:
                self._waiting.pop(entry, None)
                head_start = self._share_saved(entry)
                self._running[number] = _RunningJob(rule, entry, self.elapsed, head_start)

    def finish(self, number: int) -> None:
        with self._lock:
            if job := self._running.pop(number, None):
                work = (1 - job.head_start) * self._work(job.entry)
                self._finished.append(_Timing(job.rule, work, self.elapsed - job.since))

    def fail(self, number: int) -> None:
        with self._lock:
            if (job := self._running.pop(number, None)) and job.entry in self._trainings:
                self._waiting[job.entry] = self._share_saved(job.entry)

    def count_stages(self) -> dict[str, tuple[int, int]]:
        """Return how many of each stage's jobs are finished, and how many it has."""
        found = dict.fromkeys([*STAGES, PUBLISHING], (0, 0))
        with self._lock:
            for rule, count in self._counts.items():
                done, total = found[stage_of(rule)]
                found[stage_of(rule)] = done + self._count_finished(rule), total + count
        return {stage: counts for stage, counts in found.items() if counts[1]}

    def list_running(self) -> list[tuple[str, str]]:
        """Return the stage of each running job, and its name with how far it is."""
        with self._lock:
            return [(stage_of(job.rule), self._describe(job)) for job in self._running.values()]

    def estimate_time_left(self) -> tuple[float, int]:
        """Return the seconds left, and the number of jobs that they leave out.

        Each rule's remaining work is taken to go at the speed of that rule's jobs so far. The jobs
        of a rule that has not been timed yet are left out.
        """
        with self._lock:
            now = self.elapsed
            timings, work_left = self._survey(now)
            seconds, untimed = [], 0
            for rule, count in self._counts.items():
                count -= self._count_finished(rule)
                own = [timing for timing in timings if timing.rule == rule]
                if done := sum(timing.work for timing in own):
                    per_unit = sum(timing.seconds for timing in own) / done
                    works = work_left.get(rule, []) if rule in TRAINING_RULES else []
                    seconds += [per_unit * work for work in works[:count] or [1] * count]
                else:
                    untimed += count
            spent = sum(timing.seconds for timing in self._finished)
            spent += sum(now - job.since for job in self._running.values())
            at_once = max(1, len(self._running), spent / max(now, 1))
        return max([sum(seconds) / at_once, *seconds]), untimed

    def _survey(self, now: float) -> tuple[list[_Timing], dict[str, list[float]]]:
        """Return all timings, those of running trainings too, and each rule's unfinished work."""
        timings, work_left = list(self._finished), dict[str, list[float]]()
        for job in self._running.values():
            share, work = max(self._share_saved(job.entry), job.head_start), self._work(job.entry)
            work_left.setdefault(job.rule, []).append((1 - share) * work)
            if share > job.head_start:
                timings.append(_Timing(job.rule, (share - job.head_start) * work, now - job.since))
        for entry, share in self._waiting.items():
            rule = self._trainings[entry].rule
            work_left.setdefault(rule, []).append((1 - share) * self._work(entry))
        return timings, work_left

    def _describe(self, job: _RunningJob) -> str:
        name, how_far = job.entry.rpartition("-")[0] or job.rule, ""
        if planned := self._plan.book.jobs.get((job.rule, job.entry)):
            how_far = reached(self._plan, planned)
        elif job.rule == "download":
            name, how_far = job.entry, _describe_download(self._plan.data.path / job.entry)
        return f"{name} ({how_far})" if how_far else name

    def _count_finished(self, rule: str) -> int:
        return sum(timing.rule == rule for timing in self._finished)

    def _work(self, entry: str) -> float:
        """A training counts its epochs or steps, times the passes in each. Other jobs count 1."""
        if (job := self._trainings.get(entry)) is None:
            return 1
        recipe = json.loads(job.spec)["settings"].get("recipe", {})
        return length_of(job) * (1 + (recipe["pgd_steps"] if recipe.get("pgd_epsilon") else 0))

    def _share_saved(self, entry: str) -> float:
        job = self._trainings.get(entry)
        return share_saved(self._plan, job) if job else 0


def _describe_download(file: Path) -> str:
    try:
        parts = [part.stat().st_size for part in file.parent.glob(f"{escape(file.name)}.*.part")]
    except FileNotFoundError:
        return ""
    return f"{max(parts) / 1e6:,.0f} MB" if parts else ""
