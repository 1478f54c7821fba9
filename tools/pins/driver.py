"""Run cases with the code of one tree, and print a line of JSON for each: its files' digests.

    python -m pins.driver <tree> <cache to fill> <case>...

A pinned commit's code is run by this same file. So it knows no more of repdiff than how to plan a
configuration, what Snakemake tells a script, and where checkpoints are kept.
"""

import json
import logging
import os
import runpy
import shutil
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any
from unittest import mock

from pins.cases import CASES, Case
from pins.contents import digest_bytes, digest_entry

# The function from a configuration to its plan: here, and in any pinned commit that differs.
_PLANNERS = ("repdiff.pipeline.plan.config_files:plan_of", "repdiff.cli.settings:plan_of")


class _Killed(BaseException):
    """Like a signal, it gets past every handler of errors."""


def run_case(case: Case, cache: Path) -> dict[str, str]:
    """Return the digest of each file that the case's jobs write, by the job's name and its own."""
    plan = _plan(case.config | {"cache_dir": str(cache), "verify_checksums": False})
    digests: dict[str, str] = {}
    for job in plan.book.of(case.rule):
        _, seeded, seed = job.name.rpartition("-seed")
        if seeded and int(seed) not in case.seeds:
            continue
        for need in job.needs:
            _run_job(need, plan)
        if seeded:
            parts = _train(job, plan, case.kills)
        else:
            _run_job(job, plan)
            parts = digest_entry(Path(plan.path(job)))
        digests |= {f"{job.name}/{name}": digest for name, digest in parts.items()}
    if not digests:
        raise ValueError(f"The case plans no job of {case.rule}.")
    return digests


def _plan(config: dict[str, Any]) -> Any:
    from repdiff.datasets.factors.registry import FACTOR_SETS

    # An MPI3D file must have a row for every combination of factors: 12 GB at the true size.
    for name, known in FACTOR_SETS.items():
        if name.startswith("mpi3d"):
            known.arguments["side"] = 4  # type: ignore[index]
    for name in _PLANNERS:
        try:
            planner = resolve_name(name)
        except (ModuleNotFoundError, AttributeError):
            continue
        return planner(config)
    raise ImportError(f"None of {_PLANNERS} is there. Add the planner's place in {__file__}.")


def _train(job: Any, plan: Any, kills: tuple[int, ...]) -> dict[str, str]:
    """Checkpoints are compared too, since pinned code resumes those that earlier code left."""
    parts, checkpoint = {}, plan.cache / "checkpoints" / f"{job.key}.safetensors"
    for number, step in enumerate(kills, 1):
        with suppress(_Killed), _training(killed_at=step):
            _run_job(job, plan)
            break
        parts[f"checkpoint {number}"] = digest_bytes(checkpoint.read_bytes())
    if kills and not parts:
        raise ValueError(f"{job.name} ended before its first kill. Give it more steps.")
    with _training(killed_at=None):
        _run_job(job, plan)
    parts |= digest_entry(entry := Path(plan.path(job)))
    # Another case may train the same model, with other kills.
    shutil.rmtree(entry)
    return parts


@contextmanager
def _training(killed_at: int | None) -> Iterator[None]:
    """Count steps by their backward passes, and kill the training at one of them.

    Until a kill, each step seems to take an hour, so checkpoints that go by the clock are all due.
    """
    import torch

    steps, real_backward, real_clock = 0, torch.autograd.backward, time.monotonic

    def backward(*arguments: Any, **keywords: Any) -> None:
        nonlocal steps
        if (steps := steps + 1) == killed_at:
            raise _Killed
        real_backward(*arguments, **keywords)

    def clock() -> float:
        return real_clock() + (3600 * steps if killed_at else 0)

    # A checkpoint may hold the global generator's state, even if nothing is drawn from it.
    torch.manual_seed(12_345 + (killed_at or 0))
    with mock.patch("torch.autograd.backward", backward), mock.patch("time.monotonic", clock):
        yield


def _run_job(job: Any, plan: Any) -> None:
    """Run its script as Snakemake would, but in this process, which spares seconds of imports."""
    if Path(plan.path(job)).exists():
        return
    snakemake = SimpleNamespace(
        params=SimpleNamespace(spec=job.spec),
        config=plan.config.model_dump() | {"lifeline": ""},
        input={"files": [str(file.path) for file in job.files]},
        output=[plan.path(job)],
        log=[os.devnull],
        resources={},
        scriptdir=str(plan.book.scripts),
    )
    try:
        runpy.run_path(str(plan.book.scripts / f"{job.rule}.py"), {"snakemake": snakemake})
    finally:
        logging.getLogger("repdiff").handlers.clear()


def main(tree: str, cache: str, *names: str) -> None:
    import repdiff

    if not Path(repdiff.__file__).is_relative_to(tree):
        sys.exit(f"Python imports {repdiff.__file__}, and not the code in {tree}.")
    for name in names:
        printed, outcome = StringIO(), dict[str, Any]()
        with redirect_stdout(printed), redirect_stderr(printed):
            try:
                outcome["digests"] = run_case(CASES[name], Path(cache))
            except (SystemExit, repdiff.InputError) as error:
                # A script prints its message before it exits.
                outcome["error"] = printed.getvalue().strip() or str(error)
            except Exception:
                outcome["error"] = traceback.format_exc()
        print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
