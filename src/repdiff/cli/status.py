"""`repdiff status`: what is done, and what is stale and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from repdiff.cli.flags import ConfigFiles, Overrides

if TYPE_CHECKING:
    from repdiff.pipeline.plan.states import JobState

_REASONS_FOR_A_RULE = 3


def status(
    configfiles: ConfigFiles = None,
    overrides: Overrides = None,
    everything: Annotated[bool, typer.Option("--all", help="Name every stale job.")] = False,
) -> None:
    """Say what is done, and what is stale and why.

    It also says whether the results are current. It starts no job, and changes no result.

    \b
    Examples:
      repdiff status
      repdiff status --configfile other.yaml --all
      repdiff status --config seeds=5     # what would that change?
    """
    from repdiff.pipeline.plan.config_files import plan_of, read_settings
    from repdiff.pipeline.plan.states import job_states, latest_run, why_not_current

    plan = plan_of(read_settings(configfiles, overrides))
    states = list(job_states(plan))
    running = " is running" if (run := latest_run(plan)) and run.running else ""
    print(f"Experiment {plan.config.name}{running}. Cache: {plan.cache}\n")
    print(*_tabulate_states(states), sep="\n")
    sections = {
        "Stale, and what has changed": _list_stale_jobs(states, everything),
        "Unfinished trainings": (
            f"{each.job.name}: {each.reached}"
            + (", running" if each.state == "running" else ", from where a run goes on")
            for each in states
            if each.reached
        ),
        "Kept by keep_models, though other code trained them": (
            each.job.name for each in states if each.job.kept_for
        ),
    }
    for heading, found in sections.items():
        if lines := list(found):
            print(f"\n{heading}:", *lines, sep="\n  ")
    if why := why_not_current(plan):
        print(f"\n{plan.results} is NOT current: {why}.")
    else:
        print(f"\n{plan.results} is current.")


def _tabulate_states(states: Sequence["JobState"]) -> Iterator[str]:
    from repdiff.pipeline.cache.rules import FOLDERS
    from repdiff.pipeline.plan.states import State

    counts = Counter((each.job.rule, each.state) for each in states)
    rules = [rule for rule in FOLDERS if any(counts[rule, state] for state in State)]
    width = max(map(len, rules))
    yield f"{'rule':{width}}" + "".join(f"{state:>9}" for state in State)
    for rule in rules:
        yield f"{rule:{width}}" + "".join(f"{counts[rule, state] or '-':>9}" for state in State)


def _list_stale_jobs(states: Sequence["JobState"], everything: bool) -> Iterator[str]:
    """Yield the lines about stale jobs. Those of one rule with one reason share a line."""
    from repdiff.pipeline.plan.changes import listed

    names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in states:
        if each.why:
            names[each.job.rule][each.why].append(each.job.name)
    for rule, by_reason in names.items():
        groups = list(by_reason.items())
        shown = len(groups) if everything else _REASONS_FOR_A_RULE
        for why, jobs in groups[:shown]:
            yield f"{rule} {', '.join(jobs) if everything else listed(jobs)}"
            yield f"    {why}"
        if hidden := sum(len(jobs) for _, jobs in groups[shown:]):
            yield f"{rule}: {hidden} more, which --all lists"
