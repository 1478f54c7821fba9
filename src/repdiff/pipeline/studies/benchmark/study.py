"""Which measures tell apart networks that are known to differ: the six tests of ReSi."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from repdiff.datasets.registry import SOURCES
from repdiff.measures.registry import MEASURES, is_entry
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.config import HEAD_MEASURES, KnownMeasures, Pairwise, Shared
from repdiff.pipeline.jobs.planner import Planner, Study
from repdiff.settings import Seeds, Several, require

# What differs between the three groups of each test. ReSi draws the variance of its noise from 0 up
# to 1000, 2000 or 4000, on pixels from 0 to 255. Ours has the mean of that.
GROUPS: dict[str, list[dict[str, float]]] = {
    "labels": [{}, {"random_labels": 0.5}, {"random_labels": 0.75}],
    "shortcut": [{"shortcut": share} for share in (0, 0.75, 1)],
    "noise": [{"noise": round(math.sqrt(most / 2) / 255, 3)} for most in (1000, 2000, 4000)],
}
TESTS = ("accuracy", "outputs", *GROUPS, "layers")
_ALL = [*HEAD_MEASURES, *(name for name in MEASURES if name != "rtd")]


class Benchmark(Pairwise):
    models: Several[str] = Field(
        default=["cifar5"], max_length=1, description="The one data set that all networks train on."
    )
    tasks: Several[str] = Field(
        default=["cifar5", "cifar10"], description="TD is scored once with heads for each of these."
    )
    measures: KnownMeasures = Field(
        default=_ALL, description="The measures to score: all but `rtd`."
    )
    also: KnownMeasures | None = Field(
        default=None, description="More of them, such as `rtd` or your own `module:function`."
    )
    tests: Several[str] = Field(
        default=list(TESTS), description="Which of [the tests](results.md#the-benchmark) to run."
    )
    recipe: str = Field(default="plain", description="How the networks are trained.")
    networks: Seeds = Field(
        default=10,
        description="How many the tests of accuracy, outputs and layers take. A group has `seeds`.",
    )

    @property
    def scored(self) -> list[str]:
        return list(dict.fromkeys([*self.measures, *(self.also or ())]))

    def check(self, name: str, config: Shared) -> None:
        super().check(name, config)
        require(self.tests, TESTS, "test", f"{name}.tests: ")
        require([self.recipe], config.recipes, "recipe", f"{name}.recipe: ")
        if name not in config.studies:
            return
        source = config.datasets[self.models[0]].source
        if source != config.datasets[self.tasks[0]].source:
            raise ValueError(f"{name}.tasks: they must label the images of {self.models[0]}.")
        if source not in SOURCES and (altering := sorted({"labels", "shortcut"} & set(self.tests))):
            raise ValueError(
                f"{name}.tests: {altering[0]} alters the images or labels of a built-in data set. "
                "Leave it out for your own."
            )
        if self.networks < 3:
            raise ValueError(f"{name}.networks: a correlation over pairs needs at least 3.")


def plan(study: Benchmark, planner: Planner) -> Job:
    """Plan the networks of each test.

    No two of one test share a seed, which would make them alike.
    """
    (model,), config = study.models, planner.config
    source = config.datasets[model].source
    study.model_copy(update={"measures": study.scored}).check_images(
        planner.study, config, planner.source
    )

    def network(seed: int, change: dict[str, float]) -> dict[str, Any]:
        """Plan one network, with its features and heads.

        A shortcut's dots are random when measuring.
        """
        shown: dict[str, float] = {"shortcut": 0} if "shortcut" in change else {}
        trained = planner.model(model, seed, study.recipe, **change)
        features = planner.features_of(trained, source, **shown)
        tasks = study.tasks if set(HEAD_MEASURES) & set(study.scored) else []
        heads = {task: planner.head_on(features, task, **shown) for task in tasks}
        return {"model": trained, "features": features, "heads": heads}

    def group(place: int, change: dict[str, float]) -> Sequence[dict[str, Any]]:
        return [network(place * config.seeds + seed, change) for seed in planner.seeds]

    alike = set(study.tests) - set(GROUPS)
    return planner.measure(
        *config.network.code,
        *filter(is_entry, study.scored),
        tests=[test for test in TESTS if test in study.tests],
        **config.measuring(study.scored),
        alike=[network(seed, {}) for seed in range(study.networks if alike else 0)],
        groups={t: [*map(group, range(3), GROUPS[t])] for t in GROUPS if t in study.tests},
        images=planner.images(source),
        rows={"train": config.train_rows, "test": config.test_rows},
        relabel=planner.relabel(model),
        tasks=[[task, planner.relabel(task)] for task in study.tasks],
        head=config.head.model_dump(),
    )


STUDY = Study(
    name="benchmark",
    title="A benchmark of the measures",
    description="The six tests of ReSi, for every measure.",
    question="Which measures tell apart networks that are known to differ?",
    section=Benchmark,
    plan=plan,
    measure=".measure:measure_benchmark",
    finding=".tables:finding",
    columns=("test", "measure", "task", "score", "value", "low", "high", "chance"),
    always_shown=("tasks",),
    size=".tables:describe_size",
)
