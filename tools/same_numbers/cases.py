"""Run every rule that makes a data set or a model, on tiny cases, with PYTHONPATH's repdiff.

    python cases.py <folder of the inputs> <cache to fill> <file for the lines that ran>

It has to work with earlier commits too, so it uses only the planner and the rules' scripts.
"""

import itertools
import json
import logging
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import coverage

RULES = ("prepare", "prepare_factors", "train", "train_encoder")
TRAINING = {"epochs": 3, "batch_size": 10, "crop_padding": 1, "pgd_steps": 2}
BASE = {
    "seeds": 2,
    "device": "auto",
    "verify_checksums": False,
    "train_rows": 30,
    "network": {"depth": 8},
    "training": TRAINING,
}
STEPS = {"steps": 4, "batch_size": 4}
SMALL = STEPS | {"widths": [2, 2, 2, 2], "features": 4}
ENCODERS = {
    "conv_supervised": SMALL,
    "resnet18_supervised": STEPS | {"image_size": 32},
    "vae": SMALL,
    "beta_vae": SMALL,
}


def classifier(dataset: str, **changes: Any) -> dict[str, Any]:
    return {"studies": ["spectrum"], "spectrum": {"models": [dataset]}} | changes


def factors(dataset: str, *trained: str) -> dict[str, Any]:
    settings = {name: ENCODERS[name] for name in trained}
    capacity = {"datasets": [dataset], "rows": 120, "representations": [*trained, "raw"]}
    return {"studies": ["capacity"], "capacity": capacity | {"settings": settings}}


CASES = [
    *map(classifier, ("digits5", "shapes", "svhn")),
    classifier("cifar10", data_dir="unpacked"),
    {"studies": ["robustness"], "robustness": {"models": ["cifar5"], "tasks": ["cifar5"]}},
    *(classifier("digits5", training=TRAINING | {"precision": p}) for p in ("tf32", "bfloat16")),
    *(
        classifier("cifar2", network=network)
        for network in (
            {"architecture": "nets:Small"},
            {"architecture": "nets:Small", "layer": "2"},
            {"architecture": "nets:WithFeatures"},
            {"architecture": "timm:test_resnet"},
            {"architecture": "torchvision:shufflenet_v2_x0_5"},
        )
    ),
    factors("sprites", *ENCODERS),
    factors("indomain_shapes3d_random", *ENCODERS),
    *map(factors, ("dsprites", "indomain_dsprites_composition", "mpi3d_complex")),
]


class Interrupted(BaseException):
    """What ends each training once, just before its second checkpoint appears."""


def run_script(script: Path, job: Any, plan: Any) -> None:
    files = [str(file.path) for file in job.files]
    snakemake = SimpleNamespace(
        params=SimpleNamespace(spec=job.spec),
        config=plan.config.model_dump() | {"lifeline": ""},
        input={"files": files},
        output=[plan.path(job)],
        log=[os.devnull],
        resources={},
        scriptdir=str(script.parent),
    )
    # Checkpoints that go by the clock are then saved at every step.
    clock = SimpleNamespace(monotonic=(100.0**power for power in itertools.count()).__next__)
    with mock.patch("repdiff.training.steps.time", clock):
        runpy.run_path(str(script), {"snakemake": snakemake})
    logging.getLogger("repdiff").handlers.clear()


def main(cache: str) -> None:
    from repdiff.atomic import write_text
    from repdiff.datasets.factors.registry import FACTOR_SETS
    from repdiff.pipeline.plan.config_files import plan_of

    # The whole grid of rows, with images of a few pixels.
    FACTOR_SETS["mpi3d_complex"].arguments["side"] = 4  # type: ignore[index]
    saves = [0]

    def interrupt(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.rename" and Path(arguments[1]).parent.name == "checkpoints":
            saves[0] += 1
            if saves[0] == 2:
                raise Interrupted

    sys.addaudithook(interrupt)
    for case in CASES:
        plan = plan_of(BASE | case | {"cache_dir": cache})
        for job in plan.book.of(*RULES):
            if job.name.endswith("seed1") or Path(plan.path(job)).exists():
                continue
            script, saves[0] = plan.book.scripts / f"{job.rule}.py", 0
            if job.name.startswith("digits5"):
                write_text(Path(cache, "checkpoints", f"{job.key}.safetensors"), "damaged")
            try:
                run_script(script, job, plan)
            except Interrupted:
                run_script(script, job, plan)


if __name__ == "__main__":
    folder, cache, lines = sys.argv[1:]
    tree = Path(os.environ["PYTHONPATH"]).parent
    os.chdir(folder)
    measured = coverage.Coverage(None, include=[f"{tree}/src/*", f"{tree}/scripts/*"])
    with measured.collect():
        main(cache)
    data = measured.get_data()
    Path(lines).write_text(json.dumps({file: data.lines(file) for file in data.measured_files()}))
