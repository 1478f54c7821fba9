"""Each model against its own other seeds, over all linear tasks."""

from itertools import combinations

from pydantic import Field

from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.config import Shared
from repdiff.pipeline.jobs.planner import Planner, Study
from repdiff.report.presentation import PAIR_COLUMNS
from repdiff.settings import Section, Several, require


class SpectrumSection(Section):
    models: Several[str] = Field(
        default=["cifar10"],
        description="Each is compared with its other seeds, on its own test images.",
    )

    def check(self, name: str, config: Shared) -> None:
        require(self.models, config.datasets, "data set", f"{name}.models: ")


def plan(study: SpectrumSection, planner: Planner) -> Job:
    """Plan the features of each seed, and the spectrum of every two seeds of a model."""
    return planner.measure(
        pairs=[[a, a, *seeds] for a in study.models for seeds in combinations(planner.seeds, 2)],
        features={
            a: [
                planner.features(a, seed, planner.config.datasets[a].source)
                for seed in planner.seeds
            ]
            for a in study.models
        },
    )


STUDY = Study(
    name="spectrum",
    title="Shared directions",
    description="TD over all linear tasks, from the best to the worst.",
    question="How many directions do two seeds share?",
    by_default=True,
    finding=".findings:finding",
    section=SpectrumSection,
    plan=plan,
    measure=".measure:measure_spectra",
    columns=(*PAIR_COLUMNS, "index"),
    always_shown=("measures",),
    curves="repdiff.report.figures:of_models",
)
