"""Two runs on one cache. The first to plan an entry makes it, and the other waits for that.

Locking inside the jobs would not do: Snakemake deletes a job's output before it starts the job,
even if another run has finished that output meanwhile and is reading it.
"""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from repdiff.errors import InputError
from repdiff.pipeline.cache.experiments import experiments, run_lock
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.locks import entry_lock, is_held
from repdiff.pipeline.cache.records import RECORD, finished_at
from repdiff.pipeline.cache.rules import FOLDERS

POLL_SECONDS = 1
log = logging.getLogger("repdiff")


@dataclass(frozen=True)
class Claim:
    """Someone else is making an entry. They hold `lock`, and will finish it after `since`."""

    holder: str
    lock: str
    since: float


def find_claims(
    cache: Path, own_lock: Path, due: Collection[Job], finished: Mapping[Job, float]
) -> dict[Job, Claim]:
    """Find the `due` jobs that others are at. `finished` has the times of the entries there are."""
    # This run holds the lock of its experiment, which makes the run before it look alive.
    running = [e for e in experiments(cache) if run_lock(e.file) != own_lock and e.running]
    found = {}
    for job in (job for job in due if job.rule in FOLDERS):
        since, lock = finished.get(job, 0.0), entry_lock(cache, job.place)
        users = [other for other in running if job.place in other.entries]
        making = [other for other in users if job.place in other.making and other.started > since]
        if making:
            holder = f"the experiment {making[0].name} in {making[0].folder}"
            found[job] = Claim(holder, str(run_lock(making[0].file)), since)
        elif is_held(lock):
            found[job] = Claim("a job that an earlier run left running", str(lock), since)
        elif users and job in finished:
            raise InputError(
                f"This run would replace {cache / job.place}, which the experiment "
                f"{users[0].name} in {users[0].folder} is using. Run again once that has ended."
            )
    return found


def wait_for(entry: Path, claim: Claim) -> None:
    """Return once the holder of `claim` has finished `entry`."""
    log.info("Waiting for %s to make %s.", claim.holder, entry)
    while True:
        alive = is_held(Path(claim.lock))
        if (entry / RECORD).is_file() and finished_at(entry) > claim.since:
            return
        if not alive:
            raise InputError(
                f"{entry} was being made by {claim.holder}, which ended without it. Run again, and "
                "this experiment makes it."
            )
        time.sleep(POLL_SECONDS)
