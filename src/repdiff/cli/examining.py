"""What `repdiff doctor` does, in the order in which it says so."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from rich.filesize import decimal
from threadpoolctl import threadpool_limits

from repdiff.cli.terminal import print_table, printable, steps
from repdiff.devices import choose_device, device_name, one_thread
from repdiff.errors import describe_error
from repdiff.gpus import gpus
from repdiff.pipeline.cache.machine import keep_freed_memory
from repdiff.pipeline.cache.records import hardware
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.doctor.checks import CHECKS, CPU, check_cache, difference
from repdiff.pipeline.doctor.estimate import UNCOUNTED, Cost, Costs
from repdiff.pipeline.doctor.throughput import Throughput
from repdiff.pipeline.locations import CONFIG
from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.config_files import plan_of, read_settings
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.run_progress import STAGES, stage_of
from repdiff.pipeline.snakemake_adapter.config import merge_config
from repdiff.progress import format_duration


def examine(files: Sequence[Path] | None, overrides: Sequence[str] | None) -> bool:
    """Whether all checks pass. Without a config, only the machine is examined."""
    configured = bool(files) or CONFIG.exists()
    settings = read_settings(files, overrides) if configured else merge_config([], overrides or ())
    config = resolve(settings)
    print(f"torch {torch.__version__}, on {hardware()}")
    device, healthy = _device(config.device)
    keep_freed_memory()
    # As in a job.
    with one_thread(), threadpool_limits(1):
        print("\nChecks, " + ("each run twice:" if device == CPU else "each against the CPU:"))
        for name in CHECKS:
            healthy &= _tried(name, partial(_compared, name, device))
        healthy &= _tried("cache", partial(_cache, Path(config.cache_dir)))
        if not configured:
            print(f"\nThere is no {CONFIG} here, so there is no experiment to estimate.")
        elif healthy:
            _estimate(plan_of(settings), Throughput(device))
    return healthy


def _device(wanted: str) -> tuple[torch.device, bool]:
    if wanted == "cpu":
        print("Device: the CPU, as the config says.")
        return CPU, True
    if (found := gpus()).names:
        print(f"Device: CUDA, with {', '.join(found.names)}.")
        return choose_device(wanted), True
    if wanted == "cuda":
        print(f"Device: none. The config asks for cuda, but: {found.why}. The CPU is checked.")
    else:
        print(
            found.warning
            if found.waste
            else f"Device: the CPU. {found.why[0].upper()}{found.why[1:]}."
        )
    return CPU, wanted == "auto" and not found.waste


def _tried(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"  {name:11}ok: {check()}", flush=True)
    except Exception as error:
        # A broken driver can raise anything, and the other checks still have something to say.
        print(f"  {name:11}FAILED: {describe_error(error) or repr(error)}", flush=True)
        return False
    return True


def _compared(name: str, device: torch.device) -> str:
    return f"within {gap:.0e}" if (gap := difference(name, device)) else "the same numbers"


def _cache(cache: Path) -> str:
    free = shutil.disk_usage(check_cache(cache)).free
    return f"{printable(str(cache))} can be written and locked, and has {decimal(free)} free"


def _estimate(plan: Plan, paces: Throughput) -> None:
    due = [job for job in plan.book.of(*FOLDERS) if job in plan.progress.due]
    due = [job for job in due if job.rule not in UNCOUNTED]
    costs, stages = Costs(plan, paces), defaultdict(list)
    with steps(len(due)) as step:
        for job in due:
            step(f"Timing {stage_of(job.rule).lower()}")
            stages[stage_of(job.rule)].append(costs.of(job))
    if not due:
        print(f"\nExperiment {plan.config.name} has nothing costly left to compute.")
        return
    where = "one core" if paces.device == CPU else f"one {device_name(paces.device)}"
    if paces.classifiers:
        print(f"\nThe classifier on {where}, in images a second:")
    for name, pace in paces.classifiers.items():
        print(f"  {name}: trains on {1 / pace.training:,.0f}, extracts {1 / pace.inference:,.0f}")
    print(f"\nWhat is left of experiment {plan.config.name}, on {where}:")
    rows = {stage: stages[stage] for stage in STAGES if stages[stage]}
    rows["All"] = [cost for own in rows.values() for cost in own]
    print_table(["stage", "jobs", "time", "disk"], [_row(*each) for each in rows.items()])
    print("\nTimes are rough, and jobs that run at once divide them. Sizes are before compression.")
    print("Downloads, measures, tables and figures are not counted.")
    if unknown := rows["All"].count(None):
        print(
            f"Left out: {unknown:,} of the jobs, which depend on models or factors that you list."
        )
    if plan.data.missing:
        print(f"Also to be downloaded: {', '.join(plan.data.missing)}.")


def _row(stage: str, costs: list[Cost | None]) -> list[str | int]:
    known = [cost for cost in costs if cost]
    seconds, size = sum(cost.seconds for cost in known), sum(cost.size for cost in known)
    return [
        stage,
        len(costs),
        *([format_duration(seconds), decimal(int(size))] if known else ["?", "?"]),
    ]
