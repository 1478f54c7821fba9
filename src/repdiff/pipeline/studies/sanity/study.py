"""Every two models that were trained on different data."""

from pydantic import Field, field_validator

from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.config import Pairwise
from repdiff.pipeline.jobs.planner import Planner, StudyOfPairs
from repdiff.settings import Several


class Sanity(Pairwise):
    models: Several[str] = Field(
        default=["cifar2", "cifar5", "cifar10", "svhn"], description="Every two are compared."
    )

    @field_validator("models")
    @classmethod
    def _has_a_pair(cls, models: list[str]) -> list[str]:
        if len(models) < 2:
            raise ValueError("this study compares different models. List two or more.")
        return models


def plan(study: Sanity, planner: Planner) -> Job:
    """Plan every two different models against each other."""
    pairs = [(a, b) for position, b in enumerate(study.models) for a in study.models[:position]]
    return planner.measure(**planner.pairs(study, pairs))


STUDY = StudyOfPairs(
    name="sanity",
    title="Different training data",
    description="Models trained on different data.",
    question="Do the measures see that related training tasks give related features?",
    section=Sanity,
    plan=plan,
    caption="Distances between models that were trained on different data.",
)
