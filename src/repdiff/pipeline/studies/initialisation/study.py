"""Each model against its own other seeds."""

from pydantic import Field

from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.config import TASKS, Pairwise
from repdiff.pipeline.jobs.planner import Planner, StudyOfPairs
from repdiff.settings import Several


class Initialisation(Pairwise):
    models: Several[str] = Field(
        default=["cifar5", "cifar2"], description="Each is compared with its other seeds."
    )
    tasks: Several[str] = Field(default=["cifar10", "cifar5", "cifar2"], description=TASKS)


def plan(study: Initialisation, planner: Planner) -> Job:
    """Plan each model against its own other seeds."""
    return planner.measure(**planner.pairs(study, [(a, a) for a in study.models]))


STUDY = StudyOfPairs(
    name="initialisation",
    title="Different seeds",
    description="Models that differ only in their seed.",
    question="Do two seeds learn the same features?",
    section=Initialisation,
    plan=plan,
    caption="Distances between two seeds of one model. TD depends on the task, and the others not.",
)
