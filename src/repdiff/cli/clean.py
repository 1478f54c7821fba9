"""`repdiff clean`: what in the cache no experiment uses."""

from typing import Annotated

import typer

from repdiff.cli.flags import ConfigFiles, Overrides

_HEADINGS = {
    "entry": "Entries that no experiment uses",
    "partial": "Left half written by a killed job",
    "checkpoint": "Checkpoints that no training will go on from",
}


def clean(
    configfiles: ConfigFiles = None,
    overrides: Overrides = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove what is listed.")] = False,
) -> None:
    """List what in the cache no experiment uses. Only --remove removes it.

    Whatever the present configuration needs is kept, and so is whatever the
    latest run of any experiment on this cache needs or is working on.

    \b
    Examples:
      repdiff clean
      repdiff clean --remove
    """
    from rich.filesize import decimal

    from repdiff.pipeline.cache.experiments import experiments
    from repdiff.pipeline.plan.clean import leftovers, remove_leftovers
    from repdiff.pipeline.plan.config_files import plan_of, read_settings
    from repdiff.pipeline.plan.states import latest_run

    plan = plan_of(read_settings(configfiles, overrides))
    own = latest_run(plan)
    print(f"In {plan.cache}, these keep what they use:")
    print(f"  {plan.config.name}, as it is configured now")
    for other in experiments(plan.cache):
        print(f"  {other.name} in {other.folder}, {'running' if other.running else 'as last run'}")
        gone = not (other.running or (other.folder / "results" / other.name).exists())
        if gone and other != own:
            print(f"      It has no results there. If it is over or has moved, delete {other.file}")
    print("  the finished results in those folders")

    found = remove_leftovers(plan) if remove else leftovers(plan)
    for kind, heading in _HEADINGS.items():
        if items := [item for item in found if item.kind == kind]:
            print(f"\n{heading}:")
        for item in items:
            print(f"{decimal(item.size):>11}  {item.path.relative_to(plan.cache)}")
    if logs := [item.size for item in found if item.kind == "log"]:
        print(f"\nLogs of jobs that no experiment has: {len(logs):,} ({decimal(sum(logs))})")

    total = decimal(sum(item.size for item in found))
    if not found:
        print("\nThere is nothing to remove.")
    elif remove:
        print(f"\nRemoved {total}.")
    else:
        print(f"\nNothing was removed. To free {total}, run this again with --remove.")
