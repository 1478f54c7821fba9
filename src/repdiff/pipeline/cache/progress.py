"""Which of an experiment's jobs are done, and which were done from inputs that are gone.

A key says what a job computes, but a model that is trained again on a GPU, or under another version
of torch, gets other weights under the same key. What was made from the old ones is then outdated.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.records import finished_at
from repdiff.pipeline.cache.rules import FOLDERS, SOURCE_RULES
from repdiff.pipeline.cache.stamps import FOUNDATION, altered_files, published_at


@dataclass(frozen=True)
class Progress:
    missing: frozenset[Job]
    outdated: frozenset[Job]
    # The missing, the outdated, the forced, and those whose files were altered.
    due: frozenset[Job]
    finished: Mapping[Job, float]
    # Published files that are gone or were changed.
    altered: list[Path]


def progress(paths: Mapping[Job, Path], forced: Collection[Job] = ()) -> Progress:
    """Find which jobs are due. `paths` must list each job after those it needs."""
    finished = {
        job: (finished_at if job.rule in FOLDERS else published_at)(path)
        for job, path in paths.items()
        if path.exists()
    }
    altered = {job: altered_files(paths[job]) for job in finished if job.rule not in FOLDERS}
    # Altered files come back as they were. Only the measurements take all else with them.
    restored = {job for job in altered if altered[job]}
    pending = {job for job in paths if not finished.get(job) or job in forced}
    pending |= {job for job in restored if job.rule == FOUNDATION}
    outdated = set()
    for job, when in finished.items():
        # A data set converts to the same bytes every time, so it outdates nothing.
        needs = [need for need in job.needs if need.rule not in SOURCE_RULES]
        if any(
            need in pending or (need.rule in FOLDERS and finished[need] > when) for need in needs
        ):
            outdated.add(job)
            pending.add(job)
    files = [file for found in altered.values() for file in found]
    missing = frozenset(paths.keys() - finished.keys())
    return Progress(missing, frozenset(outdated), frozenset(pending | restored), finished, files)
