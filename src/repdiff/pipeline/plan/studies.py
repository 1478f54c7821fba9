"""What a plan takes from the registries: each study's jobs, and how it is shown."""

from collections.abc import Container, Iterable
from dataclasses import fields
from typing import Any

from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.registry import SOURCES
from repdiff.pipeline.cache.jobs import Job, JobBook
from repdiff.pipeline.jobs.data import DataFolder
from repdiff.pipeline.jobs.planner import Planner
from repdiff.pipeline.plan.config import Config
from repdiff.pipeline.studies.registry import STUDIES
from repdiff.report.presentation import Presentation

_TITLES = {name: known.title for own in (SOURCES, FACTOR_SETS) for name, known in own.items()}


def add_study(study: str, config: Config, book: JobBook, data: DataFolder) -> Job:
    """Add a study's jobs to `book`, and return the one whose entry holds its measurements."""
    planner = Planner(config, book, data, study, STUDIES[study].measure)
    return STUDIES[study].plan(getattr(config, study), planner)


def catalogue(
    studies: Iterable[str] = STUDIES, datasets: Container[str] = _TITLES
) -> dict[str, Any]:
    """Describe how studies and data sets are shown, as JSON for `read_studies`.

    A job is handed this, since it would have every study in its key if it imported the registries.
    """
    keys = [field.name for field in fields(Presentation)]
    return {
        "studies": {name: {key: getattr(STUDIES[name], key) for key in keys} for name in studies},
        "titles": {name: _TITLES[name] for name in _TITLES if name in datasets},
    }
