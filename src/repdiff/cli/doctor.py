"""`repdiff doctor`: whether this machine is ready, and what an experiment will cost on it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from repdiff.cli.flags import ConfigFiles, Overrides
from repdiff.cli.terminal import print_table, printable, steps
from repdiff.errors import describe_error
from repdiff.progress import format_duration

if TYPE_CHECKING:
    import torch

    from repdiff.pipeline.doctor.estimate import Cost
    from repdiff.pipeline.plan.experiment import Plan


def doctor(configfiles: ConfigFiles = None, overrides: Overrides = None) -> None:
    """Check this machine, and estimate the experiment's time and disk.

    It says which device will be used and why, holds its results against the CPU's, and tries the
    cache. That takes about a minute. The exit status is 1 if a check fails. On a cluster, run it on
    a compute node.

    \b
    Examples:
      repdiff doctor
      repdiff doctor --config device=cuda seeds=5
    """
    import torch

    from repdiff.pipeline.cache.records import hardware
    from repdiff.pipeline.doctor.checks import as_in_a_job, check_device
    from repdiff.pipeline.locations import CONFIG
    from repdiff.pipeline.plan.config import resolve
    from repdiff.pipeline.plan.config_files import plan_of, read_settings
    from repdiff.pipeline.snakemake_adapter.config import merge_config

    configured = bool(configfiles) or CONFIG.exists()
    settings = (
        read_settings(configfiles, overrides) if configured else merge_config([], overrides or ())
    )
    config = resolve(settings)
    print(f"torch {torch.__version__}, on {hardware()}")
    choice = check_device(config.device)
    print(choice.explanation)
    with as_in_a_job():
        healthy = _run_checks(choice.device, Path(config.cache_dir)) and choice.healthy
        if not configured:
            print(f"\nThere is no {CONFIG} here, so there is no experiment to estimate.")
        elif healthy:
            _print_estimate(plan_of(settings), choice.device)
    raise typer.Exit(0 if healthy else 1)


def _run_checks(device: "torch.device", cache: Path) -> bool:
    """Print a line for each check, and return whether all of them pass."""
    from rich.filesize import decimal

    from repdiff.pipeline.doctor.checks import CHECKS, CPU, check_cache, compare_with_cpu

    def describe_gap(name: str) -> str:
        gap = compare_with_cpu(name, device)
        return f"within {gap:.0e}" if gap else "the same numbers"

    def describe_cache() -> str:
        free = decimal(check_cache(cache))
        return f"{printable(str(cache))} can be written and locked, and has {free} free"

    print("\nChecks, " + ("each run twice:" if device == CPU else "each against the CPU:"))
    passed = [_run_check(name, partial(describe_gap, name)) for name in CHECKS]
    passed.append(_run_check("cache", describe_cache))
    return all(passed)


def _run_check(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"  {name:11}ok: {check()}", flush=True)
    except Exception as error:
        # A broken driver can raise anything, and the other checks still have something to say.
        print(f"  {name:11}FAILED: {describe_error(error) or repr(error)}", flush=True)
        return False
    return True


def _print_estimate(plan: "Plan", device: "torch.device") -> None:
    from repdiff.devices import device_name
    from repdiff.pipeline.doctor.estimate import estimate_stages, list_costly_jobs
    from repdiff.pipeline.doctor.throughput import Throughput

    if not (jobs := list_costly_jobs(plan)):
        print(f"\nExperiment {plan.config.name} has nothing costly left to compute.")
        return
    throughput = Throughput(device)
    with steps(len(jobs)) as start:
        rows = estimate_stages(plan, jobs, throughput, lambda s: start(f"Timing {s.lower()}"))
    where = "one core" if device.type == "cpu" else f"one {device_name(device)}"
    if throughput.classifiers:
        print(f"\nThe classifier on {where}, in images a second:")
    for name, timing in throughput.classifiers.items():
        trained, extracted = 1 / timing.training, 1 / timing.inference
        print(f"  {name}: trains on {trained:,.0f}, extracts {extracted:,.0f}")
    print(f"\nWhat is left of experiment {plan.config.name}, on {where}:")
    rows["All"] = [estimate for own in rows.values() for estimate in own]
    print_table(["stage", "jobs", "time", "disk"], [_sum_stage(*each) for each in rows.items()])
    print("\nTimes are rough, and jobs that run at once divide them. Sizes are before compression.")
    print("Downloads, measures, tables and figures are not counted.")
    if unknown := rows["All"].count(None):
        print(
            f"Left out: {unknown:,} of the jobs, which depend on models or factors that you list."
        )
    if plan.data.missing:
        print(f"Also to be downloaded: {', '.join(plan.data.missing)}.")


def _sum_stage(stage: str, estimates: Sequence["Cost | None"]) -> list[str | int]:
    from rich.filesize import decimal

    if not (known := [estimate for estimate in estimates if estimate]):
        return [stage, len(estimates), "?", "?"]
    seconds, size = sum(each.seconds for each in known), sum(each.size for each in known)
    return [stage, len(estimates), format_duration(seconds), decimal(int(size))]
