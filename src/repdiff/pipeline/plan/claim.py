"""What a run checks before its first job: that it is alone, may write, and what it will make."""

import json
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from repdiff.errors import InputError, remedy_for, warn
from repdiff.pipeline.cache.claims import Claim, find_claims
from repdiff.pipeline.cache.code import code_of
from repdiff.pipeline.cache.experiments import experiments, register, register_lock, run_lock
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.locks import SILENCE, Lock, acquire, holding
from repdiff.pipeline.cache.records import read_record
from repdiff.pipeline.cache.rules import FOLDERS, TRAINING_RULES
from repdiff.pipeline.cache.stamps import check_publishable
from repdiff.pipeline.plan.changes import listed
from repdiff.pipeline.plan.publishing import PUBLISHING_RULES, sure_files
from repdiff.pipeline.plan.rule_inputs import RuleInputs


def claim(
    plan: RuleInputs,
    given: Mapping[str, Any],
    wanted: Collection[Job],
    take_stock: Callable[[], None],
) -> tuple[Lock, dict[Job, Claim]]:
    """Register a run. Return the lock that shows it alive, and the jobs left to other runs."""
    require_writable([plan.cache, plan.run_file.parent])
    with holding(register_lock(plan.cache)):
        lock = run_lock(plan.run_file)
        if (alive := acquire(lock, wait=False)) is None:
            raise InputError(
                f"The experiment {plan.config.name} is already running in this folder. Wait for "
                "that run or stop it, or give this one another name. One that was killed on "
                f"another node counts as running for {SILENCE:.0f} seconds."
            )
        started = time.time()
        take_stock()
        due = plan.progress.due.intersection(wanted)
        if kept := [job for job in due if job.kept_for]:
            raise InputError(
                f"{plan.path(kept[0])} was trained by code that has changed since, so it could not "
                "be made again. To train with the present code, set keep_models to false."
            )
        written = {Path(plan.path(job)).parent for job in due}
        written |= {Path(plan.log(job.rule)).parent for job in due}
        written |= {Path(file).parent for file in plan.published() if due}
        require_writable(sorted(written))
        _check_results(plan, due)
        others = find_claims(plan.cache, lock, due, plan.progress.finished)
        run = {
            "name": plan.config.name,
            "folder": Path.cwd(),
            "started": started,
            "making": [job.place for job in due if job.rule in FOLDERS and job not in others],
            "config": given,
            "jobs": plan.book.dump(),
        }
        register(plan.run_file, run)
    return alive, others


def _check_results(plan: RuleInputs, due: Collection[Job]) -> None:
    """Snakemake deletes whatever has the name of a job's output, so no user's file may have one."""
    for job in due:
        if job.rule in (*PUBLISHING_RULES, "study"):
            rules = PUBLISHING_RULES if job.rule == "study" else [job.rule]
            names = [name for rule in rules for name in sure_files(plan.config, rule)]
            check_publishable(Path(plan.path(job)).parents[1], names)


def nearest_existing(folder: Path) -> Path:
    return next(above for above in (folder, *folder.parents) if above.exists())


def require_writable(folders: Iterable[Path]) -> None:
    """Refuse a folder that cannot be written, before hours of training end at it."""
    for folder in folders:
        there = nearest_existing(folder)
        try:
            with tempfile.TemporaryFile(dir=there, buffering=0) as file:
                file.write(b"0")
        except OSError as error:
            raise InputError(
                f"{there.absolute()} cannot be written ({error.strerror}){remedy_for(error)}"
            ) from error


def warn_of_losses(plan: RuleInputs) -> None:
    """Warn of what the run replaces that someone may want, and of models that none can check."""
    if edited := [str(file) for file in plan.progress.altered if file.exists()]:
        warn(f"A run replaces {listed(edited)}, which changed after being published.")
    trainings = plan.book.of(*TRAINING_RULES)
    again = {job.place for job in trainings if job in plan.progress.due - plan.progress.missing}
    for other in experiments(plan.cache) if again else ():
        if run_lock(other.file) != run_lock(plan.run_file) and again & other.entries:
            warn(f"The experiment {other.name} in {other.folder} shares the models to be redone.")
    for job in trainings:
        if job.kept_for and not Path(plan.path(job), "witness.json").exists():
            entries = tuple(json.loads(job.spec)["entries"])
            users = code_of(plan.book.scripts / f"{job.rule}.py", entries).users
            old = read_record(Path(plan.path(job)))["modules"]
            changed = [module for module in users if old.get(module) != users[module]]
            warn(
                f"keep_models runs old weights, and {listed(changed) or 'repdiff'} has changed. "
                "They are too old to say what their network computed. Unless it still computes "
                "the same, set keep_models to false."
            )
